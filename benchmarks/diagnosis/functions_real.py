"""The real runs of functions.py: programs/solver.c on a bed of SSH hosts."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.diagnosis.supplies import PROGRAMS
from fleetprof.analysis.rules import find
from fleetprof.store.load import load_run
from tests.bed import Bed

FUNCTIONS = ["compute_flux", "update_cells", "apply_boundary"]
REAL = {
    "independent": "free",
    "uneven steps": "uneven",
    "brief calls": "brief",
    "fixed duration": "timed",
    "own spin loop": "spin",
    "sleeping barrier": "sleep",
    "MPI": "mpi",
}
_STEP_MS = 42  # roughly


class Recorder(contextlib.ExitStack):
    """Makes each run once. One that `out` already holds is only judged again."""

    def __init__(self, out, hosts, steps):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.out, self.hosts, self.steps = (out or self.folder / "runs").absolute(), hosts, steps
        self.bed = None

    def measure(self, mode, trial):
        tag = f"{mode}-{self.steps}-{trial.name}"
        if not (self.out / tag / "latest/summary.json").exists():
            self._record(mode, trial, self.out / tag)
        findings = find(load_run(self.out / tag / "latest"))
        return findings, f"node{trial.slow + 1}", trial.slow if mode == "mpi" else None

    def _prepare(self):
        flags = ["-O1", "-fno-omit-frame-pointer", PROGRAMS / "solver.c", "-o"]
        subprocess.run(["cc", *flags, self.folder / "solver"], check=True)
        subprocess.run(["mpicc", "-DWITH_MPI", *flags, self.folder / "solver-mpi"], check=True)
        self.bed = self.enter_context(Bed(self.hosts))

    def _record(self, mode, trial, out):
        if self.bed is None:
            self._prepare()
        length = self.steps
        if mode == "timed":  # long enough for as much CPU time as in the other modes
            length = round(self.steps * _STEP_MS * max(1, trial.hosts / os.cpu_count()))
        program = "solver-mpi" if mode == "mpi" else "solver"
        slowed = f"$FLEETPROF_HOST = node{trial.slow + 1}"
        command = f"[ {slowed} ] && percent={round(trial.factor * 100)} || percent=100; "
        command += f"exec ./{program} {mode} {length} {FUNCTIONS.index(trial.function)} $percent"
        if mode in ("spin", "sleep"):
            (self.bed.folder / "barrier").write_bytes(bytes(4))
            command += f" {self.bed.shared}/barrier {trial.hosts}"
        app = {"run": command, "files": [program]} | ({"mpi": {}} if mode == "mpi" else {})
        cluster = {"hosts": f"node[1-{trial.hosts}]", "apps": {"solver": app}}
        (self.folder / "cluster.yml").write_text(json.dumps(cluster))
        arguments = ["run", "--hosts", "cluster.yml", "--out", out]
        done = self.bed.fleetprof(*arguments, cwd=self.folder, timeout=900)
        if done.returncode:
            sys.exit(f"{out}: exit {done.returncode}\n{done.stdout}{done.stderr}")
