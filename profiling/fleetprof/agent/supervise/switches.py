"""Noticing an app that switches context so often that counting on its threads would slow it.

While a thread has any perf event of its own, each switch costs it a microsecond or two.
"""

from collections.abc import Callable

from fleetprof.agent import loop
from fleetprof.agent.processes import procfs
from fleetprof.agent.tools.recording import Subject

_HARMLESS_RATE = 8000  # a second, on each core that it keeps busy
# Switches above that rate. Quiet times add to it, so that a later burst changes nothing.
_FIRST_CREDIT, _MOST_CREDIT = 1500, 20_000
_FIRST_REST, _LONGEST_REST = 0.025, 1.0
_REST_FACTOR = 300  # times as long as a look took


def await_storm(subject: Subject, is_over: Callable[[], bool]) -> loop.Steps[float | None]:
    """Its switches a second; None if it `is_over` first."""
    began, credit, rest = loop.now(), float(_FIRST_CREDIT), _FIRST_REST / 5
    before, then = None, began
    while not (yield from loop.until(is_over, rest)):
        now = loop.now()
        threads = procfs.schedstats(subject.tree())
        if before is not None:
            changes = [(one, before.get(tid, [0, 0, 0])) for tid, one in threads.items()]
            ran, switches = (sum(new[n] - old[n] for new, old in changes) for n in (0, 2))
            allowed = _HARMLESS_RATE * max(now - then, ran / 1e9)
            credit = min(_MOST_CREDIT, credit + allowed - switches)
            if credit < 0:
                return switches / (now - then)
        before, then = threads, now
        # Most loads begin with the run, and every moment of delay is then a large share of it.
        age, cost = now - began, loop.now() - now
        rest = max(_FIRST_REST, min(age / 4, _LONGEST_REST), min(age, _REST_FACTOR * cost))
    return None
