from collections import Counter
from statistics import median

import pytest

from fleetprof.analysis.diagnose.tally import tallies
from fleetprof.analysis.peers import app_groups
from fleetprof.analysis.rules import find
from fleetprof.model.readings import Scalar
from fleetprof.model.run import AppMetric, Window
from tests.synthetic import (
    START,
    WAITS,
    WORK,
    change_profile,
    names_of,
    profile_in,
    set_gauge,
    synthetic_pool,
    synthetic_run,
    unit_of,
)

FLUX = {"node2": {"compute_flux": 2}}
SETTINGS = [
    {},
    {"wait": "mpi", "ranks": 1},
    {"wait": "kernel"},
    {"wait": "spin"},
    {"bounded": True},
]


def slow(run):
    found = find(run)
    assert "rule-error" not in [finding.kind for finding in found], found
    return [finding for finding in found if finding.kind == "slow-host"]


def named(run):
    return [(finding.host, finding.function) for finding in slow(run)]


def test_the_sentence_has_the_host_the_function_and_the_figures():
    (finding,) = slow(synthetic_run(3, slow=FLUX, noise=0, seconds=1, frequency=200_000))
    assert finding.text == "node2 is slow: compute_flux 0.80 s against a median of 0.40 s (2.0x)"
    assert finding.ratio == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
@pytest.mark.parametrize("hosts", [3, 8, 40])
def test_a_planted_function_is_named(hosts, setting):
    run = synthetic_run(hosts, slow={"node2": {"update_cells": 1.6}}, **setting)
    assert named(run) == [("node2", "update_cells")]


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_equal_hosts_are_not_blamed(setting):
    assert [f for seed in range(20) for f in slow(synthetic_run(4, seed=seed, **setting))] == []


def test_the_slow_rank_is_named_although_all_ranks_take_equally_long():
    run = synthetic_run(3, ranks=2, wait="mpi", slow={3: {"compute_flux": 2}})
    times = [unit.seconds for unit in run.executions if unit.app]
    assert max(times) == pytest.approx(min(times))
    (finding,) = slow(run)
    assert (finding.host, finding.rank, finding.function) == ("node2", 3, "compute_flux")
    assert any("waiting" in line for line in finding.evidence)


def test_ranks_of_one_host_are_compared_with_each_other():
    (finding,) = slow(synthetic_run(1, ranks=4, wait="mpi", slow={2: {"compute_flux": 2}}))
    assert (finding.rank, finding.function) == (2, "compute_flux")


@pytest.mark.parametrize("wait", ["mpi", "kernel", "spin"])
def test_a_function_that_is_slow_in_all_ranks_of_a_host_is_no_waiting_loop(wait):
    assert named(synthetic_run(4, ranks=2, wait=wait, slow=FLUX)) == [("node2", "compute_flux")]


def test_ranks_that_only_wait_break_no_rule():
    work = {"solver;main;read_mesh": 1.0}
    run = synthetic_run(4, ranks=1, wait="mpi", work=work, slow={n: {"*": 0} for n in (1, 2, 3)})
    assert "node2" not in [finding.host for finding in slow(run)]


def test_each_slow_host_gets_one_finding():
    planted = {"node1": {"update_cells": 2}, "node4": {"compute_flux": 3}}
    run = synthetic_run(5, ranks=2, wait="mpi", slow=planted)
    assert named(run) == [("node4", "compute_flux"), ("node1", "update_cells")]


def test_a_caller_is_blamed_when_all_it_calls_is_slow():
    work = {f"solver;main;pack;part_{n}": 0.01 for n in range(30)} | {"solver;main;solve": 0.7}
    assert named(synthetic_run(work=work, slow={"node3": {"pack": 2}})) == [("node3", "pack")]


def test_two_hosts_are_enough():
    (finding,) = slow(synthetic_run(2, slow=FLUX))
    assert (finding.host, finding.function) == ("node2", "compute_flux")
    assert "on node1" in finding.text


def test_across_the_board_says_what_differs():
    run = synthetic_run(slow={"node3": {"*": 1.7}})
    run.hosts["node3"].facts |= {"governor": "powersave", "sysctl.vm.swappiness": "1"}
    change_profile(unit_of(run, "node3"), build_ids={"solver": "0badc0de"})
    for host in run.hosts:
        set_gauge(run, host, "cpu.others", 2 if host == "node3" else 0.01)
    set_gauge(run, "node3", "cpu.steal", 12)
    unit_of(run, "node3", None).captures[0].reading.scalars.append(
        Scalar("other", 6, "s", {"process": "backup"})
    )
    (finding,) = slow(run)
    assert finding.function is None and finding.text.startswith("node3 is slow across the board")
    assert "governor is powersave, against performance" in finding.text
    for words in ("vm.swappiness is 1", "build id 0badc0de", "steal is 12%", "backup"):
        assert words in " ".join(finding.evidence)


def test_without_a_profile_the_clock_names_the_host():
    (finding,) = slow(synthetic_run(slow={"node1": {"*": 2}}, profiled=False))
    assert (finding.host, finding.function) == ("node1", None)
    assert "perf-record" in finding.next_step


