"""Cache occupancy and memory traffic of one app, through a monitoring group of its own."""

import os
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.errors import Refusal
from fleetprof.agent.samplers.sampling import Sampler

_GROUPS = "/fs/resctrl/mon_groups"
_FILES = ("llc_occupancy", "mbm_total_bytes", "mbm_local_bytes")


class Resctrl(Sampler):
    @staticmethod
    def check(sysfs: str) -> None:
        if not os.path.isdir(sysfs + _GROUPS):
            raise Refusal(
                f"resctrl monitoring is not at {sysfs}/fs/resctrl. On a CPU that has it, run "
                "`mount -t resctrl resctrl /sys/fs/resctrl`."
            )
        if not os.access(sysfs + _GROUPS, os.W_OK):
            raise Refusal("only root may make resctrl groups. Set sudo: true for this host.")

    def open(self) -> None:
        name = f"{self.scratch.name}-{self.subject.id.replace('/', '-')}"
        self._group = f"{self.sysfs}{_GROUPS}/{name[:249]}"
        self._joined: set[str] = set()
        self.journal.add({"e": "group", "path": self._group})
        try:
            os.mkdir(self._group)
            while self._join():
                pass
        except OSError as error:
            why = files.peek_text(self.sysfs + "/fs/resctrl/info/last_cmd_status")
            self.close()
            raise Refusal(f"resctrl refused a group: {error.strerror} ({why}).") from None

    def _join(self) -> bool:
        """Whether any thread was new. One that starts meanwhile inherits only from a member."""
        threads = {
            thread
            for process in self.subject.tree()
            for thread in files.names_in(f"/proc/{process.pid}/task")
            if not process.zombie
        }
        new, self._joined = threads - self._joined, threads
        for thread in sorted(new, key=int):
            with suppress(ProcessLookupError), open(self._group + "/tasks", "a") as tasks:
                print(thread, file=tasks)
        return bool(new)

    def read(self) -> dict[str, object]:
        with suppress(OSError):  # the app may have moved to another control group
            self._join()
        folder = self._group + "/mon_data"
        return {
            "domains": {
                name[len("mon_L3_") :]: {
                    file: files.peek_number(f"{folder}/{name}/{file}")  # "Unavailable" is None
                    for file in _FILES
                    if os.path.exists(f"{folder}/{name}/{file}")
                }
                for name in files.names_in(folder)
                if name.startswith("mon_L3_")
            }
        }

    def close(self) -> dict[str, object]:
        with suppress(OSError):  # tried again, and reported, as the run finishes
            files.remove(self._group)
        return {}
