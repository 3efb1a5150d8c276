"""A package adds collectors that do all that the built-in ones do, and the core knows none."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.workers import collector, install, notes

ENTRY_POINTS = """\
[fleetprof.collectors]
gpu = gpu_plugin:Gpu
blocked = gpu_plugin:Blocked
facts = gpu_plugin:Facts
parsing = gpu_plugin:Parsing
bad-check = gpu_plugin:BadCheck
bad-describe = gpu_plugin:BadDescribe
bad-settings = gpu_plugin:BadSettings
bad-decoder = gpu_plugin:BadDecoder
"""
GPU_SMI = """#!/bin/bash
[ "$1" = --list ] && exec printf 'GPU 0\\nGPU 1\\n'
echo "warming up"
while sleep "$4"; do
  printf '%s, 0, 100, 30\\n%s, 1, 0, 5\\n' "$(date +%s.%N)" "$(date +%s.%N)"
  echo >>/tmp/ticks
done
"""
BREAK_A_BUILT_IN = """
from fleetprof.collectors.system import System
System.check = lambda *_: {}["oops"]
"""


@pytest.fixture
def env(tmp_path):
    about = tmp_path / "site/gpu_plugin-1.0.dist-info"
    about.mkdir(parents=True)
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: gpu-plugin\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text(ENTRY_POINTS)
    shutil.copy(Path(__file__).parents[1] / "plugins/gpu_plugin.py", about.parent)
    return {"PYTHONPATH": str(about.parent)}


def test_labelled_metrics_reach_the_tables_the_summary_a_sink_and_the_page(project, env):
    install(project, "node1", "/tmp/gpu-smi", GPU_SMI)
    cluster = """
        hosts: node1
        tools: {gpu-smi: /tmp/gpu-smi}
        collect: [gpu: {interval: 100ms}]
        sinks: [jsonl: live.jsonl]
        apps:
          train:
            run: until [ $(cat /tmp/ticks | wc -l) -gt 9 ]; do sleep 0.1; done
            collect: blocked
    """
    summary = project.run(cluster, env=env)

    sql = "SELECT metric, value, unit, count(*) n FROM series WHERE collector = 'gpu' GROUP BY ALL"
    rows = project.json("query", "--sql", sql, env=env)
    assert sorted((row["metric"], row["value"], row["unit"]) for row in rows) == [
        ("energy[0]", 30, "J"),
        ("energy[1]", 5, "J"),
        ("gpu.busy[0]", 100, "%"),
        ("gpu.busy[1]", 0, "%"),
    ]
    totals, intervals = collector(summary, "node1", None, "gpu")["totals"], rows[0]["n"]
    assert (totals["energy[0]"], totals["energy[1]"]) == (30 * intervals, 5 * intervals)
    assert "1 unreadable line, the first at line 1" in notes(summary, "node1", None, "gpu")

    records = list(map(json.loads, (project.folder / "live.jsonl").read_text().splitlines()))
    fields = ("app", "gpu.busy[0]", "gpu.busy[1]", "energy[0]", "energy[1]")
    assert {tuple(map(one.get, fields)) for one in records} == {("train", 100, 0, 30, 5)}
    assert re.search(r'"metric": ?"energy\[1\]"', (project.latest / "report.html").read_text())

    project.fleetprof("export", "--format=folded", "--collector=blocked", "--to=out", env=env)
    assert "main;read_socket" in (project.folder / "out").read_text()
    assert summary["hottest"] == []


def test_a_check_may_rely_on_a_real_host(project, env):
    cluster = "hosts: node1\ncollect: facts\napps: {work: {run: sleep 0.2, collect: parsing}}"
    project.run(cluster, env=env)
    kernel = project.bed.on("node1", "uname -r").stdout.strip()
    assert f"kernel={kernel} " in project.text("node1", "_host/facts.txt")
    assert project.text("node1", "work/facts.txt") == "7\n"

    project.write(cluster.replace("collect: facts", "collect: [facts, gpu]"))
    shown = project.fleetprof("run", "--hosts=cluster.yml", "--dry", env=env).stdout
    assert "kernel=6.1.0" in shown
    assert shown.count("depends on the real host") == 2


def traceback_of(text):
    return Path(re.search(r"/\S+\.log", text)[0]).read_text()


@pytest.mark.parametrize("name", ["bad-check", "bad-describe", "bad-settings"])
def test_a_bug_in_a_plug_in_is_told_as_its_own(project, env, name):
    summary = project.run(f"hosts: node1\ncollect: {name}", "--duration=0.1", env=env, exit=2)
    (error,) = summary["errors"]
    assert f"the collector {name} has a bug" in error
    assert "its package, gpu-plugin" in error
    assert "Traceback" in traceback_of(error)
    assert name == "bad-settings" or "the needle is bent" in error


def test_a_secret_in_a_plug_ins_exception_is_neither_shown_nor_stored(project, env):
    cluster = """
        hosts: node1
        collect: [bad-check: {optional: true}]
        apps: {work: {run: "true", env: {DB_PASSWORD: needle}, collect: none}}
    """
    summary = project.run(cluster, env=env)
    assert "the *** is bent" in notes(summary, "node1", None, "bad-check")
    files = [path for path in project.latest.rglob("*") if path.is_file()]
    assert [path for path in files if b"needle is bent" in path.read_bytes()] == []


def test_a_bug_in_a_built_in_collector_is_ours(project, tmp_path):
    project.write(BREAK_A_BUILT_IN, "site/sitecustomize.py")
    env = {"PYTHONPATH": str(tmp_path / "site")}
    (error,) = project.run("hosts: node1\ncollect: system", env=env, exit=2)["errors"]
    assert "in the collector system, fleetprof has a bug: KeyError('oops')" in error
    assert "sitecustomize.py" in traceback_of(error)


def test_a_bug_in_a_decoder_costs_neither_the_host_nor_other_collectors(project, env):
    cluster = """
        hosts: node1
        collect: [system: {interval: 100ms}]
        sinks: [jsonl: live.jsonl]
        apps: {work: {run: sleep 0.6, collect: bad-decoder}}
    """
    summary = project.run(cluster, env=env, exit=4)
    (warning,) = summary["warnings"]
    assert "the collector bad-decoder has a bug: ValueError" in warning
    assert "Traceback" in traceback_of(notes(summary, "node1", "work", "bad-decoder"))
    assert summary["hosts"]["node1"]["apps"]["work"]["status"] == "ok"
    assert "app.rss" in (project.folder / "live.jsonl").read_text()
