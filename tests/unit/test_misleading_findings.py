"""A failure leads, what was cut off or idle blames nobody, and what is slow is named."""

from dataclasses import replace

import pytest

from fleetprof.analysis.differences import differences
from fleetprof.analysis.rules import find
from fleetprof.model.profiles import Frame
from fleetprof.model.readings import Note, Reading
from fleetprof.model.run import Capture
from tests.synthetic import START, profile_from, synthetic_pool, synthetic_run, unit_of


def verdicts(run):
    return [(one.kind, one.host) for one in find(run) if one.kind != "data"]


def test_a_failure_leads_and_its_host_is_no_peer():
    run = synthetic_run(4, slow={"node2": {"compute_flux": 5}, "node4": {"*": 0.01}})
    unit_of(run, "node4").status, unit_of(run, "node4").exit = "failed", 7
    failed, slow = find(run)
    assert (failed.text, failed.severity) == ("solver failed on node4", "critical")
    assert (slow.host, slow.peers) == ("node2", ("node1", "node3"))
    assert slow.value / slow.peers_value == pytest.approx(slow.ratio) == pytest.approx(5, rel=0.1)


def test_a_host_that_timed_out_is_not_slow_by_its_cut_off_profile():
    run = synthetic_run(3, slow={"node2": {"*": 2.1}})
    unit_of(run, "node2").status, unit_of(run, "node2").exit = "timeout", None
    (finding,) = find(run)
    assert finding.text == "solver timed out on node2"
    assert finding.evidence[-1].startswith("Those that finished took a median of")


def test_a_failed_task_leads_a_slow_host():
    run = synthetic_pool(slow={"node3": 3})
    run.executions[0].status, run.executions[0].exit = "failed", 1
    assert verdicts(run)[:2] == [("app-failed", "node1"), ("slow-host", "node3")]


def test_a_slow_host_in_one_variant_has_the_figures_of_that_variant():
    run = synthetic_run(3, rounds=2, variants={"f=1": 1, "f=2": 1})
    for one in run.executions:
        if one.host == "node2" and run.variants.get(one.round) == "f=2":
            one.end += 3 * one.seconds
            one.captures[0].reading.profiles[0].weight[:] *= 4
    (finding,) = find(run)
    assert (finding.host, finding.variant, finding.rounds) == (
        "node2",
        "f=2",
        ("round-2", "round-4"),
    )
    assert finding.ratio == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize(
    ("usual", "own", "said"),
    [
        ("cd x\n./work 1\nsync", "cd x\n./work 5\nsync", "`./work 5`, against `./work 1`"),
        ("./work -o HOST", "./work -o HOST", None),
        ("./work node2", "./work node2", None),
        ("HOST\n./work 1", "HOST\n./work 5", "`./work 5`, against `./work 1`"),
        ("a" * 99 + "1", "a" * 99 + "5", f"`...{'a' * 30}5`, against `...{'a' * 30}1`"),
    ],
)
def test_of_a_command_only_what_differs_is_told(usual, own, said):
    run = synthetic_run(3, profiled=False)
    first, slow, third = (unit_of(run, host) for host in run.hosts)
    for one in (first, slow, third):
        one.command = (own if one is slow else usual).replace("HOST", one.host)
    assert differences(run, [slow], [first, third]) == [f"the command has {said}"] * bool(said)


@pytest.mark.parametrize(("seconds", "named"), [(2.13, True), (0.5, False)])
def test_a_slow_task_is_named_with_its_item(seconds, named):
    run = synthetic_pool(tasks=200, spread=0)
    for task in run.executions:
        task.end, task.item = task.start + (seconds if task.task == "137" else 0.07), "case.dat"
    text = "In sweep, task 137 (case.dat) took 2.13 s against a median of 0.07 s (30.4x)"
    assert [(one.text, one.task) for one in find(run)] == [(text, "137")] * named


@pytest.mark.parametrize("seed", range(5))
def test_the_tail_of_tasks_that_differ_widely_is_no_finding(seed):
    assert verdicts(synthetic_pool(tasks=200, spread=1.5, seed=seed)) == []


def run_with(*profiles, seconds=None, frames=None):
    """Hosts that ran for one second, with these counts of samples."""
    run = synthetic_run(len(profiles), profiled=False)
    for host, counts in zip(run.hosts, profiles, strict=True):
        stacks = {f"app;main;{function}": count for function, count in counts.items()}
        how = {"samples": counts.values(), "frames": frames} if seconds else {}
        profile = profile_from(run.stacks, stacks, "samples", seconds, **how)
        unit_of(run, host).captures = [Capture("perf-record", Reading(profiles=[profile]))]
        unit_of(run, host).end = START + 1
    return run


USUAL = {"find": 300, "erase": 203, "clear": 400}


def test_weights_without_seconds_name_the_host_on_which_one_function_grew():
    (finding,) = find(run_with(USUAL, USUAL | {"find": 1200}, USUAL))
    assert finding.text == "node2 is slow: find has a weight of 1200 against a median of 300 (4.0x)"


@pytest.mark.parametrize("other", [USUAL, {name: 4 * count for name, count in USUAL.items()}])
def test_other_weights_are_said_not_to_be_judged(other):
    (finding,) = find(run_with(USUAL, other, USUAL))
    assert finding.severity == "warning" and "cannot be judged" in finding.text


@pytest.mark.parametrize(
    ("in_kernel", "samples", "differs"), [(True, 100, False), (True, 250, True), (False, 100, True)]
)
def test_equal_clients_differ_by_chance_in_the_kernel(in_kernel, samples, differs):
    usual = {"tcp_sendmsg_locked": 30, "tcp_recvmsg": 100, "ep_poll": 100}
    frames = {name: Frame(name, kernel=in_kernel) for name in usual}
    run = run_with(
        usual, usual | {"tcp_sendmsg_locked": samples}, usual, seconds=0.001, frames=frames
    )
    assert verdicts(run) == [("hosts-differ", "node2")] * differs


def test_a_function_of_the_kernel_that_grew_fivefold_is_named():
    usual = {"nf_conntrack_in": 300, "tcp_sendmsg": 1500, "tcp_recvmsg": 1200, "ep_poll": 2000}
    frames = {name: Frame(name, kernel=True) for name in usual}
    run = run_with(usual, usual | {"nf_conntrack_in": 1500}, usual, seconds=1e-4, frames=frames)
    assert [(one.host, one.function) for one in find(run)] == [("node2", "nf_conntrack_in")]


def test_an_idle_app_is_one_remark_and_no_warning():
    run = synthetic_run(3)
    for host in run.hosts:
        idle = Reading("empty", [Note.quiet("No samples.")], silent_when_idle=True)
        captures = unit_of(run, host).captures
        captures[::2] = [replace(capture, reading=idle) for capture in captures[::2]]
    (finding,) = find(run)
    assert finding.severity == "info"
    assert finding.text.startswith("solver on node[1-3] used too little CPU time for perf-record")


def test_a_fact_about_the_machine_is_no_finding():
    run = synthetic_run(2)
    unit_of(run, "node1").captures[2].reading.notes.append(Note.quiet("No hardware counters."))
    assert find(run) == []
