"""Nothing left running, and nothing else touched."""

import json
import signal

import pytest

from tests.bed import wait_for

ESCAPES = """
    hosts: node[1-2]
    ssh: {user: %s}
    collect: none
    apps:
      escape:
        collect: none
        run: |
          sleep 601 &
          (setsid sleep 602 &)
          (env -i setsid /bin/sleep 603 &)
          (nohup sh -c 'trap "" TERM; exec sleep 604' &)
          (sudo -n setsid sleep 605 &)
          (ulimit -x unlimited; env -i setsid /bin/sleep 606 &)
          (sh -c 'kill -STOP $$' sleep 607 &)
          until [ $(pgrep -fc 'sleep 60[1-7]$') -ge 7 ]; do sleep 0.05; done
          touch /tmp/escaped
          %s
"""


def started(project, *hosts, marker="/tmp/started"):
    wait_for(lambda: all(project.bed.path(host, marker).exists() for host in hosts))


def test_every_way_to_escape_is_caught_and_a_look_alike_lives(project):
    user = project.bed.user(sudo="nopasswd")
    project.bed.on("node1", "setsid sleep 6010 >/dev/null 2>&1 </dev/null &")
    alike = wait_for(lambda: [p for p in project.bed.processes("node1") if p.argv[0] == "sleep"])
    summary = project.run(ESCAPES % (user, ""))
    assert summary["status"] == "ok"
    assert any("left running" in warning for warning in summary["warnings"])
    wait_for(lambda: [p.pid for p in project.bed.processes("node1")] == [alike[0].pid])
    project.bed.kill("node1", alike[0].pid, 9)


def test_after_kill_9_stragglers_are_ended_and_the_data_comes_home(project, split, need):
    need("perf")
    cluster = """
        hosts: node[1-2]
        apps: {work: {files: [split], run: "./split 0.3; touch /tmp/started; sleep 600"}}
    """
    with project.start(cluster) as controller:
        started(project, "node1", "node2")
        assert "controller is alive" in project.fleetprof("kill-stragglers").stdout
        assert project.running("node1", "sleep 600")
        controller.kill()
    wait_for(lambda: not project.bed.connections("node1") + project.bed.connections("node2"))
    assert "sleep 600" in project.fleetprof("kill-stragglers", "--dry").stdout
    assert project.running("node1", "sleep 600")
    ended = project.fleetprof("kill-stragglers", "--hosts=node[1-2]", "--out=elsewhere")
    assert ended.stdout.count("sleep 600") == 2
    assert not project.bed.leftovers()
    assert project.fleetprof("kill-stragglers").stdout == "Nothing is running.\n"
    assert "not been collected" in project.fleetprof("clean").stdout
    summary = project.json("collect", exit=4)
    assert summary["status"] == "interrupted"
    assert summary["hosts"]["node2"]["apps"]["work"]["status"] == "killed"
    assert project.leaves("node2", "work/perf-record.folded")["heavy"] > 50
    assert not project.scratch("node1")


def test_collect_waits_for_what_a_dead_controller_started(project):
    cluster = "hosts: node1\napps: {a: touch /tmp/started; sleep 2; echo whole}"
    with project.start(cluster, "--collect=system") as controller:
        started(project, "node1")
        controller.kill()
    assert project.json("collect")["status"] == "ok"
    assert project.text("node1", "a/stdout") == "whole\n"


def test_one_run_is_ended_by_name_and_another_lives(project):
    cluster = "hosts: node1\napps: {a: 'touch /tmp/{{ n }}; sleep 600'}"
    first = project.start(cluster, "--collect=none", "--var=n=1", "--tag=first")
    second = project.start(cluster, "--collect=none", "--var=n=2")
    started(project, "node1", marker="/tmp/1")
    started(project, "node1", marker="/tmp/2")
    project.fleetprof("kill-stragglers", "--run=first")
    assert first.wait(30) == 4
    assert len(project.running("node1", "sleep 600")) == 1
    second.send_signal(signal.SIGINT)
    assert second.wait(30) == 130


def test_a_second_interrupt_kills_at_once_and_loses_nothing(project, split, need):
    need("perf")
    cluster = """
        hosts: node1
        apps:
          a: {files: [split], teardown: "mkdir /tmp/tearing && sleep 600; echo tidied",
              run: "./split 0.2; touch /tmp/started; sleep 600"}
    """
    with project.start(cluster, "--json") as controller:
        started(project, "node1")
        controller.send_signal(signal.SIGINT)
        started(project, "node1", marker="/tmp/tearing")
        controller.send_signal(signal.SIGINT)
        assert json.loads(controller.communicate(timeout=30)[0])["status"] == "interrupted"
    assert controller.returncode == 130
    assert not project.bed.leftovers()
    project.json("collect", exit=4)
    assert project.leaves("node1", "a/perf-record.folded")["heavy"] > 30
    assert project.text("node1", "a/teardown.log").endswith("tidied\n")


def test_the_host_enforces_the_timeout_by_itself(project, need):
    need("root")
    read = "cat /proc/sys/net/core/somaxconn"
    before = project.bed.on("node1", read).stdout
    cluster = """
        hosts: node1
        timeout: 2s
        tune: {sysctl: {net.core.somaxconn: 555}}
        apps: {a: touch /tmp/started; sleep 600}
    """
    with project.start(cluster, "--collect=none") as controller:
        started(project, "node1")
        controller.kill()
    assert not project.bed.leftovers()
    assert project.bed.on("node1", read).stdout == before
    project.fleetprof("clean", "--hosts=node1", "--force")
    assert not project.scratch("node1")


