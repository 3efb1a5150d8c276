"""The agent's step takes the whole node, and apps see the job and not that step."""

from fleetprof.spec.host import Route
from tests.bed.slurm import allocation
from tests.ssh.links import output, refusal

# As sbatch exports them. Given to our step, the first five shrink it and the others are fatal.
SHAPE = {
    "SLURM_CPUS_PER_TASK": "1",
    "SRUN_CPUS_PER_TASK": "1",
    "SLURM_TRES_PER_TASK": "cpu=1",
    "SLURM_CPUS_PER_GPU": "1",
    "SLURM_THREADS_PER_CORE": "1",
    "SLURM_GPUS": "8",
    "SLURM_GPUS_PER_TASK": "1",
    "SLURM_EXACT": "1",
}
JOB = {"SLURM_NTASKS": "6", "SLURM_NNODES": "3", "SLURM_JOB_NAME": "my job"}


def test_the_jobs_shape_reaches_apps_but_not_our_step(bed, monkeypatch):
    with allocation(bed) as env:
        given = env | SHAPE | JOB
        for name, value in (given | {"SLURM_PROCID": "0", "SLURM_LABELIO": "1"}).items():
            monkeypatch.setenv(name, value)
        lines = output(bed, Route("node2", "srun"), ["env"]).splitlines()
    seen = dict(line.split("=", 1) for line in lines if line.startswith(("SLURM", "SRUN")))
    assert seen.items() >= (SHAPE | JOB).items()
    assert seen["SLURM_TASKS_PER_NODE"] == "1(x3)"
    assert (seen["SLURM_CPUS_ON_NODE"], seen["SLURMD_NODENAME"]) == ("2", "node2")
    words = ("STEP", "PROCID", "LOCALID", "NODEID", "BIND", "SRUN_COMM", "LABELIO")
    assert not [name for name in seen if any(word in name for word in words)]


def test_a_slurm_without_overlap_is_named_as_too_old(bed, monkeypatch, tmp_path):
    # getopt's words, which Slurm 20.02 follows with its own.
    said = "srun: unrecognized option '--overlap'\nTry \\\"srun --help\\\" for more information"
    (tmp_path / "srun").write_text(f'#!/bin/sh\necho "{said}" >&2; exit 255\n')
    (tmp_path / "srun").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    error = refusal(bed, Route("node1", "srun"))
    assert error.final and "22.05 or later" in str(error)
