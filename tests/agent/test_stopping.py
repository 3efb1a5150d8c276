"""The one signal that stops a tool gets through, whatever its script is doing just then."""

import contextlib
import os
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import pytest

from fleetprof.agent import loop
from fleetprof.agent.tools.stopping import signal_tool
from tests.bed import wait_for

LOOP = "while :; do sh -c 'echo $$; read -r _; exit 0'; done"


@contextlib.contextmanager
def script(text):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(["bash", "-c", text], start_new_session=True, **pipes) as shell:
        try:
            yield shell
        finally:
            if shell.poll() is None:
                os.killpg(shell.pid, signal.SIGKILL)


def stop(shell, to_group):
    errors = []
    jobs = loop.Loop(errors.append)

    def steps():
        yield from signal_tool(shell.pid, "INT", to_group, jobs)
        yield from loop.poll(lambda: shell.poll() is not None, 20)

    jobs.run(jobs.start(steps()), lambda: None)
    assert errors == []
    return shell.poll()


def state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def family(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(one for child in children for one in family(child))]


@pytest.fixture(autouse=True)
def interruptible():
    """A test run in the background ignores SIGINT, and its children would too."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("text", [LOOP, f"({LOOP}); exit 3"], ids=["loop", "nested loop"])
def test_a_loop_ends_though_its_command_has_just_exited(text):
    with script(text) as shell:
        command = int(shell.stdout.readline())
        parent = int(Path(f"/proc/{command}/stat").read_text().split()[3])
        # Held in its wait, as if it had not got a core since its command's end.
        wait_for(lambda: state(parent) == "S")
        os.kill(parent, signal.SIGSTOP)
        wait_for(lambda: state(parent) == "T")
        shell.stdin.write(b"\n")
        wait_for(lambda: state(command) == "Z")
        assert stop(shell, partial(os.killpg, shell.pid)) == -signal.SIGINT


def test_a_script_may_finish_its_work_after_one_signal():
    tool = "trap 'echo flushed; exit 0' INT; echo ready; read -r _"
    sent = []
    with script(f'sh -c "{tool}"; echo reported') as shell:
        assert shell.stdout.readline() == b"ready\n"
        wait_for(lambda: state(shell.pid) == "S")
        assert stop(shell, lambda number: (sent.append(number), os.killpg(shell.pid, number))) == 0
        assert shell.stdout.read() == b"flushed\nreported\n"
    assert sent.count(signal.SIGINT) == 1


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("while :; do TOOL; done", -signal.SIGTERM),
        ("for ((i = 0; ; i++)); do TOOL file-$i; sleep 0.01; done", -signal.SIGTERM),
        ("while :; do (TOOL; :); done", -signal.SIGTERM),
        ("(while :; do TOOL; done); exit 7", 7),
        ("TOOL; sh -c 'trap : INT; sleep 0.3'; exit 7", 7),
    ],
    ids=["loop", "counting", "subshell", "work after the loop", "no loop"],
)
def test_a_loop_around_a_command_that_handles_the_signal_ends(text, code):
    """As sar does."""
    tool = "sh -c 'trap \"exit 0\" INT; echo ready; read -r _'"
    with script(text.replace("TOOL", tool)) as shell:
        assert shell.stdout.readline() == b"ready\n"
        # A bash that is not yet waiting for its command simply dies of the signal.
        wait_for(lambda: all(state(pid) == "S" for pid in family(shell.pid)))
        assert stop(shell, partial(os.killpg, shell.pid)) == code


def test_a_script_that_runs_no_command_is_stopped_too():
    with script("echo ready; while :; do :; done") as shell:
        shell.stdout.readline()
        assert stop(shell, partial(os.killpg, shell.pid)) == -signal.SIGINT


@pytest.mark.parametrize("text", ["exec {}", "{}; exit", "{} | while read -r x; do echo $x; done"])
def test_a_tool_that_handles_the_signal_is_never_paused(text, tmp_path):
    """One that traces the app would hold the app still too."""
    (tmp_path / "tool").write_text(
        f"trap ': >{tmp_path}/continued' CONT; trap exit INT; echo ready; while :; do :; done"
    )
    with script(text.format(f"sh {tmp_path}/tool")) as shell:
        assert shell.stdout.readline() == b"ready\n"
        stop(shell, lambda number: (time.sleep(0.1), os.killpg(shell.pid, number)))
    assert not (tmp_path / "continued").exists()
