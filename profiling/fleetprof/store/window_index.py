"""Which windows hold a moment or meet a stretch of time, without a walk through them all."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from fleetprof.model.run import Window


class WindowIndex:
    """The windows as one host stamped them."""

    def __init__(self, windows: Sequence[Window], host: str) -> None:
        self.edges = sorted({edge for window in windows for edge in window.span(host)})
        # For each stretch between two edges, the windows that cover it, outermost first.
        self._covering: list[list[Window]] = [[] for _ in range(len(self.edges) + 1)]
        for window in sorted(windows, key=lambda one: (one.span(host)[0], -one.span(host)[1])):
            start, end = window.span(host)
            for stretch in range(bisect_right(self.edges, start), bisect_right(self.edges, end)):
                self._covering[stretch].append(window)

    def innermost(self, time: float) -> str | None:
        covering = self._covering[bisect_right(self.edges, time)]
        return covering[-1].id if covering else None

    def meeting(self, start: float, end: float) -> list[Window]:
        stretches = self._covering[
            bisect_right(self.edges, start) : bisect_left(self.edges, end) + 1
        ]
        return list({window.id: window for covering in stretches for window in covering}.values())
