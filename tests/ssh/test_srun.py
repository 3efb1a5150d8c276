"""The srun transport, in a real allocation."""

import os

from fleetprof.spec.host import Route
from tests.bed import wait_for
from tests.bed.slurm import allocation
from tests.ssh.links import drain, opened, output, outputs, refusal


def test_steps_carry_bytes_and_what_they_detach_lives_on(bed, monkeypatch):
    with allocation(bed) as env:
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        routes = [Route(name, "srun") for name in bed.names]
        assert outputs(bed, routes, ["uname", "-n"]) == bed.names

        data = os.urandom(50_000)
        with opened(bed, routes[1], ["sh", "-c", "head -c 50000; echo no >&2; exit 7"]) as stream:
            stream.write(data)
            assert drain(stream) == data
            assert str(stream.failure()) == "the command on the host exited with status 7: no"

        daemon = "until [ -e /tmp/go ]; do sleep 0.1; done; touch /tmp/alive"
        argv = ["sh", "-c", 'setsid sh -c "$0" <&- >&- 2>&- & echo started; cat', daemon]
        with opened(bed, routes[2], argv) as stream:
            assert stream.read(20).startswith(b"started")
        assert output(bed, routes[2], ["touch", "/tmp/go"]) == ""
        wait_for(bed.path("node3", "/tmp/alive").exists)

        assert "Check with squeue" in str(refusal(bed, Route("node9", "srun")))


def test_it_needs_an_allocation(bed, monkeypatch):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    monkeypatch.delenv("SLURM_JOBID", raising=False)
    assert "Run inside salloc or sbatch" in str(refusal(bed, Route("node1", "srun")))
