"""Real processes and cgroups, which end with the test."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from fleetprof.agent import files
from fleetprof.agent.context.targets import Targets


@pytest.fixture
def start(cgroup):  # so that the processes end before their cgroups are removed
    """Starts a command, or Python code, with pipes for its input and output."""
    started = []

    def start(command, **options):
        if isinstance(command, str):
            imports = "import fcntl, os, select, signal, socket, sys, time\n"
            command = [sys.executable, "-IS", "-c", imports + textwrap.dedent(command)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, start_new_session=True, **pipes | options))
        return started[-1]

    yield start
    for process in started:
        with process, contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def cgroup():
    """Makes a cgroup of version 1, or with `unified` one of version 2."""
    made = []

    def cgroup(controller, parent=None):
        folder = (parent or Path("/sys/fs/cgroup", controller)) / f"test-{os.getpid()}-{len(made)}"
        try:
            folder.mkdir()
        except OSError as error:
            pytest.skip(f"no {controller} cgroup can be made: {error}")
        made.append(folder)
        return folder

    def is_removed(folder):
        with contextlib.suppress(OSError):
            folder.rmdir()
        return not folder.exists()

    yield cgroup
    for folder in reversed(made):
        _until(lambda folder=folder: is_removed(folder))


def _until(find):
    deadline = time.monotonic() + 60
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


@pytest.fixture
def until():
    return _until


@pytest.fixture
def targets():
    with contextlib.closing(Targets()) as targets:
        yield targets


@pytest.fixture
def wait_of(targets):
    """What a thread waits on now. `denied` names files that the kernel is to keep back."""

    def wait_of(pid, tid=None, denied=()):
        def read(name):
            return b"" if name in denied else files.peek(f"/proc/{pid}/task/{tid or pid}/{name}")

        state = read("stat").rpartition(b") ")[2][:1]
        return targets.of(pid, tid or pid, state, read("syscall"), read("wchan"))

    return wait_of


@pytest.fixture
def expect(wait_of):
    """Waits until a thread's wait has these fields. Unless told, it is not idle."""

    def expect(pid, cause, tid=None, denied=(), **fields):
        wanted, deadline = {"cause": cause, "is_idle": False, **fields}, time.monotonic() + 30
        while True:
            wait = wait_of(pid, tid, denied)
            found = {name: getattr(wait, name) for name in wanted}
            if found == wanted or time.monotonic() > deadline:
                assert found == wanted, wait
                return wait
            time.sleep(0.01)

    return expect
