"""Detaching a supervisor. Its parent, the keeper, only waits, and clears up if it is killed."""

from __future__ import annotations

import os
import signal

from . import files, peers, processes, spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket

    from ..protocol.requests import Login, Orders
    from .scratch import Scratch

_PR_SET_CHILD_SUBREAPER = 36


def detach(scratch: Scratch, login: Login, orders: Orders, lock: int, seen: int | None) -> None:
    """Returns once the supervisor's socket takes connections. The lock goes with it.

    `seen` is None for a new run. To recover one, it is the last event that the controller has.
    """
    from .supervisor import Supervisor  # noqa: F401 - once, for both processes

    door = peers.listen(scratch)
    first = os.fork()
    if first:
        door.close()
        os.close(lock)
        os.waitpid(first, 0)
        return
    try:
        os.setsid()
        if not os.fork():
            _keep(scratch, login, orders, door, lock, seen)
    finally:
        os._exit(0)


def _keep(
    scratch: Scratch, login: Login, orders: Orders, door: socket.socket, lock: int, seen: int | None
) -> None:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.chdir("/")
    # The connection's descriptors would keep its SSH session open.
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd > 2 and fd not in (door.fileno(), lock):
            os.closerange(fd, fd + 1)
    null = os.open(os.devnull, os.O_RDWR)
    for fd in (0, 1, 2):
        os.dup2(null, fd)
    _become_subreaper()
    keeper = os.getpid()
    for attempt in range(3):
        child = os.fork()
        if not child:
            _supervise(scratch, login, orders, door, keeper, (seen or 0) if attempt else seen)
        if _await(child) == 0:
            return


def _await(supervisor: int) -> int:
    while True:
        pid, status = os.waitpid(-1, os.WUNTRACED)
        if pid == supervisor and os.WIFSTOPPED(status):
            os.kill(pid, signal.SIGCONT)  # stopped, it would enforce no timeout
        elif pid == supervisor:
            return spawn.exit_code(status)


def _supervise(
    scratch: Scratch,
    login: Login,
    orders: Orders,
    door: socket.socket,
    keeper: int,
    seen: int | None,
) -> None:
    from .supervisor import Supervisor

    try:
        _become_subreaper()
        # Children have it from the moment of their fork.
        processes.set_tag(scratch.about["tag"] << processes.FAMILY_BITS)
        supervisor = Supervisor(scratch, login, orders, door, keeper, seen or 0)
        if seen is not None:
            from . import recovery

            supervisor.serve(recovery.recover)
        else:
            supervisor.serve()
        if os.getppid() == keeper:
            os.kill(keeper, signal.SIGCONT)  # were it stopped, it would stay behind
        os._exit(0)
    except Exception as error:
        failure = files.explain(error) + "\0" + (files.traceback_of(error) or "")
        files.write(scratch.path + "/failure", os.fsencode(failure))
    finally:
        os._exit(1)


def _become_subreaper() -> None:
    """Orphans then come to us, not to init. Without ctypes, the tag alone has to find them."""
    try:
        import _ctypes

        # The ctypes package takes longer to import than the rest of a small run takes.
        prctl = _ctypes.dlsym(_ctypes.dlopen(None), "prctl")  # type: ignore[arg-type]
        _ctypes.call_function(prctl, (_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
    except (ImportError, AttributeError, OSError):
        pass
