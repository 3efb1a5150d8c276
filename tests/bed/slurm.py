"""A real Slurm on a bed's hosts, with one allocation that holds them all."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator

from tests.bed.bed import Bed
from tests.bed.machine import Unavailable, program
from tests.bed.processes import wait_for

ON_HOSTS = "SLURM_CONF=/run/bed/slurm/slurm.conf"  # for `env`, to use Slurm on a host
_CONFIG = """\
ClusterName=bed
SlurmctldHost=node1
SlurmUser=root
AuthInfo=socket={folder}/munge
DebugFlags=NO_CONF_HASH
MpiDefault=none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
TaskPlugin=task/none
SlurmdParameters=config_overrides
StateSaveLocation=/tmp/slurm-state
SlurmdSpoolDir=/tmp/slurm-spool
NodeName={nodes} CPUs=2
PartitionName=all Nodes=ALL Default=YES State=UP
"""


@contextlib.contextmanager
def allocation(bed: Bed) -> Iterator[dict[str, str]]:
    """The controller's environment, as inside salloc. The bed is reset at the end."""
    if not bed.isolated:
        raise Unavailable("needs root, to give each host its own slurmd")
    munged, slurmctld, slurmd, salloc = map(program, ("munged", "slurmctld", "slurmd", "salloc"))
    here, there, nodes = bed.folder / "slurm", "/run/bed/slurm", ",".join(bed.names)
    here.mkdir()
    (here / "key").write_bytes(os.urandom(32))
    (here / "controller.conf").write_text(_CONFIG.format(folder=here, nodes=nodes))
    (here / "slurm.conf").write_text(_CONFIG.format(folder=there, nodes=nodes))
    configured = ["env", ON_HOSTS]
    env = {"SLURM_CONF": str(here / "controller.conf")}
    try:
        files = [f"--{kind}-file=/tmp/munge.{kind}" for kind in ("log", "pid", "seed")]
        key, socket = f"--key-file={there}/key", f"--socket={there}/munge"
        bed.on("node1", [munged, "--force", key, socket, *files])
        bed.on("node1", [*configured, slurmctld])
        wait_for(lambda: "UP" in bed.run(["scontrol", "ping"], env=env).stdout)
        for host in bed.names:
            # Steps inherit the controller's SLURM_CONF, which a real cluster has on every node.
            bed.on(host, ["install", "-D", f"{there}/slurm.conf", env["SLURM_CONF"]])
            bed.on(host, [*configured, slurmd])
        granted = bed.run([salloc, "--no-shell", "--exclusive", f"-N{len(bed.names)}"], env=env)
        job = re.search(r"Granted job allocation (\d+)", granted.stderr)
        assert job, granted.stderr
        env |= {"SLURM_JOB_ID": job[1], "SLURM_JOB_NODELIST": nodes, "SLURM_NODELIST": nodes}
        yield env | {"SLURM_TASKS_PER_NODE": f"1(x{len(bed.names)})"}
    finally:
        bed.reset()
        shutil.rmtree(here)
