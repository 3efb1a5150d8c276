"""Python's functions with no set-up, and where py-spy is easily misled or is kept out."""

import os
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest
from pytest import approx

from tests.workers import collector, harness, install, notes

PROGRAMS = Path(__file__).parents[1] / "programs"
FILES = "files: [pythonic.py, planted.py]"


@pytest.fixture(autouse=True)
def programs(project, need):
    need("root")
    for name in ("pythonic.py", "planted.py"):
        shutil.copy(PROGRAMS / name, project.folder)


def seconds(project, by="app"):
    """By app or window, and then by function without its file."""
    found = {}
    sql = f"select {by} k, function, sum(seconds) s from stacks where collector = 'py-spy'"
    for row in project.query(f"{sql} group by all"):
        found.setdefault(row["k"], Counter())[row["function"].split(" (")[0]] += row["s"]
    return found


def test_the_defaults_name_python_s_functions(project, python36):
    project.write("python3 pythonic.?? late=1.2", "hidden.sh")
    summary = project.run(f"""
        hosts: node[1-3]
        apps:
          planted: {{run: python3 planted.py 1.5 s3cret, {FILES}, hosts: node1}}
          again: {{run: python3 pythonic.py before=0.4 after=0.5, {FILES}, hosts: node1}}
          old: {{run: {python36} pythonic.py threads, {FILES}, hosts: node1}}
          naps: {{run: python3 pythonic.py napping, {FILES}, hosts: node1}}
          hidden: {{run: sh hidden.sh, files: [hidden.sh, pythonic.py], hosts: node2}}
          helper: {{run: "python3 -c pass; sleep 0.3; ls $PWD/../..", hosts: node3}}
    """)
    own, truth = seconds(project), float(project.text("node1", "planted/stdout").split()[1])
    assert own["planted"].most_common(1) == [("planted_hot", approx(truth, rel=0.3))]
    assert "planted_hot (planted.py)" in [one["function"] for one in summary["hottest"]]
    assert (own["again"]["before"], own["again"]["after"]) == approx((0.35, 0.4), abs=0.15)
    assert (own["old"]["first"], own["old"]["second"]) == approx((0.6, 0.3), abs=0.15)
    assert own["old"]["<lambda>"] + own["old"]["hashing"] < 0.1
    assert own["naps"]["awake"] > 0.3 > 3 * own["naps"]["napping"]
    assert own["hidden"]["late"] > 0.5  # nothing showed Python before it ran
    native = "select app, sum(weight) n from stacks where collector = 'perf-record' group by app"
    for row in (row for row in project.query(native) if row["app"] != "helper"):
        assert own[row["app"]].total() == approx(row["n"] / 1e9, rel=0.1)
    every = project.query("select sum(seconds) s from stacks where app = 'planted'")
    assert every == [{"s": approx(own["planted"].total())}]
    whose = "select distinct process, pid, thread from {} where app = 'planted' and thread ~ 'py.*'"
    spied = project.query(whose.format("stacks") + " and function like '%.py)'")
    assert spied == project.query(whose.format("waits")) != []
    lines = "select distinct file, line from stacks where function = 'planted_hot (planted.py)'"
    assert {"file": "planted.py", "line": 9} in project.query(lines)
    assert "py-spy" not in summary["hosts"]["node3"]["apps"]["helper"]["collectors"]
    assert "programs" not in project.text("node3", "helper/stdout")
    assert "py-spy" not in notes(summary, "node1", "planted", "perf-record")
    kept = project.path("node1", "planted").glob("py-spy*")
    assert {one.suffix: b"s3cret" in one.read_bytes() for one in kept} == dict.fromkeys(
        [".folded", ".gil", ".json", ".stacks"], False
    )
    assert not project.scratch("node1") and not project.running("node1", "py-spy")


def test_a_worker_that_stays_on_one_line_loses_nothing_to_another(project):
    both = "python3 pythonic.py one_line & python3 pythonic.py restless=1"
    project.run(f"hosts: node1\napps: {{a: {{run: '{both} & {both}; wait', {FILES}}}}}")
    own = seconds(project)["a"]
    assert (own["one_line"], own["restless"]) == approx((2, 2), rel=0.2)


def test_each_window_has_its_own_functions(project):
    """py-spy, and so its clock, starts late: as it does by chance on a loaded host."""
    shutil.copy(Path(sys.executable).with_name("py-spy"), project.bed.path("node1", "/tmp"))
    install(project, "node1", "/tmp/late", '#!/bin/sh\nsleep 0.015\nexec /tmp/py-spy "$@"\n')
    fifos = [project.bed.path("node1", f"/tmp/{name}") for name in ("requests", "answers")]
    for fifo in fifos:
        os.mkfifo(fifo)
    app = f"run: python3 pythonic.py serving, {FILES}, ready: {{log: up}}"
    project.write(f"hosts: node1\ntools: {{py-spy: /tmp/late}}\napps: {{db: {{{app}}}}}")
    with harness(project) as run, fifos[0].open("w", 1) as asks, fifos[1].open() as answers:
        for name, spent in [("warm", 0.4), *[("get", 0.02), ("put", 0.01)] * 25]:
            with run.window(name):
                asks.write(f"{name} {spent}\n")
                answers.readline()
    own = seconds(project, "split_part(\"window\", '~', 1)")
    assert own["get"]["get"] > 0.35 and own["put"]["put"] > 0.15
    assert own["get"]["put"] + own["put"]["get"] < 0.08


def test_its_script_records_where_py_spy_s_own_flags_are_given(project, need):
    need("strace")
    four = "for n in 1 2 3 4; do python3 pythonic.py spin=0.5 & done; wait"
    spy = "py-spy: {args: --function}"
    summary = project.run(f"""
        hosts: node1
        apps:
          crowd: {{run: '{four}', {FILES}, cpus: 0, collect: [{spy}]}}
          traced: {{run: python3 pythonic.py spin=0.6, {FILES}, strace: true, collect: py-spy}}
          other: {{run: "true", collect: py-spy}}
    """)
    own = seconds(project)
    assert 0.7 < own["crowd"]["spin"] < 2.2  # waiting for a core is no CPU time
    assert own["traced"]["spin"] > 0.3
    assert "spin (made.py)" in project.leaves("node1", "traced/py-spy.folded")
    assert collector(summary, "node1", "other", "py-spy")["status"] == "empty"


def test_being_kept_out_fails_only_where_it_was_asked_for(project):
    shutil.copy(Path(sys.executable).with_name("py-spy"), project.bed.path("node1", "/tmp"))
    as_nobody = '#!/bin/sh\nexec setpriv --reuid 65534 /tmp/py-spy "$@"\n'
    install(project, "node1", "/tmp/kept-out", as_nobody)
    app = f"run: python3 pythonic.py spin=0.9, {FILES}"
    summary = project.run(
        f"""
        hosts: node1
        tools: {{py-spy: /tmp/kept-out}}
        apps:
          asked: {{{app}, collect: py-spy}}
          usual: {{{app}}}
        """,
        exit=4,
    )
    for name, status in [("asked", "failed"), ("usual", "empty")]:
        assert collector(summary, "node1", name, "py-spy")["status"] == status
        assert "may not read other processes" in notes(summary, "node1", name, "py-spy")
    assert collector(summary, "node1", "usual", "perf-record")["status"] == "ok"
    assert summary["hottest"]
