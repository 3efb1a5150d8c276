"""Energy counters, with the value at which each wraps."""

from __future__ import annotations

from . import files, powercap
from .sampling import Source

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .sampling import Sample
    from .unit import Unit


class Rapl(Source):
    @staticmethod
    def check(sysfs: str) -> None:
        powercap.readable_zones(sysfs)

    def __init__(self, unit: Unit) -> None:
        self._zones = powercap.readable_zones(unit.site.plan["sysfs"])
        self._ranges = self._each("max_energy_range_uj")

    def read(self) -> Sample:
        return {"uj": self._each("energy_uj"), "range_uj": self._ranges}

    def _each(self, file: str) -> dict[str, int | None]:
        return {name: files.read_number(f"{path}/{file}") for name, path in self._zones.items()}
