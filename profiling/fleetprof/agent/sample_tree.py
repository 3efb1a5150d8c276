"""An app's processes, summed."""

from __future__ import annotations

from .sampling import Source

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .unit import Unit
    from .wire import Message


class source(Source):
    def __init__(self, unit: Unit, spec: Message) -> None:
        self._unit = unit
        self._cpu = 0.0

    def read(self) -> Message:
        tree = self._unit.tree()
        living = [process for process in tree if not process.zombie]
        # A child reaped between two of our reads would seem to take its time with it.
        self._cpu = max(self._cpu, self._unit.cpu_seconds(tree))
        sample: Message = {"cpu_seconds": round(self._cpu, 4)} if tree else {}
        if living:
            sample["rss"] = sum(process.rss for process in living)
            sample["threads"] = sum(process.threads for process in living)
            sample["processes"] = len(living)
        return sample
