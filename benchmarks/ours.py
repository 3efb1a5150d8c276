"""One run of fleetprof on a bed, with what it took."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

FLEETPROF = Path(sys.executable).with_name("fleetprof")


@dataclass(frozen=True)
class Taken:
    seconds: float
    megabytes: float  # the controller's peak resident memory
    controller_cpu: float  # seconds
    hosts_cpu: float  # all else on the machine, which is their sshds and agents
    summary: dict
    folder: Path

    def stage(self, first: str, last: str) -> float:
        """From the start of one phase to the controller's last entry of some kind."""
        log = [json.loads(line) for line in (self.folder / "controller.jsonl").open()]
        began = next(entry["t"] for entry in log if entry.get("phase") == first)
        return max(entry["t"] for entry in log if entry["e"] == last) - began


def run(
    bed, folder: Path, *args: str, files: int | None = None, program: Path = FLEETPROF
) -> Taken:
    """`files` is the limit on open files."""
    shutil.rmtree(folder / "runs", ignore_errors=True)
    limit = ["prlimit", f"--nofile={files}:{files}"] if files else []
    began, busy = time.monotonic(), _busy_seconds()
    with (folder / "log").open("w") as log:
        argv = [*limit, program, "run", "--json", *args]
        process = bed.start(argv, cwd=folder, stdout=subprocess.PIPE, stderr=log)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds, busy = time.monotonic() - began, _busy_seconds() - busy
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"fleetprof failed:\n{(folder / 'log').read_text()}{output[-2000:]}")
    own, latest = usage.ru_utime + usage.ru_stime, folder / "runs/latest"
    return Taken(seconds, usage.ru_maxrss / 1024, own, busy - own, json.loads(output), latest)


def _busy_seconds() -> float:
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")
