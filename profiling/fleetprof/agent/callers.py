"""The supervisor's side of stub.py: apps whose parent has to be mpirun, srun, prun or VTune."""

from __future__ import annotations

import marshal
import os
import socket
import sys
from array import array

from . import files, loop, processes
from .children import Child
from .files import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol.onhost import Call, Launch
    from .launched import Launched
    from .loop import Steps
    from .peers import Peer
    from .site import Site

# Launchers start these over SSH, where nothing marks them as ours.
_DAEMONS = ("orted", "prted", "hydra_pmi_proxy", "pmi_proxy")


def install_stub(site: Site) -> None:
    """Write `stub.sh`. A shell runs it, so the folder may be mounted noexec."""
    import shlex

    path = site.scratch.path
    if os.path.exists(path + "/stub.sh"):
        return
    files.write(path + "/stub.code", marshal.dumps(__spec__.loader.code(f"{__package__}.stub")))  # type: ignore[union-attr]
    load = "import marshal,sys;exec(marshal.load(open(sys.argv[1],'rb')))"
    argv = [
        sys.executable,
        "-I",
        "-S",
        "-c",
        load,
        path + "/stub.code",
        site.scratch.about["token"],
    ]
    files.write(path + "/stub.sh", os.fsencode(f'exec {" ".join(map(shlex.quote, argv))} "$@"\n'))


def enrol(site: Site, call: Call, adopt_daemon: bool) -> None:
    """Make the stub, and the launcher's daemon above it, ours to end."""
    census = site.children.census
    process = processes.look_up(call["pid"])
    found = [process] if process else []
    for _ in range(4 if adopt_daemon else 0):
        process = processes.look_up(process.parent) if process else None
        if process and process.name in _DAEMONS:
            found.append(process)
    for process in found:
        census.enrol(process.pid, census.new_family(), process.start)
        site.journal.add({"e": "enrolled", "pid": process.pid, "start": process.start})


def start_through(caller: Peer, unit: Launched, fds: dict[int, int]) -> Steps[Child]:
    site = unit.site
    family = site.children.census.new_family()
    tag = site.children.census.tag(family)
    login = site.login
    order: Launch = {
        "e": "launch",
        "argv": [*site.shell, unit.folder + "/launch.sh"],
        "env": dict(unit.spec["env"], PWD=unit.cwd, **{processes.MARKER: str(tag)}),
        # A collector that wraps the app has the C locale and, under sudo, root's rights.
        "locale": {name: login["env"].get(name) for name in ("LC_ALL", "LANG", "LANGUAGE")},
        "user": None if unit.spec["sudo"] else login,
        "cpus": site.app_cpus if unit.spec["about"]["rank"] is None else None,
        "cwd": unit.cwd,
        "tag": tag,
        "fds": list(fds),
    }
    try:
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", fds.values()))
        caller.link.sendmsg([b" "], [rights])
    finally:
        for fd in fds.values():
            os.close(fd)
    caller.send(order)
    yield from loop.until(lambda: caller.app_pid or not caller.is_open, 30)
    if caller.app_pid is None:
        raise Refusal("its launcher ended it before it started")
    child = Child(caller.app_pid, family)
    site.loop.start(_await_end(caller, child))
    return child


def _await_end(caller: Peer, child: Child) -> Steps[None]:
    process = processes.look_up(child.pid)
    yield from loop.until(lambda: caller.app_code is not None or not caller.is_open)
    if caller.app_code is None and process:
        # The launcher has killed the stub, most likely with its whole group.
        yield from loop.poll(lambda: not process.is_alive(), loop.FOREVER)
    child.ended = loop.now()
    child.code = 137 if caller.app_code is None else caller.app_code
