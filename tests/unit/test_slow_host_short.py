"""Half-second profiles of hosts that share cores. The figures are from real runs, in ms."""

import pytest

from fleetprof.analysis.diagnose.functions import scatter
from fleetprof.analysis.diagnose.tally import FunctionCost, tallies
from fleetprof.analysis.peers import app_groups
from fleetprof.analysis.rules import find
from fleetprof.model.readings import Reading, Series
from fleetprof.model.run import Capture
from tests.synthetic import START, profile_from, synthetic_run, unit_of

FUNCTIONS = ["flux", "cells", "boundary", "output", "rendezvous"]


def run_of(*hosts, walls=None, awake=1.0):
    run = synthetic_run(len(hosts), profiled=False)
    for name, spent, wall in zip(run.hosts, hosts, walls or [1.0] * len(hosts), strict=True):
        counts = {f"solver;{f}": ms // 2 for f, ms in zip(FUNCTIONS, spent, strict=False)}
        stacks = profile_from(run.stacks, counts, "cpu-clock", 0.002, samples=counts.values())
        cpu = sum(spent) / 1000
        times = {"app.cpu_time": cpu, "app.queue_time": wall * awake - cpu}
        series = [Series(m, "s", "delta", [START + wall], [v], START) for m, v in times.items()]
        unit = unit_of(run, name)
        unit.end = START + wall
        unit.captures = [Capture("perf-record", Reading(profiles=[stacks]))]
        unit.captures.append(Capture("system", Reading(series=series)))
    return run


def verdicts(run):
    found = [f for f in find(run) if f.kind in ("slow-host", "hosts-differ", "rule-error")]
    return [(f.kind, f.host, f.function) for f in found]


def test_a_small_excess_counts_where_the_hosts_agree_closely():
    run = run_of([164, 108, 122, 58], [156, 106, 82, 62], [166, 102, 82, 60], walls=[1, 1, 0.8])
    assert verdicts(run) == [("slow-host", "node1", "boundary")]


def test_the_same_excess_is_chance_where_they_scatter():
    run = run_of([180, 84, 122, 66], [150, 120, 70, 66], [170, 100, 94, 46], walls=[1, 1, 0.8])
    assert verdicts(run) == []


def test_the_scatter_of_samples_that_fall_by_chance_is_poissons():
    (group,) = app_groups(synthetic_run(32, noise=0))
    suspect, *peers = tallies(group.members)
    share, freedom = scatter(suspect, peers, FunctionCost("compute_flux"))
    assert (share, freedom) == (pytest.approx(1, abs=0.3), 31 * 3 + 30)


SPUN = [164, 102, 84, 54, 66], [160, 98, 82, 60, 70], [162, 100, 82, 56, 212]


def test_time_that_delayed_nobody_is_no_slowness():
    assert verdicts(run_of(*SPUN)) == [("hosts-differ", "node3", "rendezvous")]


def test_it_is_slowness_if_the_others_slept():
    assert verdicts(run_of(*SPUN, awake=0.8)) == [("slow-host", "node3", "rendezvous")]


def test_a_loop_that_differs_on_every_host_is_waiting():
    run = run_of([162, 106, 80, 62, 120], [166, 106, 84, 60, 290], [168, 98, 86, 58, 164])
    assert verdicts(run) == []


def test_a_slow_function_is_told_from_such_a_loop():
    run = run_of([166, 100, 130, 58, 122], [164, 104, 88, 56, 88], [168, 100, 90, 56, 166])
    assert verdicts(run) == [("slow-host", "node1", "boundary")]


def test_a_host_that_waits_most_is_not_taken_for_the_slow_one():
    hosts = [760, 900, 0, 0, 680], [250, 900, 0, 0, 830], [250, 900, 0, 0, 740]
    run = run_of(*hosts, [250, 900, 0, 0, 1090], walls=[3] * 4)
    assert verdicts(run) == [("slow-host", "node1", "flux")]


def test_two_functions_that_could_each_be_the_loop_blame_nobody():
    hosts = [2340, 1000, 800, 1080], [1560, 980, 820, 1100], [1580, 990, 820, 1640]
    assert {kind for kind, _, _ in verdicts(run_of(*hosts, walls=[9] * 3))} == {"hosts-differ"}


def test_a_faster_function_does_not_make_the_only_other_one_slow():
    assert verdicts(run_of([1200, 2000], [2000, 2000], [3000, 3000], walls=[9] * 3)) == []


def test_of_two_hosts_the_one_that_got_more_of_a_core_is_not_slow():
    run = run_of([630, 1020, 360, 0, 260], [630, 1020, 360, 0, 650], walls=[5, 5])
    assert verdicts(run) == [("hosts-differ", "node2", "rendezvous")]


def test_more_of_a_core_for_a_fixed_time_is_no_slowness():
    hosts = [251, 158, 126, 88], [142, 88, 70, 48], [140, 84, 76, 54], [138, 88, 74, 46]
    assert verdicts(run_of(*hosts)) == [("hosts-differ", "node1", None)]


def test_with_less_of_a_core_for_a_fixed_time_the_share_tells():
    run = run_of([92, 52, 146, 30], [146, 92, 76, 50], [210, 132, 114, 76])
    (finding,) = [f for f in find(run) if f.kind == "slow-host"]
    assert finding.text == (
        "node1 is slow: boundary 46% of CPU time against a median of 21% "
        "(3.1x for the same other work)"
    )


def test_a_slow_peer_does_not_make_a_host_with_more_of_a_core_look_slow():
    run = run_of([146, 100, 74, 60], [220, 136, 114, 80], [126, 80, 196, 44])
    assert verdicts(run) == [("slow-host", "node3", "boundary")]


def test_functions_that_give_way_to_a_slow_one_are_not_waiting():
    run = run_of([152, 90, 86, 46], [194, 116, 102, 64], [244, 50, 44, 26])
    assert verdicts(run) == [("slow-host", "node3", "flux")]
