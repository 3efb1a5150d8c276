"""Detaching a supervisor. Its parent, the keeper, starts another if it dies or is stuck."""

import gc
import os
import signal
from collections.abc import Callable, Collection

from fleetprof.agent.processes.pulse import LOOK_SECONDS, Pulse

_PR_SET_CHILD_SUBREAPER = 36
_ATTEMPTS = 3


def detach(
    supervise: Callable[[int, Pulse, bool], None], fds: Collection[int], note: Callable[[int], None]
) -> None:
    """Call `supervise(keeper's pid, pulse, is a retry)` in a daemon, which keeps only `fds`.

    `note` gets the keeper's pid from outside, since the keeper may be stopped at its very start.
    """
    if hasattr(gc, "freeze"):  # or a search for garbage would copy all our pages into each child
        gc.freeze()
    first = os.fork()
    if first:
        os.waitpid(first, 0)
        return
    try:
        os.setsid()
        keeper = os.fork()
        if keeper:
            note(keeper)
        else:
            _leave_connection(fds)
            _keep(supervise)
    finally:
        os._exit(0)


def _leave_connection(kept: Collection[int]) -> None:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.chdir("/")
    # The connection's descriptors would keep its SSH session open.
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd > 2 and fd not in kept:
            os.closerange(fd, fd + 1)
    null = os.open(os.devnull, os.O_RDWR)
    for fd in (0, 1, 2):
        os.dup2(null, fd)


def _keep(supervise: Callable[[int, Pulse, bool], None]) -> None:
    become_subreaper()
    keeper, pulse = os.getpid(), Pulse()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    for attempt in range(_ATTEMPTS):
        pulse.rest()
        supervisor = os.fork()
        if not supervisor:
            try:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                supervise(keeper, pulse, attempt > 0)
                if os.getppid() == keeper:
                    os.kill(keeper, signal.SIGCONT)  # were it stopped, it would stay behind
                os._exit(0)
            finally:
                os._exit(1)
        if _await(supervisor, pulse) == 0:
            return


def _await(supervisor: int, pulse: Pulse) -> int:
    while True:
        pid, status = os.waitpid(-1, os.WUNTRACED | os.WNOHANG)
        is_quiet = not pid and not signal.sigtimedwait([signal.SIGCHLD], LOOK_SECONDS)
        if is_quiet and pulse.is_stuck(supervisor):
            os.kill(supervisor, signal.SIGKILL)
        elif pid == supervisor and os.WIFSTOPPED(status):
            os.kill(pid, signal.SIGCONT)  # stopped, it would enforce no timeout
        elif pid == supervisor:
            return status


def become_subreaper() -> bool:
    """Orphans then come to us, not to init. Without ctypes, the tag alone has to find them."""
    try:
        import ctypes

        return not ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    except (ImportError, AttributeError, OSError):
        return False
