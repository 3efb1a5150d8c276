"""Energy counters, with the value at which each wraps."""

import os

from fleetprof.agent import files
from fleetprof.agent.errors import Refusal
from fleetprof.agent.samplers.sampling import Sampler
from fleetprof.agent.settings import powercap


class Rapl(Sampler):
    @staticmethod
    def check(sysfs: str) -> None:
        zones = powercap.zones(sysfs)
        if not zones:
            raise Refusal(
                f"there are no RAPL zones in {sysfs}/class/powercap. "
                "Load the intel_rapl_msr module; virtual machines have none."
            )
        if not any(os.access(path + "/energy_uj", os.R_OK) for path in zones.values()):
            raise Refusal("only root may read RAPL's energy_uj. Set sudo: true for this host.")

    def open(self) -> None:
        self._zones = powercap.zones(self.sysfs)
        self._ranges = self._each("max_energy_range_uj")

    def read(self) -> dict[str, object]:
        return {"uj": self._each("energy_uj"), "range_uj": self._ranges}

    def _each(self, file: str) -> dict[str, int | None]:
        return {name: files.peek_number(f"{path}/{file}") for name, path in self._zones.items()}
