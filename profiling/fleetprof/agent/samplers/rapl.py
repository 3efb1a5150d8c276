"""Energy counters, with the value at which each wraps."""

from fleetprof.agent import files
from fleetprof.agent.samplers.sampling import Sampler
from fleetprof.agent.settings import powercap


class Rapl(Sampler):
    @staticmethod
    def check(sysfs: str) -> None:
        powercap.readable_zones(sysfs)

    def open(self) -> None:
        self._zones = powercap.readable_zones(self.sysfs)
        self._ranges = self._each("max_energy_range_uj")

    def read(self) -> dict[str, object]:
        return {"uj": self._each("energy_uj"), "range_uj": self._ranges}

    def _each(self, file: str) -> dict[str, int | None]:
        return {name: files.peek_number(f"{path}/{file}") for name, path in self._zones.items()}
