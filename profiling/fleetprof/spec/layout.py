"""The top of a cluster file as it is written, and the hosts and groups that it declares."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError, create_model

from fleetprof.errors import UsageError
from fleetprof.spec import fields, host, ranges
from fleetprof.spec.document import Document, is_null
from fleetprof.spec.fields import Filled, LocalFile, Surroundings
from fleetprof.spec.host import Entry, Roster, checked_name, endpoint, entry_at
from fleetprof.spec.model import RunSettings
from fleetprof.spec.problems import KeyPath, Mistake, Problem, Problems, explain, quote, suggest
from fleetprof.spec.section import Section
from fleetprof.transports import Transport, registry
from fleetprof.transports.base import Port, User


def _transport(name: str) -> str:
    if not registry.named(name):
        names = sorted(transport.name for transport in registry.every())
        raise Mistake(f"{quote(name)} is not a choice. {suggest(name, names)}")
    return name


class HostSettings(Section):
    """What the top of the file sets for all hosts, and a host's entry for itself."""

    transport: Annotated[str, AfterValidator(_transport)] = registry.DEFAULT
    vars: fields.Variables = Field(default_factory=dict)
    tools: dict[Filled, Filled] = Field(default_factory=dict)
    workdir: Annotated[str, fields.matching(r"(/|~/).*|~", "a full path", "/var/tmp")] = "/var/tmp"
    sysfs: Annotated[str, fields.matching("/.*", "a full path", "/sys")] = "/sys"
    collector_cpus: fields.Cpus | None = None
    sudo: bool = False


class HostEntry(HostSettings):
    name: Filled | None = None
    address: Filled | None = None
    port: Port | None = None
    user: User | None = None


class ClusterFile(RunSettings, HostSettings):
    """The top of a file."""


Layout = TypeVar("Layout", bound=HostSettings)


def with_sections(model: type[Layout], keys: Iterable[str] | None = None) -> type[Layout]:
    """`model` with the transports' sections. Plug-ins' are left out if `keys` need none."""
    usual: type[Layout] = _extended(model, registry.built_in)
    is_enough = keys is not None and usual.model_fields.keys() >= set(keys)
    return usual if is_enough else _extended(model, registry.every)


@functools.cache
def _extended(model: type[BaseModel], transports: Callable[[], Iterable[type[Transport]]]) -> Any:
    sections: Any = {t.section: (_section(t.options), None) for t in transports() if t.section}
    return create_model(model.__name__, __base__=model, **sections)


@functools.cache
def _section(options: type[BaseModel]) -> Any:
    """A transport's plain model, made to read paths and to tell mistakes as other sections do."""
    paths = [key for key, about in options.model_fields.items() if about.annotation == Path | None]
    files: Any = dict.fromkeys(paths, (LocalFile | None, None))
    return create_model(options.__name__, __base__=(Section, options), **files)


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
    keys = written.model_fields_set & {*HostSettings.model_fields, *host.LOGIN_KEYS}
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
    items = written if is_list else [written]
    if ranges.first_too_many(item for item in items if isinstance(item, str)) is not None:
        raise UsageError(f"{place}: {ranges.TOO_MANY}")
    for index, item in enumerate(items):
        path: KeyPath = ("hosts", index) if is_list else ("hosts",)
        with problems.gathering(document.where(path)):
            entries += _entries(item, path, document, problems)
        if len(entries) > ranges.MAX_HOSTS:
            raise UsageError(f"{document.where(path)}: {ranges.TOO_MANY}")
    return Roster(host.distinct(entries, problems))


def entries_in(text: str, place: str) -> list[Entry]:
    return [host.entry_of(place, word) for word in _some(text)]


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
    options = host.overlay(*_sections(entry).values())
    settings = {k: options[k] for k in host.LOGIN_KEYS if k in options} | settings_of(entry)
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
            groups[name] = ranges.select(value, hosts, groups)
        groups.setdefault(name, hosts)  # or each use of a wrong group would be reported too
