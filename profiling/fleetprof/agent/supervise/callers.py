"""The supervisor's side of stub.py: apps whose parent has to be mpirun, srun, prun or VTune."""

import marshal
import os
import socket
import sys
from array import array

from fleetprof.agent import files, loop
from fleetprof.agent.errors import Refusal
from fleetprof.agent.processes import procfs, spawn
from fleetprof.agent.processes.census import MARKER
from fleetprof.agent.processes.children import Child
from fleetprof.agent.scratch import Scratch
from fleetprof.agent.supervise.context import HostContext
from fleetprof.agent.supervise.peers import Peer, address
from fleetprof.agent.supervise.sandbox import Sandbox
from fleetprof.protocol.onhost import Launch

# Launchers start these over SSH, where nothing marks them as ours.
_DAEMONS = ("orted", "prted", "hydra_pmi_proxy", "pmi_proxy")


def install_stub(scratch: Scratch) -> None:
    """Write `stub.sh`. A shell runs it, so the folder may be mounted noexec."""
    import shlex

    path = scratch.path
    if os.path.exists(path + "/stub.sh"):
        return
    code = __spec__.loader.code  # type: ignore[union-attr]  # of loader.Importer
    parts = [code(spawn.__name__), code(f"{__package__}.stub")]
    files.write(path + "/stub.code", marshal.dumps(parts))
    load = "import marshal,sys;[exec(c,globals()) for c in marshal.load(open(sys.argv[1],'rb'))]"
    argv = [sys.executable, "-I", "-S", "-c", load, path + "/stub.code", address(scratch)]
    files.write(path + "/stub.sh", os.fsencode(f'exec {" ".join(map(shlex.quote, argv))} "$@"\n'))


def enrol(host: HostContext, stub: int, adopt_daemon: bool) -> None:
    """Make the stub, and the launcher's daemon above it, ours to end."""
    process = procfs.look_up(stub)
    found = [process] if process else []
    for _ in range(4 if adopt_daemon else 0):
        process = procfs.look_up(process.parent) if process else None
        if process and process.name in _DAEMONS:
            found.append(process)
    for process in found:
        host.census.enrol(process.pid, host.census.new_family(), process.start)
        host.journal.add({"e": "enrolled", "pid": process.pid, "start": process.start})


def start_through(
    host: HostContext, caller: Peer, sandbox: Sandbox, fds: dict[int, int]
) -> loop.Steps[Child]:
    spec, login, family = sandbox.spec, host.login, host.census.new_family()
    sandbox.families.add(family)
    tag = host.census.tag(family)
    order: Launch = {
        "e": "launch",
        "argv": sandbox.command("launch"),
        "env": {**sandbox.variables("launch"), "PWD": sandbox.cwd, MARKER: str(tag)},
        # A collector that wraps the app has the C locale and, under sudo, root's rights.
        "locale": {name: login["env"].get(name) for name in ("LC_ALL", "LANG", "LANGUAGE")},
        "user": None if spec["sudo"] else login,
        "cpus": host.app_cpus if spec["about"]["rank"] is None else None,
        "cwd": sandbox.cwd,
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
    host.loop.start(_await_end(caller, child))
    return child


def _await_end(caller: Peer, child: Child) -> loop.Steps[None]:
    process = procfs.look_up(child.pid)
    yield from loop.until(lambda: caller.app_code is not None or not caller.is_open)
    if caller.app_code is None and process:
        # The launcher has killed the stub, most likely with its whole group.
        yield from loop.poll(lambda: not process.is_alive(), loop.FOREVER)
    child.ended = loop.now()
    child.code = 137 if caller.app_code is None else caller.app_code
