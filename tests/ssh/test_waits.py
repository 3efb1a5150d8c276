"""`waits` on real hosts: without root, beside other users, and when things stop or die."""

import pytest
import yaml

from tests import packaged
from tests.bed import wait_for
from tests.waits import recorded, seconds_by, stacks_of
from tests.workers import Worker, collector, notes

_PSQL = "psql -h 127.0.0.1 -U bench -d postgres -c"


@pytest.fixture(autouse=True)
def real_hosts(need):
    need("root", "cc")


def test_a_hung_table_lock_has_its_stack_without_root(project, need):
    need("pgbench")
    cluster = yaml.safe_load(packaged.cluster("postgresql", user=project.bed.user()))
    cluster["apps"]["load"]["run"] = f"""
        until {_PSQL} 'create table t ()'; do sleep 0.1; done
        for n in 1 2; do {_PSQL} 'begin; lock t; select pg_sleep(60)' & done
        until {_PSQL} 'table pg_locks' -At | grep -q 'Lock|f|'; do sleep 0.1; done
        echo waiting; wait
    """
    cluster["apps"]["load"]["ready"] = {"log": "waiting"}
    cluster["apps"]["hung"] = {"run": "sleep 60 | cat", "timeout": 1, "after": "load"}
    summary = project.run(yaml.safe_dump(cluster), exit=None)
    for app in ("it", "hung"):
        assert collector(summary, "node1", app, "waits")["status"] == "ok"
        assert not notes(summary, "node1", app, "waits")
    stacks = stacks_of(recorded(project.latest, "it"))
    (locked,) = (stack for stack in stacks if ";LockAcquireExtended;" in stack)
    assert ";main;PostmasterMain;" in locked
    assert locked.endswith("epoll_wait")
    hung = recorded(project.latest, "hung")
    assert seconds_by(hung, "cat")["pipe"] > 0
    assert not seconds_by(hung, "bash")["child"]


def test_a_whole_host_has_other_users_threads_without_their_stacks(project, python36):
    with Worker(project, "node1"):
        cluster = (
            f"hosts: node1\nssh: {{user: {project.bed.user()}}}\ntools: {{python: {python36}}}"
        )
        summary = project.run(cluster, "--duration=0.7s")
    assert "set sudo: true" in notes(summary, "node1", None, "waits")
    assert not [one for one in summary["warnings"] if "waits" in one]
    wall = recorded(project.latest, None)
    assert set(stacks_of(wall, "worker")) == {"worker"}
    assert seconds_by(wall, "worker").total() > 0.3
    assert not [one for one in wall.threads if one.process.startswith("fleetprof")]


def test_it_is_started_again_when_killed_and_notices_when_it_was_stopped(project):
    def recorders():
        everyone = project.bed.processes("node1")
        return {one.pid for one in everyone if one.name == "fleetprof-waits"}

    def written():
        files = project.bed.path("node1", "/var/tmp").glob("fleetprof-*/data/a/waits.jsonl")
        return "".join(file.read_text() for file in files)

    script = "mkfifo /tmp/go; exec cat /tmp/go"
    process = project.start(f"hosts: node1\napps: {{a: {{run: {script}, collect: waits}}}}")
    wait_for(lambda: '"cat"' in written())
    (first,) = recorders()
    project.bed.kill("node1", first)
    wait_for(lambda: written().count('"cat","cat"') == 2)
    # All of them, as in a frozen cgroup, or the supervisor would wake the recorder.
    agents = [one.pid for one in project.bed.processes("node1") if one.name.startswith("fleetprof")]
    lines = written().count("\n")
    pids = " ".join(map(str, agents))
    project.bed.on("node1", f"kill -STOP {pids}; sleep 1; kill -CONT {pids}")
    wait_for(lambda: written().count("\n") > lines + 1)
    project.bed.path("node1", "/tmp/go").write_text("")
    process.communicate(timeout=60)
    seconds = seconds_by(recorded(project.latest, "a"), "cat")
    assert min(seconds["pipe"], seconds["stopped"]) > 0
    summary = project.json("report")
    assert "started again" in notes(summary, "node1", "a", "waits")
