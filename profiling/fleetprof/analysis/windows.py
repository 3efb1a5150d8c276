"""A harness's windows by name: the length and the recorded numbers of a typical iteration."""

from collections.abc import Iterable
from typing import NamedTuple

from fleetprof.model.figures import usable
from fleetprof.model.run import Recorded, StoredRun, Window
from fleetprof.model.selection import counted_windows, grouped, over_rounds
from fleetprof.model.units import converted
from fleetprof.model.window_names import repeated_name


class Repeated(NamedTuple):
    name: str  # as `compare` prints it
    windows: list[Window]  # the iterations that count
    left_out: int  # those that failed or were cut
    seconds: float | None
    recorded: dict[str, Recorded]


def repeated_windows(run: StoredRun) -> list[Repeated]:
    opened = grouped((window for window in run.windows if not window.is_round), repeated_name)
    counted, found = counted_windows(run) if opened else set(), []
    for name, every in opened.items():
        whole = [window for window in every if window.id in counted]
        lengths = [length for window in whole if (length := window.seconds) > 0]
        recorded = {
            key: some[0][1]._replace(value=over_rounds([number.value for _, number in some]))
            for key, some in recorded_in(whole).items()
        }
        seconds = over_rounds(lengths) if lengths else None
        found.append(Repeated(name, whole, len(every) - len(whole), seconds, recorded))
    return found


def recorded_in(repeats: Iterable[Window]) -> dict[str, list[tuple[Window, Recorded]]]:
    """Each number in the unit that it first had. One that measures something else is left out."""
    found: dict[str, list[tuple[Window, Recorded]]] = {}
    for window in repeats:
        for name, number in window.recorded.items():
            first = found[name][0][1] if name in found else number
            is_alike = number.unit == first.unit
            value = number.value if is_alike else converted(number.value, number.unit, first.unit)
            if usable(value):
                found.setdefault(name, []).append((window, first._replace(value=value)))
    return found
