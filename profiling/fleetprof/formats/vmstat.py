"""Where each run of `vmstat` begins: its first row has rates that are averages since boot."""

from fleetprof.formats.lines import SUMMARIES, Lines
from fleetprof.model.readings import Measured

_LEVELS = ("r", "b", "swpd", "free", "buff", "cache", "inact", "active")
_LOWEST_SCREEN = 20  # rows; within a run, the header comes again only after a screenful


def is_vmstat(header: tuple[str, ...]) -> bool:
    return header[:3] == _LEVELS[:3]


class Runs:
    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._line = self._rows = 0  # the latter since the last header
        self._time = self._step = 0.0

    def current(self, line: int, time: float, values: Measured) -> Measured:
        """A row's values, without those that are since boot."""
        is_first, has_header = not self._line, line - self._line > 2
        step = time - self._time
        is_in_pace = abs(step - self._step) <= 1 + self._step / 10
        is_new = has_header and (self._rows < _LOWEST_SCREEN or not is_in_pace)
        self._rows = 1 if has_header else self._rows + 1
        self._line, self._time, self._step = line, time, step
        if not (is_first or is_new):
            return values
        self._lines.leave_out("of averages since boot", SUMMARIES, line)
        # A loop over plain `vmstat` has only such rows, and their levels are true.
        kept = () if is_first else _LEVELS
        return {one: value if one.name in kept else None for one, value in values.items()}
