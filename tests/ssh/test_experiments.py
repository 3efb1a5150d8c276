"""Sweeps that vary priority, hosts and files, that outlive a failure, and apps beside them."""

import json
import re
import shutil
import sys

import pytest

from tests.ssh.test_manual import CHECKOUT, blocks
from tests.ssh.test_project import typed

PAGE = "docs/experiments.md"


def test_the_manuals_load_sweep_ends_in_a_table_and_a_plot(bed, tmp_path, need):
    need("root", "memcached", "xz")
    example = shutil.copytree(CHECKOUT / "examples/memcached", tmp_path / "memcached")
    assert blocks(PAGE, "yaml") == [(example / "cluster.yml").read_text()]
    said = typed(bed, blocks(PAGE, "sh")[0], example)
    assert not re.search(r"load=\d+ is (slower|faster)", said)
    assert (
        "chrt -i 0" in next(example.glob("runs/latest/hosts/node1/batch/*/launch.sh")).read_text()
    )

    (script,) = blocks(PAGE, "python")
    assert len(script.splitlines()) <= 5
    done = bed.run([sys.executable, "-c", script], cwd=example)
    assert done.returncode == 0, done.stderr
    rows = [list(map(float, line.split())) for line in done.stdout.splitlines()[2:]]
    assert [load for load, _, _ in rows] == [500, 2000, 10000]
    assert all(p99 > 0 and 0 < rate < 1.02 * load for load, p99, rate in rows)
    variants = json.loads((example / "runs/latest/summary.json").read_text())["variants"]
    sums = [one["apps"]["client"]["metrics"]["throughput"] for one in variants]
    assert [rate for _, _, rate in rows] == pytest.approx(sums, rel=1e-4)
    assert "<svg" in (example / "latency.svg").read_text()


def test_a_sweep_varies_priority_hosts_and_files(project):
    for build in ("old", "new"):
        project.write(f"echo {build}", f"builds/{build}/tell.sh")
    summary = project.run(
        """
        hosts: node[1-3]
        groups: {clients: "node[2-3]"}
        sweep: {n: [1, 2]}
        apps:
          a:
            hosts: "{{ groups.clients[:n] }}"
            files: ["builds/{{ ['old', 'new'][n - 1] }}/tell.sh"]
            nice: "{{ 3 * n }}"
            sched: "{{ ['normal', 'idle'][n - 1] }}"
            run: sh tell.sh | tee made; nice; chrt -p $$ | grep -o 'SCHED_.*'; echo {{ app.hosts }}
            metrics: {one: {pattern: '(?m)^(\\d)$', over_hosts: sum}}
          tasks:
            hosts: "node{{ n }}"
            files: ["builds/{{ ['old', 'new'][n - 1] }}/tell.sh"]
            run: sh tell.sh
            pool: {count: 1}
        """,
        "--collect=none",
    )
    assert project.text("node2", "a/repeat-1,n=1/stdout") == "old\n3\nSCHED_OTHER\nnode2\n"
    assert project.text("node3", "a/repeat-1,n=2/stdout") == "new\n6\nSCHED_IDLE\nnode2 node3\n"
    assert project.text("node2", "a/repeat-1,n=1/made") == "old\n"
    assert project.text("node2", "tasks/repeat-1,n=2/task-0/stdout") == "new\n"
    assert not project.path("node3", "a/repeat-1,n=1").exists()
    assert [one["apps"]["a"]["metrics"]["one"] for one in summary["variants"]] == [3, 12]
    assert not summary["warnings"]


def test_a_failed_round_ends_only_its_variant(project):
    summary = project.run(
        """
        hosts: node[1-2]
        sweep: {load: [1, 2, 3, 4]}
        repeat: 3
        apps:
          batch: {hosts: node1, run: sleep 600, background: true}
          client:
            setup: test {{ load }} != 3
            run: if [ {{ load }} = 2 ]; then sleep {{ 600 * host.index }}; exit 7; fi
          after: {hosts: node2, run: "true", after: client}
        """,
        "--collect=none",
        exit=3,
    )
    assert [one["rounds"] for one in summary["variants"]] == [3, 0, 0, 3]
    assert summary["variants"][2]["failed_rounds"] == ["repeat-1,load=3"]
    assert [(one["step"], one["rounds"]) for one in summary["failures"]][:2] == [
        ("run", ["repeat-1,load=2"]),
        ("setup", ["repeat-1,load=3"]),
    ]
    assert any("a failure ended load=2 and load=3" in text for text in summary["warnings"])
    assert not project.path("node1", "client/repeat-2,load=2").exists()


def test_a_base_that_cannot_start_stays_the_base(project):
    cluster = "hosts: node1\napps: {a: {setup: 'test {{ b }} != old', run: 'true'}}"
    flags = ["--collect=none", "--sweep=b=old,new", "--repeat=3", "--fail-above=5%"]
    (comparison,) = project.run(cluster, *flags, exit=3)["comparisons"]
    assert comparison["text"].startswith("The base, b=old, failed")


def test_a_background_app_runs_beside_the_others_and_is_stopped_with_them(project):
    summary = project.run(
        """
        hosts: node1
        apps:
          batch:
            run: while :; do if [ -e /tmp/load ]; then echo 10; else echo 100; fi; sleep .05; done
            background: true
            metrics: {ops: {pattern: '(\\d+)', over_matches: min}}
          client: touch /tmp/load; sleep 1; pgrep -f 'batch/launch.sh' >/dev/null; rm /tmp/load
        """
    )
    batch = summary["hosts"]["node1"]["apps"]["batch"]
    assert (batch["status"], batch["exit"], batch["metrics"]) == ("ok", None, {"ops": 10})


def test_a_background_app_that_ends_first_fails_the_round(project):
    cluster = "hosts: node1\napps: {batch: {run: sleep 0.3, background: true}, client: sleep 600}"
    (failure, *_) = project.run(cluster, "--collect=none", exit=3)["failures"]
    assert (failure["app"], failure["reason"]) == ("batch", "exited 0 while it was needed")


def test_first_exit_waits_for_every_host_of_that_app(project):
    summary = project.run(
        """
        hosts: node[1-3]
        until: first-exit
        apps:
          batch: {hosts: node1, run: sleep 600}
          client:
            hosts: node[2-3]
            run: sleep {{ host.index - 1 }}; echo rate 100
            metrics: {rate: {pattern: 'rate (\\d+)', over_hosts: sum}}
        """,
        "--collect=none",
    )
    assert summary["apps"]["client"]["metrics"] == {"rate": 200}
