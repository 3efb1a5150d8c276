"""Windows whose length is from the hosts' stamps, and so holds fleetprof's own time too.

0.1.0 timed all windows so, and `begin` and `end` do. The stamps of a window that timed its block
are no match for them, since what lies between stamp and block differs from release to release.
"""

from collections import Counter
from collections.abc import Sequence
from statistics import median

from fleetprof.model.run import StoredRun, Window

NEGLIGIBLE = 0.02  # of a length; no smaller change gets a verdict
_SECONDS_A_HOST = 0.015  # 0.1.0 added 12 ms on one host with perf, and waited for each host


def paddings(run: StoredRun) -> dict[str, float]:
    """By id, the seconds that each such window may have beyond its block: an estimate."""
    within = Counter[str | None]()
    for window in reversed(run.windows):  # each comes after its parent
        within[window.parent] += 1 + within[window.id]
    # One within it adds the outer halves of its edges too.
    each = _SECONDS_A_HOST * max(1, len(run.hosts))
    return {w.id: each * (1 + 2 * within[w.id]) for w in run.windows if w.is_padded}


def edge_seconds(windows: Sequence[Window]) -> float:
    """What stamps would add to those that timed their own block. A slow network shows in it."""
    stamped = ((w, b - a) for w in windows if not w.is_padded for a, b in w.spans.values())
    return median([seconds - window.seconds for window, seconds in stamped] or [0.0])
