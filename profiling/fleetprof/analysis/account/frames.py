"""The frame that a programmer would look at: the deepest one that is the program's own."""

import re
from functools import lru_cache

from fleetprof.model.arrays import IntArray, np
from fleetprof.model.native_names import before_offset
from fleetprof.model.profiles import EMPTY, Frame, StackTable
from fleetprof.model.python_frames import is_standard, python_file
from fleetprof.model.spinning import spins

_NAMELESS = re.compile(r"\[.*\]|(?:0x)?[0-9a-f]{6,}|perf-\d+\.map.*|.*\bpid \d+.*")
_SYSTEM_LIBRARY = re.compile(
    r"(?:libc|libm|libpthread|librt|libdl|libstdc\+\+|libc\+\+|libgcc_s|libaio|liburing|libuv"
    r"|libevent\w*|libgomp|libjvm|libjava|libjli|libnio|libnet|ld|ld-linux|ld-musl|linux-vdso)[.-]"
)
# What every stack of a runtime begins or ends with, and wrappers that only do the waiting.
_PLUMBING = re.compile(
    r"""
      main | _start | __libc_\w+ | start_thread | _*clone3?
    | Interpreter | call_stub | StubRoutines.*
    | _?Py[A-Z_]\w* | pymain_\w+ | (?:cfunction|method|slot)_\w+ | run_(?:mod|eval_code_obj)
    | (?:runtime|syscall|sync|os|net|time|io|bufio|internal)[./].*
    | (?:\S+\ )?L?(?:java|jdk|sun)[./].* | <?(?:std|core|alloc|v8|node)::.*
    | uv_\w+ | Builtins?[_:].*
    | WaitEventSetWait\w* | WaitLatch\w* | PGSemaphoreLock | ProcSleep | WaitOnLock | pg_usleep
    """,
    re.VERBOSE,
)


def is_nameless(function: str) -> bool:
    """`[unknown]`, a bare module, an address or a JIT map: nothing that one could look up."""
    return bool(_NAMELESS.fullmatch(function))


def is_stripped(function: str) -> bool:
    return before_offset(function) is not None


def is_own(frame: Frame) -> bool:
    name = frame.plain_name
    if frame.kernel or is_nameless(name) or is_stripped(name) or spins(frame, False):
        return False
    return not (_SYSTEM_LIBRARY.match(frame.module or "") or _PLUMBING.fullmatch(name))


def own_frames(table: StackTable) -> IntArray:
    """For each stack, the id of its deepest own frame; -1 where it has none."""
    return _own_frames(table, len(table))


@lru_cache(maxsize=4)
def _own_frames(table: StackTable, size: int) -> IntArray:
    """A table can grow, so `size` is in the key."""
    cut = table.innermost([is_own(frame) for frame in table.frames])
    # Python's frames go before the native ones below them, and the program's before the library's.
    files = [python_file(frame) for frame in table.frames]
    if any(files):
        for marks in (list(map(bool, files)), [bool(f and not is_standard(f)) for f in files]):
            python = table.innermost(marks)
            cut = np.where(table.outermost(marks) >= 0, python, cut)
    is_process = table.outermost([True] * len(table.frames))[cut] < 0
    return np.where((cut == EMPTY) | is_process, -1, table.leaf[cut])


def is_below(table: StackTable, pattern: re.Pattern[str]) -> IntArray:
    """For each stack, whether one of its functions matches."""
    return _is_below(table, len(table), pattern)


@lru_cache(maxsize=8)
def _is_below(table: StackTable, size: int, pattern: re.Pattern[str]) -> IntArray:
    marks = [bool(pattern.fullmatch(frame.plain_name)) for frame in table.frames]
    return (table.outermost(marks) >= 0).astype(np.int8)
