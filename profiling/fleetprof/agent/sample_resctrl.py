"""Cache occupancy and memory traffic of one app, through a monitoring group of its own."""

from __future__ import annotations

import os

from . import files
from .files import Refusal
from .sampling import Source

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .sampling import Sample
    from .unit import Unit

_FILES = ("llc_occupancy", "mbm_total_bytes", "mbm_local_bytes")


def groups_folder(sysfs: str) -> str:
    folder = sysfs + "/fs/resctrl/mon_groups"
    if not os.path.isdir(folder):
        raise Refusal(
            f"resctrl monitoring is not at {sysfs}/fs/resctrl. On a CPU that has it, run "
            "`mount -t resctrl resctrl /sys/fs/resctrl`."
        )
    if not os.access(folder, os.W_OK):
        raise Refusal("only root may make resctrl groups. Set sudo: true for this host.")
    return folder


def remove_group(path: str) -> None:
    try:
        os.rmdir(path)  # the kernel removes a group's files with it
    except FileNotFoundError:
        pass
    except OSError:
        files.remove(path)  # a tree of plain files, given as `sysfs`


class Resctrl(Source):
    @staticmethod
    def check(sysfs: str) -> None:
        groups_folder(sysfs)

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        folder = groups_folder(unit.site.plan["sysfs"])
        self._group = f"{folder}/{unit.site.holder}-{unit.id.replace('/', '-')}"[
            : len(folder) + 250
        ]
        self._status = os.path.dirname(folder) + "/info/last_cmd_status"
        self._joined: set[str] = set()
        unit.site.journal.add({"e": "group", "path": self._group})
        try:
            os.mkdir(self._group)
            while self._join():
                pass
        except OSError as error:
            why = files.read(self._status)
            self.close()
            raise Refusal(f"resctrl refused a group: {error.strerror} ({why}).") from None

    def _join(self) -> bool:
        """Whether any thread was new. One that starts meanwhile inherits only from a member."""
        threads = {
            thread
            for process in self._unit.tree()
            for thread in files.names_in(f"/proc/{process.pid}/task")
            if not process.zombie
        }
        new, self._joined = threads - self._joined, threads
        for thread in sorted(new, key=int):
            fd = files.appender(self._group + "/tasks")
            try:
                os.write(fd, thread.encode() + b"\n")
            except ProcessLookupError:
                pass
            finally:
                os.close(fd)
        return bool(new)

    def read(self) -> Sample:
        try:
            self._join()
        except OSError:
            pass  # it is in another control group now
        folder = self._group + "/mon_data"
        return {
            "domains": {
                name[len("mon_L3_") :]: {
                    file: files.read_number(f"{folder}/{name}/{file}")  # "Unavailable" is None
                    for file in _FILES
                    if os.path.exists(f"{folder}/{name}/{file}")
                }
                for name in files.names_in(folder)
                if name.startswith("mon_L3_")
            }
        }

    def close(self) -> Sample:
        try:
            remove_group(self._group)
        except OSError:
            pass  # tried again, and reported, as the run finishes
        return {}
