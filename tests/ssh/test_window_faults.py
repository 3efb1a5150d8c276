"""Windows when a host is lost, from several threads, and under pytest."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import fleetprof


def test_begin_and_end_name_a_lost_host_and_the_wait_for_it_is_in_no_window(project, need):
    need("root")
    cluster = "hosts: node[1-2]\nreconnect: 1s"
    project.run(cluster, "--detach", "--collect=system")
    project.bed.cut("node2")
    for task in (["begin", "--name=q1"], ["end"]):
        done = project.fleetprof(*task, "--json")
        assert json.loads(done.stdout) == {"window": "q1", "lost": ["node2"]}
        assert done.stderr.startswith("node2: is lost")
    project.bed.mend("node2")
    project.fleetprof("collect", exit=None)
    project.fleetprof("collect", exit=None)  # the first may only have ended the controller
    lines = (project.latest / "controller.jsonl").read_text().splitlines()
    kinds = [json.loads(line)["e"] for line in lines]
    assert kinds.index("trouble") < kinds.index("begin")


def test_a_window_cannot_lie_within_another_threads(project):
    cluster = project.write("hosts: node1\ncollect: none")

    def work():
        with run.window("theirs"):
            pass

    with (
        project.bed.inside(),
        fleetprof.start(cluster, out=project.folder / "runs") as run,
        ThreadPoolExecutor(1) as pool,
    ):
        with run.window("mine"), pytest.raises(fleetprof.FleetprofError, match="another thread"):
            pool.submit(work).result()
        pool.submit(work).result()
    assert [window["id"] for window in run.summary["windows"]] == ["mine", "theirs"]


def test_a_failed_app_fails_the_pytest_session(project):
    project.write("hosts: node1\ncollect: none\napps: {a: 'sleep 0.5; exit 7'}")
    project.write("def test_it(fleetprof_run): pass", "test_it.py")
    argv = [sys.executable, "-m", "pytest", "--fleetprof-hosts=cluster.yml"]
    done = project.bed.run(argv, cwd=project.folder)
    assert done.returncode == pytest.ExitCode.TESTS_FAILED
    assert "ERROR test_it.py::test_it - Failed: fleetprof: failed" in done.stdout
