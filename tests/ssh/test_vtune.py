"""VTune, played by tests/programs/vtune.py, which names each process's time after its program."""

import json
import shutil

import pytest

from tests.bed.processes import wait_for
from tests.project import PROGRAMS
from tests.workers import Worker, collector, harness, install, notes, scalars

ONEAPI = ("oneapi/vtune/latest/bin64/vtune", "oneapi/vtune/latest/env/vars.sh")
AMPLIFIER = ("amplifier xe/bin64/amplxe-cl", "amplifier xe/amplxe-vars.sh")
ONE_HOST = "hosts: node1\ntools: {vtune: /tmp/oneapi}\n"


@pytest.fixture(autouse=True)
def hosts_with_their_own_files(need):
    need("root", "cc")


def install_vtune(project, host="node1", layout=ONEAPI, script="", **machine):
    program = install(project, host, f"/tmp/{layout[0]}", (PROGRAMS / "vtune.py").read_text())
    program.with_name("vtune.json").write_text(json.dumps(machine))
    install(project, host, f"/tmp/{layout[1]}", script)


def seconds(project, by="function"):
    sql = f"select {by} as key, sum(seconds) as total from stacks group by 1"
    return {row["key"]: row["total"] for row in project.query(sql)}


def test_a_mixed_cluster_launches_under_what_each_host_has(project, split):
    """Though it aborts in the hosts' Python, and takes itself for a rank on one of them."""
    install_vtune(project, knows_python=False, script="export RANK=0", rank_variables=["RANK"])
    install_vtune(project, "node2", AMPLIFIER, knows_python=False)
    summary = project.run("""
        hosts:
          - {name: node1, tools: {vtune: /tmp/oneapi}}
          - {name: node2, tools: {vtune: /tmp/amplifier xe}}
          - node3
        apps:
          work:
            files: [split]
            run: ./split 0.3
            collect: [vtune: {analysis: threading, knobs: {sampling-interval: 5}, optional: true}]
    """)
    for host, result in (("node1", "vtune.node1"), ("node2", "vtune")):
        assert collector(summary, host, "work", "vtune")["status"] == "ok"
        assert project.path(host, f"work/{result}/{result}.vtune").exists()
        assert project.text(host, "work/stdout") == "3333.3 ops/s\n"
    assert collector(summary, "node3", "work", "vtune")["status"] == "skipped"
    assert "tools.vtune" in notes(summary, "node3", "work", "vtune")
    assert summary["hosts"]["node3"]["apps"]["work"]["exit"] == 0
    assert summary["hottest"][0]["function"] == "split"


def test_an_app_that_it_launched_is_stopped_in_good_order(project):
    install_vtune(project)
    app = "trap 'echo saved; exit' TERM; while :; do :; done"
    summary = project.run(f'{ONE_HOST}apps: {{a: "{app}"}}', "--collect=vtune", "--duration=0.5")
    assert collector(summary, "node1", "a", "vtune")["status"] == "ok"
    assert project.text("node1", "a/stdout") == "saved\n"


def test_attaching_gives_a_result_for_each_window(project):
    install_vtune(project, finalize_seconds=0.3)
    project.write(
        ONE_HOST + "apps: {db: {attach: {name: worker}, collect: [vtune: {windows: query}]}}"
    )
    with Worker(project, "node1") as worker, harness(project) as run, run.window("suite"):
        for ms in (100, 300):
            worker.do("join 50")
            with run.window("query", ms=ms):
                worker.do(f"scan {ms}")
    assert collector(run.summary, "node1", "db", "vtune")["status"] == "ok"
    used = scalars(project, "metric = 'CPU Time'")
    for ms in (100, 300):
        assert used[f"suite/query,ms={ms}"] == pytest.approx(ms / 1000, abs=0.035)
    assert not project.path("node1", "db/suite/vtune").exists()


def test_a_window_records_the_service_and_not_its_script_and_names_what_it_lacks(project, split):
    install_vtune(project)
    shutil.copy(split, project.folder / "other")
    project.write(
        ONE_HOST
        + """apps:
          db:
            files: [split, other]
            run: ./other 0.4; ./split 99 & sleep 0.5; ./other 99 & echo up; wait
            ready: {log: up}
            collect: vtune
        """
    )
    with harness(project) as run, run.window("load"):
        project.bed.on("node1", "sleep 1")
    assert list(seconds(project)) == ["split"]
    assert "could attach only to split" in notes(run.summary, "node1", "db", "vtune")


def test_a_services_start_is_left_out_and_its_workers_are_not(project, split):
    install_vtune(project)
    for name in ("start", "other"):
        shutil.copy(split, project.folder / name)
    project.run(
        ONE_HOST
        + """apps:
          db:
            files: [split, start, other]
            run: ./start 0.3; ./split 99 & ./other 99 & sleep 0.2; echo up; wait
            ready: {log: up}
            collect: vtune
          load: {run: sleep 1, collect: none}
        """
    )
    assert seconds(project).keys() - {"bash"} == {"split", "other"}


def test_a_long_profile_is_whole_and_a_limit_that_the_user_set_is_damage(project):
    install_vtune(project, mb_per_second=1, data_limit=0.1)
    install_vtune(project, "node2", mb_per_second=20)
    summary = project.run(
        """
        hosts: node[1-2]
        tools: {vtune: /tmp/oneapi}
        apps:
          whole: {hosts: node1, run: sleep 0.5, collect: vtune}
          cut: {hosts: node2, run: sleep 0.5, collect: [vtune: {args: -data-limit=1}]}
        """,
        exit=4,
    )
    assert collector(summary, "node1", "whole", "vtune")["status"] == "ok"
    assert collector(summary, "node2", "cut", "vtune")["status"] == "damaged"
    assert "data limit of 1 MB" in notes(summary, "node2", "cut", "vtune")


