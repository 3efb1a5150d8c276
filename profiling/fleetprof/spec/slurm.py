"""The hosts of the current Slurm allocation."""

import os
import re

from fleetprof.errors import UsageError
from fleetprof.spec import ranges
from fleetprof.spec.roster import Entry, Roster, checked_name


def allocation(place: str) -> Roster:
    nodes = os.environ.get("SLURM_JOB_NODELIST") or os.environ.get("SLURM_NODELIST") or ""
    try:
        names = [checked_name(name) for name in ranges.expand(nodes)]
    except ValueError as error:
        raise UsageError(f"{place}: SLURM_JOB_NODELIST: {error}") from None
    if not names:
        raise UsageError(
            f"{place}: this is not inside a Slurm allocation (SLURM_JOB_NODELIST is not set). "
            "Start it from sbatch or salloc."
        )
    slots = _per_node(os.environ.get("SLURM_TASKS_PER_NODE", ""))
    entries = [
        Entry(name, place, {"slots": slots[index]} if len(slots) == len(names) else {})
        for index, name in enumerate(names)
    ]
    # srun works in every allocation, and SSH to compute nodes only in some.
    return Roster(entries, defaults={"transport": "srun"})


def _per_node(text: str) -> list[int]:
    """`2(x3),1` is 2, 2, 2 and 1."""
    found = re.findall(r"([0-9]{1,6})(?:\(x([0-9]{1,5})\))?", text)
    return [int(count) for count, times in found for _ in range(int(times or 1))]
