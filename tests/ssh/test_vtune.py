"""VTune, played by tests/programs/vtune.py."""

import json

import pytest

from tests.project import PROGRAMS
from tests.workers import Worker, collector, harness, install, notes, scalars

ONEAPI = ("oneapi/vtune/latest/bin64/vtune", "oneapi/vtune/latest/env/vars.sh")
AMPLIFIER = ("amplifier xe/bin64/amplxe-cl", "amplifier xe/amplxe-vars.sh")


@pytest.fixture(autouse=True)
def hosts_with_their_own_files(need):
    need("root", "cc")


def install_vtune(project, host, behaviour="0", layout=ONEAPI):
    install(project, host, f"/tmp/{layout[0]}", (PROGRAMS / "vtune.py").read_text())
    install(project, host, f"/tmp/{layout[1]}", f"export VTUNE_STAND_IN={behaviour}\n")


def test_a_mixed_cluster_launches_under_what_each_host_has(project, split):
    install_vtune(project, "node1", "1")
    install_vtune(project, "node2", layout=AMPLIFIER)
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
    for host, suffix in (("node1", "vtune"), ("node2", "amplxe")):
        assert collector(summary, host, "work", "vtune")["status"] == "ok"
        assert project.path(host, f"work/vtune/vtune.{suffix}").exists()
        assert project.text(host, "work/stdout") == "3333.3 ops/s\n"
    arguments = " ".join(json.loads(project.text("node1", "work/vtune/arguments")))
    assert "-collect threading" in arguments
    assert "-knob sampling-interval=5 --" in arguments
    assert collector(summary, "node3", "work", "vtune")["status"] == "skipped"
    assert "tools.vtune" in notes(summary, "node3", "work", "vtune")
    assert summary["hosts"]["node3"]["apps"]["work"]["exit"] == 0
    assert scalars(project, "metric = 'CPU Time'", "host")["node2"] >= 0.25
    assert summary["hottest"][0]["function"] == "busy"


def test_attaching_gives_a_result_for_each_window(project):
    install_vtune(project, "node1", "0.5")
    project.write("""
        hosts: node1
        tools: {vtune: /tmp/oneapi}
        apps: {db: {attach: {name: worker}, collect: [vtune: {windows: query}]}}
    """)
    with Worker(project, "node1") as worker, harness(project) as run, run.window("suite"):
        for ms in (100, 300):
            worker.do("join 50")
            with run.window("query", ms=ms):
                worker.do(f"scan {ms}")
    assert collector(run.summary, "node1", "db", "vtune")["status"] == "ok"
    used = scalars(project, "metric = 'CPU Time'")
    for ms in (100, 300):
        assert used[f"suite/query,ms={ms}"] == pytest.approx(ms / 1000, abs=0.035)
        assert project.text("node1", f"db/suite/query,ms={ms}/vtune/stop") == "by command"
    assert not project.path("node1", "db/suite/vtune").exists()


def test_hung_finalisation_costs_only_that_result_and_only_our_processes(project):
    install_vtune(project, "node1", "hang")
    install_vtune(project, "node2")
    with Worker(project, "node1", "amplxe-runss"):
        summary = project.run(
            """
            hosts: node[1-2]
            tools: {vtune: /tmp/oneapi}
            apps:
              db: {run: echo up; sleep 99, ready: {log: up}, collect: vtune}
              load: {run: "true", collect: none}
            """,
            "--wait=1.5",
            exit=4,
        )
    assert collector(summary, "node1", "db", "vtune")["status"] == "damaged"
    assert "Raise --wait" in notes(summary, "node1", "db", "vtune")
    assert project.path("node1", "db/vtune/data.0/trace").exists()
    assert collector(summary, "node2", "db", "vtune")["status"] == "ok"


def test_no_app_starts_when_vtune_will_not(project):
    install_vtune(project, "node1", "refuse")
    summary = project.run(
        "hosts: node1\ntools: {vtune: /tmp/oneapi}\napps: {a: touch /tmp/ran}",
        "--collect=vtune",
        exit=2,
    )
    assert "VTune did not start: This analysis type is not applicable" in summary["errors"][0]
    assert not project.bed.path("node1", "/tmp/ran").exists()


def test_a_whole_host_and_the_warning_on_competing_counters(project, need):
    # This perf passes for one on a CPU that has counters.
    perf = f'#!/bin/bash\nexec {need("perf")} "${{@/#instructions/cpu-clock}}"\n'
    install(project, "node1", "/tmp/perf", perf)
    install_vtune(project, "node1")
    summary = project.run(
        """
        hosts: node1
        tools: {vtune: /tmp/oneapi, perf: /tmp/perf}
        collect: [vtune: {analysis: uarch-exploration}, perf-stat: {events: instructions}]
        """,
        "--duration=0.2",
    )
    assert "perf-stat and vtune compete" in " ".join(summary["warnings"])
    assert "-analyze-system" in project.text("node1", "_host/vtune/arguments")
    assert collector(summary, "node1", None, "vtune")["status"] == "ok"
