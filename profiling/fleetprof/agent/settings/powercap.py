"""RAPL zones under /sys/class/powercap."""

import os

from fleetprof.agent import files
from fleetprof.agent.errors import Refusal

LIMIT = "/constraint_0_power_limit_uw"


def zones(sysfs: str) -> dict[str, str]:
    """The folder of each zone, by a name like `package-0`, `package-0.dram` or `psys`."""
    root = sysfs + "/class/powercap"
    found: dict[str, str] = {}
    # intel-rapl-mmio repeats a package. Some trees have the zones only below their type.
    for folder in (root, root + "/intel-rapl"):
        for entry in files.names_in(folder):
            if entry.startswith("intel-rapl:") and entry.count(":") == 1:
                path = f"{folder}/{entry}"
                name = files.peek_text(path + "/name") or entry
                found.setdefault(name, path)
                for parent in (path, folder):
                    for sub in files.names_in(parent):
                        if sub.startswith(entry + ":"):
                            inner = files.peek_text(f"{parent}/{sub}/name") or sub
                            found.setdefault(f"{name}.{inner}", f"{parent}/{sub}")
    return found


def readable_zones(sysfs: str) -> dict[str, str]:
    found = zones(sysfs)
    if not found:
        raise Refusal(
            f"there are no RAPL zones in {sysfs}/class/powercap. "
            "Load the intel_rapl_msr module; virtual machines have none."
        )
    if not any(os.access(path + "/energy_uj", os.R_OK) for path in found.values()):
        raise Refusal("only root may read RAPL's energy_uj. Set sudo: true for this host.")
    return found


def packages(sysfs: str) -> list[str]:
    return [
        path
        for name, path in zones(sysfs).items()
        if name.startswith("package") and "." not in name
    ]


def may_cap(sysfs: str) -> bool:
    limits = [path + LIMIT for path in packages(sysfs) if os.path.exists(path + LIMIT)]
    return bool(limits) and all(os.access(path, os.W_OK) for path in limits)