def test_two_runs_that_tune_one_setting(project, need):
    need("root")
    bed, read = project.bed, "cat /proc/sys/net/core/somaxconn"
    before = bed.on("node1", read).stdout
    cluster = """
        hosts: node1
        tune: {sysctl: {net.core.somaxconn: %d}}
        apps: {a: 'touch /tmp/{{ n }}; until [ -e /tmp/end-{{ n }} ]; do sleep 0.05; done'}
    """
    runs = {n: project.start(cluster % 555, "--collect=none", f"--var=n={n}") for n in "ab"}
    for name in runs:
        started(project, "node1", marker=f"/tmp/{name}")
    assert "is held at 555" in project.run(cluster % 666, "--var=n=c", exit=2)["errors"][0]
    for name, expected in (("a", "555\n"), ("b", before)):
        bed.on("node1", f"touch /tmp/end-{name}")
        assert runs[name].wait(30) == 0
        assert bed.on("node1", read).stdout == expected
    assert not project.scratch("node1")


def test_after_a_reboot_reused_pids_are_not_ours(project, need):
    need("root", "perf")
    bed = project.bed
    with project.start("hosts: node3\napps: {a: echo kept; touch /tmp/started; sleep 600}") as run:
        started(project, "node3")
        highest = max(process.pid for process in bed.processes("node3"))
        run.kill()
    old = {process.pid for process in bed.processes("node3")}
    bed.reboot("node3")
    start = "setsid sleep 6000 >/dev/null 2>&1 </dev/null &"
    bed.on("node3", f"echo {highest - 30} >/proc/sys/kernel/ns_last_pid; {start * 40}", check=False)
    wait_for(lambda: [process.argv[0] for process in bed.processes("node3")] == ["sleep"] * 40)
    strangers = bed.processes("node3")
    assert old & {process.pid for process in strangers}
    project.fleetprof("kill-stragglers")
    summary = project.json("collect", exit=4)
    assert "restarted" in summary["hosts"]["node3"]["error"]
    assert summary["hosts"]["node3"]["apps"]["a"]["status"] == "lost"
    assert project.text("node3", "a/stdout") == "kept\n"
    assert project.running("node3", "6000") == strangers
    bed.reset()


@pytest.mark.parametrize("returns", [True, False])
def test_a_silent_host(project, need, returns):
    need("root")
    cluster = f"""
        hosts: node[1-2]
        reconnect: {30 if returns else 1}s
        apps: {{a: touch /tmp/started; sleep 1; echo whole}}
    """
    with project.start(cluster, "--collect=system", "--json") as controller:
        started(project, "node2")
        project.bed.cut("node2")
        assert any("node2: it has been silent" in line for line in controller.stderr)
        if returns:
            project.bed.mend("node2")
        summary = json.loads(controller.stdout.read())
    assert summary["hosts"]["node1"]["status"] == "ok"
    assert summary["hosts"]["node2"]["status"] == ("ok" if returns else "lost")
    assert controller.returncode == (0 if returns else 4)
    project.bed.mend("node2")
    assert project.json("collect")["status"] == "ok"
    assert project.text("node2", "a/stdout") == "whole\n"
    project.bed.drop("node2")


@pytest.mark.parametrize(
    ("apps", "flags", "exit", "status"),
    [
        ("{a: 'touch /tmp/started; sleep 600'}", ["--duration=2"], 0, "ok"),
        ("{a: 'touch /tmp/started; sleep 600', b: 'sleep 1.5; exit 1'}", [], 3, "failed"),
        (
            "{a: '[ ! -e /tmp/b ] || { touch /tmp/started; sleep 1; }',"
            " b: {after: a, run: touch /tmp/b}}",
            ["--repeat=2"],
            4,
            "interrupted",
        ),
        (
            "{a: {run: 'touch /tmp/started; sleep 600', ready: {command: 'true'}}}",
            ["--duration=600"],
            4,
            "interrupted",
        ),
    ],
    ids=["duration", "failure", "last-round", "service"],
)
def test_collect_ends_a_run_as_its_controller_would_have(project, apps, flags, exit, status):
    with project.start(f"hosts: node1\napps: {apps}", "--collect=none", *flags) as controller:
        started(project, "node1")
        controller.kill()
    assert project.json("collect", exit=exit)["status"] == status


def test_a_stopped_relay_does_not_stand_for_a_dead_controller(project):
    with project.start("hosts: node1\napps: {a: touch /tmp/started; sleep 600}") as controller:
        started(project, "node1")
        for process in project.bed.processes("node1"):
            if process.name == "fleetprof":
                project.bed.kill("node1", process.pid, signal.SIGSTOP)
        controller.kill()
    wait_for(lambda: not project.bed.connections("node1"))
    assert "sleep 600" in project.fleetprof("kill-stragglers").stdout
    assert not project.bed.leftovers()


def test_a_stopped_agent_is_woken_to_end_its_run(project):
    with project.start("hosts: node1\napps: {a: touch /tmp/started; sleep 600}") as controller:
        started(project, "node1")
        controller.kill()
    wait_for(lambda: not project.bed.connections("node1"))
    for process in sorted(project.bed.processes("node1"), key=lambda process: process.pid):
        if process.name == "fleetprof":
            project.bed.kill("node1", process.pid, signal.SIGSTOP)
    assert "sleep 600" in project.fleetprof("kill-stragglers").stdout
    for process in project.bed.processes("node1"):
        assert process.name == "fleetprof"