def test_a_users_metric_names_the_host_when_the_time_is_fixed():
    run = synthetic_run(slow={"node4": {"*": 2}}, bounded=True)
    run.apps["solver"].metrics.append(AppMetric("throughput", "higher"))
    (finding,) = slow(run)
    assert (finding.host, finding.metric) == ("node4", "throughput")


def test_a_slow_warm_up_or_one_bad_round_blames_nobody():
    run = synthetic_run(rounds=3, warmups=2)
    other = synthetic_run(rounds=3, warmups=2, slow={"node2": {"compute_flux": 4}})
    for index, unit in enumerate(other.executions):
        if unit.round in ("round-1", "round-2", "round-4"):
            run.executions[index] = unit
    assert slow(run) == []


def test_the_variants_of_a_sweep_are_not_mixed():
    run = synthetic_run(rounds=2, variants={"n=1": 1, "n=4": 4}, slow=FLUX)
    (finding,) = slow(run)
    assert finding.ratio == pytest.approx(2, rel=0.15) and ", with n=" in finding.text


def test_a_host_that_is_slow_in_one_window_only_is_found():
    run = synthetic_run(seconds=20, bounded=True, interval=1)
    run.windows = [
        Window(f"query,n={n}", "query", START + n - 0.5, START + n + 0.5, {"n": str(n)})
        for n in range(1, 19)
    ]
    stacks = unit_of(run, "node2").captures[0].reading.profiles[0]
    for row, (time, name) in enumerate(zip(stacks.time, names_of(stacks), strict=True)):
        if round(time - START) == 7 and name == next(iter(WORK)):
            stacks.weight[row] *= 2
    (finding,) = slow(run)
    assert (finding.host, finding.function, finding.window) == (
        "node2",
        "compute_flux",
        "query,n=7",
    )


def test_a_pool_names_the_host_whose_tasks_take_longer():
    (finding,) = slow(synthetic_pool(slow={"node3": 2}))
    assert (finding.host, finding.app) == ("node3", "sweep")
    assert finding.ratio == pytest.approx(2, rel=0.2)


def test_uneven_tasks_do_not_make_a_host_slow():
    assert [f for seed in range(30) for f in slow(synthetic_pool(4, 60, seed=seed, spread=1))] == []


def test_a_host_that_started_early_and_waited_is_not_slow():
    work = WORK | {"solver;main;rendezvous": 0.01}
    run = synthetic_run(work=work, noise=0, slow={"node1": {"rendezvous": 30}})
    for unit in run.executions:
        unit.start, unit.end = START + 3 - unit.seconds, START + 3
    assert slow(run) == []


def test_a_burst_of_interrupts_is_not_the_apps_slowness():
    work = WORK | {"solver;main;step;asm_common_interrupt;handle_softirqs": 0.01}
    assert slow(synthetic_run(work=work, slow={"node1": {"handle_softirqs": 20}})) == []
    assert named(synthetic_run(work=work, slow={"node1": {"handle_softirqs": 80}})) == [
        ("node1", "handle_softirqs")
    ]


@pytest.mark.parametrize("setting", [{}, {"ranks": 1, "wait": "mpi"}], ids=str)
def test_a_large_profile_gives_the_figures_of_a_plain_count(setting):
    run = synthetic_run(seconds=20, distinct_stacks=20_000, slow=FLUX, **setting)
    (group,), own = app_groups(run), {}
    for tally in tallies(group.members):
        profile, counted = profile_in(run, tally.member.host), Counter()
        for stack, weight in zip(names_of(profile), profile.weight.tolist(), strict=True):
            functions = stack.split(";")[1:] if stack != WAITS["mpi"] else []
            for key in {(name, "total") for name in functions} | {
                (f, "own") for f in functions[-1:]
            }:
                counted[key] += weight / 1e9
        assert 5 < len(tally.seconds) < len(counted) / 2
        for cost, seconds in tally.seconds.items():
            key = cost.function, "own" if cost.depth is None else "total"
            assert seconds == pytest.approx(counted[key])
        own[tally.member.host] = counted["compute_flux", "total"], counted["compute_flux", "own"]
    (finding,) = slow(run)
    slowest = own.pop("node2")
    ratios = [slowest[n] / median(both[n] for both in own.values()) for n in (0, 1)]
    includes_callees = "includes what it calls" in finding.evidence[0]
    assert finding.function == "compute_flux"
    assert finding.ratio == pytest.approx(ratios[0 if includes_callees else 1])


@pytest.mark.parametrize(
    ("own", "blamed"), [([290, 1411, 1770], []), ([290, 1411, 1500, 1770], ["node1"])]
)
def test_a_metric_that_is_worse_in_only_some_rounds_blames_nobody(own, blamed):
    run = synthetic_run(2, rounds=len(own))
    run.apps["solver"].metrics.append(AppMetric("p99", "lower"))
    for host, values in (("node1", own), ("node2", [423, 790, 790, 1309])):
        its = (one for one in run.executions if one.app and one.host == host)
        for execution, value in zip(its, values, strict=False):
            execution.metrics["p99"] = value
    assert [one.host for one in find(run) if one.kind == "slow-host"] == blamed
