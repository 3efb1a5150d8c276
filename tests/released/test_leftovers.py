"""What release 0.1.0 left on a host is ended and fetched by this code."""

import compileall
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.bed import wait_for

RELEASE = "7467cb3"
CHECKOUT = Path(__file__).parents[2]
MAIN = """
import os, fleetprof.cli
assert fleetprof.cli.__file__.startswith(os.environ["PYTHONPATH"]), fleetprof.cli.__file__
fleetprof.cli.main()
"""
SOMAXCONN = "cat /proc/sys/net/core/somaxconn"
# The app ends two seconds after it is told to, so that `collect` is there before the end.
CLUSTER = """
    hosts: node1
    tune: {sysctl: {net.core.somaxconn: 555}}
    apps:
      work:
        files: split
        run: |
          ./split 0.3; touch /tmp/started
          until [ -e /tmp/stop ]; do sleep 0.1; done
          sleep 2; echo whole
        teardown: echo tidied >> /tmp/tidied
        collect: [perf-record, perf-stat: {events: task-clock}]
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The folder to import the release's code from."""
    if not shutil.which("git"):
        pytest.skip("needs git, to get the released code")
    archive = ["git", "-C", CHECKOUT, "archive", RELEASE, "profiling", "templates", "hosts"]
    packed = subprocess.run(archive, capture_output=True)
    if packed.returncode:
        pytest.skip(f"needs a clone that has the commit {RELEASE}: {packed.stderr.decode()}")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x", "-C", folder], input=packed.stdout, check=True)
    compileall.compile_dir(folder, quiet=1)  # or every start might compile it again
    return folder / "profiling"


@pytest.fixture
def controller(project, release, split, need, request):
    """The release's, with its app under way. The test must end that run and undo its setting."""
    need("root", "perf")
    bed, before = project.bed, project.bed.on("node1", SOMAXCONN).stdout
    project.write(CLUSTER)
    argv = [sys.executable, "-c", MAIN, "run", "--json", "--hosts=cluster.yml"]
    argv += getattr(request, "param", [])
    process = bed.start(argv, cwd=project.folder, env={"PYTHONPATH": str(release)})
    wait_for(lambda: bed.path("node1", "/tmp/started").exists() or process.poll(), 60)
    assert not process.poll(), process.communicate()
    assert bed.on("node1", SOMAXCONN).stdout == "555\n"
    yield process
    after = bed.on("node1", SOMAXCONN).stdout
    bed.on("node1", f"echo {before.strip()} > /proc/sys/net/core/somaxconn")
    assert after == before
    assert bed.path("node1", "/tmp/tidied").read_text() == "tidied\n"


@pytest.fixture
def orphaned(project, controller):
    controller.kill()
    controller.communicate()
    wait_for(lambda: not project.bed.connections("node1"))
    # Only the keeper and its supervisor are left of the agent.
    wait_for(lambda: len(agents(project)) == 2)


def agents(project):
    return [one for one in project.bed.processes("node1") if one.name == "fleetprof"]


def is_running(project):
    return bool(project.running("node1", "work/launch.sh"))


def let_it_end(project):
    project.bed.path("node1", "/tmp/stop").touch()


def app_of(summary):
    return summary["hosts"]["node1"]["apps"]["work"]


def assert_collected(project, summary, *, profile=True):
    assert summary["hosts"]["node1"]["clean"] is True
    assert project.text("node1", "work/stdout").startswith("3333.3 ops/s\n")
    collectors = app_of(summary)["collectors"]
    assert collectors["perf-stat"]["totals"]["task-clock"] > 0
    if profile:
        assert collectors["perf-record"]["status"] == "ok"
        assert collectors["perf-record"]["samples"] > 0
        assert "heavy" in [one["function"] for one in summary["hottest"]]
    assert not project.scratch("node1")


def test_an_endless_app_is_ended_and_its_profile_fetched(project, orphaned):
    assert "launch.sh" in project.fleetprof("kill-stragglers", "--dry").stdout
    assert is_running(project)
    assert project.latest.name in project.fleetprof("kill-stragglers").stdout
    assert not project.bed.leftovers()
    assert project.bed.path("node1", "/tmp/tidied").exists()
    summary = project.json("collect", exit=4)
    assert (summary["status"], app_of(summary)["status"]) == ("interrupted", "killed")
    assert_collected(project, summary)


