"""Reaching a run's supervisor, or starting one: for a new run, or to clear up an abandoned one."""

from __future__ import annotations

import os
import signal
import socket
import time

from ..protocol import wire
from . import files, journal, loop, peers, processes, scratch
from .files import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ..protocol.commands import Role
    from ..protocol.replies import Roles
    from ..protocol.requests import Login, Orders, RunOnHost, RunState
    from .scratch import Scratch


def start(run: Scratch, login: Login, orders: Orders) -> None:
    from . import keeper

    lock = run.lock()
    if lock is None:
        return
    if os.path.exists(run.path + "/journal"):
        os.close(lock)
        return
    files.write(run.path + "/journal", b"")
    keeper.detach(run, login, orders, lock, None)


def connect(run: Scratch, login: Login, seen: int, wait: float | None) -> socket.socket | None:
    """None if nothing is left to supervise."""
    deadline = time.monotonic() + 5
    while time.monotonic() < deadline:
        link = peers.connect(run)
        if link:
            return link
        lock = run.lock()
        if lock is None:
            loop.pause(0.01)  # it is just starting or ending
        elif os.path.exists(run.path + "/failure"):
            os.close(lock)
            failure = files.read(run.path + "/failure").partition("\0")
            os.unlink(run.path + "/failure")
            refusal = Refusal(failure[0])
            refusal.traceback = failure[2]
            raise refusal
        elif _is_complete(run) or not os.path.exists(run.path + "/journal"):
            os.close(lock)
            return None
        else:
            from . import keeper

            keeper.detach(run, login, _recovery_orders(wait), lock, seen)
    raise Refusal("the run's supervisor is on another host that shares this folder.")


def _recovery_orders(wait: float | None) -> Orders:
    return {
        "timeout": 0,
        "wait": 120 if wait is None else wait,
        "max_bytes": 0,
        "sysfs": "/sys",
        "collector_cpus": [],
        "tune": {"sysctl": {}, "governor": None},
        "live": None,
    }


def journal_after(run: Scratch, seen: int) -> Iterator[bytes]:
    return (line for line in journal.lines(run.path) if journal.number(line) > seen)


def _is_complete(run: Scratch) -> bool:
    last = b""
    for last in journal.lines(run.path):  # noqa: B007
        pass
    event = journal.decode(last) if last else None
    return event is not None and event["e"] == "finished" and event["complete"]


def state(run: Scratch) -> tuple[RunState, list[Role]]:
    link = peers.connect(run)
    if link:
        try:
            link.settimeout(5)
            link.sendall(wire.encode({"op": "roles"}))
            reply: Any = wire.decode(link.recv(65536))
            roles: Roles = reply
            return "running", roles["roles"]
        except socket.timeout:
            for process in _census(run):  # it is busy, or somebody has stopped it
                if process.name == "fleetprof":
                    os.kill(process.pid, signal.SIGCONT)
            return "running", []
        except (OSError, ValueError):
            pass
        finally:
            link.close()
    lock = run.lock()
    if lock is None:
        return "finished" if _is_complete(run) else "elsewhere", []
    os.close(lock)
    if not os.path.exists(run.path + "/journal"):
        return "staging", []
    return "finished" if _is_complete(run) else "abandoned", []


def _census(run: Scratch) -> list[processes.Process]:
    return processes.Census(run.about["tag"], ()).living(None)


def describe(run: Scratch) -> RunOnHost:
    about = run.about
    living = [p for p in _census(run) if p.name != "fleetprof"]
    its_state, roles = state(run)
    return {
        "run": about["run"],
        "host": about["host"],
        "token": about["token"],
        "path": run.path,
        "is_here": about["boot"] == scratch.boot() or about["hostname"] == os.uname()[1],
        "state": its_state,
        "roles": roles,
        "processes": [{"pid": p.pid, "command": p.command()} for p in living[:200]],
    }
