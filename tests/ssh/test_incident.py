"""One command, no file: what hosts that already run their daemons are doing."""

import json

import pytest

from tests.bed import Bed, wait_for
from tests.project import Project

SPIN = "redis-cli eval 'while true do end' 0"
CHURN = "def churn():\n    while True:\n        sum(range(100))\nchurn()"
OURS = ("fleetprof", "perf", "py-spy", "sudo")


@pytest.fixture(scope="module")
def own_bed(need):
    need("root", "redis-server", "memcached", "setpriv", "perf")
    with Bed(3, cgroups=True) as bed:
        yield bed


@pytest.fixture
def project(own_bed, tmp_path):
    yield Project(own_bed, tmp_path)
    own_bed.reset()


def pid_of(bed, host, name):
    def found():
        return [one.pid for one in bed.processes(host) if one.name == name]

    wait_for(found)
    return found()[0]


def look(project, *args, hosts="node[1-3]"):
    done = project.fleetprof("run", "--hosts", hosts, "--duration", "2s", *args)
    return done.stdout, json.loads((project.latest / "summary.json").read_text())


def test_the_busy_daemon_is_named_with_its_user_and_the_idle_hosts_are_one_line(project):
    bed, login = project.bed, project.bed.user(sudo="nopasswd")
    as_daemon = "setpriv --reuid daemon --regid daemon --clear-groups"
    bed.hosts["node1"].start(f"{as_daemon} redis-server --save ''")
    for host in ("node2", "node3"):
        bed.hosts[host].start("memcached -u nobody")
    wait_for(lambda: "PONG" in bed.on("node1", "redis-cli ping", check=False).stdout)
    bed.hosts["node1"].start(SPIN)
    pid, before = pid_of(bed, "node1", "redis-server"), pid_of(bed, "node1", "redis-cli")
    out, summary = look(project, "--sudo", hosts=f"{login}@node[1-3]")

    first, second = (one["text"] for one in summary["pictures"])
    assert first.startswith(f"node1: redis-server (pid {pid}) of user daemon uses ")
    assert second == "node[2-3]: idle" and first in out and "Hottest functions" not in out
    top = summary["hosts"]["node1"]["processes"][0]
    assert (top["pid"], top["process"], top["user"]) == (pid, "redis-server", "daemon")
    assert top["container"] is None and top["function"] and top["cpu_seconds"] > 0.2
    collectors = summary["hosts"]["node1"]["collectors"]
    assert collectors["system"]["totals"]["tasks.switches"] is not None
    assert "context-switches" not in collectors["perf-stat"]["totals"]
    names = [one["process"] for host in summary["hosts"].values() for one in host["processes"]]
    assert not [name for name in names if name.startswith(OURS)]
    kinds = {one["kind"]: one for one in summary["findings"]}
    assert kinds["bottleneck"]["culprit"] == f"redis-server (pid {pid})"
    assert not {"slow-host", "hosts-differ"} & set(kinds)
    assert {pid, before} <= {one.pid for one in bed.processes("node1")}
    assert not any(map(project.scratch, bed.names))


def test_each_process_has_its_own_quota_lock_and_python_functions(project):
    host = project.bed.hosts["node1"]
    host.write("/tmp/churn.py", CHURN)
    host.quota(0.05, only="sha1sum")
    host.hold_lock("/tmp/ledger", "backup", held=60)
    holder = pid_of(project.bed, "node1", "backup")
    pid_of(project.bed, "node1", "sleep")
    host.start("python3 /tmp/churn.py & sha1sum /dev/zero & flock /tmp/ledger true")
    pid_of(project.bed, "node1", "sha1sum")
    _, summary = look(project, hosts="node1")

    found = {one["process"]: one for one in summary["hosts"]["node1"]["processes"]}
    assert "churn (churn.py)" in [one["function"] for one in found["python3"]["functions"]]
    assert found["flock"]["waits"][0]["holder"] == f"backup (pid {holder})"
    throttled = project.query("select distinct process, target from waits where cause = 'quota'")
    assert [row["process"] for row in throttled] == ["sha1sum"]
    assert "sha1sum.service" in throttled[0]["target"]
    assert "CPU quota" in summary["pictures"][0]["shortages"]


def test_a_sleeping_python_is_idle_and_a_host_that_is_down_stops_no_look(project):
    project.bed.hosts["node1"].write("/tmp/rest.py", "import time\ntime.sleep(999)")
    project.bed.hosts["node1"].start("python3 /tmp/rest.py")
    pid_of(project.bed, "node1", "python3")
    with (project.bed.ssh_dir / "config").open("a") as config:
        print("Host down\n  HostName 127.0.0.1\n  Port 1", file=config)
    done = project.fleetprof("run", "--hosts", "node1,down", "--duration", "1s", exit=4)
    assert "down: unreachable\n  node1: " in done.stdout
    assert (project.latest / "report.html").exists()


def test_attaching_to_init_leaves_the_agent_out(project):
    look(project, "--attach", "1", hosts="node1")
    found = project.query("select process from stacks union select process from waits")
    assert found and not [row for row in found if row["process"].startswith(OURS)]


def test_without_a_profile_a_process_that_ends_meanwhile_is_still_named(project):
    host = project.bed.hosts["node1"]
    table = "/var/tmp/fleetprof-*/data/_host/system.processes"
    host.start(f"(sha1sum /dev/zero & until ls {table}; do sleep 0.05; done; kill $!)")
    pid = pid_of(project.bed, "node1", "sha1sum")
    project.fleetprof("run", "--hosts", "node1", "--duration", "3.5s", "--collect", "system")
    top = json.loads((project.latest / "summary.json").read_text())["hosts"]["node1"]["processes"][
        0
    ]
    assert (top["pid"], top["process"], top["user"], top["function"]) == (
        pid,
        "sha1sum",
        "root",
        None,
    )
