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
    began = time.monotonic()
    with (folder / "log").open("w") as log:
        argv = [*limit, program, "run", "--json", *args]
        process = bed.start(argv, cwd=folder, stdout=subprocess.PIPE, stderr=log)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"fleetprof failed:\n{(folder / 'log').read_text()}{output[-2000:]}")
    return Taken(seconds, usage.ru_maxrss / 1024, json.loads(output), folder / "runs/latest")
