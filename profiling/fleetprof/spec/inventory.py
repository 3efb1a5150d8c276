"""Ansible inventories: their hosts and groups, and how each host is reached."""

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from fleetprof.errors import UsageError
from fleetprof.spec import ranges, templating
from fleetprof.spec.ansible import Source
from fleetprof.spec.files import read_text
from fleetprof.spec.host import Entry, Job, Roster, checked_address, distinct, endpoint, folder_name
from fleetprof.spec.inventory_values import PASSWORD, Unknown, Values
from fleetprof.spec.problems import Mistake, Problems, quote
from fleetprof.transports import registry

Setting = Callable[..., str]
_RANGE = re.compile(r"\[([0-9]{0,18}|[a-z]):([0-9]{1,18}|[a-z])(?::([1-9][0-9]{0,17}))?\]", re.I)
_ONE_HOST = re.compile(r"^ *([\w.-]{1,60})(?::? *$| +\w+=)")
_NO_PATTERN = re.compile(r"\{\{.*?(\}\}|$)|=\S*|(^|\s)[#;].*")
_QUOTED = re.compile(r""""[^"]*"|'[^']*'|(^|\s)#.*|^ *;.*""")
_ODD = "[\xa0\u2000-\u200b\u202f\u3000]"
# Where only a plain space can be meant: in YAML, before a value starts; in INI, before a name.
_ODD_SPACE = {
    ".yml": re.compile(rf"(^ *+-?|^[^:]*:|[{{,] *+[\w.-]*+:?) *+{_ODD}"),
    ".ini": re.compile(rf"^[^=]*{_ODD}|{_ODD}\w{{1,100}}="),
}
# The names in `ansible-config dump` of the settings that stand in for an `ansible_` variable.
_CONFIGURED = {
    "user": "remote_user",
    "port": "port",
    "private_key_file": "DEFAULT_PRIVATE_KEY_FILE",
    "host_key_checking": "host_key_checking",
    "connection": "DEFAULT_TRANSPORT",
    "python_interpreter": "INTERPRETER_PYTHON",
}
_ARGUMENTS = ("ssh_args", "ssh_common_args", "ssh_extra_args")


def read_inventory(path: Path, problems: Problems) -> Roster:
    """An inventory that Ansible can open where it is: a script, a folder or a vault."""
    texts = {}
    for file in sorted(path.iterdir()) if path.is_dir() else ():
        with contextlib.suppress(UsageError):  # Ansible passes over such a file, or names it
            texts[file] = read_text(file) if file.is_file() else ""
    _refuse_huge_ranges(texts)
    return _roster(Source(path), problems)


def read_inventory_text(text: str, suffix: str, path: Path, problems: Problems) -> Roster:
    _refuse_huge_ranges({path: text})
    for number, line in enumerate(text.split("\n"), 1) if not text.isascii() else ():
        if _ODD_SPACE[suffix].search(_QUOTED.sub("", line)):
            raise UsageError(
                f"{path}:{number}: holds a no-break or other special space, which Ansible takes "
                "for part of a word. Use a plain one."
            )
    return _roster(Source(path, text, suffix), problems)


def _refuse_huge_ranges(texts: Mapping[Path, str]) -> None:
    """Ansible would take minutes to spell them out."""
    seen, total = set(), 0
    for path, text in texts.items():
        for number, line in enumerate(text.split("\n"), 1):
            words = re.split(r"[\s,]", _NO_PATTERN.sub("", line)) if "[" in line else []
            for word in [*filter(_RANGE.search, words), *_ONE_HOST.findall(line)]:
                if word not in seen:
                    seen.add(word)  # a host may be in many groups
                    total += math.prod(_length(*one) for one in _RANGE.findall(word)[:20])
                if total > ranges.MAX_HOSTS:
                    raise UsageError(f"{path}:{number}: {ranges.TOO_MANY}")


