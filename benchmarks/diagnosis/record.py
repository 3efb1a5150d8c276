"""Runs cases on one bed, and keeps each run with its truth."""

import contextlib
import json
import random
import shutil
import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.diagnosis.case import HOSTS, Case, Workload
from benchmarks.diagnosis.score import Known
from benchmarks.diagnosis.supplies import supply
from fleetprof.model.run import StoredRun
from fleetprof.store.load import load_run
from tests import warm
from tests.bed import Bed


class Failed(Exception):
    """The run did not go as its case says."""


class Recorder(contextlib.ExitStack):
    """The bed starts when it is first needed."""

    def __init__(self) -> None:
        super().__init__()
        self._bed: Bed | None = None
        self._supplied: set[str] = set()
        self._usual: dict[
            tuple[str, float], float
        ] = {}  # by workload and size, the cost when healthy

    def record(
        self, case: Case, seed: str, folder: Path, size: float = 1, measure: bool = True
    ) -> Known:
        """Leaves `folder/latest`, and then the truth beside it.

        `size` scales the work. `measure` takes the slowdown, which may need a second run.
        """
        shutil.rmtree(folder, ignore_errors=True)
        workload, truth = case.workload, case.truth
        known = Known(case.name, case.set, {app: list(its) for app, its in workload.limits.items()})
        if truth is None:
            run = self._run(case, [], folder, size)
            self._usual[workload.name, size] = max(_costs(run, workload).values())
        else:
            among = case.among or workload.hosts
            host = random.Random(f"{case.name} {seed}").choice(among)
            moves = truth.kind == "imbalance"
            run = self._run(case, among if moves else [host], folder, size)
            address = self._bed.address(host).replace(".", r"\.")
            known = replace(
                known,
                kind=truth.kind,
                host=None if moves else host,
                causes=truth.causes.split(),
                names=truth.names and truth.names.replace("{host}", rf"{host}|{address}\b"),
                slowdown=self._slowdown(case, host, run, size) if measure else None,
            )
        known.save(folder)
        return known

    def _slowdown(self, case: Case, host: str, run: StoredRun, size: float) -> float | None:
        if case.truth.kind == "hang":
            return None
        costs = _costs(run, case.workload)
        if case.against == "peers":
            return costs.pop(host) / statistics.median(costs.values())
        if (case.workload.name, size) not in self._usual:
            self.record(Case("healthy", case.workload), "", self._bed.folder / "healthy", size)
        return max(costs.values()) / self._usual[case.workload.name, size]

    def _run(self, case: Case, faulty: Sequence[str], folder: Path, size: float) -> StoredRun:
        bed, workload = self._bed or self._start(), case.workload
        cluster = {
            "hosts": list(workload.hosts),
            "vars": {"size": size},
            "apps": workload.apps,
        } | ({} if workload.has_root else {"ssh": {"user": self._user}})
        (bed.folder / "cluster.yml").write_text(json.dumps(cluster, indent=1))
        try:
            for name in {*workload.needs, *case.needs} - self._supplied:
                supply(bed, name)
                self._supplied.add(name)
            if workload.prepare:
                workload.prepare(bed.hosts)
            for host in faulty:
                case.plant(bed.hosts[host])
            arguments = ["--hosts", "cluster.yml", "--out", folder.absolute()]
            done = bed.fleetprof("run", *arguments, cwd=bed.folder, timeout=90)
        finally:
            bed.reset()
        hangs = case.truth is not None and case.truth.kind == "hang"
        if done.returncode and not hangs:
            raise Failed(f"exit {done.returncode}\n{done.stdout}{done.stderr}")
        run = load_run(folder / "latest")
        if hangs and not any(each.status == "timeout" for each in run.executions):
            raise Failed(f"it did not time out\n{done.stdout}{done.stderr}")
        return run

    def _start(self) -> Bed:
        self._bed = self.enter_context(Bed(len(HOSTS), cgroups=True, command=warm.command()))
        self._user = self._bed.user()
        return self._bed


def _costs(run: StoredRun, workload: Workload) -> dict[str, float]:
    """By host, a figure that grows as it gets slower."""
    app = workload.app or list(workload.apps)[-1]
    executions = [each for each in run.executions if each.app == app]
    if workload.metric is None:
        return {each.host: each.seconds for each in executions}
    (metric,) = (each for each in run.apps[app].metrics if each.name == workload.metric)
    power = -1 if metric.better == "higher" else 1
    return {each.host: each.metrics[metric.name] ** power for each in executions}
