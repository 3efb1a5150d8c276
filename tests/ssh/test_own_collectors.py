"""Collectors that a cluster file defines, and one that a package adds."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.workers import collector, notes, scalars

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_vmstat_and_sar_example(project, need):
    need("vmstat", "sar")
    summary = project.json("run", "--hosts", EXAMPLES / "own-collectors.yml", "--var=seconds=2.2")
    (host,) = summary["hosts"]
    for name in ("vmstat", "sar"):
        assert collector(summary, host, None, name)["status"] == "ok"
        assert notes(summary, host, None, name) == ""
    rows = project.query("""
        select metric, unit, min(time) as first from series
        where metric in ('free', 'plist-sz') and value > 0 group by all order by metric""")
    assert [(row["metric"], row["unit"] or "") for row in rows] == [
        ("free", "KiB"),
        ("plist-sz", ""),
    ]
    created = (project.latest / "controller.jsonl").stat().st_mtime
    assert all(abs(row["first"] - created) < 120 for row in rows)


def test_stacks_tables_and_faults_that_cost_only_themselves(project):
    project.write(
        """
        trap 'echo "main;{{ host.name }};pid$FLEETPROF_PID 7" > mine.txt; exit' TERM
        sleep 99 & wait
        """,
        "stacks.sh.j2",
    )
    summary = project.run(
        r"""
        hosts: node1
        collectors:
          stacks: {template: stacks.sh.j2, output: folded, file: mine.txt, scope: app, stop: TERM}
          meter:
            run: printf 'time;power (W)\r\n0,1;1,5\r\nnoise\r\n0,2;\r\n0,3;2,5\r\n'; sleep 99
          quitter: {run: "sleep 0.1; echo out of tape >&2; exit 3"}
          absent: {run: no-such-tool, programs: no-such-tool}
        collect: [meter, quitter, absent: {optional: true}]
        apps: {work: {run: echo $$; sleep 0.6, collect: stacks}}
        """,
        exit=4,
    )
    pid = project.text("node1", "work/stdout").strip()
    assert project.query("select stack from stacks") == [{"stack": f"main;node1;pid{pid}"}]
    rows = project.query("select value, unit from series where metric = 'power' order by time")
    assert [(row["value"], row["unit"]) for row in rows] == [(1.5, "W"), (None, "W"), (2.5, "W")]
    assert "1 " in notes(summary, "node1", None, "meter")
    assert "exited 3 before the end: out of tape" in notes(summary, "node1", None, "quitter")
    assert "no-such-tool is not installed" in notes(summary, "node1", None, "absent")


def test_a_collector_of_the_whole_host_is_given_no_pids(project):
    project.write('echo "main;pids[$FLEETPROF_PID$FLEETPROF_PIDS] 1"; sleep 99', "pids.sh")
    cluster = "hosts: node1\ncollectors: {pids: {template: pids.sh, output: folded}}\ncollect: pids"
    project.run(cluster, "--duration=0.3")
    assert project.query("select stack from stacks") == [{"stack": "main;pids[]"}]


def test_devices_that_are_stamped_apart_stay_apart_when_recorded_and_when_imported(project):
    project.write(
        """
        echo 'timestamp, index, utilization.gpu [%], power.draw [W]'
        for second in 0 1 2 3; do
          echo "2024/03/01 12:00:0$second.100, 0, 100 %, 300.00 W"
          echo "2024/03/01 12:00:0$second.103, 1, 0 %, 50.00 W"
        done
        """,
        "gpus.sh",
    )
    expected = {"utilization.gpu[0]": 100, "utilization.gpu[1]": 0}
    expected |= {"power.draw[0]": 300, "power.draw[1]": 50}
    project.run(
        "hosts: node1\ncollectors: {gpus: {template: gpus.sh}}\ncollect: gpus", "--duration=0.2"
    )
    assert scalars(project, "collector = 'gpus'", "metric") == pytest.approx(expected)
    project.fleetprof("import", "--file", project.path("node1", "_host/gpus.csv"))
    assert scalars(project, "collector = 'table'", "metric") == pytest.approx(expected)


def test_a_package_adds_a_collector(project, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=EXAMPLES / "loadavg-collector", check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    installed = {"PYTHONPATH": str(tmp_path / "site")}
    cluster = "hosts: node1\ncollect: [loadavg: {interval: 0.1}]"
    summary = project.run(cluster, "--duration=0.5", env=installed)
    assert collector(summary, "node1", None, "loadavg")["status"] == "ok"
    assert scalars(project, "collector = 'loadavg'", "metric")["load"] >= 0
    assert "not installed" in notes(project.json("report"), "node1", None, "loadavg")


def test_a_collector_that_is_still_dying_when_the_app_ends_has_died(project, need):
    need("root")
    # The kernel takes a while to free so many pages, and the app ends as soon as it has begun.
    project.write(
        """
        exec python3 -c '
        import mmap, os, time
        pages = mmap.mmap(-1, 400 << 20, mmap.MAP_PRIVATE)
        pages.madvise(mmap.MADV_NOHUGEPAGE)
        pages[::4096] = bytes(100 << 10)
        while not os.path.exists("/tmp/app.began"):
            time.sleep(0.01)
        print(os.getpid(), file=open("/tmp/big.pid", "w"), flush=True)
        os._exit(3)'
        """,
        "big.sh",
    )
    summary = project.run(
        """
        hosts: node1
        collectors: {big: {template: big.sh, scope: app}}
        apps:
          work:
            collect: big
            run: |
              touch /tmp/app.began
              until read -r pid < /tmp/big.pid; do :; done 2>/dev/null
              while read -r size _ < /proc/$pid/statm && [ $size != 0 ]; do :; done
        """,
        exit=4,
    )
    assert "exited 3 before the end" in notes(summary, "node1", "work", "big")
