"""`--attach`: a running program with all its workers, on the hosts that have it."""

import pytest

from tests.workers import Worker, await_watched, notes

NAME = "a-workers-long-name@2"
OWN_WORKER = "cp /bin/sleep worker; ./worker 1.3"
APP = "a-workers-long-name-2"


def test_all_instances_also_later_ones_and_a_rerun(project, need, python36):
    need("root", "cc", "perf")
    project.write(f"hosts: node[1-2]\ntools: {{python: {python36}}}\napps: {{unused: 'false'}}")
    first = Worker(project, "node1", NAME)
    with Worker(project, "node1", NAME, "2") as second:
        project.fleetprof("run", "--hosts=cluster.yml", "--attach", NAME, "--detach")
        with first:  # the program goes on without its oldest process
            first.do("scan 150")
        with Worker(project, "node1", NAME, "3") as late:
            await_watched(project.bed, "node1", late.pid)
            second.do("scan 150")
            late.do("scan 150")
            summary = project.json("collect")
        assert (summary["status"], list(summary["hosts"])) == ("ok", ["node1"])
        assert list(summary["hosts"]["node1"]["apps"]) == [APP]
        assert f"node2: left out, since no process there matches {NAME}." in summary["warnings"]
        assert not [text for text in summary["warnings"] if "restart" in text]
        rows = project.query(
            "select pid, sum(seconds) s from stacks where function = 'scan' group by 1"
        )
        assert {row["pid"] for row in rows if row["s"] > 0.05} == {first.pid, second.pid, late.pid}
        assert "joined the app later" in notes(summary, "node1", APP, "perf-stat")
        rows = project.query("select distinct quality from scalars where metric = 'task-clock'")
        assert rows == [{"quality": "partial"}]
        assert not project.scratch("node2")

        flags = "--attach", NAME, "--collect=none", "--duration=0.1"
        project.fleetprof("run", "--hosts=cluster.yml", *flags)
        with Worker(project, "node2", NAME):
            assert list(project.json("rerun")["hosts"]) == ["node1", "node2"]


def test_beside_a_command_which_is_never_taken_for_it(project, need):
    need("root", "cc")
    with Worker(project, "node1") as worker:
        flags = "--attach=worker", f"--attach={worker.pid}", "--collect=system"
        project.json("run", "--hosts=node1", *flags, "--", "sh", "-c", OWN_WORKER)
    rows = project.query(
        "select app, max(value) n from series where metric = 'app.processes' group by 1"
    )
    counts = {row["app"]: row["n"] for row in rows}
    assert counts["worker"] == counts[str(worker.pid)] == 1


@pytest.mark.parametrize("task", ["run", "check"])
def test_no_match_anywhere(project, need, task):
    need("root", "cc")
    with Worker(project, "node1", "workerd"):
        flags = "--attach=wroker", "--attach=fleetprof", "--collect=none"
        errors = project.json(task, "--hosts=node[1-2]", *flags, exit=2)["errors"]
    assert "node1: --attach: no process is named wroker. Did you mean workerd?" in errors
    assert any(
        text.startswith("node[1-2]: --attach: no process is named fleetprof.") for text in errors
    )
    assert "fifo" not in str(errors)
