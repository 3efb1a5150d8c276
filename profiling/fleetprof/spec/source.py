"""Which of its many meanings `--hosts` has."""

import os
import re
from pathlib import Path
from typing import Any

from fleetprof.errors import UsageError
from fleetprof.project import project_here
from fleetprof.shipped import shipped
from fleetprof.spec import hostlist
from fleetprof.spec.ansible import VAULT_HEADER
from fleetprof.spec.document import Document, is_null, parse
from fleetprof.spec.files import read_text
from fleetprof.spec.host import Roster
from fleetprof.spec.inventory import read_inventory, read_inventory_text
from fleetprof.spec.layout import ClusterFile, found_by, with_sections
from fleetprof.spec.problems import Problems, closest, quote
from fleetprof.transports import registry

DEMO = "demo"
_YAML_SUFFIXES = (".yml", ".yaml", ".json")
_LIST_SUFFIXES = (".txt", ".csv", ".list", ".lst", ".hosts")
_SUFFIXES = (*_YAML_SUFFIXES, *_LIST_SUFFIXES, ".ini", ".cfg", ".conf", ".toml", ".py", ".sh")
_FILE_NAMES = ("cluster", "hosts", "hostfile", "hostlist", "machinefile", "nodefile", "inventory")
_YAML_START = re.compile(r"---|%YAML|\{|- |[^\s=]+ *:(\s|$)")
_INI_SECTION = re.compile(r"\[[^\]\s:]+(:[A-Za-z]\w*)?\]\s*([#;].*)?")
_ANSIBLE_RANGE = re.compile(r"[^\s\[]*\[\w*:\w+\]|[^\s\[]+\[[0-9]+:[0-9]+:[0-9]+\]")


def open_hosts(hosts: str, jobs: list[Document], problems: Problems) -> Document | Roster:
    """A cluster file, or else the hosts that `hosts` stands for."""
    if not hosts.strip():
        raise UsageError(
            "--hosts is missing. Give a cluster file (`init` writes one), a range, "
            f"{registry.hosts_words()} or {DEMO}."
        )
    if transport := registry.finder(hosts):
        return found_by(transport, f"--hosts {hosts}", jobs, problems)
    if path := find(hosts):
        return _open(path, problems)
    if hosts == DEMO:
        return _open(shipped("hosts") / "cluster.yml", problems)
    if _is_meant_as_file(hosts):
        raise _no_such_file("--hosts", hosts)
    return hostlist.read_list([("--hosts", hosts)], "--hosts", problems)


def open_job(job: str) -> Document:
    if not job or not (path := _existing(job)):
        raise _no_such_file("--job", job)
    return _of_keys(parse(read_text(path), path))


def _existing(name: str) -> Path | None:
    given = Path(os.path.expanduser(name))
    return next(filter(os.path.exists, (folder / given for folder in _folders(name))), None)


def _folders(name: str) -> list[Path]:
    """Where a file is looked for. One that is named by a dot is not the project's."""
    project = None if name.startswith(".") else project_here()
    tops = dict.fromkeys([Path(), project or Path()])
    return [folder for top in tops for folder in (top, top / "hosts")]


def find(name: str) -> Path | None:
    path = _existing(name)
    # A folder may just share a host's name, so it must look like an inventory.
    if path and path.is_dir() and not _is_meant_as_file(name):
        signs = ("group_vars", "host_vars", "hosts", "hosts.ini", "hosts.yml", "hosts.yaml")
        return path if any(os.path.exists(path / sign) for sign in signs) else None
    return path


def _files_near(name: str) -> list[str]:
    folder = os.path.dirname(name)
    found: list[str] = []
    for place in _folders(name):
        try:
            names = os.listdir(place / os.path.expanduser(folder))[:2000]
        except (OSError, ValueError):
            continue
        found += [
            os.path.join(folder, entry)
            for entry in names
            if entry.endswith(_SUFFIXES) or entry in _FILE_NAMES or "hosts" in (place.name, folder)
        ]
    return found


