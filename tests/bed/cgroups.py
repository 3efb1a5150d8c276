"""Control groups of the bed's own, below those of the process that makes it. Needs cgroup v1."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from tests.bed.machine import Unavailable
from tests.bed.processes import wait_for

MOUNTS = Path("/sys/fs/cgroup")
UNIFIED = "unified"  # the v2 tree beside v1's, which has the pressure files
_NEEDED = {"cpu", "cpuacct", "cpuset", "memory", "blkio", "devices", "freezer", UNIFIED}


@dataclass(frozen=True)
class Cgroup:
    """One group, in every hierarchy."""

    folders: dict[str, Path]  # by the hierarchy's name, such as "memory" or "cpu,cpuacct"

    @classmethod
    def own(cls) -> "Cgroup":
        folders = {}
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, name, path = line.split(":", 2)
            name = name or UNIFIED
            folder = MOUNTS / name / path.lstrip("/")
            if _NEEDED & {*name.split(",")} and os.access(folder, os.W_OK):
                folders[name] = folder
        if missing := _NEEDED - {*",".join(folders).split(",")}:
            raise Unavailable(f"needs to write to cgroup v1's {', '.join(sorted(missing))}")
        return cls(folders)

    def __truediv__(self, name: str) -> "Cgroup":
        return Cgroup({hierarchy: folder / name for hierarchy, folder in self.folders.items()})

    def file(self, name: str) -> Path:
        """Such as `cpu.shares`, in the hierarchy that has it."""
        controller = UNIFIED if name.endswith(".pressure") else name.partition(".")[0]
        return next(at for has, at in self.folders.items() if controller in has.split(",")) / name

    def make(self) -> "Cgroup":
        for folder in self.folders.values():
            folder.mkdir()
        for file in map(self.file, ("cpuset.cpus", "cpuset.mems")):  # none can join while empty
            file.write_text((file.parents[1] / file.name).read_text())
        return self

    def joining(self) -> list[str]:
        """What to put before a command to run it in this group."""
        script = 'while [ "$1" != -- ]; do echo 0 >"$1/cgroup.procs" || exit; shift; done; shift'
        return ["sh", "-c", f'{script}; exec "$@"', "sh", *map(str, self.folders.values()), "--"]

    def remove(self) -> None:
        """With all below it, once their processes have ended. Frozen ones could not end."""
        for state in self.file("freezer.state").parent.rglob("freezer.state"):
            state.write_text("THAWED")
        wait_for(self._try_to_remove, 60)

    def _try_to_remove(self) -> bool:
        for top in self.folders.values():
            for folder, _, _ in os.walk(top, topdown=False):
                with contextlib.suppress(OSError):
                    os.rmdir(folder)
        return not any(map(Path.exists, self.folders.values()))
