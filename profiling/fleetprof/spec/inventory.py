"""Ansible inventories, read by Ansible itself: its parser is the only true one, and is GPL."""

import contextlib
import functools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from fleetprof.errors import UsageError
from fleetprof.spec import ranges, templating
from fleetprof.spec.host import Entry, Roster, checked_address, distinct, endpoint, folder_name
from fleetprof.spec.problems import Mistake, Problems, quote
from fleetprof.transports import registry

PATIENCE = 120  # seconds; a dynamic inventory may ask a slow cloud
_SECRET = re.compile(r"ansible_\w*(pass|password|passphrase|private_key)$")
_RANGE = re.compile(r"\[([0-9]{0,18}):([0-9]{1,18})(?::([1-9][0-9]{0,17}))?\]")


def read_inventory(path: Path, problems: Problems) -> Roster:
    """An inventory that Ansible can open where it is: a script or a folder."""
    return _roster(_listing(path, path, ""), path, problems)


def read_inventory_text(text: str, suffix: str, path: Path, problems: Problems) -> Roster:
    """Ansible gets a copy: it takes no BOM, no UTF-16 and no pipe, and goes by the suffix."""
    _refuse_huge_ranges(text, path)
    with tempfile.TemporaryDirectory(prefix="fleetprof-") as folder:
        copy = Path(folder, path.name if path.suffix == suffix else path.name + suffix)
        copy.write_text(text, encoding="utf-8")
        for name in ("group_vars", "host_vars"):
            if (beside := path.absolute().parent / name).is_dir():
                (copy.parent / name).symlink_to(beside)
        # An inventory plug-in's settings may name files beside them, so they are read in place.
        source = path if re.search(r"^plugin *:", text, re.MULTILINE) else copy
        return _roster(_listing(source, path, text), path, problems)


def _refuse_huge_ranges(text: str, path: Path) -> None:
    for number, line in enumerate(text.split("\n"), 1):
        count = 1
        pattern = re.match(r"\s*([^\s#;=]*)", line)
        for first, last, step in _RANGE.findall(pattern[1] if pattern else ""):
            count *= max(1, (int(last) - int(first or 0)) // int(step or 1) + 1)
            if count > ranges.MAX_HOSTS:
                raise UsageError(f"{path}:{number}: {ranges.TOO_MANY}")


def _listing(source: Path, path: Path, text: str) -> dict[str, Any]:
    # The extra installs it beside our Python, in a folder that pipx keeps off PATH.
    search = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
    if not (program := shutil.which("ansible-inventory", path=search)):
        raise UsageError(
            f"{path}: is an Ansible inventory, and ansible-inventory is not installed. "
            "Install ansible-core, or fleetprof[ansible]."
        )
    env = os.environ | {
        "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
        "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
        "ANSIBLE_INVENTORY_EXPORT": "false",
        "ANSIBLE_NOCOLOR": "true",
        "ANSIBLE_VERBOSITY": "0",
        "LC_ALL": "C.UTF-8" if sys.platform == "linux" else "en_US.UTF-8",
    }
    argv, pipe = [program, "--list", "--inventory", str(source.absolute())], subprocess.PIPE
    try:
        child = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=env, process_group=0
        )
    except OSError as error:
        raise UsageError(f"{program}: cannot be run: {error.strerror}. Install it again.") from None
    try:
        output, errors = child.communicate(timeout=PATIENCE)
    except subprocess.TimeoutExpired:
        raise UsageError(
            f"{path}: ansible-inventory gave no answer in {PATIENCE} s. "
            "Save its output with --list --yaml, and give that file."
        ) from None
    finally:
        if child.returncode is None:  # the group, so that a hung script does not outlive us
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()
    with contextlib.suppress(json.JSONDecodeError, UnicodeError):
        listing = json.loads(output, object_hook=lambda keys: keys.get("__ansible_unsafe", keys))
        if not child.returncode and isinstance(listing, dict):
            return listing
    said = errors.decode(errors="replace").replace(str(source.absolute()), str(path))
    raise UsageError(_complaint(said, path, text))


def _complaint(said: str, path: Path, text: str) -> str:
    """Ansible tries each of its plug-ins in turn, and tells why each one failed."""
    messages = [" ".join(part.split()) for part in re.split(r"\[(?:WARNING|ERROR)\]:|ERROR!", said)]
    failures = [
        match[1]
        for message in messages
        if (match := re.search(r"Failed to parse .*? plugin[:.] (.*)", message))
        and "no root 'plugin' key" not in message
    ]
    reason = (failures or [message for message in messages if message] or ["it gave no reason"])[0]
    # Newer versions go on to quote the file, which may hold passwords.
    reason = re.split(r" Origin: | The offending line| Failed to parse inventory with", reason)[0]
    reason = reason.removeprefix("Failed to parse inventory: ")
    told = re.search(rf"{re.escape(str(path))}:([0-9]+)", said)
    line = told[1] if told else _line_quoted(reason, text)
    reason = re.sub(rf"{re.escape(str(path))}:[0-9]+: ", "", reason)
    return (
        f"{path}{f':{line}' if line else ''}: Ansible cannot read this inventory: "
        f"{reason[:400].rstrip('.')}. See more with: ansible-inventory --list -i {path}"
    )


