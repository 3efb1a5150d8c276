"""The threads' time by cause and by wait. templates/report/js/account.js reads it.

It is packed as profiles are, with entries in place of stacks, so that one selection serves both.
"""

import json
from array import array
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fleetprof.analysis.account.entries import thread_group
from fleetprof.analysis.account.frames import own_frames
from fleetprof.analysis.compare.sides import Side
from fleetprof.analysis.findings import Finding
from fleetprof.function_names import short_name
from fleetprof.model.arrays import IntArray, np
from fleetprof.model.profiles import Profile
from fleetprof.model.run import StoredRun
from fleetprof.model.wall_profiles import owners_of, short_target
from fleetprof.model.wall_time import Activity, State, TimeCause
from fleetprof.report.page.owners import Owners
from fleetprof.report.page.packing import pack
from fleetprof.report.page.rows import Numbered, pack_rows
from fleetprof.report.page.slices import Sliced, Slices
from fleetprof.report.page.sources import WAITS, Labelled, describe, sources_from
from fleetprof.text import fold_hosts, printable

# Of one recording. The smaller ones are added up by cause.
WAITS_IN_RECORDING = (10, 200)  # at least, at most
WAITS_IN_PAGE = 30_000


class _Entry(NamedTuple):
    """One without a thread is running time, or the sum of a cause's smallest waits."""

    part: str
    is_idle: bool
    function: str | None = None
    short_name: str | None = None
    target: str | None = None
    holder: str | None = None
    pid: int | None = None
    thread: str | None = None


def part_of(state: State, cause: TimeCause) -> str:
    """As js/causes.js knows it."""
    return {"running": "running", "queued": f"queued: {cause}", "blocked": cause}[state]


def pack_account(
    run: StoredRun, slices: Slices, owners: Owners, sides: Sequence[Side], zero: float
) -> dict[str, Any] | None:
    recordings, numbers = list(slices), dict[_Entry, int]()
    if not recordings:
        return None
    most = min(WAITS_IN_RECORDING[1], max(WAITS_IN_RECORDING[0], WAITS_IN_PAGE // len(recordings)))
    found = (
        Labelled(one.execution, one.capture, WAITS, _by_entry(one, most, numbers))
        for one in recordings
    )
    sources = sources_from(run, sides, found)
    as_they_are = {one.wall.table: np.arange(len(numbers)) for one in recordings}
    rows = pack_rows(Numbered(sources, as_they_are, owners).rows(), zero)
    overlaps = describe([origin for origin, _ in sources], rows["sources"], run.windows)
    entries = pack(array("B", json.dumps(list(numbers), separators=(",", ":")).encode()))
    return {**rows, "overlaps": overlaps, "entries": entries, "step": slices.step}


def stalls(findings: Iterable[Finding]) -> list[dict[str, object]]:
    """What to mark on the timeline: every finding that has a start and an end."""
    return [
        {"kind": one.kind, "app": one.app, "hosts": one.hosts, "span": (one.start, one.end)}
        | {"name": " on ".join(filter(None, [one.app, fold_hosts(one.hosts)]))}
        for one in findings
        if one.start is not None and one.end is not None
    ]


def _by_entry(sliced: Sliced, most: int, numbers: dict[_Entry, int]) -> Profile:
    """With each entry's place in `numbers` for a stack."""
    wall = sliced.wall
    frames = own_frames(wall.table)[wall.stack].astype(np.int64) + 1
    keys = (frames * len(wall.activities) + wall.activity) * len(wall.threads) + wall.thread
    _, firsts, which = np.unique(keys * 2 + sliced.is_idle, return_index=True, return_inverse=True)
    columns = (frames, wall.activity, wall.thread, sliced.is_idle)
    entries, seconds = [], dict[_Entry, float]()
    for frame, activity, thread, is_idle, spent in zip(
        *(column[firsts].tolist() for column in columns),
        np.bincount(which, wall.seconds).tolist(),
        strict=True,
    ):
        function = wall.table.frames[frame - 1].function if frame else None
        entry = _entry(wall.activities[activity], is_idle, function, wall.threads[thread].name)
        entries.append(entry)
        seconds[entry] = seconds.get(entry, 0.0) + spent
    # Idle threads may have all the longest waits, so they are ranked apart.
    ranked = sorted(seconds, key=lambda entry: -seconds[entry])
    kept = {e for idle in (False, True) for e in [e for e in ranked if e.is_idle == idle][:most]}
    folded = (one if one in kept else _Entry(one.part, one.is_idle) for one in entries)
    ids: IntArray = np.array([numbers.setdefault(one, len(numbers)) for one in folded])[which]
    no_samples = np.zeros(0, np.uint32)
    own = ids, wall.seconds, wall.start, no_samples
    return Profile(
        wall.table,
        "wall",
        "wall-clock",
        "seconds",
        1.0,
        *own,
        owners=owners_of(wall),
        owner=wall.thread,
    )


def _entry(activity: Activity, is_idle: bool, function: str | None, thread: str) -> _Entry:
    part = part_of(activity.state, activity.cause)
    if activity.state == "running":
        return _Entry(part, False)
    holder, pid = activity.holder or (None, None)
    target, group = short_target(activity), thread_group(thread)
    # The name must be the flame graph's, to be searched for there.
    name, short = (printable(function), short_name(function)) if function else (None, None)
    return _Entry(part, is_idle, name, short, target, holder, pid, group)
