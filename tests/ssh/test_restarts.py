"""An attached daemon that restarts, or does not come back."""

import glob
from pathlib import Path

import pytest

from tests.bed import wait_for
from tests.workers import Worker, collector, harness, scalars

FAULTS = "metric = 'page-faults'"


def qualities(project, metric):
    rows = project.query(f"select window, quality from scalars where metric = '{metric}'")
    return {row["window"]: row["quality"] for row in rows}


def end(project, worker):
    project.bed.kill("node1", worker.pid, 9)
    wait_for(lambda: not project.bed.path("node1", f"/proc/{worker.pid}").exists())
    worker.path.unlink()


def start(project):
    worker = Worker(project, "node1")
    project.bed.path("node1", "/tmp/worker.pid").write_text(f"{worker.pid}\n")
    return worker


@pytest.mark.parametrize("target", ["name: worker", "pidfile: /tmp/worker.pid"])
def test_windows_after_a_restart_have_their_counts_and_samples(project, need, target):
    need("root", "perf", "cc")
    project.write(f"hosts: node1\napps: {{db: {{attach: {{{target}}}}}}}")
    worker = start(project)
    with harness(project) as run:
        with run.window("before"):
            worker.do("touch 10")
        end(project, worker)
        with run.window("away"):
            pass
        worker = start(project)
        with run.window("after"):
            worker.do("touch 20")
        with run.window("across"):
            worker.do("touch 30")
            end(project, worker)
            worker = start(project)
        with run.window("last"):
            worker.do("scan 100")
    with worker:  # which checks that it got no signal
        pass
    faults = scalars(project, FAULTS)
    assert [faults[id] for id in ("before", "away", "after")] == [10, None, 20]
    assert faults["across"] >= 30
    for metric in ("page-faults", "app.cpu_time"):
        assert qualities(project, metric) == {
            **dict.fromkeys(("before", "after", "last"), "exact"),
            **dict.fromkeys((None, "across"), "partial"),
            "away": None,
        }
    assert project.leaves("node1", "db/last/perf-record.folded").most_common()[0][0] == "scan"
    assert scalars(project, "metric = 'app.cpu_time'")["last"] >= 0.1
    assert run.summary["status"] == "ok"
    [warning] = [one for one in run.summary["warnings"] if "restart" in one]
    assert "node1: db had 2 restarts" in warning
    assert "the windows away" in warning


@pytest.mark.parametrize("by", ["pid", "name"])
def test_another_process_is_not_taken_for_the_daemon(project, need, by):
    """By pid, none is. By name, none that ran beside it."""
    need("root", "perf", "cc")
    worker = start(project)
    target = worker.pid if by == "pid" else "worker"
    project.write(f"hosts: node1\napps: {{db: {{attach: {{{by}: {target}}}}}}}")
    with harness(project) as run:
        if by == "name":
            twin = "setsid /tmp/worker /tmp/worker.fifo >/dev/null 2>&1 & sleep 0.05; echo $!"
            other = int(project.bed.on("node1", twin).stdout)
        with run.window("before"):
            pass
        end(project, worker)
        if by == "pid":
            other = start(project).pid
        with run.window("after"):
            pass
    assert other in [one.pid for one in project.bed.processes("node1")]
    project.bed.kill("node1", other, 9)
    assert run.summary["status"] == "partial"
    assert run.summary["hosts"]["node1"]["apps"]["db"]["status"] == "lost"
    assert scalars(project, FAULTS).get("after") is None


def test_with_first_exit_its_end_is_the_runs(project, need):
    need("root", "cc")
    start(project)
    summary = project.run("""
        hosts: node1
        until: first-exit
        collect: none
        apps:
          db: {attach: {name: worker}}
          client: {after: db, run: 'kill -9 $(cat /tmp/worker.pid); sleep 600'}
    """)
    assert summary["status"] == "ok"


def test_postgres_is_followed_across_pg_ctl_restart(project, need):
    need("root", "perf")
    tools = Path(need(max(glob.glob("/usr/lib/postgresql/*/bin/pg_ctl"), default="pg_ctl"))).parent

    def as_postgres(command):
        project.bed.on("node1", f"cd /tmp; runuser -u postgres -- {tools}/{command} </dev/null")

    control = "pg_ctl -s -D /tmp/pg -l /tmp/pg/log -o '-k /tmp -h \"\"'"
    as_postgres("initdb -N -D /tmp/pg")
    as_postgres(f"{control} start")
    project.write("hosts: node1\napps: {db: {attach: {name: postgres}}}")
    try:
        with harness(project) as run:
            for number in range(3):
                if number:
                    as_postgres(f"{control} restart")
                with run.window("query", n=number):
                    as_postgres("psql -h /tmp -c 'select sum(n) from generate_series(1, 500000) n'")
    finally:
        as_postgres(f"{control} stop")
    assert run.summary["status"] == "ok"
    assert collector(run.summary, "node1", "db", "perf-record")["status"] == "ok"
    clocks, quality = scalars(project, "metric = 'task-clock'"), qualities(project, "task-clock")
    for id in (f"query,n={number}" for number in range(3)):
        assert (clocks[id] > 10, quality[id]) == (True, "exact")
        assert project.leaves("node1", f"db/{id}/perf-record.folded").total() > 3