def _line_quoted(reason: str, text: str) -> int | None:
    """Newer versions give no line for an INI file, but quote a section or a word of it."""
    quoted = re.search(r"Section (\[\S+\])|got: (\S+)", reason)
    word = quoted and (quoted[1] or quoted[2])
    lines = [number for number, line in enumerate(text.split("\n"), 1) if word in line.split()]
    return lines[0] if len(lines) == 1 else None


def _roster(listing: dict[str, Any], path: Path, problems: Problems) -> Roster:
    all_variables = listing.pop("_meta", {}).get("hostvars", {})
    members = _members(listing)
    names = members.get("all", [])
    if not names:
        raise UsageError(f"{path}: this inventory has no hosts. Add some, or uncomment them.")
    if len(names) > ranges.MAX_HOSTS:
        raise UsageError(f"{path}: {ranges.TOO_MANY}")
    entries = []
    for name in names:
        with problems.gathering(f"{path}: {name}"):
            settings = _settings(name, all_variables.get(name, {}), path)
            entries.append(Entry(folder_name(name), str(path), settings, named=True))
    index = {name: position for position, name in enumerate(names)}
    groups = {
        group: [folder_name(name) for name in sorted(hosts, key=index.__getitem__)]
        for group, hosts in members.items()
        if hosts or group != "ungrouped"
    }
    return Roster(distinct(entries, problems), groups)


def _members(listing: dict[str, Any]) -> dict[str, list[str]]:
    """Each group's hosts, with those of its children. An empty group is listed only as a child."""

    @functools.cache
    def hosts(group: str) -> list[str]:
        about = listing.get(group, {})
        inherited = (host for child in about.get("children", []) for host in hosts(child))
        return list(dict.fromkeys([*about.get("hosts", []), *inherited]))

    children = [child for group in listing.values() for child in group.get("children", [])]
    return {group: hosts(group) for group in [*listing, *children]}


def _settings(name: str, given: dict[str, Any], path: Path) -> dict[str, Any]:
    def setting(*keys: str) -> str:
        """The first of these `ansible_` variables that is set."""
        key = next((k for key in keys if given.get(k := f"ansible_{key}") not in (None, "")), None)
        return _filled_in(key, given | own) if key else ""

    own = {"inventory_hostname": name, "inventory_dir": str(path.absolute().parent)}
    settings: dict[str, Any] = {"address": checked_address(setting("ssh_host", "host") or name)}
    if port := setting("ssh_port", "port"):
        settings["port"] = endpoint(f"ansible_port:{port}")["port"]
    if user := setting("ssh_user", "user"):
        settings["user"] = endpoint(f"{user}@{settings['address']}".replace(":", "_"))["user"]
    try:
        for one in registry.every():
            settings |= {one.section: one.from_ansible(setting, path.parent)} if one.section else {}
    except ValueError as error:
        raise Mistake(str(error)) from None
    # The default is left unset, so that a job file can still choose another transport.
    connection = setting("connection").rpartition(".")[2]
    if connection and (transport := _transport(connection)) != registry.DEFAULT:
        settings["transport"] = transport
    own["ansible_playbook_python"] = sys.executable
    python = setting("python_interpreter").removeprefix("/usr/bin/env ")
    if python and not re.fullmatch("auto(_legacy)?(_silent)?", python):
        settings["tools"] = {"python": python}
    settings["vars"] = {
        key: templating.typed(value) if isinstance(value, str) else value
        for key, value in given.items()
        if key not in templating.RESERVED and not _SECRET.match(key) and not _is_vaulted(value)
    }
    return settings


def _transport(connection: str) -> str:
    for transport in registry.every():
        if connection in transport.ansible_connections:
            return transport.name
    known = " or ".join(name for one in registry.every() for name in one.ansible_connections[:1])
    raise Mistake(f"ansible_connection {quote(connection)} is not supported. Use {known}.")


def _is_vaulted(value: Any) -> bool:
    return isinstance(value, dict) and "__ansible_vault" in value


def _filled_in(key: str, given: dict[str, Any]) -> str:
    """ansible-inventory leaves templates as they are. Fill in those that only name a variable."""
    text = str(given[key])
    for _ in range(5):
        text = re.sub(r"\{\{ *(\w+) *\}\}", lambda m: str(given.get(m[1], m[0])), text)[:10_000]
    if "{{" in text or "{%" in text or "__ansible_vault" in text:
        raise Mistake(f"{key} holds what only a playbook can work out. Write the value itself.")
    return text
