"""What makes a perf profile hard to use: unnamed code, broken call chains, managed runtimes."""

import re
from collections import Counter
from collections.abc import Iterator

from fleetprof.model.readings import Stacks

# Fewer samples than this, as from a shell's start-up, are no evidence of anything.
_FEWEST_SAMPLES = 20
_PICKS = 400
_ROOT = re.compile(
    r"(main|MAIN__|_start|__libc_start_\w+|_dl_start\w*|_dl_sysdep_start|start_thread|thread_start"
    r"|_*(GI___)?clone3?|runtime\.(goexit|main|mstart|mcall|systemstack|morestack)\S*"
    r"|\[truncated\])$"
)
_LIBC = re.compile(r"lib(c|pthread|gomp)[-.]|ld-")
_PYTHON = re.compile(r"(lib)?python[\d.]*[a-z]?(\.so.*)?$")
_JIT = re.compile(r"perf-\d+\.map$|anon$|\[anon|\[JIT\]")
_NODE = re.compile(r"(lib)?node(js)?(\.so.*)?$")
_JVM = re.compile(r"java$|libjvm\.so|libjli\.so")
# (the least share worth a note, the note)
_NOTES = {
    "python": (0.5, "are in the Python interpreter; collect `py-spy` to see Python functions"),
    "node": (0.1, "are in unnamed JavaScript; use `perf-record: {runtime: node}`"),
    "jvm": (0.1, "are in unnamed Java code; use `perf-record: {runtime: jvm}`"),
    "jit": (0.2, "are in unnamed JIT code; have the runtime write /tmp/perf-PID.map"),
    "kernel": (0.2, "are in unnamed kernel code; use `sudo`, or set kernel.kptr_restrict to 0"),
    "unnamed": (0.2, "have no function name{where}; install debug symbols, or do not strip"),
    "no-chain": (
        0.3,
        "have call chains that never reach main; use `perf-record: {call_graph: dwarf}`, "
        "or build with -fno-omit-frame-pointer",
    ),
}


def share(fraction: float) -> str:
    return "under 1%" if fraction < 0.01 else f"{fraction:.0%}"


def doubts(stacks: Stacks) -> list[str]:
    picks = _pick(stacks)
    total = picks.total()
    runtime = _runtime(stacks)
    faults: Counter[str] = Counter()
    stripped: Counter[str] = Counter()
    for index, times in picks.items():
        for fault, module in _faults(stacks, stacks.names[index].split(";")[1:], runtime):
            faults[fault] += times
            if module:
                stripped[module] += times
    where = "".join(f" (most in {module})" for module, _ in stripped.most_common(1))
    about = "About " if len(stacks.names) > _PICKS else ""
    return [
        f"{about}{share(faults[fault] / total)} of samples {text.replace('{where}', where)}."
        for fault, (least, text) in _NOTES.items()
        if faults[fault] >= max(least * total, _FEWEST_SAMPLES)
    ]


def _pick(stacks: Stacks) -> Counter[int]:
    """Samples by stack: all of them if the stacks are few, or else an even spread."""
    import numpy as np

    stack, samples = np.asarray(stacks.stack), np.asarray(stacks.samples, np.int64)
    if len(stacks.names) <= _PICKS:
        return Counter(dict(enumerate(np.bincount(stack, samples).astype(int).tolist())))
    ends = samples.cumsum()
    places = np.arange(_PICKS) * ends[-1] // _PICKS
    return Counter(stack[ends.searchsorted(places, "right")].tolist())


def _runtime(stacks: Stacks) -> str:
    modules = set(stacks.modules.values())
    return next(
        (name for name, own in (("jvm", _JVM), ("node", _NODE)) if any(map(own.match, modules))),
        "jit",
    )


def _faults(stacks: Stacks, frames: list[str], runtime: str) -> Iterator[tuple[str, str]]:
    if not frames:
        yield "no-chain", ""
        return
    user = [frame for frame in frames if frame not in stacks.kernel]
    modules = [stacks.modules.get(frame, "") for frame in user]
    if user and _PYTHON.match(modules[-1]):
        yield "python", ""
        return
    if any(f == f"[{m}]" and _JIT.match(m) for f, m in zip(user, modules, strict=True)):
        yield runtime, ""
        return
    leaf_module = stacks.modules.get(frames[-1], "")
    if frames[-1] == f"[{leaf_module or 'unknown'}]":
        yield ("kernel", "") if frames[-1] in stacks.kernel else ("unnamed", leaf_module)
    # A C library without symbols hides the name of the frame that called main.
    from_libc = len(set(modules)) > 1 and _LIBC.match(next(filter(None, modules), ""))
    if user and not from_libc and not any(map(_ROOT.match, user)):
        yield "no-chain", ""
