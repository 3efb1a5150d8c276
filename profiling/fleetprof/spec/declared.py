"""The `hosts` and `groups` of a cluster file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fleetprof.spec import ranges, slurm
from fleetprof.spec.document import Document, is_null
from fleetprof.spec.fields import Surroundings
from fleetprof.spec.layout import HostEntry, HostSettings
from fleetprof.spec.problems import KeyPath, Problem, Problems, explain, quote
from fleetprof.spec.roster import Entry, Roster, checked_name, distinct, endpoint, entry_at


def local_entry(place: str) -> Entry:
    return Entry("local", place, {"transport": "local"})


def settings_of(section: HostSettings) -> dict[str, Any]:
    """What the section sets, as fields of Host and Route."""
    given = {key: getattr(section.ssh, key) for key in section.ssh.model_fields_set}
    for key in section.model_fields_set & {*HostSettings.model_fields, "port", "user"} - {"ssh"}:
        given[key] = getattr(section, key)
    return {key: str(value) if isinstance(value, Path) else value for key, value in given.items()}


def declared_hosts(document: Document, problems: Problems) -> Roster:
    written = document.data.get("hosts")
    if is_null(written) or written == []:
        fix = 'Add a line like "hosts: node[1-3]", or give this file to --job.'
        problems.add(document.tell(Problem(("hosts",), f"no host is declared. {fix}")))
        return Roster([])
    if written == "slurm":
        with problems.gathering():
            return slurm.allocation(document.where(("hosts",)))
        return Roster([])
    entries: list[Entry] = []
    for path, item in _items(written):
        try:
            entries += _entries(item, path, document, problems)
        except ValueError as error:
            problems.add(document.tell(Problem(path, str(error))))
        if len(entries) > ranges.MAX_HOSTS:
            problems.add(document.tell(Problem(path, ranges.TOO_MANY)))
            return Roster([])
    return Roster(distinct(entries, problems))


def _items(written: Any) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(written, list):
        yield from ((("hosts", index), item) for index, item in enumerate(written))
    else:
        yield ("hosts",), written


def _entries(item: Any, path: KeyPath, document: Document, problems: Problems) -> list[Entry]:
    place = document.where(path)
    if isinstance(item, str):
        return [
            local_entry(place) if word == "local" else entry_at(place, endpoint(word))
            for word in _some(item)
        ]
    if not isinstance(item, dict) or not {"name", "address"} & item.keys():
        raise ValueError(
            "a host needs a name or an address. Write a list of entries like node[1-3] "
            "or {name: big, address: 192.0.2.9}."
        )
    try:
        entry = HostEntry.model_validate(item, context=Surroundings(document.folder))
    except ValidationError as error:
        for problem in explain(error, item):
            problems.add(document.tell(problem._replace(path=path + problem.path)))
        return []
    settings = settings_of(entry)
    targets = [endpoint(text) | settings for text in _some(entry.address or entry.name or "")]
    if not entry.address or not entry.name:
        return [entry_at(place, target) for target in targets]
    names = [checked_name(name) for name in _some(entry.name)]
    if len(targets) not in (1, len(names)):
        raise ValueError(
            f"name gives {len(names)} and address {len(targets)} hosts. Make the ranges as long."
        )
    return [
        Entry(name, place, targets[index % len(targets)], named=True)
        for index, name in enumerate(names)
    ]


def _some(text: str) -> list[str]:
    if "{{" in text:
        raise ValueError("hosts are not templates. Write the names, or use --job and --hosts.")
    if not (names := ranges.expand(text)):
        raise ValueError(f"{quote(text)} holds no host. Name one, or remove the entry.")
    return names


def selection(value: Any, hosts: list[str], groups: dict[str, list[str]]) -> list[str]:
    """The hosts that a string picks, or any string of a list."""
    parts = value if isinstance(value, list) else [value]
    if not all(isinstance(part, str) for part in parts):
        raise ValueError('expected hosts or groups. Write it like "node[1-3]" or [a, b].')
    if not "".join(parts).strip():
        raise ValueError("selects no host. Name hosts or groups, or write all.")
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
        try:
            if name == "all" or name in hosts or not re.fullmatch(r"\w[\w.-]*", name):
                raise ValueError(
                    "cannot name a group. Use letters, digits and . _ -, "
                    'and neither "all" nor the name of a host.'
                )
            groups[name] = selection(value, hosts, groups)
        except ValueError as error:
            problems.add(document.tell(Problem(("groups", name), str(error))))
            # So that apps which name this group are not blamed as well.
            groups.setdefault(name, hosts)
