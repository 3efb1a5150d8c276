"""Attaching to daemons, and windows from Python, from a shell and from pytest."""

import csv
import json
import sys
from pathlib import Path

import pytest

import fleetprof
from tests.bed import wait_for
from tests.ssh.clocks import shift_wall_clock
from tests.workers import Worker, collector, harness, install, notes, scalars

EXAMPLES = Path(__file__).parents[2] / "examples"
ATTACHED = "hosts: node[1-2]\napps: {db: {attach: {name: worker}}}"
# With no command to wait for, this perf cannot end an interval: another takes over at each edge.
OWN_SCRIPT = """
    exec {{ perf }} stat -x ';' -o {{ name }}.csv -I {{ (interval * 1000) | int }} \\
      -e {{ events | join(",") }} -D -1 --control fd:3,4 -p "$FLEETPROF_PIDS" {{ args }}
"""


def test_attach_by_name_pid_and_pidfile(project, need):
    need("root", "perf", "cc")
    with Worker(project, "node1") as one, Worker(project, "node1", "a-daemons-long-name") as two:
        project.bed.path("node1", "/tmp/two.pid").write_text(f"{two.pid}\n")
        two.path.write_text("join 60000\n")
        summary = project.run(
            f"""
            hosts: node1
            apps:
              named: {{attach: {{name: a-daemons-long-name}}}}
              filed: {{attach: {{pidfile: /tmp/two.pid}}, collect: perf-stat}}
              idle: {{attach: {{pid: {one.pid}}}, collect: perf-stat}}
            """,
            "--duration=0.5",
        )
    assert project.leaves("node1", "named/perf-record.folded").most_common()[0][0] == "join"
    assert collector(summary, "node1", "filed", "perf-stat")["totals"]["task-clock"] > 10
    assert collector(summary, "node1", "idle", "perf-stat")["totals"]["task-clock"] is None


def test_no_match_or_several_lists_the_candidates(project, need):
    need("root", "cc")
    with Worker(project, "node1") as one, Worker(project, "node2", "workerd") as near:
        twin = project.bed.on("node1", "/tmp/worker /tmp/worker.fifo >/dev/null 2>&1 & echo $!")
        project.write(ATTACHED + "\n" + "collect: none")
        said = project.fleetprof("run", "--hosts=cluster.yml", exit=2).stderr
        project.bed.kill("node1", int(twin.stdout), 9)
    assert f"2 processes are named worker: {one.pid} (worker)" in said
    assert f"no process is named worker. Candidates: {near.pid} (workerd)" in said


