"""Profiles are folded while they are recorded, so that a death or a limit costs little of them."""

import json
import signal
import time

import pytest

from tests.bed import wait_for
from tests.faults.strikes import targets
from tests.workers import collector, notes

CLUSTER = """
    hosts: node1
    apps: {{a: {{run: ./split 60, files: split, collect: [perf-record: {{engine: {}}}]}}}}
"""
# Every sample has a stack of its own.
BRANCHING = """
import os
with open("tree.c", "w") as file:
    file.write("#include <stdlib.h>\\n#include <time.h>\\n")
    file.write("volatile long sink; extern void (*all[])(int);\\n")
    for n in range(200):
        file.write(f"void f{n}(int d) {{ if (d) all[rand() % 200](d - 1); "
                   "else for (int i = 0; i < 100000; i++) sink++; sink++; }\\n")
    file.write("void (*all[])(int) = {" + ",".join(f"f{n}" for n in range(200)) + "};\\n")
    file.write("int main() { while (clock() < 12000000) f0(30); }\\n")
os.system("cc -o tree tree.c")
"""


@pytest.fixture(autouse=True)
def real_hosts(need):
    need("root", "perf")


def slices(project):
    return list(project.bed.path("node1", "/var/tmp").glob("fleetprof-*/data/a/*.slices/*"))


def used_seconds(project):
    (app,) = (one for one in project.bed.processes("node1") if one.name == "split")
    return int(project.bed.on("node1", f"cat /proc/{app.pid}/schedstat").stdout.split()[0]) / 1e9


def sampled_seconds(project):
    return project.query("select sum(seconds) s from stacks where stack like '%main%'")[0]["s"]


@pytest.mark.parametrize(
    ("engine", "victim"),
    [("builtin", "sampler"), ("builtin", "agent"), ("perf", "collector"), ("perf", "agent")],
)
def test_a_death_costs_at_most_the_last_seconds(project, split, engine, victim):
    with project.start(CLUSTER.format(engine), "--duration=10s") as run:
        wait_for(lambda: len(slices(project)) >= 2, 30)
        time.sleep(1)
        assert not list(project.bed.path("node1", "/var/tmp").glob("**/perf.data"))
        before = used_seconds(project)
        for process in targets(project.bed.processes("node1"), victim):
            project.bed.kill("node1", process.pid, signal.SIGKILL)
        run.communicate(timeout=90)
    summary = json.loads(project.fleetprof("collect", "--json", exit=None).stdout)
    assert summary["status"] != "ok"
    # A sampler is started again. What outlives the agent writes all that it has.
    assert sampled_seconds(project) > (0.85 * before if victim != "sampler" else before - 1.5)
    if victim != "agent":
        assert collector(summary, "node1", "a", "perf-record")["status"] == "damaged"
        assert summary["hosts"]["node1"]["apps"]["a"]["status"] == "ok"
        assert summary["hottest"][0]["quality"] == "partial"
    assert not any("left running" in one and "split" not in one for one in summary["warnings"])
    assert not list(project.latest.glob("**/*.slices"))


def test_samples_that_a_stopped_sampler_loses_are_counted(project, split):
    cluster = CLUSTER.format("builtin").replace("split 60", "split 3")
    with project.start(cluster, "--json") as run:
        wait_for(lambda: project.running("node1", "./split 3"), 30)
        for _ in range(12):  # the supervisor wakes it once a second
            for process in targets(project.bed.processes("node1"), "sampler"):
                project.bed.kill("node1", process.pid, signal.SIGSTOP)
            time.sleep(0.15)
        summary = json.loads(run.communicate(timeout=90)[0])
    said = notes(summary, "node1", "a", "perf-record")
    lost = int(said.partition("lost up to ")[2].split()[0].replace(",", ""))
    assert sampled_seconds(project) < 2.9 < sampled_seconds(project) + 1.1 * lost / 499


@pytest.mark.parametrize("options", ["engine: builtin", "engine: perf, call_graph: dwarf"])
def test_a_profile_gets_coarser_to_stay_within_max_bytes(project, options):
    project.write(BRANCHING, "make.py")
    summary = project.run(f"""
        hosts: node1
        max_bytes: 400kB
        apps:
          a:
            files: make.py
            setup: python3 make.py
            run: ./tree
            collect: [perf-record: {{{options}}}]
    """)
    assert summary["status"] == "ok"
    assert "raise max_bytes" in notes(summary, "node1", "a", "perf-record")
    assert project.path("node1", "a/perf-record.stacks").stat().st_size < 200_000
    total = project.query("select sum(seconds) s from stacks")[0]["s"]
    assert total == pytest.approx(12, rel=0.15)


def test_a_profile_gets_coarser_to_fit_a_small_disk(project):
    project.write(BRANCHING, "make.py")
    project.bed.disk("node1", "/var/tmp/small", size="3m")
    summary = project.run("""
        hosts: node1
        workdir: /var/tmp/small
        apps: {a: {files: make.py, setup: python3 make.py, run: ./tree}}
    """)
    assert "lost their callers" in notes(summary, "node1", "a", "perf-record")
    total = project.query("select sum(seconds) s from stacks where function like 'f%'")[0]["s"]
    assert total == pytest.approx(12, rel=0.2)


def test_slices_that_a_full_disk_cannot_merge_are_read_at_home(project, split):
    project.bed.disk("node1", "/var/tmp/small", size="20m")
    summary = project.run(
        """
        hosts: node1
        workdir: /var/tmp/small
        apps: {a: {run: "./split 4; cat /dev/zero >/var/tmp/small/filler; sleep 5", files: split}}
        """,
        exit=None,
    )
    assert summary["exit"] in (3, 4)
    assert collector(summary, "node1", "a", "perf-record")["status"] == "damaged"
    assert sampled_seconds(project) > 1.5


def test_finished_recordings_shrink_too(project):
    project.write(BRANCHING.replace("12000000", "1500000"), "make.py")
    project.run(
        """
        hosts: node1
        max_bytes: 400kB
        apps:
          a:
            files: make.py
            setup: python3 make.py
            run: ./tree; du -bc /var/tmp/fleetprof-*/data/a/*/*.slices | tail -1
            collect: perf-record
            fetch: none
    """,
        "--repeat=6",
    )
    sizes = [int(path.read_text().split()[0]) for path in project.latest.glob("**/a/*/stdout")]
    assert max(sizes) < 600_000  # each round leaves 150 kB
