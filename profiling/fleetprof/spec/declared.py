"""The `hosts` and `groups` of a cluster file."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from fleetprof.errors import UsageError
from fleetprof.spec import ranges, roster
from fleetprof.spec.document import Document, is_null
from fleetprof.spec.fields import Surroundings
from fleetprof.spec.layout import ClusterFile, HostEntry, HostSettings, Layout, with_sections
from fleetprof.spec.problems import KeyPath, Mistake, Problem, Problems, explain, quote
from fleetprof.spec.roster import Entry, Roster, checked_name, endpoint, entry_at
from fleetprof.transports import Transport, registry


def validated(
    model: type[Layout],
    data: dict[str, Any],
    document: Document,
    problems: Problems,
    path: KeyPath = (),
    context: Surroundings | None = None,
) -> Layout | None:
    """`data`, which stands at `path` in the document. None if it has problems."""
    try:
        context = context or Surroundings(document.folder)
        return with_sections(model, data).model_validate(data, context=context)
    except ValidationError as error:
        for problem in explain(error, data):
            problems.add(document.tell(problem._replace(path=path + problem.path)))
        return None


def _sections(written: HostSettings) -> dict[str, dict[str, Any]]:
    keys = written.model_fields_set - {*ClusterFile.model_fields, *HostEntry.model_fields}
    return written.model_dump(include=keys, exclude_unset=True, by_alias=True, mode="json")


def settings_of(written: HostSettings) -> dict[str, Any]:
    """What a file or an entry sets for its hosts."""
    keys = written.model_fields_set & {*HostSettings.model_fields, *roster.LOGIN_KEYS}
    return {key: getattr(written, key) for key in keys} | _sections(written)


def found_by(
    transport: type[Transport], place: str, documents: Sequence[Document], problems: Problems
) -> Roster:
    """The hosts that a transport finds, given its options in these files."""
    options: dict[str, Any] = {}
    for document in documents:
        if (key := transport.section) and key in document.data:
            if not (file := validated(HostSettings, {key: document.data[key]}, document, problems)):
                return Roster([])
            options |= _sections(file).get(key, {})
    try:
        found = transport.find_hosts(options)
        names = [checked_name(name) for name in ranges.expand(found.names)]
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from None
    except Mistake as error:
        raise UsageError(f"{place}: {found.source}: {error}") from None
    if not names:
        raise UsageError(f"{place}: {transport.name} found no host. Check its settings.")
    slots = dict(zip(names, found.slots, strict=True)) if len(found.slots) == len(names) else {}
    # A file's `transport` overrules the one that found the hosts, unless they are this machine.
    way = {"transport": transport.name}
    fixed = way if transport.is_local else {}
    return Roster([Entry(n, place, fixed | {"slots": slots.get(n)}) for n in names], defaults=way)


def declared_hosts(documents: Sequence[Document], problems: Problems) -> Roster:
    """The hosts of the first of the files."""
    document = documents[0]
    written, place = document.data.get("hosts"), document.where(("hosts",))
    if is_null(written) or written == []:
        fix = 'Add a line like "hosts: node[1-3]", or give this file to --job.'
        raise UsageError(f"{place}: no host is declared. {fix}")
    if transport := registry.finder(written):
        return found_by(transport, place, documents, problems)
    entries: list[Entry] = []
    is_list = isinstance(written, list)
    for index, item in enumerate(written if is_list else [written]):
        path: KeyPath = ("hosts", index) if is_list else ("hosts",)
        with problems.gathering(document.where(path)):
            entries += _entries(item, path, document, problems)
        if len(entries) > ranges.MAX_HOSTS:
            raise UsageError(f"{document.where(path)}: {ranges.TOO_MANY}")
    return Roster(roster.distinct(entries, problems))


def entries_in(text: str, place: str) -> list[Entry]:
    return [roster.local_entry(place, w) or entry_at(place, endpoint(w)) for w in _some(text)]


def _entries(item: Any, path: KeyPath, document: Document, problems: Problems) -> list[Entry]:
    place = document.where(path)
    if isinstance(item, str):
        return entries_in(item, place)
    if not isinstance(item, dict) or not {"name", "address"} & item.keys():
        raise Mistake(
            "a host needs a name or an address. Write a list of entries like node[1-3] "
            "or {name: big, address: 192.0.2.9}."
        )
    if not (entry := validated(HostEntry, item, document, problems, path)):
        return []
    # A port or user in the entry's section also tells apart hosts that share an address.
    options = roster.overlay(*_sections(entry).values())
    settings = {k: options[k] for k in roster.LOGIN_KEYS if k in options} | settings_of(entry)
    targets = [endpoint(text) | settings for text in _some(entry.address or entry.name or "")]
    if not entry.address or not entry.name:
        return [entry_at(place, target) for target in targets]
    names = [checked_name(name) for name in _some(entry.name)]
    if len(targets) not in (1, len(names)):
        raise Mistake(
            f"name gives {len(names)} and address {len(targets)} hosts. Make the ranges as long."
        )
    return [
        Entry(name, place, targets[index % len(targets)], named=True)
        for index, name in enumerate(names)
    ]


def _some(text: str) -> list[str]:
    if "{{" in text:
        raise Mistake("hosts are not templates. Write the names, or use --job and --hosts.")
    if not (names := ranges.expand(text)):
        raise Mistake(f"{quote(text)} holds no host. Name one, or remove the entry.")
    return names


def selection(value: Any, hosts: list[str], groups: dict[str, list[str]]) -> list[str]:
    """The hosts that a string picks, or any string of a list."""
    parts = value if isinstance(value, list) else [value]
    if not all(isinstance(part, str) for part in parts):
        raise Mistake('expected hosts or groups. Write it like "node[1-3]" or [a, b].')
    if not "".join(parts).strip():
        raise Mistake("selects no host. Name hosts or groups, or write all.")
    return ranges.select(",".join(parts), hosts, groups)


def add_groups(
    document: Document, hosts: list[str], groups: dict[str, list[str]], problems: Problems
) -> None:
    written = document.data.get("groups")
    if is_null(written):
        return
    if not isinstance(written, dict):
        text = 'expected names and hosts. Write it like {servers: node1, clients: "node[2-3]"}.'
        problems.add(document.tell(Problem(("groups",), text)))
        return
    for name, value in written.items():
        with problems.gathering(document.where(("groups", name))):
            if name == "all" or name in hosts or not re.fullmatch(r"\w[\w.-]*", name):
                raise Mistake(
                    "cannot name a group. Use letters, digits and . _ -, "
                    'and neither "all" nor the name of a host.'
                )
            groups[name] = selection(value, hosts, groups)
        groups.setdefault(name, hosts)  # or each use of a wrong group would be reported too
