"""Noticing an app that switches context so often that counting on its threads would slow it.

While a thread has any perf event of its own, each switch costs it about two microseconds.
"""

from collections.abc import Callable

from fleetprof.agent import loop
from fleetprof.agent.processes import procfs
from fleetprof.agent.tools.recording import Subject

_HARMLESS_RATE = 8000  # a second, on each core that it keeps busy
_TOLERATED = 3000  # switches above that rate, so that a short burst changes nothing
_FIRST_REST, _LONGEST_REST = 0.04, 1.0
_REST_FACTOR = 300  # times as long as a look took


def await_storm(subject: Subject, is_over: Callable[[], bool]) -> loop.Steps[float | None]:
    """Its switches a second; None if it `is_over` first."""
    began, excess, rest = loop.now(), 0.0, _FIRST_REST
    before, then = None, began
    while not (yield from loop.until(is_over, rest)):
        now = loop.now()
        threads = procfs.schedstats(subject.tree())
        if before is not None:
            changes = [(one, before.get(tid, [0, 0, 0])) for tid, one in threads.items()]
            ran, switches = (sum(new[n] - old[n] for new, old in changes) for n in (0, 2))
            excess = max(0, excess + switches - _HARMLESS_RATE * max(now - then, ran / 1e9))
            if excess > _TOLERATED:
                return switches / (now - then)
        before, then = threads, now
        # Most loads begin with the run, and every moment of delay is then a large share of it.
        age, cost = now - began, loop.now() - now
        rest = max(_FIRST_REST, min(age / 4, _LONGEST_REST), min(age, _REST_FACTOR * cost))
    return None
