"""The closed loop: simulated packages on SSH hosts, whose draw follows the limits that we set."""

import json
import signal
from statistics import median

import pytest

from tests.bed import wait_for
from tests.ssh.hardware import DRAM, SAVED, SYSFS, Package, running

CLUSTER = """
hosts: node[1-3]
sysfs: /var/tmp/sys
power_cap: {%s}
apps:
  job: {run: "until [ -e /var/tmp/stop ]; do sleep 0.1; done", collect: []}
"""


@pytest.fixture
def packages(bed, need):
    need("root")
    demands = {"node1": 70, "node2": 400, "node3": 180}
    with running(*(Package(bed, host, watts) for host, watts in demands.items())) as made:
        yield made


def await_limits(packages, *wanted):
    wait_for(lambda: tuple(one.limit for one in packages) == wanted, 30)


def stop_job(project):
    for host in project.bed.names:
        project.bed.path(host, "/var/tmp/stop").touch()


def finish(project, controller, exit=0):
    stop_job(project)
    output, errors = controller.communicate(timeout=60)
    assert controller.returncode == exit, errors
    return json.loads(output)


def actions(summary):
    ordered = sorted(summary["power_cap"]["actions"], key=lambda one: one["time"])
    return [(one["host"], one["percent"] if one["ok"] else "failed") for one in ordered]


def test_extrema_caps_the_hottest_first_and_releases_in_reverse(project, packages):
    rule = "policy: extrema, high: 150, low: 100, interval: 200ms, window: 3"
    controller = project.start(CLUSTER % rule + "collect: [system: {interval: 200ms}]", "--json")
    await_limits(packages, 50, 50, 50)
    for package in packages:
        package.demand = 5
    await_limits(packages, SAVED, SAVED, SAVED)
    summary = finish(project, controller)

    order = ["node2", "node3", "node1"]
    expected = [(host, 50) for host in order] + [(host, 100) for host in reversed(order)]
    assert actions(summary) == expected
    figures = summary["power_cap"]
    assert figures["power.peak"] == pytest.approx(650 + 3 * DRAM, rel=0.4)
    assert 150 < figures["power.p95"] <= figures["power.peak"]
    hosts = project.query("SELECT value FROM scalars WHERE metric = 'energy' AND host NOTNULL")
    assert figures["energy"] == pytest.approx(sum(row["value"] for row in hosts), rel=1e-3)
    balance = project.query("SELECT DISTINCT metric FROM series WHERE collector = 'balance'")
    assert len(balance) == 4
    assert "capped to 50%" in (project.latest / "report.html").read_text()

    flags = ["--policy", "extrema", "--high", 150, "--low", 100, "--window", 3]
    replayed = project.json("replay", "--file", "latest", *flags)
    assert [(one["host"], one["percent"]) for one in replayed[:3]] == expected[:3]
    assert [one["sample"] for one in replayed[:3]] == [0, 1, 2]


def test_progressive_passes_over_a_locked_limit_and_the_end_restores_all(project, packages):
    bed, limit = project.bed, packages[1].zone / "constraint_0_power_limit_uw"
    locked = f"{SYSFS}/{limit.relative_to(bed.path('node2', SYSFS))}"
    # After the check, which refuses a limit that is locked already.
    lock = f"setup: '[ $FLEETPROF_HOST != node2 ] || mount --bind -o ro {locked} {locked}', "
    cluster = CLUSTER.replace("collect: []", f"{lock}collect: []")
    try:
        # The source ticks faster than the policy, which must add its samples up.
        rule = "policy: progressive, high: 300, low: 100, interval: 250ms"
        controller = project.start(cluster % rule + "collect: [rapl: {interval: 50ms}]", "--json")
        await_limits(packages, 12.5, SAVED, 12.5)
        summary = finish(project, controller, exit=4)
    finally:
        bed.on("node2", ["umount", "--lazy", locked])

    assert summary["status"] == "partial"
    assert actions(summary)[:3] == [("node2", "failed"), ("node3", 50), ("node1", 50)]
    for host in ("node1", "node3"):
        assert [percent for name, percent in actions(summary) if name == host] == [50, 25, 12.5]
    assert any("node2" in text and "power cap failed" in text for text in summary["warnings"])
    assert [one.limit for one in packages] == [SAVED] * 3
    assert not any(map(project.scratch, bed.names))


def test_a_limit_that_cannot_be_written_fails_the_check(project, packages):
    locked = f"{SYSFS}/class/powercap/intel-rapl:0/constraint_0_power_limit_uw"
    project.bed.on("node2", ["mount", "--bind", "-o", "ro", locked, locked])
    try:
        summary = project.run(CLUSTER % "policy: extrema, high: 150, low: 100", exit=2)
    finally:
        project.bed.on("node2", ["umount", "--lazy", locked])
    assert any("node2" in text and "no RAPL limit" in text for text in summary["errors"])


def test_hosts_lift_their_caps_when_the_controller_is_frozen_or_killed(project, packages):
    rule = "policy: extrema, high: 150, low: 100, interval: 200ms, lease: 1500ms"
    controller = project.start(CLUSTER % rule)
    await_limits(packages, 50, 50, 50)
    controller.send_signal(signal.SIGSTOP)
    await_limits(packages, SAVED, SAVED, SAVED)
    controller.send_signal(signal.SIGCONT)
    await_limits(packages, 50, 50, 50)
    controller.kill()
    await_limits(packages, SAVED, SAVED, SAVED)
    assert project.running("node2", "job")

    stop_job(project)
    summary = project.json("collect")
    assert [percent for host, percent in actions(summary) if host == "node2"] == [50, 100, 50, 100]
    assert any("controller fell silent" in text for text in summary["warnings"])


def test_watts_may_come_from_pcp(project, packages, need):
    """The real pmrep, with RAPL's names derived from counters that the simulation drives."""
    name = "perfevent.hwcounters.rapl__RAPL_ENERGY_{}.value = kernel.all.{}\n".format
    for host in project.bed.names:
        folder = project.bed.path(host, SYSFS)
        (folder / "derived").write_text(name("PKG", "intr") + name("DRAM", "pswitch"))
        for tool in ("pmrep", "pminfo"):
            settings = f"PCP_DERIVED_CONFIG={SYSFS}/derived LINUX_STATSPATH={SYSFS}"
            (folder / tool).write_text(f'#!/bin/sh\n{settings} exec {need(tool)} "$@"\n')
            (folder / tool).chmod(0o755)
    rule = "policy: extrema, high: 150, low: 100, interval: 250ms, source: pcp"
    controller = project.start(CLUSTER % rule + f"tools: {{pmrep: {SYSFS}/pmrep}}", "--json")
    await_limits(packages, 50, 50, 50)
    summary = finish(project, controller)

    assert actions(summary) == [("node2", 50), ("node3", 50), ("node1", 50)]
    sql = "SELECT value FROM series WHERE host = 'node1' AND metric = 'power' AND value NOTNULL"
    assert 50 < median(row["value"] for row in project.query(sql)) < 100
    assert [one.limit for one in packages] == [SAVED] * 3