def _length(first: str, last: str, step: str) -> int:
    low, high = (int(end or "0", 36 if end.isalpha() else 10) for end in (first, last))
    return max(1, (high - low) // int(step or 1) + 1)


def _roster(source: Source, problems: Problems) -> Roster:
    with ThreadPoolExecutor(1) as beside:
        asking = beside.submit(source.configured)
        listing, configured = source.listing(), asking.result()
    all_variables, path = listing.pop("_meta", {}).get("hostvars", {}), source.given
    groups = _members(listing)
    if not (names := groups.get("all", [])):
        raise UsageError(f"{path}: this inventory has no hosts. Add some, or uncomment them.")
    if len(names) > ranges.MAX_HOSTS:
        raise UsageError(f"{path}: {ranges.TOO_MANY}")
    usual = {f"ansible_{k}": configured[its] for k, its in _CONFIGURED.items() if its in configured}
    defaults: dict[str, Any] = {}
    with problems.gathering("ansible.cfg"):
        defaults = _defaults(_reader(usual), source.folder)
    arguments = {f"ansible_{key}": configured[key] for key in _ARGUMENTS if key in configured}

    groups_of: dict[str, list[str]] = {name: [] for name in names}
    for group in sorted(groups.keys() - {"all"}):
        for name in groups[group]:
            groups_of[name].append(group)

    def settings(job: Job, problems: Problems) -> dict[str, dict[str, Any]]:
        listed = {name: all_variables.get(name, {}) for name in names}
        kept = [name for name in names if folder_name(name) in job.hosts]
        values = Values(source, listed, job.defaults, job.overrides)
        values.want(kept, {*job.words, *_connection_variables(source.folder)})
        job.built_on.update(values.reached, _connection_variables(source.folder))
        found = {}
        for name in kept:
            with problems.gathering(f"{path}: {name}"):
                own = values.of(name) | job.overrides
                way = _way(name, _reader(arguments | own), source.folder, defaults)
                implied = _implied(name, groups_of[name], source.folder) | usual
                implied = {k: v for k, v in implied.items() if k in job.words}
                found[folder_name(name)] = way | _variables(name, implied | own, values)
        return found

    entries = [Entry(folder_name(name), str(path), named=True) for name in names]
    return Roster(
        distinct(entries, problems),
        {
            group: [*map(folder_name, hosts)]
            for group, hosts in groups.items()
            if hosts or group != "ungrouped"
        },
        defaults,
        settings,
    )


def _members(listing: dict[str, Any]) -> dict[str, list[str]]:
    """Each group's hosts in Ansible's order: its own, its children's, then their children's."""

    def hosts(top: str) -> list[str]:
        groups, seen = [top], {top}
        for group in groups:
            children = [c for c in listing.get(group, {}).get("children", []) if c not in seen]
            groups += children
            seen.update(children)
        return list(dict.fromkeys(h for g in groups for h in listing.get(g, {}).get("hosts", [])))

    # An empty group is listed only as a child.
    children = [child for group in listing.values() for child in group.get("children", [])]
    return {group: hosts(group) for group in dict.fromkeys([*listing, *children])}


def _implied(name: str, groups: list[str], folder: Path) -> dict[str, Any]:
    """What a play has without being told."""
    is_numeric = re.fullmatch("[0-9.]+|.*:.*", name)
    return {
        "ansible_host": name,
        "group_names": groups,
        "inventory_dir": str(folder),
        "inventory_hostname": name,
        "inventory_hostname_short": name if is_numeric else name.partition(".")[0],
    }


def _reader(variables: Mapping[str, Any]) -> Setting:
    def setting(*keys: str) -> str:
        """The first of these `ansible_` variables that is set."""
        for key in keys:
            if isinstance(value := variables.get(f"ansible_{key}", ""), Unknown):
                raise Mistake(value)
            if value != "":
                return str(value)
        return ""

    return setting


def _connection_variables(folder: Path) -> Iterable[str]:
    """All that `_way` asks for."""
    names: list[str] = []

    def note(*keys: str) -> str:
        names.extend(f"ansible_{key}" for key in keys)
        return ""

    _way("host", note, folder, {})
    return names


def _way(name: str, setting: Setting, folder: Path, defaults: dict[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {"address": checked_address(setting("ssh_host", "host") or name)}
    if port := setting("ssh_port", "port"):
        settings["port"] = endpoint(f"ansible_port:{port}")["port"]
    if user := setting("ssh_user", "user"):
        settings["user"] = endpoint(f"{user}@{settings['address']}".replace(":", "_"))["user"]
    try:
        for one in registry.every():
            settings |= {one.section: one.from_ansible(setting, folder)} if one.section else {}
    except ValueError as error:
        raise Mistake(str(error)) from None
    # The usual one is left unset, so that a job file can still choose another transport.
    usual = defaults.get("transport", registry.DEFAULT)
    connection = setting("connection").rpartition(".")[2]
    if connection and (transport := _transport(connection)) != usual:
        settings["transport"] = transport
    python = setting("python_interpreter").removeprefix("/usr/bin/env ")
    if python and not re.fullmatch("auto(_legacy)?(_silent)?", python):
        settings["tools"] = {"python": python}
    return settings


def _defaults(setting: Setting, folder: Path) -> dict[str, Any]:
    """The user and port go among the transports' options, where a job file overrules them."""
    settings = _way("host", setting, folder, {})
    login = {key: settings.pop(key) for key in ("address", "user", "port") if key in settings}
    for one in registry.every():
        if one.section:
            settings[one.section] |= {k: login[k] for k in login.keys() & one.options.model_fields}
    return settings


def _transport(connection: str) -> str:
    for transport in registry.every():
        if connection in transport.ansible_connections:
            return transport.name
    known = " or ".join(name for one in registry.every() for name in one.ansible_connections[:1])
    raise Mistake(f"ansible_connection {quote(connection)} is not supported. Use {known}.")


def _variables(name: str, own: dict[str, Any], values: Values) -> dict[str, Any]:
    def offered(variables: Mapping[str, Any]) -> dict[str, Any]:
        return {
            key: value
            for key, value in variables.items()
            if key not in templating.RESERVED and not PASSWORD.match(key)
        }

    own = offered(own)
    unknown = {key: own.pop(key) for key, value in [*own.items()] if isinstance(value, Unknown)}

    def derive(given: Mapping[str, Any]) -> dict[str, Any]:
        found = unknown | offered(values.swept(name, given))
        return {k: _undefined(v) if isinstance(v, Unknown) else v for k, v in found.items()}

    return {"vars": own, "derive": derive, "secrets": values.secrets}


@functools.cache
def _undefined(why: Unknown) -> object:
    import jinja2

    return jinja2.StrictUndefined(hint=why)
