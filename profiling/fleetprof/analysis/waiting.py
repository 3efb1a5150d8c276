"""Which stacks burn CPU while they wait for someone else."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from fleetprof.model.readings import Stacks

# Frames that are known to wait. Guesses from a user's own names are in `sounds_like_waiting`.
_WAITS = re.compile(
    r"""
      P?MPIX?_[A-Z][a-z_0-9]* | p?mpi_[a-z_]+_(?:f08_?)? | (?:ompi|opal|orte|mca)_\w+
    | MPI(?:R|C|D|DI|DU)_\w+ | uc[pt]_\w*progress\w* | psm2?_\w*(?:poll|wait)\w*
    | gomp_\w*(?:wait|spin)\w* | GOMP_barrier | __kmp_\w*(?:wait|barrier|yield)\w*
    | \w*sched_yield | _*pthread_(?:spin_lock|barrier_wait) | SpinPause | runtime\.(?:proc|os)yield
    | cuda(?:Device|Stream|Event)Synchronize | cu(?:Ctx|Stream|Event)Synchronize
    | do_idle | cpu_idle | cpu_startup_entry | cpuidle_\w+ | default_idle | intel_idle
    | (?:pv_)?native_safe_halt
    """,
    re.VERBOSE,
)
# MPI libraries are built without frame pointers, so their stacks seldom reach an MPI_ call.
_MPI_LIBRARY = re.compile(
    r"(?:libmpi\w*|libopen-(?:pal|rte)|libuc[pts]\w*|libfabric|libpsm\w*|libpmix|(?:lib)?mca_\w+)"
    r"[.-]"
)
# In a rank, these too are the library's progress loop.
_POLLS = re.compile(r"(?:\w*_)?(?:e?poll|ppoll|epoll_p?wait|epoll_dispatch)|event_base_loop")
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_WAITING_WORDS = frozenset({"wait", "waiting", "busywait", "spin", "spinwait", "barrier", "idle"})


def waiting_call(stacks: Stacks, in_mpi: bool) -> Callable[[str], str | None]:
    """A function that gives the outermost waiting frame of a folded stack, if it has one."""
    libraries = {name for name in set(stacks.modules.values()) if _is_library(name, in_mpi)}
    if not libraries and not in_mpi:
        return _by_name
    inside = {frame for frame, module in stacks.modules.items() if module in libraries}

    def by_name_or_library(stack: str) -> str | None:
        for frame in stack.split(";")[1:]:
            if frame in inside or _waits(frame) or (in_mpi and _polls(frame)):
                return frame
        return None

    return by_name_or_library


def waiting_frames(frames: Iterable[str], parts: Sequence[Stacks], in_mpi: bool) -> set[str]:
    waits_in = waiting_call(replace(parts[0], modules=modules_of(parts)), in_mpi)
    return {frame for frame in frames if waits_in(f";{frame}")}


def modules_of(parts: Sequence[Stacks]) -> dict[str, str]:
    modules: dict[str, str] = {}
    for part in parts:
        modules.update(part.modules)
    return modules


@functools.lru_cache(maxsize=1 << 16)
def sounds_like_waiting(function: str) -> bool:
    """Whether a name such as `wait_for_peers` suggests a user's own busy-wait."""
    return any(word.lower() in _WAITING_WORDS for word in _WORDS.findall(function))


def _is_library(module: str, in_mpi: bool) -> bool:
    return bool(_MPI_LIBRARY.match(module)) or (in_mpi and module.startswith("libevent"))


@functools.lru_cache(maxsize=1 << 18)
def _by_name(stack: str) -> str | None:
    return next(filter(_waits, stack.split(";")[1:]), None)


@functools.lru_cache(maxsize=1 << 18)
def _waits(frame: str) -> bool:
    return bool(_WAITS.fullmatch(_bare(frame)) or _MPI_LIBRARY.match(frame.lstrip("[")))


@functools.lru_cache(maxsize=1 << 16)
def _polls(frame: str) -> bool:
    return bool(_POLLS.fullmatch(_bare(frame)))


def _bare(frame: str) -> str:
    """Without a symbol version, FlameGraph's kernel mark, or the compiler's `.part.0`."""
    return re.sub(
        r"(?:@.*|_\[k\]|(?:\.(?:part|isra|constprop|cold|localalias)[.\d]*)+)$", "", frame
    )
