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

    from ..protocol.wire import Message
    from .scratch import Scratch


def start(run: Scratch, plan: Message) -> None:
    from . import keeper

    lock = run.lock()
    if lock is None:
        return
    if os.path.exists(run.path + "/journal"):
        os.close(lock)
        return
    files.write(run.path + "/journal", b"")
    keeper.detach(run, plan, lock, recover=False)


def connect(run: Scratch, plan: Message) -> socket.socket | None:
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
            failure = files.read(run.path + "/failure")
            os.unlink(run.path + "/failure")
            raise Refusal(failure)
        elif _is_complete(run) or not os.path.exists(run.path + "/journal"):
            os.close(lock)
            return None
        else:
            from . import keeper

            keeper.detach(run, plan, lock, recover=True)
    raise Refusal("the run's supervisor is on another host that shares this folder.")


def journal_after(run: Scratch, seen: int) -> Iterator[bytes]:
    return (line for line in journal.lines(run.path) if journal.number(line) > seen)


def _is_complete(run: Scratch) -> bool:
    last = b""
    for last in journal.lines(run.path):  # noqa: B007
        pass
    return b'"e":"finished"' in last[:40] and bool(wire.decode(last)["complete"])


def state(run: Scratch) -> Message:
    link = peers.connect(run)
    if link:
        try:
            link.settimeout(5)
            link.sendall(wire.encode({"op": "status"}))
            return {
                "state": "running",
                "roles": wire.decode(link.recv(65536))["roles"],
            }
        except socket.timeout:
            for process in _census(run):  # it is busy, or somebody has stopped it
                if process.name == "fleetprof":
                    os.kill(process.pid, signal.SIGCONT)
            return {"state": "running", "roles": []}
        except (OSError, ValueError):
            pass
        finally:
            link.close()
    lock = run.lock()
    if lock is None:
        return {"state": "finished" if _is_complete(run) else "elsewhere"}
    os.close(lock)
    if not os.path.exists(run.path + "/journal"):
        return {"state": "staging"}
    return {"state": "finished" if _is_complete(run) else "abandoned"}


def _census(run: Scratch) -> list[processes.Process]:
    return processes.Census(run.about["tag"], ()).living(None)


def describe(run: Scratch) -> Message:
    about = {key: run.about.get(key) for key in ("run", "host", "token")}
    is_here = run.about.get("boot") == scratch.boot() or run.about.get("hostname") == os.uname()[1]
    living = [p for p in _census(run) if p.name != "fleetprof"]
    about["processes"] = [{"pid": p.pid, "command": p.command()} for p in living[:200]]
    return dict(about, path=run.path, is_here=is_here, **state(run))
