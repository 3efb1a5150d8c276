"""The hosts and groups that a source declares, before the cluster's defaults apply."""

import ipaddress
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from fleetprof.spec.host import Host, Route
from fleetprof.spec.layout import USER
from fleetprof.spec.problems import Problems, quote

_ADDRESS = re.compile(r"\w[\w.+%:-]*")
_ROUTE_KEYS = [about.name for about in fields(Route)]
_MERGED = ("vars", "tools")


@dataclass(frozen=True)
class Entry:
    """One host. `settings` holds the fields of Host and of Route that its source gives."""

    name: str
    place: str  # where it is declared, to start a message with
    settings: dict[str, Any] = field(default_factory=dict)
    named: bool = False  # the name is the user's own, and not taken from the address


@dataclass(frozen=True)
class Roster:
    entries: list[Entry]
    groups: dict[str, list[str]] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)  # that a cluster or job file overrides


def endpoint(text: str) -> dict[str, Any]:
    """The user, address and port in `user@address:port`."""
    user, at, address = text.rpartition("@")
    found: dict[str, Any] = {"user": user} if at else {}
    if at and not re.fullmatch(USER, user):
        raise ValueError(
            f"what stands before {quote('@' + address)} is not a user's name. "
            "Write user@host, with no password."
        )
    if match := re.fullmatch(r"\[(.*)\](?::(.*))?", address) or re.fullmatch(
        "([^:]*):([^:]*)", address
    ):
        address, port = match.groups()
        if port is not None:
            if not re.fullmatch("[0-9]{1,5}", port) or not 0 < int(port) < 65536:
                raise ValueError(f"{quote(text)} has no valid port. Write host:N, up to 65535.")
            found["port"] = int(port)
    return found | {"address": checked_address(address)}


def checked_address(address: str) -> str:
    if re.fullmatch("[0-9]+-[0-9]+", address):
        raise ValueError(
            f'"{address}" is a range with no name, as YAML reads an unquoted [{address}]. '
            f'Write it like "node[{address}]".'
        )
    try:
        if ":" in address:
            ipaddress.IPv6Address(address)
        if _ADDRESS.fullmatch(address.replace(":", "0")) and len(address.encode()) <= 253:
            return address
    except ValueError:
        pass
    raise ValueError(f"{quote(address)} is not a host name or address. Check its spelling.")


def folder_name(address: str) -> str:
    return re.sub(r"[^\w.+-]|^[.+-]", "_", address)


def checked_name(name: str) -> str:
    if folder_name(name) != name or len(name.encode()) > 253:
        raise ValueError(
            f"{quote(name)} cannot name a folder of results. Use letters, digits and . _ + -, "
            "and give user, address and port their own keys."
        )
    return name


def entry_at(place: str, settings: dict[str, Any]) -> Entry:
    return Entry(folder_name(settings["address"]), place, settings)


def distinct(entries: Sequence[Entry], problems: Problems) -> list[Entry]:
    """One address on several ports, or with several users, gets a name for each."""
    for key in ("port", "user"):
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
    """Later settings win. Variables and tools are merged one by one."""
    settings = {key: value for layer in layers for key, value in layer.items()}
    for key in _MERGED:
        settings[key] = {k: v for layer in layers for k, v in layer.get(key, {}).items()}
    return settings


def host_of(name: str, index: int, settings: dict[str, Any]) -> Host:
    route = {key: settings.pop(key) for key in _ROUTE_KEYS if key in settings}
    if route.get("transport") == "local" and folder_name(route.get("address", name)) == name:
        # node2 is only a label here, and apps use host.address to reach each other.
        route["address"] = _if_numeric(route.get("address", name)) or "127.0.0.1"
    route.setdefault("address", name)
    return Host(name, index, Route(**route), **settings)


def _if_numeric(address: str) -> str | None:
    try:
        return address if ipaddress.ip_address(address) else None
    except ValueError:
        return None
