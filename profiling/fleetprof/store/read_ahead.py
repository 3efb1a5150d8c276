"""A second process parses a large run's series, while this one decodes its stacks.

It is no `multiprocessing` child: a fork would copy the SSH threads' locks, and a spawn would run
the user's script again.
"""

import contextlib
import gc
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from fleetprof import collectors
from fleetprof.agent import files
from fleetprof.collectors.base import Collector, Recorded
from fleetprof.shapes import Reading

Read = Callable[[Collector, Recorded], Reading]

_FILES = {"system": "system.jsonl", "perf-stat": "perf-stat.csv"}
_WORTH_IT = 8 << 20  # bytes; about a second of parsing, which repays the start of a process
_SERVE = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as m; m.serve()"


@contextlib.contextmanager
def read_ahead(recordings: Iterable[tuple[str, Recorded]]) -> Iterator[Read]:
    """Stands for `Collector.read`. Whatever the other process does not deliver is read here."""
    jobs = [(name, one) for name, one in recordings if name in _FILES and "own" not in one.settings]
    size = sum(files.size(f"{recorded.folder}/{_FILES[name]}") for name, recorded in jobs)
    helper = _start(jobs) if size >= _WORTH_IT and _cores() > 1 else None
    coming = ((name, recorded.folder) for name, recorded in jobs)
    arriving = zip(coming, _readings(helper), strict=False)
    awaited = {(name, recorded.folder) for name, recorded in jobs}
    arrived: dict[tuple[str, Path], Reading | None] = {}

    def read(collector: Collector, recorded: Recorded) -> Reading:
        key = collector.name, recorded.folder
        while key in awaited and (pair := next(arriving, None)):
            awaited.discard(pair[0])
            arrived[pair[0]] = pair[1]
        return arrived.pop(key, None) or collector.read(recorded)

    with helper or contextlib.nullcontext():
        try:
            yield read
        finally:
            if helper:
                helper.kill()


def serve() -> None:
    """It ends at its next write, should the reader be killed."""
    gc.disable()
    for name, recorded in pickle.load(sys.stdin.buffer):
        reading = None
        with contextlib.suppress(Exception):  # the reader meets the fault itself, and reports it
            reading = (collector := collectors.named(name)) and collector.read(recorded)
        pickle.dump(reading, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def _start(jobs: list[tuple[str, Recorded]]) -> subprocess.Popen[bytes] | None:
    with contextlib.suppress(OSError), tempfile.TemporaryFile() as file:
        pickle.dump(jobs, file)
        file.seek(0)
        return subprocess.Popen(
            [sys.executable, "-I", "-c", _SERVE, *sys.path],
            stdin=file,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pipesize=1 << 20,  # lets it work a few files ahead
        )
    return None


def _readings(helper: subprocess.Popen[bytes] | None) -> Iterator[Reading | None]:
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while helper and helper.stdout:
            yield pickle.load(helper.stdout)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