def _is_meant_as_file(name: str) -> bool:
    bare = re.sub(r"\[[^\]]*\]", "", name)
    if "/" in bare or bare.startswith((".", "~")) or bare.lower().endswith(_SUFFIXES):
        return True
    if not re.fullmatch(r"[\w.-]+", name):
        return False
    if name.lower() in _FILE_NAMES or re.search(r"\.(y[a-z]?m[a-z]?|ya?lm?)$", name):
        return True
    near = _files_near(name)
    if any(f"{name}{suffix}" in near for suffix in (".yml", ".yaml", ".ini")):
        return True
    # "hostfle" is a misspelt "hostfile", but "host1" is not a misspelt "hosts".
    return not name[-1].isdigit() and closest(name, near, 0.85) is not None


def _no_such_file(flag: str, name: str) -> UsageError:
    close = closest(name, _files_near(name))
    fix = (
        f'Did you mean "{close}"?' if close else "Check the path, or start one with the init task."
    )
    if flag == "--hosts" and name == "cluster.yml":
        fix += f" For the demo, give --hosts {DEMO}."
    if flag == "--hosts" and re.fullmatch(r"\w[\w.-]*", name) and not name.endswith(_YAML_SUFFIXES):
        fix += f' For a host of that name, write "{name},".'
    places = " or ".join(f"{folder}/" for folder in _folders(name)[1:])
    return UsageError(f"{flag}: there is no file {quote(name)}, here or under {places}. {fix}")


def _open(path: Path, problems: Problems) -> Document | Roster:
    if path.is_dir() or _is_program(path):
        return read_inventory(path, problems)
    text = read_text(path)
    if text.startswith(VAULT_HEADER):
        return read_inventory(path, problems)
    if text.startswith("#!") and path.suffix.lower() not in _YAML_SUFFIXES:
        raise UsageError(f"{path}: is a script that may not be run. Allow it: chmod +x {path}")
    lines = [(f"{path}:{number}", line) for number, line in enumerate(text.split("\n"), 1)]
    filled = [bare for _, line in lines if (bare := line.strip()) and bare[0] not in "#;"]
    if path.suffix.lower() in _YAML_SUFFIXES or (filled and _YAML_START.match(filled[0])):
        document = parse(text, path)
        if isinstance(document.data, list) and all(isinstance(h, str) for h in document.data):
            lines = [(document.where((i,)), host) for i, host in enumerate(document.data)]
        elif _is_yaml_inventory(document.data):
            return read_inventory_text(text, ".yml", path, problems)
        else:
            return _of_keys(document)
    elif path.suffix.lower() == ".ini" or any(_is_ini(line[:2000]) for line in filled):
        return read_inventory_text(text, ".ini", path, problems)
    return hostlist.read_list(lines, str(path), problems)


def _is_program(path: Path) -> bool:
    """The mode alone says little: on a Windows share every file is executable."""
    if not path.is_file() or not os.access(path, os.X_OK | os.R_OK):
        return False
    with path.open("rb") as file:
        start = file.read(4)
    return start.startswith((b"#!", b"\x7fELF")) and path.suffix.lower() not in _YAML_SUFFIXES


def _is_ini(line: str) -> bool:
    if _INI_SECTION.fullmatch(line) or _ANSIBLE_RANGE.match(line):
        return True
    names = [name.lower() for name, _ in hostlist.OPTION.findall(line.partition("#")[0])]
    return any(not closest(name, hostlist.OPTION_NAMES, 0.75) for name in names)


def _is_yaml_inventory(data: Any) -> bool:
    if not isinstance(data, dict) or "hosts" in data or "apps" in data:
        return False
    groups = [group for group in data.values() if isinstance(group, dict)]
    return "plugin" in data or any({"hosts", "children"} & group.keys() for group in groups)


def _of_keys(document: Document) -> Document:
    if isinstance(document.data, dict):
        for key in list(document.data):
            # An unknown key that only holds an anchor is not a mistake.
            spare = (
                key in document.aliased
                and key not in with_sections(ClusterFile, [key]).model_fields
            )
            if spare or key.startswith("x-"):
                del document.data[key]
        return document
    what = "is empty" if is_null(document.data) else "is not keys and values"
    raise UsageError(
        *document.problems,
        f'{document.path}:1: {what}. Start with a line like "hosts: node[1-3]" or "apps:", '
        "with a space after the colon.",
    )
