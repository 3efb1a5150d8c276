"""What py-spy's script leaves: raw stacks, the CPU time of each interpreter, and a log.

py-spy samples a thread that is ready to run, whether or not it has a core. So a process's samples
are worth its measured CPU time together, and each at most one turn of the sampler.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from fleetprof.formats.folded import Stacks, refusal
from fleetprof.formats.lines import Lines
from fleetprof.model.arrays import np
from fleetprof.model.profiles import Frame, Kind, Profile, StackTable
from fleetprof.model.readings import Note, Reading
from fleetprof.text import count

_FIRST = "py-spy.folded"
_TICKS = 100  # in a second, in /proc on every Linux
_LONGEST_ROOT = 1 << 21
# The root frames are command lines, which may hold anything, even line breaks.
_PROCESS = re.compile(r'(?:^|";)process (\d{1,9}):"')
_END = re.compile(r'([)"]|;thread \(\w+\)[^;]*) \d+$')
_PLACE = re.compile(r".*? \((.+?)(?::(\d{1,9}))?\)")
_USED = re.compile(r"(\d{1,9}) (\d{1,15})")
_CLOSING = re.compile(r"Samples: (\d{1,15}) Errors: (\d{1,15})")
# A read fails now and then, as when a process ends; and an interpreter's first moments are missed.
_FEWEST_ERRORS, _ERROR_SHARE = 20, 0.1
_LEAST_MISSED_SECONDS, _MISSED_SHARE = 0.5, 0.4

# Threads that are ready to run, only the one that holds the GIL, or all.
Sampled = Literal["active", "gil", "idle"]


def read_py_spy(
    folder: Path,
    table: StackTable,
    seconds: float,
    sampled: Sampled = "active",
    is_format_1: bool = False,
) -> Reading:
    """`seconds` pass between samples. A run of format 1 has no CPU times, and keeps its seconds."""
    by_process = defaultdict[str, Stacks](Stacks)
    listing, paths = folder / "py-spy.cpu", sorted(folder.glob("py-spy*.folded"))
    if refused := refusal(*paths):
        return refused
    files = [Lines(path) for path in paths or ([] if listing.exists() else [folder / _FIRST])]
    for lines in files:
        for pid, line in _records(lines):
            by_process[pid].add_line(line, lines)
    samples = {pid: sum(own.weights.values()) for pid, own in by_process.items()}
    used = {m[1]: int(m[2]) / _TICKS for m in map(_USED.fullmatch, Lines(listing)) if m}
    running = {} if sampled == "idle" else _running(samples, used, seconds)
    reading = Reading(notes=list(_errors(folder)), silent_when_idle=True)
    if sum(samples.values()):
        stacks, weights = Stacks(), defaultdict[str, float](float)
        for pid, own in by_process.items():
            for stack, weight in own.weights.items():
                kept = stacks.add(stack, weight)
                weights[kept] += weight * running.get(pid, 1)
        ids, places = np.unique(stacks.ids(table, _python_frame), return_inverse=True)
        counts = np.bincount(places, list(stacks.weights.values())).astype(np.uint32)
        sums = np.bincount(places, list(weights.values())).astype(float)
        kind: Kind = "wall" if sampled == "idle" else "cpu"
        scale: float | None = seconds
        if kind == "cpu" and not running and not is_format_1:
            kind, scale = "other", None
            reading.notes.append(
                "No CPU time was measured, so its samples are not told in seconds."
            )
        elif kind == "cpu" and not running:
            reading.notes.append(
                "It was recorded without its CPU time, so its seconds include waiting for a core."
            )
        columns = ids, sums, np.empty(0), counts
        reading.profiles = [Profile(table, kind, "py-spy", "samples", scale, *columns)]
        reading.notes += stacks.notes("py-spy's profile")
    seen = sum(min(used[pid], samples.get(pid, 0) * seconds) for pid in used)
    missed = (whole := sum(used.values())) - seen
    if sampled == "active" and missed > max(_LEAST_MISSED_SECONDS, _MISSED_SHARE * whole):
        problem = f"py-spy saw only {seen:.1f} s of the {whole:.1f} s of CPU that Python used"
        remedy = "threads that run no Python need `perf-record`; for other causes see py-spy.log."
        reading.notes.append(Note(problem, remedy, "unseen"))
        reading.silent_when_idle = False
    if not files:
        return Reading("empty", ["py-spy attached to no interpreter in time.", *reading.notes])
    for lines in files:
        lines.judge(reading)
    return reading


def _records(lines: Lines) -> Iterator[tuple[str, str]]:
    """Each stack's pid and line. One root frame, `python`, lets equal stacks of all hosts meet."""
    text = ""
    for line in lines:
        text += line
        if not text.startswith("process "):
            yield "", text
        elif _END.search(line[-200:]):
            has_frames = not line.rstrip("0123456789").endswith('" ')
            roots, _, frames = text.rpartition('";' if has_frames else '"')
            pid = _PROCESS.findall(roots) or [""]
            yield pid[-1], ("python;" if has_frames else "python") + frames
        elif len(text) <= _LONGEST_ROOT:
            continue
        else:
            lines.reject()
        text = ""
    if text:
        lines.reject()


def _running(samples: dict[str, float], used: dict[str, float], seconds: float) -> dict[str, float]:
    """For each process, the share of its samples in which it had a core; {} if none is known."""
    known = {pid: min(n, used[pid] / seconds) for pid, n in samples.items() if n and pid in used}
    if not known:
        return {}
    # One that came and went between two looks at /proc will have fared like the others.
    usual = sum(known.values()) / sum(samples[pid] for pid in known)
    return {pid: known[pid] / n if pid in known else usual for pid, n in samples.items()}


def _errors(folder: Path) -> Iterator[Note]:
    closings = list(filter(None, map(_CLOSING.search, Lines(folder / "py-spy.log"))))
    good, bad = (sum(int(closing[n]) for closing in closings) for n in (1, 2))
    return unread_samples(good, bad, "py-spy.log has the causes.")


def unread_samples(good: int, bad: int, remedy: str | None) -> Iterator[Note]:
    if bad >= max(_FEWEST_ERRORS, _ERROR_SHARE * (good + bad)):
        problem = f"py-spy failed to read {count(bad, 'sample')}, and read {good:,}"
        yield Note(problem + "." * (not remedy), remedy, "errors")


def _python_frame(text: str) -> Frame:
    """`work (app.py:12)` is `work (app.py)`: many files have a `run` or a `<module>`."""
    place = _PLACE.fullmatch(text)
    if place is None:
        return Frame(text)
    name = text[: place.end(1)] + ")"
    return Frame(name, file=place[1], line=int(place[2] or 0) or None)
