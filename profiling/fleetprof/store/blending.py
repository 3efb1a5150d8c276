"""Putting Python's stacks in the place of the interpreter's, in a copy of the native profile.

The native profile says how much CPU time there was, and when. Of the part that was the
interpreter's, Python's profile says whose. So totals, windows and the timeline stay the sampler's.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache

from fleetprof.formats.py_spy_gil import Held, Spied
from fleetprof.model.accounts import UNNAMED_PYTHON
from fleetprof.model.arrays import FloatArray, IntArray, np
from fleetprof.model.native_names import is_python
from fleetprof.model.profiles import Frame, Profile, StackTable, joined_owners
from fleetprof.model.readings import InInterpreter, Note
from fleetprof.model.run import Capture, Execution
from fleetprof.model.spinning import spins

# The libraries in which a thread that the interpreter called nearly always holds the GIL.
# Of any other, only py-spy's count of samples tells.
_WITH_GIL = re.compile(
    r"(lib[cm]|libpthread|ld|ld-linux[\w-]*)[-.][\d.]*so.*|\[vdso\]"
    r"|_?(array|asyncio|binascii|bisect|c?math|csv|datetime|decimal|elementtree|heapq|json|pickle"
    r"|pyexpat|random|struct|unicodedata)\.cpython-.*"
)
# It lets go of it for all but these.
_SYSTEM_CALL = re.compile(r"__\w+_sys_(?!clock_gettime|getrusage|brk|mmap|munmap|mremap|madvise)")
_GROUP_SECONDS = 0.25
# Two measures of the same seconds differ by their samples. Beyond that, one has missed something.
_AGREEMENT, _SLACK_SECONDS = 0.8, 0.01
_MATTERS, _LEAST_SECONDS = 0.5, 0.3
# A count of samples is off by no more than so many standard errors, and this share.
_ERRORS, _BIAS = 2, 0.03
# Time without Python's names is told from this share of the interpreter's, and of the app's.
_UNNAMED, _UNNAMED_OF_APP, _UNNAMED_SECONDS = 0.15, 0.05, 0.15
_ADVICE = "Python interpreter"  # in the topic of the native profile's note


class Blender:
    """For the executions of one host. `edges` are those of its windows."""

    def __init__(self, table: StackTable, edges: Iterable[float]) -> None:
        self._kinds, self._edges = _kinds_in(table), np.array(sorted(edges))

    def blend(self, execution: Execution, was_watched: bool) -> None:
        """`was_watched`: a collector was there to record any Python."""
        python = [one for one in execution.captures if one.reading.interpreted]
        native = next((one for one in execution.captures if _is_native(one)), None)
        left = unnamed = None
        if native and (execution.app or was_watched):
            left, unnamed = self._share_out(native, python, was_watched, not execution.app)
        if not execution.app:  # where Python need not matter, what came to nothing is left out
            python = [one for one in python if one.reading.profiles or one.reading.to_mend]
            execution.captures = [
                c
                for c in execution.captures
                if not c.reading.interpreted or id(c) in map(id, python)
            ]
        if native and (was_watched or not execution.app):
            notes = native.reading.notes
            notes[:] = [note for note in notes if _ADVICE not in Note.of(note).topic]
        for capture in python:
            _judge(capture, left)
            if not native and capture.reading.interpreted == "gil":
                capture.reading.notes += _unseen(capture, execution)
        if native and unnamed and was_watched:
            blend = next((one for one in python if one.reading.profiles), None)
            if blend or not any(one.reading.to_mend for one in python):
                (blend or native).reading.notes.append(unnamed)

    def _share_out(
        self, native: Capture, python: list[Capture], was_watched: bool, is_of_host: bool
    ) -> tuple[InInterpreter | None, Note | None]:
        whole = next(one for one in native.reading.profiles if one.is_cpu_time)
        found = next((one for one in python if one.reading.profiles), None)
        seconds = whole.weight * (whole.seconds_per_weight or 0)
        kinds, unnamed = self._kinds, None
        if found and (reading := found.reading).interpreted != "untimed" and len(whole.time):
            is_its, may_be = kinds.of(whole.stack, reading.interpreted == "gil")
            if is_of_host:  # whose other interpreters have nothing to do with those that were seen
                is_seen = _of_processes(whole, reading.profiles[0])
                is_its, may_be = is_its & is_seen, may_be & is_seen
            held = reading.held if isinstance(reading, Spied) else ()
            its = is_its + _with_gil(whole, is_its, may_be, reading.profiles[0], held)
            blend, kept = blended(whole, its, reading.profiles[0], self._edges)
            named = float((seconds * (1 - kept)).sum())
            unnamed = _unnamed(float((seconds * kept)[is_its].sum()), named, seconds, found)
            reading.profiles, native.reading.is_repeat = [blend], True
            # Where Python's stacks are missing the native ones stand, so it is as whole as those.
            if not found.required or reading.status == "ok":
                reading.status = native.reading.status
            left = float((seconds * kept)[kinds.is_own(whole.stack)].sum())
        else:
            for capture in python:
                capture.reading.is_repeat = any(one.is_cpu_time for one in capture.reading.profiles)
            left = float(seconds[kinds.is_own(whole.stack)].sum())
            if left and not (found or is_of_host):
                is_its = kinds.of(whole.stack, True)[0]
                unnamed = _unnamed(float(seconds[is_its].sum()), 0, seconds, None)
        has_failed = any(one.reading.status == "failed" for one in python)
        if total := float(seconds.sum()):
            was_watched &= not has_failed
            native.reading.in_interpreter = InInterpreter(left, left / total, was_watched)
        return native.reading.in_interpreter, unnamed


def _is_native(capture: Capture) -> bool:
    is_whole = capture.window is None and not capture.reading.interpreted
    return is_whole and any(one.is_cpu_time for one in capture.reading.profiles)


def _of_processes(native: Profile, python: Profile) -> IntArray:
    """Whether each native row is of a process that has Python stacks."""
    pids = {one.pid for one in python.owners}
    if not len(native.owner):
        return np.ones(len(native.stack), bool)
    return np.asarray(np.array([one.pid in pids for one in native.owners])[native.owner])


def _unseen(capture: Capture, execution: Execution) -> list[Note]:
    """Where there is no native profile to have the rest."""
    profiles, used = capture.reading.profiles, execution.cpu_seconds or 0
    seen = sum(float(one.weight.sum()) * (one.seconds_per_weight or 0) for one in profiles)
    if not profiles or used - seen < max(_MATTERS * used, 2 * _LEAST_SECONDS):
        return []
    problem = f"It has {seen:.1f} s of Python, and the app used {used:.1f} s of CPU"
    return [Note(problem, "collect the native profile too, for the rest.", "unseen", "hint")]


def _unnamed(left: float, named: float, every: FloatArray, python: Capture | None) -> Note | None:
    """All are seconds: Python's without and with its names, and those of the app's rows."""
    least = _UNNAMED_SECONDS if named else _LEAST_SECONDS
    if left < max(least, _UNNAMED * (left + named), _UNNAMED_OF_APP * float(every.sum())):
        return None
    problem = f"{left:.2f} s of Python's {left + named:.2f} s of CPU time have only native names"
    problem += ", so its functions' seconds are too low" * bool(named)
    remedy = "py-spy misses each interpreter's first moments, so let each do more work."
    has_cause = python and python.reading.to_mend
    return Note(
        problem + "." * bool(has_cause), None if has_cause else remedy, UNNAMED_PYTHON, "hint"
    )


def _judge(capture: Capture, left: InInterpreter | None) -> None:
    """What nobody asked for has not failed, and is spoken of only where Python matters."""
    reading = capture.reading
    if capture.required:
        return
    matters = left is None or (left.share >= _MATTERS and left.seconds >= _LEAST_SECONDS)
    reading.notes = [
        Note(one.problem, one.remedy, one.topic, "hint" if matters else "quiet")
        if one.tone != "quiet"
        else one
        for one in map(Note.of, reading.notes)
    ]
    if not reading.profiles:
        reading.status = "empty"


def _with_gil(
    native: Profile, is_its: IntArray, may_be: IntArray, python: Profile, held: Iterable[Held]
) -> FloatArray:
    """The share of each row in a library that `may_be` holding the GIL, in which it did.

    py-spy saw that time too. If it stayed native, all of Python's functions would shrink by it.
    """
    shares = np.zeros(len(native.time))
    if not (may_be.any() and len(python.time)):
        return shares
    seconds = native.weight * (native.seconds_per_weight or 1)
    spied = python.weight * (python.seconds_per_weight or 0)
    first = python.time.min()
    for span in held:
        since, until = first + span.since, first + span.until
        ours, theirs = ((since <= one.time) & (one.time < until) for one in (native, python))
        times = np.append(native.time[ours], python.time[theirs])
        found, groups = np.unique(times // _GROUP_SECONDS, return_inverse=True)
        groups, others = np.split(groups, [ours.sum()])
        sure, doubtful = (
            np.bincount(groups, seconds[ours] * rows[ours], len(found)) for rows in (is_its, may_be)
        )
        # A stack's seconds include short spells without the GIL, so they are only a bound.
        seen = np.bincount(others, spied[theirs], len(found))
        room = np.clip(seen - sure, 0, doubtful)
        excess = span.seconds - float(sure[seen > 0].sum())
        noise = span.seconds * (_ERRORS / span.samples**0.5 + _BIAS)
        if excess > noise and (most := float(room.sum())):
            share = _ratio(room, doubtful)
            # Where the count fits all of it, what is lacking in a group is noise too.
            is_all = excess > most - noise
            share = np.where(share > 0.5, 1, share) if is_all else share * excess / most
            shares[ours] = may_be[ours] * share[groups]
    return shares


def blended(
    native: Profile, its: FloatArray, python: Profile, edges: FloatArray
) -> tuple[Profile, FloatArray]:
    """Also the share that is kept of each native row. `its` is that which may be Python's."""
    scale = native.seconds_per_weight or 1
    cuts = _cuts(native.time[its > 0], python.time, edges)
    ours, theirs = (cuts.searchsorted(one.time, "right") for one in (native, python))
    there = np.bincount(ours, native.weight * its * scale, len(cuts) + 1)
    seen = np.bincount(theirs, python.weight * (python.seconds_per_weight or 0), len(cuts) + 1)
    taken = np.where(seen > 0, np.minimum(there, 2 * seen + _SLACK_SECONDS), 0)
    # An interpreter that py-spy did not see may have run beside one that it did.
    groups = np.append(0, np.unique(cuts // _GROUP_SECONDS, return_inverse=True)[1] + 1)
    own, wanted = np.bincount(groups, seen), np.bincount(groups, taken)
    is_short = own + _SLACK_SECONDS < _AGREEMENT * wanted
    taken *= np.where(is_short, _ratio(own, wanted), 1)[groups]
    kept = 1 - its * _ratio(taken, there)[ours]
    kept[kept < 1e-9] = 0
    grown = _ratio(taken, seen)[theirs]
    weight = np.append(
        native.weight * kept, python.weight * grown * (python.seconds_per_weight or 0) / scale
    )
    counts = native.samples * kept if len(native.samples) else np.zeros(len(kept))
    samples = np.diff(np.append(counts, python.samples * grown).cumsum().round(), prepend=0)
    time, stack = np.append(native.time, python.time), np.append(native.stack, python.stack)
    rows = np.flatnonzero(weight)
    rows = rows[time[rows].argsort(kind="stable")]
    owners, owner = joined_owners([native, python])
    blend = replace(
        native,
        stack=stack[rows],
        weight=weight[rows],
        time=time[rows],
        samples=samples[rows].astype(np.uint32),
        owners=owners,
        owner=owner[rows] if len(owner) else owner,
        # Python's samples are fewer, and so each weighs more.
        period=native.period or float(native.weight.sum()) / (native.sample_count or 1),
    )
    return blend, kept


def _cuts(native: FloatArray, python: FloatArray, edges: FloatArray) -> FloatArray:
    """Where the shortest stretches begin that have rows of both profiles, and span no edge."""
    if not len(native):
        return edges
    cuts = np.unique(native[np.maximum(native.searchsorted(python, "right") - 1, 0)])
    cuts = cuts[python.searchsorted(cuts) < len(python)]
    # The first after an edge reaches back to it.
    is_later = np.diff(edges.searchsorted(cuts, "right"), prepend=-1) == 0
    return np.union1d(cuts[is_later], edges)


def _ratio(part: "FloatArray | IntArray", whole: "FloatArray | IntArray") -> FloatArray:
    return np.asarray(np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0))


class _Kinds:
    """What a table's frames are. It grows as a run is read, and each is looked at once."""

    def __init__(self, table: StackTable) -> None:
        self.table = table
        self._flags: dict[Callable[[Frame], object], IntArray] = {}

    def _of_frames(self, test: Callable[[Frame], object]) -> IntArray:
        known = self._flags.get(test, np.zeros(0, bool))
        if more := [bool(test(frame)) for frame in self.table.frames[len(known) :]]:
            known = self._flags[test] = np.append(known, more)
        return known

    def is_own(self, stacks: IntArray) -> IntArray:
        """Whether each ends in the interpreter itself."""
        return np.asarray(self._of_frames(_is_interpreter)[self.table.leaf[stacks]])

    def of(self, rows: IntArray, by_gil: bool) -> tuple[IntArray, IntArray]:
        """Whether each is work that Python's profile would see; and would if it held the GIL."""
        stacks, places = np.unique(rows, return_inverse=True)
        is_below, is_barred, is_foreign = np.zeros((3, len(stacks)), bool)
        own, spinning = self._of_frames(_is_interpreter), self._of_frames(_spins)
        lets_go, foreign = self._of_frames(_lets_go), self._of_frames(_may_lack_gil)
        for at, frames in self.table.walk(stacks):
            is_barred[at] |= spinning[frames] | (by_gil & lets_go[frames] & ~is_below[at])
            is_foreign[at] |= by_gil & foreign[frames] & ~is_below[at]
            is_below[at] |= own[frames]
        is_open = is_below & ~is_barred
        return np.asarray((is_open & ~is_foreign)[places]), np.asarray(
            (is_open & is_foreign)[places]
        )


_kinds_in = lru_cache(maxsize=1)(_Kinds)


def _is_interpreter(frame: Frame) -> object:
    return is_python(frame.module)


def _spins(frame: Frame) -> bool:
    return spins(frame, False)


def _lets_go(frame: Frame) -> object:
    return frame.kernel and _SYSTEM_CALL.match(frame.function)


def _may_lack_gil(frame: Frame) -> object:
    return not (frame.kernel or _is_interpreter(frame) or _WITH_GIL.fullmatch(frame.module or ""))
