"""Runs inside a real Slurm allocation, and as a batch job."""

import json
import shutil
import sys
import time
from pathlib import Path

import pytest

from tests.bed import Bed, Unavailable, wait_for
from tests.bed.slurm import ON_HOSTS, allocation
from tests.project import Project, compile_program

EXAMPLE = Path(__file__).parents[2] / "examples/slurm"
RUN = ("run", "--hosts", "slurm", "--job", "job.yml")


@pytest.fixture(scope="module")
def slurm():
    """A bed of two hosts, and the environment of an allocation that holds both."""
    try:
        with Bed(2) as bed, allocation(bed) as env:
            yield bed, env
    except Unavailable as error:
        pytest.skip(str(error))


def test_outside_an_allocation_it_says_so(project):
    env = {"SLURM_JOB_NODELIST": "", "SLURM_NODELIST": ""}
    done = project.fleetprof("run", "--hosts", "slurm", exit=1, env=env)
    assert "not inside a Slurm allocation" in done.stderr


def test_each_launcher_works_in_an_allocation(slurm, tmp_path, need):
    project, env = Project(slurm[0], tmp_path), slurm[1]
    compile_program("ranks", tmp_path, need("mpicc"))
    job = """
        apps:
          steps: {run: ./ranks, files: [ranks], mpi: {launcher: srun, ranks_per_host: 2}}
          daemons: {run: ./ranks, files: [ranks], mpi: {}, after: steps}
          many:
            run: echo $SLURM_PROCID; exit $((FLEETPROF_RANK * {{ item }}))
            pool: {items: [0, 7], ranks: 2, launcher: srun}
            after: daemons
    """
    project.write(job, "job.yml")
    summary = project.json(*RUN, "--collect", "none", env=env, exit=3)
    assert project.text("node2", "steps/rank-3/stdout") == "rank 3 of 4, sum 6\n"
    assert project.text("node2", "daemons/rank-1/stdout") == "rank 1 of 2, sum 1\n"
    assert project.text("node1", "many/task-0/rank-1/stdout") == "1\n"
    assert summary["hosts"]["node1"]["apps"]["many"]["tasks"] == {"ok": 1}
    assert summary["hosts"]["node2"]["apps"]["many"]["failed_tasks"]["1"]["exit"] == 7
    assert not any(map(project.scratch, project.bed.names))


class Batch:
    """The shipped example, submitted on node1."""

    def __init__(self, slurm, name, *args):
        self.bed, self.env = slurm
        self.bed.run(["scancel", self.env["SLURM_JOB_ID"]], env=self.env)
        self.folder = self.bed.path("node1", f"/var/tmp/{name}")
        shutil.copytree(EXAMPLE, self.folder)
        path = f"PATH={Path(sys.executable).parent}:/usr/bin:/bin"
        submit = ["env", "-C", f"/var/tmp/{name}", ON_HOSTS, path, "sbatch", "--parsable"]
        self.id = self.bed.on("node1", [*submit, "job.sbatch", *args]).stdout.strip()

    def slurm(self, *argv):
        return self.bed.run(argv, env=self.env).stdout

    def await_ranks(self):
        outputs = "fleetprof-*/data/solver/rank-*/stdout"
        folders = [self.bed.path(host, "/var/tmp") for host in self.bed.names]
        wait_for(
            lambda: sum(bool(p.read_text()) for f in folders for p in f.glob(outputs)) == 4, 60
        )

    def summary(self):
        wait_for(lambda: time.sleep(0.3) or not self.slurm("squeue", "-h", "-j", self.id), 120)
        self.log = (self.folder / f"slurm-{self.id}.out").read_text()
        (self.run,) = self.folder.glob("runs/2*")
        assert (self.run / "report.html").exists(), self.log
        return json.loads((self.run / "summary.json").read_text())


def test_the_sbatch_example(slurm):
    batch = Batch(slurm, "whole", "--collect", "system")
    summary = batch.summary()
    assert summary["status"] == "ok", batch.log
    assert (batch.run / "hosts/node2/solver/rank-3/stdout").read_text() == "rank 3 on node2\n"
    assert len(list(batch.run.glob("hosts/*/sweep/task-*/stdout"))) == 8


@pytest.mark.parametrize("ending", ["scancel", "time-limit"])
def test_a_job_that_slurm_ends_keeps_what_was_recorded(slurm, need, ending):
    need("perf")
    batch = Batch(slurm, ending, "--var", "seconds=600")
    batch.await_ranks()
    if ending == "scancel":
        batch.slurm("scancel", batch.id)
    else:
        batch.slurm("scontrol", "update", f"JobId={batch.id}", "EndTime=now+1")
    summary = batch.summary()
    assert summary["status"] == "interrupted", batch.log
    for host, rank in (("node1", 0), ("node2", 3)):
        assert summary["hosts"][host]["clean"], batch.log
        stdout = batch.run / f"hosts/{host}/solver/rank-{rank}/stdout"
        assert stdout.read_text() == f"rank {rank} on {host}\n"
        solver = summary["hosts"][host]["apps"]["solver"]
        assert (solver["status"], solver["collectors"]["perf-stat"]["status"]) == ("killed", "ok")
        assert not [one for one in batch.bed.processes(host) if one.argv == ("sleep", "600")]
