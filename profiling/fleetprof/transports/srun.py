"""The nodes of the current Slurm allocation, each reached as a step of the job."""

import functools
import os
import re
import secrets
import time
from collections.abc import Mapping, Sequence
from typing import Any

from fleetprof.errors import UsageError
from fleetprof.transports import Found, LinkError, Route, Stream, Transport
from fleetprof.transports.open_files import as_started
from fleetprof.transports.process import GREETING, ProcessStream
from fleetprof.transports.stream import ended, said_last

# When a step's task exits, Slurm kills all that the step started. So the task outlasts the
# command for as long as any process carries the command's mark. It outlasts the TERM of scancel
# and of the time limit too, after which there are some seconds left to send the results.
_TASK = (
    "trap : TERM; "
    f'echo {GREETING}; mark=$1; shift; FLEETPROF_STEP=$mark "$@"; status=$?; '
    'while grep -qs "FLEETPROF_STEP=$mark" /proc/[0-9]*/environ; do sleep 1; done; exit $status'
)
# Before it, --overlap shares only CPUs, and a step may wait for the memory or GPUs of another.
_FLOOR = "Slurm is 22.05 or later"
_OPTIONS = (
    "--nodes=1",
    "--ntasks=1",
    "--overlap",  # with the user's steps, and with an earlier one of ours
    "--whole",
    "--cpu-bind=none",
    "--mpi=none",
    "--export=ALL",
    "--unbuffered",  # or output is held until a newline
    "--quiet",
    "--job-name=fleetprof",
)
# srun reads these as options. Each would give our step one task's share of the node, or ask one
# node for the whole job's.
_SHAPE = re.compile(
    r"S(LURM|RUN)_((CPUS|NTASKS|THREADS|TRES)_PER_\w+|GPUS(_PER_(TASK|SOCKET))?|(GPU|MEM|TRES)_BIND"
    r"|ARBITRARY_NODELIST|DISTRIBUTION|EXACT|EXCLUSIVE|HINT|HOSTFILE)"
)
# And these would rewrite the bytes of the link, or send them elsewhere.
_STREAMS = re.compile(r"SLURM_(LABELIO|STD(ERR|IN|OUT)MODE)|SRUN_(ERROR|INPUT|OUTPUT)")
# Our step sets these to describe itself. Apps get the job's, as its batch script has them.
_OVERWRITTEN = (
    *("SLURM_CPU_BIND", "SLURM_CPUS_PER_TASK", "SLURM_DISTRIBUTION", "SLURM_JOB_NAME"),
    *("SLURM_JOB_NUM_NODES", "SLURM_MPI_TYPE", "SLURM_NNODES", "SLURM_NODELIST", "SLURM_NPROCS"),
    *("SLURM_NTASKS", "SLURM_TASKS_PER_NODE", "SLURM_UMASK", "SRUN_DEBUG"),
)
# By these, MPI libraries and profilers would take every app for rank 0 of a step.
_IDENTITY = (
    *("CPU_BIND_LIST", "CPU_BIND_TYPE", "CPU_BIND_VERBOSE", "GTIDS", "LAUNCH_NODE_IPADDR"),
    *("LOCALID", "NODEID", "PROCID", "SRUN_COMM_HOST", "SRUN_COMM_PORT", "STEPID", "STEP_ID"),
    *("STEP_LAUNCHER_PORT", "STEP_NODELIST", "STEP_NUM_NODES", "STEP_NUM_TASKS"),
    *("STEP_RESV_PORTS", "STEP_TASKS_PER_NODE", "TASK_PID"),
)
# srun's notices, and its repeat of the exit status, would crowd out the command's own words.
_CHATTER = re.compile(rb"srun: (?!error|fatal)|.*: task 0: ")


class Srun(Transport):
    name = "srun"
    hosts_word = "slurm"

    @classmethod
    def find_hosts(cls, options: Mapping[str, Any]) -> Found:
        if not (nodes := _nodes()):
            raise UsageError(
                "this is not inside a Slurm allocation (SLURM_JOB_NODELIST is not set). "
                "Start it from sbatch or salloc."
            )
        return Found(
            nodes, _counts(os.environ.get("SLURM_TASKS_PER_NODE", "")), "SLURM_JOB_NODELIST"
        )

    @classmethod
    def granted_cpus(cls, route: Route) -> int | None:
        return _by_node(_nodes(), os.environ.get("SLURM_JOB_CPUS_PER_NODE", "")).get(route.address)

    def open(self, route: Route, argv: Sequence[str], timeout: float) -> Stream:
        if not (os.environ.get("SLURM_JOB_ID") or os.environ.get("SLURM_JOBID")):
            text = "the srun transport needs a Slurm allocation. Run inside salloc or sbatch."
            raise LinkError(text, final=True)
        task = ["/bin/sh", "-c", _TASK, "sh", secrets.token_hex(8), *_as_in_the_job(), *argv]
        stream = ProcessStream(
            as_started(["srun", *_OPTIONS, f"--nodelist={route.address}", *task]),
            env={
                name: value
                for name, value in os.environ.items()
                if not (_SHAPE.fullmatch(name) or _STREAMS.fullmatch(name))
            },
            explain=_explain,
            patience=None,  # a signal to srun would cancel the step, and the run with it
        )
        too_late = LinkError(
            f"srun started no step in time. Check the node with sinfo, and that {_FLOOR}."
        )
        return stream.greeted(time.monotonic() + timeout, too_late)


def _nodes() -> str:
    return os.environ.get("SLURM_JOB_NODELIST") or os.environ.get("SLURM_NODELIST", "")


def _counts(text: str) -> list[int]:
    """Slurm writes 2, 2, 2 and 1 as `2(x3),1`."""
    runs = re.findall(r"([0-9]{1,6})(?:\(x([0-9]{1,5})\))?", text)
    return [int(count) for count, times in runs for _ in range(int(times or 1))]


@functools.cache
def _by_node(nodes: str, counts: str) -> dict[str, int]:
    from ClusterShell.NodeSet import NodeSet

    terms = re.findall(r"(?:[^,\[]|\[[^\]]*\])+", nodes)  # one at a time, since a NodeSet sorts
    names = (name for term in terms for name in NodeSet(term))
    return dict(zip(names, _counts(counts), strict=False))


def _as_in_the_job() -> list[str]:
    """A prefix that takes our step's traces out of the environment, and puts the job's back."""
    unset = [*_OVERWRITTEN, *(f"SLURM_{name}" for name in _IDENTITY)]
    back = [name for name in os.environ if name in _OVERWRITTEN or _SHAPE.fullmatch(name)]
    return ["env", *(f"-u{name}" for name in unset), *(f"{n}={os.environ[n]}" for n in back)]


def _explain(status: int | None, stderr: bytes) -> LinkError:
    if re.search(rb"srun: (unrecognized option|option .* is ambiguous)", stderr):
        return LinkError(f"this srun is too old. Check that {_FLOOR}, or use SSH.", final=True)
    if b"Unable to create step" in stderr or b"Unable to confirm allocation" in stderr:
        return LinkError(
            f"{said_last(stderr)}. Check with squeue that the job runs and has this node.",
            final=b"Unable to contact" not in stderr,
        )
    own = [line for line in stderr.splitlines() if not _CHATTER.match(line)]
    return ended(status, b"\n".join(own))


TRANSPORTS = (Srun,)