def test_collect_waits_for_an_app_that_will_end(project, orphaned):
    with project.bed.start_fleetprof("collect", "--json", cwd=project.folder) as collect:
        wait_for(lambda: project.bed.connections("node1"), 60)
        let_it_end(project)
        output, errors = collect.communicate(timeout=120)
    assert collect.returncode == 0, errors
    summary = json.loads(output)
    assert (summary["status"], app_of(summary)["exit"]) == ("ok", 0)
    assert project.text("node1", "work/stdout").endswith("whole\n")
    assert_collected(project, summary)


def test_orphans_of_a_killed_agent_are_ended(project, orphaned):
    pids = {one.pid for one in agents(project)}
    # The keeper first, or it would start another supervisor.
    for process in sorted(agents(project), key=lambda one: one.parent in pids):
        project.bed.kill("node1", process.pid)
    wait_for(lambda: not agents(project))
    assert is_running(project)
    assert project.running("node1", "perf stat")
    project.fleetprof("kill-stragglers")
    assert not project.bed.leftovers()
    summary = project.json("collect", exit=4)
    assert (summary["status"], app_of(summary)["status"]) == ("partial", "lost")
    # perf record 6.1 quits without a readable file when its control pipe is closed.
    assert_collected(project, summary, profile=False)


def test_a_run_whose_app_has_ended_is_fetched(project, orphaned):
    let_it_end(project)
    wait_for(project.bed.path("node1", "/tmp/tidied").exists)
    summary = project.json("collect")
    assert (summary["status"], app_of(summary)["exit"]) == ("ok", 0)
    assert_collected(project, summary)


def test_a_run_that_has_finished_on_the_host_is_fetched(project, orphaned, release):
    let_it_end(project)
    wait_for(project.bed.path("node1", "/tmp/tidied").exists)
    # Left alone, the supervisor would wait a minute for its controller.
    argv = [sys.executable, "-c", MAIN, "kill-stragglers"]
    done = project.bed.run(argv, cwd=project.folder, env={"PYTHONPATH": str(release)})
    assert done.returncode == 0, done.stderr
    assert not project.bed.leftovers()
    assert project.json("status")["on_hosts"]["node1"]["state"] == "finished"
    assert project.json("kill-stragglers")["runs"] == []
    summary = project.json("collect")
    assert (summary["status"], app_of(summary)["exit"]) == ("ok", 0)
    assert_collected(project, summary)


def test_it_is_listed_and_is_found_without_a_record(project, orphaned):
    status = project.json("status")
    assert (status["status"], status["controller"]) == ("running", False)
    on_host = status["on_hosts"]["node1"]
    assert on_host["state"] == "running"
    assert any("launch.sh" in one["command"] for one in on_host["processes"])
    (found,) = project.json("kill-stragglers", "--hosts=node1", "--out=elsewhere")["runs"]
    assert (found["host"], found["run"], found["problems"]) == ("node1", project.latest.name, [])
    assert not project.bed.leftovers()
    project.fleetprof("clean", "--hosts=node1", "--out=elsewhere", "--force")
    assert not project.scratch("node1")


def test_a_run_whose_controller_is_alive_is_spared(project, controller):
    assert "controller is alive" in project.fleetprof("kill-stragglers").stdout
    assert is_running(project)
    let_it_end(project)
    output, errors = controller.communicate(timeout=120)
    assert controller.returncode == 0, errors
    assert_collected(project, json.loads(output))


@pytest.mark.parametrize(
    ("controller", "flags"),
    [(["--detach"], []), ([], ["--run=latest"])],
    indirect=["controller"],
    ids=["detached", "named"],
)
def test_a_run_is_ended_although_its_controller_is_alive(project, controller, flags):
    (found,) = project.json("kill-stragglers", *flags)["runs"]
    assert (found["done"], found["problems"]) == ("ended", [])
    assert not is_running(project)
    controller.communicate(timeout=120)
    summary = project.json("collect", exit=4)
    assert app_of(summary)["status"] == "killed"
    assert_collected(project, summary)
