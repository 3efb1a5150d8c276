"""Code that burns CPU while it waits."""

import re

from fleetprof.model.native_names import without_clone
from fleetprof.model.profiles import Frame

# The frames that are known to. `analysis/diagnose/spins.py` guesses at a user's own.
_SPINS = re.compile(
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


def spins(frame: Frame, in_mpi: bool) -> bool:
    name = without_clone(frame.plain_name.partition("@")[0])  # nor the symbol's version
    module = frame.module or ""
    if _SPINS.fullmatch(name) or any(map(_MPI_LIBRARY.match, (module, frame.function.lstrip("[")))):
        return True
    return in_mpi and bool(module.startswith("libevent") or _POLLS.fullmatch(name))
