"""A look at whole hosts, with no cluster file: the time that it adds, and what it slows down."""

import contextlib
import json
import math
import os
import re
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median

import numpy as np

from benchmarks import ours, profiles
from fleetprof.analysis.stats import mean_interval
from tests.bed import Bed

_LOOK_SECONDS = 10
_BRIEF_SECONDS, _REST_SECONDS = 4, 3  # many brief looks give a narrower interval than a few long
_REDIS = "redis-server --port 7000 --save ''"
_REQUESTS = "sh -c 'sleep 0.5; exec redis-benchmark -p 7000 -c 1 -t get -l -q'"
_IDLE = {"node2": "memcached -u nobody", "node3": "python3 -m http.server"}
# The first of each reads once for each piece of its work, so the kernel counts its progress.
_PROGRAMS = {
    "a CPU-bound program": ["sha256sum /dev/zero"],
    "Redis with one client": [_REDIS, _REQUESTS],
}


@contextlib.contextmanager
def _hosts(count: int) -> Iterator[tuple[Bed, Path]]:
    """The login is not root's, so `--sudo` has work to do."""
    with Bed(count) as bed, tempfile.TemporaryDirectory() as scratch:
        user = bed.user(sudo="nopasswd")
        with (bed.ssh_dir / "config").open("a") as config:
            print("User", user, file=config)
        yield bed, Path(scratch)


def _start(bed: Bed, host: str, command: str) -> int:
    """All on the last core. It ends with the bed."""
    pinned = f"setsid taskset -c {max(os.sched_getaffinity(0))} {command}"
    return int(bed.on(host, f"cd /tmp; {pinned} </dev/null >/dev/null 2>&1 & echo $!").stdout)


def _look(bed: Bed, folder: Path, seconds: int, *prefix: str) -> None:
    hosts = f"--hosts={','.join(bed.names)}"
    argv = [*prefix, ours.FLEETPROF, "run", hosts, "--sudo", f"--duration={seconds}s"]
    if (done := bed.run(argv, cwd=folder)).returncode:
        raise RuntimeError(f"fleetprof failed:\n{done.stdout}{done.stderr}")


def _added(rounds: int) -> list[float]:
    with _hosts(3) as (bed, folder):
        for host, command in (("node1", _REDIS), ("node1", _REQUESTS), *_IDLE.items()):
            _start(bed, host, command)
        taken = []
        for _ in range(rounds):
            began = time.monotonic()
            _look(bed, folder, _LOOK_SECONDS)
            taken.append(time.monotonic() - began - _LOOK_SECONDS)
        return taken


class _Progress(contextlib.AbstractContextManager["_Progress"]):
    """The reads of a process over time."""

    def __init__(self, io: Path) -> None:
        self._io, self._over = io, threading.Event()
        self._points: list[tuple[float, int]] = []
        self._thread = threading.Thread(target=self._follow)
        self._thread.start()

    def __exit__(self, *error: object) -> None:
        self._over.set()
        self._thread.join()

    def _follow(self) -> None:
        while not self._over.wait(0.1):
            (reads,) = re.findall(r"syscr: (\d+)", self._io.read_text())
            self._points.append((time.time(), int(reads)))

    def rate(self, span: tuple[float, float]) -> float:
        first, last = np.interp(span, *zip(*self._points, strict=True))
        return float(last - first) / (span[1] - span[0])


def _rest() -> tuple[float, float]:
    began = time.time()
    time.sleep(_REST_SECONDS)
    return began, time.time()


def _while_measuring(run: Path) -> tuple[float, float]:
    log = map(json.loads, (run / "controller.jsonl").read_text().splitlines())
    phases = {entry["phase"]: entry["t"] for entry in log if entry["e"] == "phase"}
    return phases["measure"], phases["finish"]


def _slowdown(commands: list[str], looks: int) -> dict:
    """Each look is set against the rests on either side of it, so that drift cancels.

    It takes one host, since test hosts share a kernel and each would sample the same cores. The
    controller, which would be on another machine, is kept off the program's core.
    """
    aside = ("taskset", "-c", str(min(os.sched_getaffinity(0))))
    with _hosts(1) as (bed, folder):
        pid, *_ = [_start(bed, "node1", command) for command in commands]
        time.sleep(1)
        with _Progress(bed.path("node1", f"/proc/{pid}/io")) as progress:
            rests, spans = [_rest()], []
            for _ in range(looks):
                _look(bed, folder, _BRIEF_SECONDS, *aside)
                spans.append(_while_measuring(folder / "runs/latest"))
                rests.append(_rest())
    logs = [
        math.log(fmean(map(progress.rate, rests[n : n + 2])) / progress.rate(span))
        for n, span in enumerate(spans)
    ]
    return {"ratio": math.exp(fmean(logs)), "interval": list(map(math.exp, mean_interval(logs)))}


def incident(rounds: int) -> None:
    taken = _added(rounds)
    print(
        f"Added to a look of {_LOOK_SECONDS} s at 3 hosts, from the command to the answer: "
        f"{median(taken):.2f} s ({min(taken):.2f} to {max(taken):.2f})",
        flush=True,
    )
    for title, commands in _PROGRAMS.items():
        found = profiles.slowdown_of(_slowdown(commands, 4 * rounds))
        print(f"Slowdown of {title} during a look, with a core to spare: {found}", flush=True)


MEASURES = (incident,)