def test_windows_from_python_hold_exactly_their_own_work(project, need, monkeypatch):
    need("root", "perf", "cc")
    cluster = project.write(ATTACHED)
    monkeypatch.setenv("BUILD_TAG", "build-7")
    pages = (100, 3000, 7)
    with Worker(project, "node1") as one, Worker(project, "node2") as two, project.bed.inside():
        one.do("scan 1")
        with fleetprof.start(cluster, out=project.folder / "runs") as run:
            with run.window("suite", format="parquet/snappy"):
                for count in pages:
                    one.do("touch 500")
                    with run.window("query", pages=count):
                        one.do(f"touch {count}")
                        two.do(f"touch {2 * count}")
            one.do("join 100")
            with pytest.raises(ZeroDivisionError), run.window("../scan", why="it's; $(odd)"):
                one.do("scan 200")
                raise ZeroDivisionError
            one.do("join 100")
    assert (run.summary["status"], run.summary["tag"]) == ("ok", "build-7")
    suite, *_, failed = (window["id"] for window in run.summary["windows"])
    assert suite == "suite,format=parquet%2Fsnappy"
    faults = scalars(project, "metric = 'page-faults' and host = 'node1'")
    assert [faults[f"{suite}/query,pages={count}"] for count in pages] == list(pages)
    assert faults[suite] == 1500 + sum(pages)
    rows = project.query("""
        select labels['format'] as format, value from scalars join windows using (run, window)
        where metric = 'page-faults' and host = 'node2' and labels['pages'] = '3000'""")
    assert rows == [{"format": "parquet/snappy", "value": 6000}]
    with project.path("node1", f"db/{suite}/query,pages=100/perf-stat.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["metric"] == "page-faults"]
    assert sum(float(row["value"] or 0) for row in rows) == 100
    leaves = project.leaves("node1", f"db/{failed}/perf-record.folded")
    assert (leaves["join"], leaves["scan"]) == (0, pytest.approx(100, rel=0.3))
    assert project.leaves("node1", "db/perf-record.folded")["join"] > 50


@pytest.mark.parametrize("has_own_script", [False, True])
def test_windows_that_follow_each_other_at_once_are_exact(project, need, has_own_script):
    need("root", "perf", "cc")
    collect = "[perf-stat: {events: minor-faults, interval: 10ms, args: --no-scale}]"
    project.write(f"hosts: node1\napps: {{db: {{attach: {{name: worker}}, collect: {collect}}}}}")
    if has_own_script:
        project.write(OWN_SCRIPT, "templates/collectors/perf-stat.sh.j2")
    counts = range(1, 6 if has_own_script else 60)
    with Worker(project, "node1") as worker, harness(project) as run:
        for count in counts:
            with run.window(str(count)):
                worker.do(f"touch {count}")
    rows = project.query("""select window, value, quality from scalars
        where metric = 'minor-faults' and window is not null order by value""")
    assert [tuple(row.values()) for row in rows] == [(str(n), n, "exact") for n in counts]
    assert project.path("node1", "db/_parts").exists() == has_own_script


def test_a_perf_stat_whose_command_is_killed_says_that_it_stopped(project, need):
    need("root", "perf", "cc")
    project.write("hosts: node1\napps: {db: {attach: {name: worker}, collect: perf-stat}}")
    with Worker(project, "node1"), harness(project) as run:
        [idle] = (one for one in project.bed.processes("node1") if one.name == "sleep")
        project.bed.kill("node1", idle.pid, 9)
        wait_for(lambda: not project.running("node1", "perf stat"))
    assert run.summary["status"] == "partial"
    assert "stopped before the end" in notes(run.summary, "node1", "db", "perf-stat")


def test_an_exception_ends_the_run_and_keeps_its_data(project):
    with project.bed.inside(), pytest.raises(KeyError):
        run = fleetprof.start("node1", out=project.folder / "runs", collect="system")
        with run, run.window("doomed"):
            raise KeyError
    assert run.summary["status"] == "interrupted"
    assert [window["id"] for window in run.summary["windows"]] == ["doomed"]
    assert collector(run.summary, "node1", None, "system")["status"] == "ok"
    with pytest.raises(fleetprof.FleetprofError, match="the run is over"), run.window():
        pass


def test_windows_from_a_shell(project, need):
    need("root", "perf", "cc")
    with Worker(project, "node1") as worker:
        project.run(
            """
            hosts: node1
            apps:
              db: {attach: {name: worker}}
              log: {run: touch /tmp/log; exec tail -s 0.01 -f /tmp/log, collect: none,
                    ready: {command: test -e /tmp/log}}
            """,
            "--detach",
        )
        assert "no window is open" in project.fleetprof("end", exit=1).stderr
        for expected in ("q,n=1", "q,n=1~2"):
            assert project.json("begin", "--name=q", "--label=n=1") == {"window": expected}
            project.bed.path("node1", "/tmp/log").open("a").write(f"in {expected}\n")
            worker.do("touch 40")
            if "~" not in expected:
                project.fleetprof("end")
        summary = project.json("collect")
    assert summary["status"] == "ok"
    assert "estimates" not in notes(summary, "node1", "db", "perf-stat")
    assert scalars(project, "metric = 'page-faults'")["q,n=1"] == 40
    assert project.text("node1", "log/q,n=1/stdout") == "in q,n=1\n"
    assert [window["id"] for window in summary["windows"]] == ["q,n=1", "q,n=1~2"]
    project.fleetprof("begin", exit=1)


def test_the_example_harness(project):
    done = project.bed.run([sys.executable, EXAMPLES / "harness.py"], cwd=project.folder)
    assert "suite,database=sqlite/query,query=distinct,iteration=1" in done.stdout, done.stderr
    sql = (EXAMPLES / "harness.py").read_text().split('"""')[1].split('"')[1]
    assert {row["query"] for row in project.query(sql)} == {"sum", "distinct"}


def test_the_pytest_fixture_puts_each_test_in_a_window(project):
    project.write("hosts: node1\ncollect: system")
    project.write(
        """
        import pytest

        @pytest.mark.parametrize("rows", [1, 2])
        def test_scan(fleetprof_window, rows):
            assert rows == 1
        """,
        "test_bench.py",
    )
    argv = [sys.executable, "-m", "pytest", "-p", "fleetprof.pytest_plugin", "--fleetprof-hosts"]
    alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = project.bed.run([*argv, "cluster.yml"], cwd=project.folder, env=alone)
    assert "1 failed, 1 passed" in done.stdout
    assert "fleetprof: ok" in done.stdout
    summary = json.loads((project.latest / "summary.json").read_text())
    assert [one["id"] for one in summary["windows"]] == ["test_scan,rows=1", "test_scan,rows=2"]


def test_without_hosts_the_fixture_does_nothing(fleetprof_window, fleetprof_run):
    assert fleetprof_run is None


def test_stacks_fall_in_their_window_where_perfs_clock_is_not_the_agents(project, need):
    need("root", "perf", "cc", "faketime")
    for host, prefix in (
        ("node1", "unshare --time --monotonic 5000"),
        ("node2", "unshare --time --monotonic 540 " + shift_wall_clock(project, "node2", 540)),
    ):
        install(project, host, "/tmp/python", f'#!/bin/sh\nexec {prefix} /usr/bin/python3 "$@"\n')
    project.write(ATTACHED + "\ntools: {python: /tmp/python}")
    with Worker(project, "node1") as one, Worker(project, "node2") as two, harness(project) as run:
        for function in ("scan", "join"):
            with run.window(function):
                one.do(f"{function} 100")
                two.do(f"{function} 100")
    for host in ("node1", "node2"):
        leaves = project.leaves(host, "db/join/perf-record.folded")
        assert (leaves["scan"], leaves["join"]) == (0, pytest.approx(50, rel=0.4))


def test_a_damaged_file_costs_only_itself(project, need):
    need("root", "perf", "cc")
    project.write(ATTACHED)
    project.write(OWN_SCRIPT, "templates/collectors/perf-stat.sh.j2")
    with Worker(project, "node1") as one, Worker(project, "node2"), harness(project) as run:
        for count in (10, 20):
            with run.window(f"q{count}"):
                one.do(f"touch {count}")
    project.path("node1", "db/_parts/1/perf-stat.csv").write_bytes(b"\xff\0;;;\n" * 9)
    with project.path("node1", "_host/system.jsonl").open("a") as file:
        file.write('{"t": 1e99, "ticks": "many"\n')
    summary = project.json("report", exit=None)
    assert collector(summary, "node1", "db", "perf-stat")["status"] == "damaged"
    assert "1 " in notes(summary, "node1", None, "system")
    faults = scalars(project, "metric = 'page-faults' and host = 'node1'")
    assert (faults.get("q10"), faults["q20"]) == (None, 20)


def test_a_daemon_that_ends_in_a_window_keeps_its_last_counts(project, need):
    need("root", "perf", "cc")
    project.write(ATTACHED.replace("node[1-2]", "node1"))
    worker = Worker(project, "node1")
    with harness(project) as run, run.window("a"), run.window("b"), run.window("c"):
        worker.do("touch 5")
        project.bed.kill("node1", worker.pid, 9)
        wait_for(lambda: not project.bed.path("node1", f"/proc/{worker.pid}").exists())
    assert "estimates" not in notes(run.summary, "node1", "db", "perf-stat")
    assert scalars(project, "metric = 'page-faults'")["a/b/c"] == 5
