"""RAPL and resctrl, on trees of plain files that stand in for /sys."""

import csv

import pytest

from tests.bed import wait_for
from tests.workers import collector, harness, notes, scalars

WRAP = 262_143_328_850
ZONES = {  # folder: name, first reading, joules used
    "intel-rapl:0": ("package-1", WRAP - 4_000_000, 10),
    "intel-rapl:0:0": ("core", 0, 6),
    "intel-rapl:0:1": ("dram", 5, 2),
    "intel-rapl:a": ("package-0", 0, 30),
    "intel-rapl:b": ("psys", 0, 90),
    "intel-rapl-mmio:0": ("package-0", 0, 30),
}
GROUPS = "/tmp/sys/fs/resctrl/mon_groups"
THREADS = """
import os, sys, threading, time
for _ in range(3):
    threading.Thread(target=time.sleep, args=[99], daemon=True).start()
print(*os.listdir("/proc/self/task"), flush=True)
time.sleep(99)
"""
MONITORED = """
hosts: node1
sysfs: /tmp/sys
apps:
  db: {run: python3 threads.py, files: threads.py, ready: {log: '[0-9]'}, collect: resctrl}
"""


@pytest.fixture(autouse=True)
def hosts_with_their_own_files(need):
    need("root")


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    (new := path.with_name("new")).write_text(f"{text}\n")
    new.rename(path)


def test_rapl_counts_each_joule_once_and_across_a_wrap(project):
    zones = project.bed.path("node1", "/tmp/sys/class/powercap")
    for folder, (name, first, _) in ZONES.items():
        for file, text in (("name", name), ("energy_uj", first), ("max_energy_range_uj", WRAP)):
            put(zones / folder / file, text)
    project.write("""
        hosts: node[1-2]
        sysfs: /tmp/sys
        collect: [rapl: {optional: true, interval: 1m}]
    """)
    with harness(project) as run:
        with run.window("work"):
            for folder, (_, first, joules) in ZONES.items():
                put(zones / folder / "energy_uj", (first + joules * 10**6) % WRAP)
        with run.window("blind"):
            put(zones / "intel-rapl:0:1/energy_uj", "")
    joules = scalars(project, "window = 'work' and unit = 'J'", "metric")
    assert joules == pytest.approx(
        {
            "energy": 42,
            "energy.package-0": 30,
            "energy.package-1": 10,
            "energy.package-1.core": 6,
            "energy.package-1.dram": 2,
            "energy.psys": 90,
        }
    )
    assert scalars(project, "metric = 'energy'")["blind"] is None
    assert scalars(project, "metric = 'power'")["work"] > 0
    assert collector(run.summary, "node2", None, "rapl")["status"] == "skipped"
    assert "no RAPL zones" in notes(run.summary, "node2", None, "rapl")


@pytest.fixture
def groups(project):
    project.write(THREADS, "threads.py")
    (folder := project.bed.path("node1", GROUPS)).mkdir(parents=True)
    return folder


def test_resctrl_by_domain_and_summed(project, groups):
    def show(domain, *values):
        for name, value in zip(
            ("llc_occupancy", "mbm_total_bytes", "mbm_local_bytes"), values, strict=True
        ):
            put(group / f"mon_data/mon_L3_{domain}" / name, value)

    project.write(MONITORED.replace("collect: resctrl", "collect: [resctrl: {interval: 1m}]"))
    with harness(project) as run:
        (group,) = groups.iterdir()
        show("00", 1, 1000, 500)
        show("02", 1, 2000, 500)
        with run.window("work"):
            show("00", 4096, 1300, 600)
            show("02", 1024, 2700, "Unavailable")
        joined = (group / "tasks").read_text().split()
    threads = project.text("node1", "db/stdout").split()
    assert len(threads) == 4
    assert set(threads) <= set(joined)
    assert not list(groups.iterdir())
    found = scalars(project, "window = 'work' and collector = 'resctrl'", "metric")
    assert found["llc_occupancy"] == pytest.approx(5120)
    assert found["mbm_total_bytes"] == pytest.approx(1000)
    assert found["mbm_local_bytes.00"] == pytest.approx(100)
    assert found["mbm_local_bytes.02"] is found["mbm_local_bytes"] is None
    for name, expected in (
        ("L3_02", [1024, 700]),
        ("L3_00", [4096, 300, 100]),
        ("sum", [5120, 1e3]),
    ):
        rows = csv.reader(project.text("node1", f"db/resctrl-{name}.csv").splitlines()[1:])
        assert expected in [[float(cell) for cell in row[1:] if cell] for row in rows]


def test_the_group_goes_also_when_the_supervisor_is_killed(project, groups):
    (groups / "somebody-elses").mkdir()
    project.run(MONITORED, "--detach")
    assert len(list(groups.iterdir())) == 2
    app = wait_for(lambda: project.running("node1", "threads.py"))[0]
    processes = {one.pid: one for one in project.bed.processes("node1")}
    while app.name != "fleetprof":
        app = processes[app.parent]
    project.bed.kill("node1", app.pid, 9)
    project.fleetprof("kill-stragglers")
    assert [group.name for group in groups.iterdir()] == ["somebody-elses"]


def test_an_apps_own_file_is_not_overwritten_by_resctrls_table(project, groups):
    app = "{run: echo mine >resctrl-sum.csv, collect: resctrl}"
    project.run(f"hosts: node1\nsysfs: /tmp/sys\napps: {{a: {app}}}", exit=None)
    assert project.text("node1", "a/fetched/resctrl-sum.csv") == "mine\n"


def test_without_resctrl_the_check_says_how_to_mount_it(project):
    project.write(THREADS, "threads.py")
    assert "mount -t resctrl" in project.run(MONITORED, exit=2)["errors"][0]