def test_finalisation_may_outlast_wait_unless_it_hangs(project):
    install_vtune(project, hangs=True)
    install_vtune(project, "node2", finalize_seconds=4)
    with Worker(project, "node1", "amplxe-runss"):
        summary = project.run(
            """
            hosts: node[1-2]
            tools: {vtune: /tmp/oneapi}
            apps:
              db: {run: echo up; sleep 99, ready: {log: up}, collect: vtune}
              load: {run: "true", collect: none}
            """,
            "--wait=2",
            exit=4,
        )
    assert collector(summary, "node1", "db", "vtune")["status"] == "damaged"
    assert "Raise --wait" in notes(summary, "node1", "db", "vtune")
    assert project.path("node1", "db/vtune/data.0/samples").exists()
    assert collector(summary, "node2", "db", "vtune")["status"] == "ok"


def test_tasks_take_turns_at_hardware_sampling(project):
    install_vtune(project)
    summary = project.run(
        ONE_HOST
        + """apps:
          a:
            run: touch /tmp/$FLEETPROF_TASK_ID; until [ -e /tmp/0 -a -e /tmp/1 ]; do sleep 0.1; done
            pool: {count: 2, slots: 2}
            collect: [vtune: {analysis: threading, knobs: {sampling-and-waits: hw}}]
        """
    )
    assert len(list(project.path("node1", "a").glob("task-*/vtune-summary.csv"))) == 1
    assert "one such recording at a time" in json.dumps(summary)


def test_no_app_starts_when_vtune_will_not(project):
    install_vtune(project, ptrace_scope=1)
    summary = project.run(ONE_HOST + "apps: {a: touch /tmp/ran}", "--collect=vtune", exit=2)
    assert "VTune did not start: Cannot start data collection" in summary["errors"][0]
    assert not project.bed.path("node1", "/tmp/ran").exists()


def test_check_makes_a_real_collection(project):
    install_vtune(project)
    install_vtune(project, "node2", pmu=False)
    install_vtune(project, "node3", stop_kills=True)
    project.write("""
        hosts: node[1-3]
        tools: {vtune: /tmp/oneapi}
        apps:
          a: {hosts: "node[1-2]", run: "true", collect: [vtune: {analysis: memory-access}]}
          b: {hosts: "node[1,3]", run: "true", collect: [vtune: {mode: attach}]}
    """)
    done = project.fleetprof("check", "--hosts=cluster.yml", exit=2)
    shown = " ".join((done.stdout + done.stderr).split())
    assert "node2: VTune failed in a trial: Cannot enable event-based sampling" in shown
    assert "node3: in a trial, this VTune ended the process" in shown
    assert "node1:" not in shown
    assert not list(project.bed.path("node1", "/tmp").glob("fleetprof-vtune*"))


def test_a_trial_ends_with_its_controller(project):
    install_vtune(project, hangs=True)
    project.write(ONE_HOST + 'apps: {a: {run: "true", collect: [vtune: {mode: attach}]}}')
    with project.bed.start_fleetprof("check", "--hosts=cluster.yml", cwd=project.folder) as check:
        wait_for(lambda: project.running("node1", "/vtune -collect"))
        check.kill()
    wait_for(lambda: not project.running("node1", "while :"))
    assert not project.running("node1", "/vtune -collect")
    assert not list(project.bed.path("node1", "/tmp").glob("fleetprof-vtune*"))


def test_a_program_that_hangs_in_the_check_ends_with_its_controller(project):
    install_vtune(project, script="sleep 987")
    project.write(ONE_HOST + 'apps: {a: {run: "true", collect: vtune}}')
    with project.bed.start_fleetprof("check", "--hosts=cluster.yml", cwd=project.folder) as check:
        wait_for(lambda: project.running("node1", "sleep 987"))
        check.kill()
    wait_for(lambda: not project.running("node1", "sleep 987"))


def test_a_whole_host_and_the_warning_on_competing_counters(project, need):
    # This perf passes for one on a CPU that has counters.
    perf = f'#!/bin/bash\nexec {need("perf")} "${{@/#instructions/cpu-clock}}"\n'
    install(project, "node1", "/tmp/perf", perf)
    install_vtune(project)
    summary = project.run(
        """
        hosts: node1
        tools: {vtune: /tmp/oneapi, perf: /tmp/perf}
        collect: [vtune: {analysis: uarch-exploration}, perf-stat: {events: instructions}]
        """,
        "--duration=0.2",
    )
    assert "perf-stat and vtune compete" in " ".join(summary["warnings"])
    assert collector(summary, "node1", None, "vtune")["status"] == "ok"


def test_with_no_room_it_is_paused_and_the_app_that_it_launched_goes_on(project):
    install_vtune(project, mb_per_second=5)
    app = "until grep -qs pause /var/tmp/fleetprof-*/data/a/vtune/state; do sleep 0.1; done"
    cluster = f"{ONE_HOST}max_bytes: 10MiB\napps: {{a: '{app}; echo whole'}}"
    summary = project.run(cluster, "--collect=vtune", exit=4)
    assert collector(summary, "node1", "a", "vtune")["status"] == "damaged"
    assert project.text("node1", "a/stdout") == "whole\n"
