"""Reaching a run's supervisor, or starting one: for a new run, or to clear up an abandoned one."""

import os
import select
import signal
import socket
import time
from contextlib import suppress

from fleetprof.agent import files, journal
from fleetprof.agent.errors import Refusal
from fleetprof.agent.link import foreign
from fleetprof.agent.processes import census
from fleetprof.agent.processes.procfs import AGENT_NAME
from fleetprof.agent.scratch import Scratch
from fleetprof.agent.supervise import peers
from fleetprof.protocol import VERSION, wire
from fleetprof.protocol.commands import Role
from fleetprof.protocol.requests import Attach, Dislodged, Login, Orders, RunOnHost, RunState

_ANSWER_SECONDS = 4
# A supervisor that only clears up runs nothing, so none of these matter but `wait`.
_RECOVERY: Orders = {
    "timeout": 0,
    "is_lease": False,
    "wait": 120,
    "max_bytes": 0,
    "sysfs": "/sys",
    "collector_cpus": [],
    "tune": {"sysctl": {}, "governor": None},
    "live": None,
}


def start(run: Scratch, login: Login, orders: Orders) -> None:
    lock = run.lock()
    if lock is not None and run.has_started():
        os.close(lock)
    elif lock is not None:
        files.write(run.path + "/journal", b"")
        _detach(run, lock, login, orders, None)


def _detach(run: Scratch, lock: int, login: Login, orders: Orders, seen: int | None) -> None:
    from fleetprof.agent.supervise import supervisor

    supervisor.detach(run, lock, login, orders, seen)


def connect(run: Scratch, login: Login, request: Attach) -> socket.socket | None:
    """None if nothing is left to supervise."""
    deadline = time.monotonic() + 5
    while time.monotonic() < deadline:
        link = peers.connect(run)
        if link:
            return link
        if _has_foreign_supervisor(run):
            return foreign.stand_in(run)
        lock = run.lock()
        if lock is None:
            time.sleep(0.01)  # it is just starting or ending
        elif os.path.exists(run.path + "/failure"):
            os.close(lock)
            text, _, traceback = files.peek_text(run.path + "/failure").partition("\0")
            os.unlink(run.path + "/failure")
            raise Refusal(text, traceback)
        elif journal.is_complete(run.path) or not run.has_started():
            os.close(lock)
            return None
        else:
            wait = _RECOVERY["wait"] if request["wait"] is None else request["wait"]
            _detach(run, lock, login, {**_RECOVERY, "wait": wait}, request["seen"])
    raise Refusal("the run's supervisor is on another host that shares this folder.")


def _has_foreign_supervisor(run: Scratch) -> bool:
    return run.about["protocol"] != VERSION and run.is_of_this_boot() and run.is_locked()


def dislodge(run: Scratch, may_kill: bool) -> Dislodged:
    supervisor = run.agent("supervisor")
    stopped = [one for one in (supervisor, run.agent("keeper")) if one and one.state == b"T"]
    try:
        with suppress(ProcessLookupError):
            for process in stopped:
                os.kill(process.pid, signal.SIGCONT)
            if may_kill and not stopped and supervisor:
                os.kill(supervisor.pid, signal.SIGKILL)
                return "killed"
    except PermissionError:
        return "needs-root"
    return "woken" if stopped else "untouched"


def needs_root(run: Scratch) -> bool:
    """To take over from root's supervisor, or to signal it."""
    is_denied = run.about["root"] and os.geteuid() != 0
    return is_denied and (_has_foreign_supervisor(run) or _state(run)[0] == "abandoned")


def _state(run: Scratch) -> tuple[RunState, list[Role]]:
    link = peers.connect(run)
    if link:
        with suppress(OSError, ValueError), link:
            link.sendall(wire.encode({"op": "roles"}))
            if not select.select([link], [], [], 1)[0]:
                with suppress(PermissionError):  # somebody may have stopped it
                    census.signal_supervisor(run.about["tag"], signal.SIGCONT)
            if select.select([link], [], [], _ANSWER_SECONDS)[0]:
                return "running", wire.decode(link.recv(65536))["roles"]
            return "running", ["unknown"] if foreign.is_followed(run) else []
    if journal.is_complete(run.path):
        return "finished", []
    if _has_foreign_supervisor(run):
        return "running", ["unknown"] if foreign.is_followed(run) else []
    if run.is_locked():
        return "elsewhere", []
    return "abandoned" if run.has_started() else "staging", []


def describe(run: Scratch) -> RunOnHost:
    about = run.about
    living = [p for p in census.Census(about["tag"], ()).living(None) if p.name != AGENT_NAME]
    state, roles = _state(run)
    return {
        "run": about["run"],
        "host": about["host"],
        "token": about["token"],
        "path": run.path,
        "is_here": run.is_of_this_boot() or about["hostname"] == os.uname().nodename,
        "state": state,
        "roles": roles,
        "processes": [{"pid": p.pid, "command": p.command()} for p in living[:200]],
    }
