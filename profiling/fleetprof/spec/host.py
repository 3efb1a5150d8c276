"""Hosts: the entries that a source declares, and each with the cluster's defaults applied."""

import ipaddress
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fleetprof.spec.problems import Mistake, Problems, quote
from fleetprof.transports import Route as Route
from fleetprof.transports import registry
from fleetprof.transports.base import USER

_ADDRESS = re.compile(r"\w[\w.+%:-]*")
LOGIN_KEYS = ("port", "user")  # of user@address:port; a transport with such options gets them


@dataclass(frozen=True)
class Entry:
    """One host. `settings` has the keys of a cluster file's entry, and `slots`."""

    name: str
    place: str  # where it is declared, to start a message with
    settings: dict[str, Any] = field(default_factory=dict)
    named: bool = False  # the name is the user's own, and not taken from the address


@dataclass(frozen=True)
class Job:
    """What a source must know to work out variables that are templates themselves."""

    hosts: Collection[str]  # after --limit
    words: Collection[str]  # all that stand in the job's templates
    defaults: dict[str, Any]  # its `vars`
    overrides: dict[str, Any]  # --var
    built_on: set[str] = field(default_factory=set)  # it adds those that it works out others from


@dataclass(frozen=True)
class Roster:
    entries: list[Entry]
    groups: dict[str, list[str]] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)  # that a cluster or job file overrides
    # Each host's settings by its name, where those in `entries` have had to wait for the job.
    settle: Callable[[Job, Problems], dict[str, dict[str, Any]]] | None = None


@dataclass(frozen=True)
class Host:
    name: str  # safe as a folder's name
    index: int  # from 0, in declared order, before --limit
    route: Route
    vars: dict[str, Any] = field(default_factory=dict)  # the file's, then the host's, then --var
    tools: dict[str, str] = field(default_factory=dict)
    workdir: str = "/var/tmp"
    sysfs: str = "/sys"
    collector_cpus: str | None = None
    sudo: bool = False  # run the agent and the collectors as root
    slots: int | None = None  # from a host list
    secrets: frozenset[str] = frozenset()  # variables that came from a vault
    # From a round's variables, those of an inventory that are built on them or have no value.
    derive: Callable[[Mapping[str, Any]], dict[str, Any]] | None = field(default=None, repr=False)

    def variables(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """As templates see them, beside those that a round or a task gives."""
        return {**self.vars, **(self.derive(given) if self.derive else {}), **given}


def endpoint(text: str) -> dict[str, Any]:
    """The user, address and port in `user@address:port`."""
    user, at, address = text.rpartition("@")
    found: dict[str, Any] = {"user": user} if at else {}
    if at and not re.fullmatch(USER, user):
        raise Mistake(
            f"what stands before {quote('@' + address)} is not a user's name. "
            "Write user@host, with no password."
        )
    if match := re.fullmatch(r"\[(.*)\](?::(.*))?", address) or re.fullmatch(
        "([^:]*):([^:]*)", address
    ):
        address, port = match.groups()
        if port is not None:
            if not re.fullmatch("[0-9]{1,5}", port) or not 0 < int(port) < 65536:
                raise Mistake(f"{quote(text)} has no valid port. Write host:N, up to 65535.")
            found["port"] = int(port)
    return found | {"address": checked_address(address)}


def checked_address(address: str) -> str:
    if re.fullmatch("[0-9]+-[0-9]+", address):
        raise Mistake(
            f'"{address}" is a range with no name, as YAML reads an unquoted [{address}]. '
            f'Write it like "node[{address}]".'
        )
    is_spelt_well = _ADDRESS.fullmatch(address.replace(":", "0")) and len(address.encode()) <= 253
    if is_spelt_well and (":" not in address or _is_numeric(address)):
        return address
    raise Mistake(f"{quote(address)} is not a host name or address. Check its spelling.")


def folder_name(address: str) -> str:
    return re.sub(r"[^\w.+-]|^[.+-]", "_", address)


def checked_name(name: str) -> str:
    if folder_name(name) != name or len(name.encode()) > 253:
        raise Mistake(
            f"{quote(name)} cannot name a folder of results. Use letters, digits and . _ + -, "
            "and give user, address and port their own keys."
        )
    return name


def entry_at(place: str, settings: dict[str, Any]) -> Entry:
    return Entry(folder_name(settings["address"]), place, settings)


def entry_of(place: str, word: str) -> Entry:
    """An address, or this machine. Other transports' words cannot be part of a list."""
    for transport in registry.built_in():
        if transport.is_local and transport.hosts_word == word:
            return Entry(word, place, {"transport": transport.name})
    return entry_at(place, endpoint(word))


def distinct(entries: Sequence[Entry], problems: Problems) -> list[Entry]:
    """One address on several ports, or with several users, gets a name for each."""
    for key in LOGIN_KEYS:
        variants = Counter(name for name, _ in {(e.name, e.settings.get(key)) for e in entries})
        entries = [
            replace(entry, name=folder_name(f"{entry.name}_{entry.settings[key]}"))
            if variants[entry.name] > 1 and key in entry.settings and not entry.named
            else entry
            for entry in entries
        ]
    by_name: dict[str, Entry] = {}
    told = set()
    for entry in entries:
        first = by_name.setdefault(entry.name, entry)
        if first is not entry and entry.place not in told:
            told.add(entry.place)
            problems.add(
                f"{entry.place}: {entry.name} is already declared at "
                f"{first.place.partition(': ')[0]}. Keep one, or give each its own name."
            )
    return list(by_name.values())


def overlay(*layers: dict[str, Any]) -> dict[str, Any]:
    """Later settings win. Variables, tools and a transport's options are merged one by one."""
    settings: dict[str, Any] = {}
    for key, value in (item for layer in layers for item in layer.items()):
        settings[key] = settings.get(key, {}) | value if isinstance(value, dict) else value
    return settings


def host_of(name: str, index: int, settings: dict[str, Any]) -> Host:
    transport = registry.named(settings.get("transport", registry.DEFAULT))
    assert transport
    address = settings.get("address", name)
    if transport.is_local and folder_name(address) == name and not _is_numeric(address):
        address = "127.0.0.1"  # the name is only a label, and apps connect to host.address
    options = {}
    if transport.section:
        keys = (key for key in LOGIN_KEYS if key in transport.options.model_fields)
        login = {key: settings[key] for key in keys if key in settings}
        options = settings.get(transport.section, {}) | login
    own = {key: settings[key] for key in Host.__dataclass_fields__.keys() & settings.keys()}
    return Host(name, index, Route(address, transport.name, options), **own)


def _is_numeric(address: str) -> bool:
    try:
        return bool(ipaddress.ip_address(address))
    except ValueError:
        return False
