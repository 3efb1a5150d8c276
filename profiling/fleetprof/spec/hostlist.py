"""Lists of hosts in the forms of pdsh and MPI, in a file or on the command line."""

import re
from collections.abc import Sequence
from typing import Any

from fleetprof.errors import UsageError
from fleetprof.spec import ranges
from fleetprof.spec.host import Entry, Roster, distinct, endpoint, entry_of
from fleetprof.spec.problems import Mistake, Problems, quote, suggest

MOST_SLOTS = 1024  # in `host:N`; a greater N is a port
_SSH_PORT = 22
_IPV4 = r"[0-9]+(\.[0-9]+){3}"
# Open MPI's spellings, and then Hydra's options, which mean nothing here.
_OPTIONS = {"slots": "slots", "cpu": "slots", "count": "slots", "port": "port"}
_OPTIONS |= {"user": "user", "username": "user", "user_name": "user"}
_IGNORED = ("max_slots", "max-slots", "slots_max", "slots-max", "ifhn", "binding")
OPTION_NAMES = (*_OPTIONS, *_IGNORED)
OPTION = re.compile(r"(?<!\S)([\w-]+) *= *(\S*)")


def read_list(lines: Sequence[tuple[str, str]], source: str, problems: Problems) -> Roster:
    """The hosts on (place, text) lines."""
    bare = (re.sub(r"#.*|^\s*;.*|=\s*\S*", "", text) for _, text in lines)
    if (index := ranges.first_too_many(bare)) is not None:
        raise UsageError(f"{lines[index][0]}: {ranges.TOO_MANY}")
    found: list[tuple[Entry, int | None]] = []
    before = len(problems)
    for place, text in lines:
        with problems.gathering(place):
            found += _line(place, text)
        if len(found) > 4 * ranges.MAX_HOSTS:  # a scheduler's list has a line for each slot
            raise UsageError(f"{place}: {ranges.TOO_MANY}")
    if not found and len(problems) == before:
        problems.add(f"{source}: names no host. Give one on each line, or a range like node[1-3].")
    entries = _summed(_numbers_settled(found))
    if len(entries) > ranges.MAX_HOSTS:
        raise UsageError(f"{source}: {ranges.TOO_MANY}")
    return Roster(distinct(entries, problems))


def _line(place: str, text: str) -> list[tuple[Entry, int | None]]:
    """Each host, with the N of `host:N` where that may be a port or a count of slots."""
    text = " ".join(re.sub(r"#.*|^\s*;.*|[\ufeff\u200b]", "", text).split())
    if re.search("[0-9]:[0-9]+\\]", text) and text.count(":") == 1:
        raise Mistake("a colon in a range is Ansible's form. Write it like node[1-3].")
    options = _options(text)
    hosts = re.sub(r"""["';]""", " ", OPTION.sub("", text))
    if options and not hosts.strip():
        raise Mistake("has options but no host. Write it like node1 slots=2.")
    first, second, *rest = [*hosts.split(), "", ""]
    if re.fullmatch("[1-9][0-9]{0,3}", second) and not re.fullmatch("[0-9]+|.*,", first):
        if any(rest):
            raise Mistake(f"has more than a host and its slots. Write {first[:80]} {second}.")
        hosts, options = first, {"slots": int(second)} | options
    elif re.fullmatch(_IPV4, first) and re.fullmatch(r"[A-Za-z][\w.-]*", second):
        raise Mistake(
            "reads like a line of /etc/hosts, which names one host twice. "
            "Keep the address or the name, or put a comma between two hosts."
        )
    found: list[tuple[Entry, int | None]] = []
    for word in ranges.expand(hosts):
        entry = entry_of(place, word)
        doubtful = not ("slots" in options or "user" in entry.settings or "]" in word)
        found.append((entry, entry.settings.pop("port", None) if doubtful else None))
        entry.settings.update(options)
    return found


def _options(text: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for name, value in OPTION.findall(text):
        if name.lower() in _IGNORED:
            continue
        if not (key := _OPTIONS.get(name.lower())):
            raise Mistake(f"unknown option {quote(name)}. {suggest(name, _OPTIONS.values())}")
        if key == "user":
            options[key] = endpoint(f"{value}@host")["user"]
        elif re.fullmatch("[0-9]{1,5}", value) and 0 < int(value) < 65536:
            options[key] = int(value)
        else:
            raise Mistake(f"{name} is {quote(value)}. Write a number from 1 to 65535.")
    return options


def _numbers_settled(found: list[tuple[Entry, int | None]]) -> list[Entry]:
    counts_slots = any(n and n <= MOST_SLOTS and n != _SSH_PORT for _, n in found)
    for entry, number in found:
        if number:
            is_port = number > MOST_SLOTS or (number == _SSH_PORT and not counts_slots)
            entry.settings["port" if is_port and "port" not in entry.settings else "slots"] = number
    return [entry for entry, _ in found]


def _summed(entries: list[Entry]) -> list[Entry]:
    """As in MPI, a host that is listed again gains slots."""
    unique: dict[tuple[Any, ...], Entry] = {}
    for entry in entries:
        key = (entry.name, entry.settings.get("port"), entry.settings.get("user"))
        first = unique.setdefault(key, entry)
        if first is not entry:
            slots = first.settings.get("slots", 1) + entry.settings.get("slots", 1)
            first.settings["slots"] = slots
    return list(unique.values())
