"""What Python's frames tell of a wait. To the kernel, a lock, a queue and a join look the same."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Literal

from fleetprof.model.profiles import Frame
from fleetprof.model.python_frames import is_standard, python_file
from fleetprof.model.wall_time import Activity

Told = Literal["lock", "thread", "process", "work"]

# The standard library's functions, where no function of the program's own lies below them.
_CALLS: dict[Told, re.Pattern[str]] = {
    "thread": re.compile(r"(?:join|_shutdown) \(threading\.py\)"),
    "process": re.compile(
        r"(?:wait|communicate) \(subprocess\.py\)|join \(multiprocessing/process\.py\)"
    ),
    "work": re.compile(
        r"""
          get\ \((?:queue|multiprocessing/queues)\.py\)
        | _handle_(?:workers|results)\ \(multiprocessing/pool\.py\)
        | wait_result_broken_or_wakeup\ \(concurrent/futures/process\.py\)
        """,
        re.VERBOSE,
    ),
}
# The standard library also uses locks as signals. Those that are named here guard something.
_TAKES_LOCK = re.compile(
    r"(?:acquire|_acquireLock|handle) \(logging/__init__\.py\)"
    r"|__enter__ \((?:threading|multiprocessing/synchronize)\.py\)"
)
_INTERPRETER = re.compile(r"(?:lib)?python|lib(?:c|pthread)[.-]|_multiprocessing\.")
_OTHER_WAIT = re.compile(r"SimpleQueue|simplequeue|ThreadHandle|pthread_cond|pthread_barrier")


def told_by(frames: Sequence[Frame]) -> Told | None:
    """`frames` go from the leaf up."""
    native = list(takewhile(lambda one: not python_file(one), frames))
    if len(native) == len(frames):
        return None
    python = frames[len(native) :]
    standard = list(takewhile(lambda one: is_standard(python_file(one) or ""), python))
    for told, pattern in _CALLS.items():
        if any(pattern.fullmatch(_bare(one)) for one in standard):
            return told
    if standard and not _TAKES_LOCK.fullmatch(_bare(standard[0])):
        return None
    # An extension's waits are its own, and so is that of `queue.SimpleQueue`, which is in C.
    is_plain = all(
        _INTERPRETER.match(one.module or "") and not _OTHER_WAIT.search(one.plain_name)
        for one in native
    )
    return "lock" if native and is_plain else None


def _bare(frame: Frame) -> str:
    """Without its class, which a name has only from Python 3.11 on."""
    function, space, file = frame.plain_name.partition(" ")
    return function.rpartition(".")[2] + space + file


def retold(activity: Activity, told: Told) -> Activity:
    is_condition = activity.cause == "lock" and activity.is_idle
    if told == "lock" and is_condition:
        return activity._replace(target="a Python lock", is_idle=False)
    if told == "thread" and is_condition:
        return activity._replace(cause="child", target="a thread", is_idle=False)
    if told == "process" and activity.cause in ("sleep", "pipe", "unknown"):
        return activity._replace(cause="child", target=None, is_idle=False)
    if told == "work" and activity.cause == "pipe":
        return activity._replace(is_idle=True)
    return activity
