"""What the sampler knows of a process once records have been lost."""

import os
import subprocess

import pytest

from fleetprof.agent.profiler.ring import LOST
from tests.agent.sampler.test_records import EVENT, Rig, sideband


@pytest.fixture
def shell():
    """It becomes `cat` when it is given a line."""
    script = "echo; read line; exec cat"
    pipe = subprocess.PIPE
    with subprocess.Popen(["sh", "-c", script], stdin=pipe, stdout=pipe, bufsize=0) as process:
        process.stdout.readline()
        yield process


@pytest.fixture
def rig(tmp_path, shell):
    """With one sample of the shell behind it."""
    rig = Rig(tmp_path)
    rig.decoder.tasks.adopt(shell.pid, 1)
    space = rig.decoder.tasks.find(shell.pid).space
    assert space.site(space.mappings[0].start)
    yield rig
    rig.close()


def known(rig, pid):
    tasks = rig.decoder.tasks
    task = tasks.find(pid)
    return tasks.name(task, pid, pid), tasks.space(task, pid).program


def lose(rig):
    rig.put(sideband(LOST, [EVENT, 5]))
    rig.drain()


def test_a_lost_exec_is_made_up_for_at_once(rig, shell):
    shell.stdin.write(b"\nping\n")
    assert shell.stdout.readline() == b"ping\n"
    lose(rig)
    assert known(rig, shell.pid) == ("cat", "cat")


def test_a_process_that_ends_just_after_a_loss_keeps_its_names(rig, shell):
    lose(rig)
    shell.kill()
    shell.wait()
    assert known(rig, shell.pid) == ("sh", "sh")


def test_a_zombie_keeps_its_names(rig, shell):
    shell.kill()
    os.waitid(os.P_PID, shell.pid, os.WEXITED | os.WNOWAIT)
    lose(rig)
    assert known(rig, shell.pid) == ("sh", "sh")
