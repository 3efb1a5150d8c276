"""What makes a perf profile hard to use: unnamed code, broken call chains, managed runtimes."""

import re
from collections import Counter
from collections.abc import Container, Iterator

from fleetprof.agent.stacks.table import INCOMPLETE
from fleetprof.formats.stack_advice import Setup
from fleetprof.model.arrays import IntArray, np
from fleetprof.model.native_names import is_offset_in, is_python
from fleetprof.model.profiles import Frame, Profile
from fleetprof.model.readings import Note, Tone

# Fewer samples than this, as from a shell's start-up, are no evidence of anything.
_FEWEST_SAMPLES = 20
_PICKS = 400
_ROOT = re.compile(
    r"(main|MAIN__|_start|__libc_start_\w+|_dl_start\w*|_dl_sysdep_start|start_thread|thread_start"
    r"|_*(GI___)?clone3?|runtime\.(goexit|main|mstart|mcall|systemstack|morestack)\S*"
    r"|\[truncated\])$"
)
_LIBC = re.compile(r"lib(c|pthread|gomp)[-.]|ld-")
_JIT = re.compile(r"perf-\d+\.map$|anon$|\[anon|\[JIT\]")
_NODE = re.compile(r"(lib)?node(js)?(\.so.*)?$")
_JVM = re.compile(r"java$|libjvm\.so|libjli\.so")
_LONGEST_CHAIN = 127  # by default, the kernel follows no more frame pointers
# The least share of samples that is worth a note, and what is wrong with them.
_NOTES = {
    "python": (0.5, "are in the Python interpreter"),
    "node": (0.1, "are in unnamed JavaScript"),
    "jvm": (0.1, "are in unnamed Java code"),
    "jvm-callers": (0.1, "lack the callers of their Java method"),
    "jit": (0.2, "are in unnamed JIT code"),
    "kernel": (0.2, "are in unnamed kernel code"),
    "unnamed": (0.2, "have no function name{where}"),
    "no-chain": (0.3, "have call chains that never reach main"),
    "long-chain": (0.05, "have call chains that the kernel cut short"),
    "incomplete": (0.05, "lack their outer callers"),
}
# Nearly every packaged program has these.
_USUAL = ("kernel", "unnamed", "no-chain")


def share(fraction: float) -> str:
    return "under 1%" if fraction < 0.01 else f"{fraction:.0%}"


def doubts(
    profile: Profile, setup: Setup, for_incomplete: str | None = None, unread: Container[str] = ()
) -> list[Note]:
    """A fault that nothing would mend, as it was asked for or is made up for, gets no note."""
    remedies = {
        "python": setup.for_python(),
        "node": setup.for_node(),
        "jvm": setup.for_jvm(),
        "jvm-callers": setup.for_jvm_callers(),
        "jit": "have the runtime write /tmp/perf-PID.map.",
        "kernel": setup.for_kernel(),
        # Where the addresses were kept, `store/names.py` says how to name them later.
        "unnamed": None if setup.has_addresses else "install its debug symbols on the host.",
        "no-chain": None if setup.engine == "builtin" else setup.for_short_chains(),
        "long-chain": None if setup.engine == "builtin" else setup.for_long_chains(),
        "incomplete": for_incomplete,
    }
    if (profile.sample_count or _FEWEST_SAMPLES) < _FEWEST_SAMPLES:
        return []
    stacks, counts, is_exact = _pick(profile)
    frames = profile.table.frames
    paths = [[frames[frame] for frame in path[1:]] for path in profile.table.paths(stacks)]
    # A stack that ends in Java code has no frame of the JVM's own.
    runtime = _runtime({frame.module or "" for path in paths for frame in path})
    runtime = "jvm" if setup.jvm_trouble is not None and runtime == "jit" else runtime
    faults: Counter[str] = Counter()
    stripped: Counter[str] = Counter()
    for path, count in zip(paths, counts, strict=True):
        own = _runtime({frame.module or "" for frame in path})  # a host may run several
        for fault, module in _faults(path, runtime if own == "jit" else own):
            if module and module in unread:
                continue
            faults[fault] += count
            if module:
                stripped[module] += count
    where = "".join(f" (most in {module})" for module, _ in stripped.most_common(1))
    notes, total, about = [], sum(counts), "" if is_exact else "About "
    for fault, (least, text) in _NOTES.items():
        if (remedy := remedies[fault]) and faults[fault] >= max(least * total, _FEWEST_SAMPLES):
            what = f"of samples {text.format(where=where)}"
            tone: Tone = "quiet" if fault in _USUAL else "hint"
            notes.append(Note(f"{about}{share(faults[fault] / total)} {what}", remedy, what, tone))
    return notes


def _pick(profile: Profile) -> tuple[IntArray, list[int], bool]:
    """Stacks and their samples: all of them (True) if the stacks are few, else an even spread."""
    sums = np.bincount(profile.stack, profile.samples).astype(int)
    if len(stacks := np.flatnonzero(sums)) <= _PICKS:
        return stacks, sums[stacks].tolist(), True
    ends = sums.cumsum()
    picks = ends.searchsorted(np.arange(_PICKS) * ends[-1] // _PICKS, "right")
    stacks, counts = np.unique(picks, return_counts=True)
    return stacks, counts.tolist(), False


def _runtime(modules: set[str]) -> str:
    if any(map(_JVM.match, modules)):
        return "jvm"
    return "node" if any(map(_NODE.match, modules)) else "jit"


def _faults(frames: list[Frame], runtime: str) -> Iterator[tuple[str, str | None]]:
    if not frames:
        yield "no-chain", None
        return
    user = [frame for frame in frames if not frame.kernel]
    modules = [frame.module or "" for frame in user]
    if user and is_python(modules[-1]):
        yield "python", None
        return
    if any(_is_unnamed(frame) and _JIT.match(frame.module or "") for frame in user):
        yield runtime, None
        return
    is_cut_at_jit = len(user) > 1 and user[0].function == INCOMPLETE and _JIT.match(modules[1])
    if is_cut_at_jit and runtime == "jvm":
        yield "jvm-callers", None
        return
    if _is_unnamed(leaf := frames[-1]) or is_offset_in(leaf.module, leaf.function):
        yield ("kernel", None) if leaf.kernel else ("unnamed", leaf.module)
    # A C library without symbols hides the name of the frame that called main.
    from_libc = len(set(modules)) > 1 and _LIBC.match(next(filter(None, modules), ""))
    if user and not any(_ROOT.match(frame.plain_name) for frame in user):
        if user[0].function == INCOMPLETE:
            yield "incomplete", None
        elif len(frames) >= _LONGEST_CHAIN:
            yield "long-chain", None
        elif not from_libc:
            yield "no-chain", None


def _is_unnamed(frame: Frame) -> bool:
    return frame.function == f"[{frame.module or 'unknown'}]"
