"""The nodes of the current Slurm allocation, each reached as a step of the job."""

import os
import re
import secrets
import time
from collections.abc import Mapping, Sequence
from typing import Any

from fleetprof.errors import UsageError
from fleetprof.transports import Found, LinkError, Route, Stream, Transport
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
# The allocation's shape and the user's output settings, which srun would apply to our step.
_NOT_OURS = (
    "SLURM_LABELIO",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_STDERRMODE",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SRUN_ERROR",
    "SRUN_INPUT",
    "SRUN_OUTPUT",
)
# srun's notices, and its repeat of the exit status, would crowd out the command's own words.
_CHATTER = re.compile(rb"srun: (?!error|fatal)|.*: task 0: ")


class Srun(Transport):
    name = "srun"
    hosts_word = "slurm"

    @classmethod
    def find_hosts(cls, options: Mapping[str, Any]) -> Found:
        if not (nodes := os.environ.get("SLURM_JOB_NODELIST") or os.environ.get("SLURM_NODELIST")):
            raise UsageError(
                "this is not inside a Slurm allocation (SLURM_JOB_NODELIST is not set). "
                "Start it from sbatch or salloc."
            )
        tasks = os.environ.get("SLURM_TASKS_PER_NODE", "")  # "2(x3),1" is 2, 2, 2 and 1
        runs = re.findall(r"([0-9]{1,6})(?:\(x([0-9]{1,5})\))?", tasks)
        slots = [int(count) for count, times in runs for _ in range(int(times or 1))]
        return Found(nodes, slots, "SLURM_JOB_NODELIST")

    def open(self, route: Route, argv: Sequence[str], timeout: float) -> Stream:
        if not (os.environ.get("SLURM_JOB_ID") or os.environ.get("SLURM_JOBID")):
            text = "the srun transport needs a Slurm allocation. Run inside salloc or sbatch."
            raise LinkError(text, final=True)
        task = ["/bin/sh", "-c", _TASK, "sh", secrets.token_hex(8), *argv]
        stream = ProcessStream(
            ["srun", *_OPTIONS, f"--nodelist={route.address}", *task],
            env={name: value for name, value in os.environ.items() if name not in _NOT_OURS},
            explain=_explain,
            patience=None,  # a signal to srun would cancel the step, and the run with it
        )
        too_late = LinkError("srun started no step in time. Check the node with sinfo.")
        return stream.greeted(time.monotonic() + timeout, too_late)


def _explain(status: int | None, stderr: bytes) -> LinkError:
    if b"Unable to create step" in stderr or b"Unable to confirm allocation" in stderr:
        return LinkError(
            f"{said_last(stderr)}. Check with squeue that the job runs and has this node.",
            final=b"Unable to contact" not in stderr,
        )
    own = [line for line in stderr.splitlines() if not _CHATTER.match(line)]
    return ended(status, b"\n".join(own))


TRANSPORTS = (Srun,)
