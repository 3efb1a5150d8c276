"""A supervisor that does not answer keeps nobody from ending its run, and costs no data."""

import json
import signal

import pytest

from tests.bed import wait_for

CLUSTER = "hosts: node1\napps: {a: echo precious | tee out; touch /tmp/up; exec sleep 600}"
# A tracer holds it in a stop that SIGCONT does not end, as a loop or a hung file system would.
FREEZE = """
import ctypes, os, sys
pid, seize, interrupt = int(sys.argv[1]), 0x4206, 0x4207
assert not any(ctypes.CDLL(None).ptrace(step, pid, 0, 0) for step in (seize, interrupt))
print(flush=True)
while os.WIFSTOPPED(os.waitpid(pid, 0x40000000)[1]):
    pass
"""


def agents(project):
    (folder,) = project.scratch("node1")
    return [json.loads((folder / role).read_text())["pid"] for role in ("supervisor", "keeper")]


def assert_all_is_home(project):
    assert project.text("node1", "a/out") == project.text("node1", "a/stdout") == "precious\n"
    assert not project.scratch("node1")


def test_ctrl_c_ends_a_run_whose_supervisor_and_keeper_are_stopped(project, need):
    need("root")
    with project.start(CLUSTER, "--collect=none") as controller:
        wait_for(project.bed.path("node1", "/tmp/up").exists)
        for pid in reversed(agents(project)):
            project.bed.kill("node1", pid, signal.SIGSTOP)
        controller.send_signal(signal.SIGINT)
        controller.communicate(timeout=100)
    assert controller.returncode == 130
    assert_all_is_home(project)


@pytest.mark.parametrize("fault", ["frozen", "killed"])
def test_kill_stragglers_has_a_recovery_take_over(project, need, fault):
    need("root")
    with project.start(CLUSTER, "--collect=none") as controller:
        wait_for(project.bed.path("node1", "/tmp/up").exists)
        controller.kill()
    supervisor, keeper = agents(project)
    if fault == "frozen":
        script = project.bed.path("node1", "/tmp/freeze.py")
        script.write_text(FREEZE)
        project.bed.on("node1", f"python3 /tmp/freeze.py {supervisor} >/tmp/frozen 2>&1 &")
        wait_for(lambda: script.with_name("frozen").read_text() == "\n")
    else:
        project.bed.kill("node1", keeper, signal.SIGKILL)
        project.bed.kill("node1", supervisor, signal.SIGKILL)
    assert "ended" in project.fleetprof("kill-stragglers").stdout
    assert not project.running("node1", "sleep 600")
    project.fleetprof("collect", exit=4)
    assert_all_is_home(project)


def test_a_live_run_that_is_not_recorded_here_is_spared(project):
    project.write("hosts: node1\napps: {a: exec sleep 600}")
    theirs = project.json(
        "run", "--hosts=cluster.yml", "--collect=none", "--detach", "--out=theirs"
    )
    wait_for(lambda: project.running("node1", "sleep 600"))
    assert "left alone" in project.fleetprof("kill-stragglers", "--hosts=node1").stdout
    assert "left alone" in project.fleetprof("collect", "--hosts=node1", exit=1).stderr
    assert project.running("node1", "sleep 600")
    ended = project.json("kill-stragglers", "--hosts=node1", "--out=theirs")["runs"]
    assert [(one["run"], one["done"]) for one in ended] == [(theirs["id"], "ended")]
    project.fleetprof("collect", "--out=theirs", exit=4)
