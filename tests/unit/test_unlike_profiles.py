"""Profiles that saw different things are compared only by what all of them could see."""

from dataclasses import replace

import pytest

from fleetprof.analysis.compare import compare_runs
from fleetprof.analysis.cpu_time import cpu_time
from fleetprof.analysis.diagnose.slow_hosts import slow_hosts
from fleetprof.analysis.diagnose.weights import hosts_by_weight
from fleetprof.analysis.peers import app_groups, window_groups
from fleetprof.analysis.sight import WHOLE, Sight
from fleetprof.model.profiles import Frame, Profile
from fleetprof.model.readings import Reading
from fleetprof.model.run import Capture, Window
from tests.synthetic import START, profile_from, synthetic_harness, synthetic_run, unit_of

FRAMES = {name: Frame(name, "xz") for name in ("xz+0x10", "xz+0x20", "xz+0x5230", "[xz]")}
FRAMES |= {name: Frame(name, kernel=True) for name in ("get_random", "schedule")}
FRAMES["put(int)"] = Frame("put(int)", "xz", unqualified="put")
MAIN = "xz;__libc_start_call_main;xz+0x5230"
OURS = {f"{MAIN};xz+0x10": 500, f"{MAIN};xz+0x20": 300, f"{MAIN};crc": 600, f"{MAIN};put(int)": 500}
PERFS = {"xz;[xz]": 800, "xz;crc": 600, "xz;put": 500}
BUILTIN, PERF = ("builtin", "", OURS), ("perf", "", PERFS)
ROOT, USER = ("builtin", "", OURS | {f"{MAIN};read;get_random": 1200}), ("builtin", "u", OURS)


def record(run, host, engine, modes, stacks, app="solver", at=START, **changes):
    columns = {"samples": stacks.values(), "times": [at] * len(stacks)}
    profile = profile_from(run.stacks, stacks, seconds=1e-3, frames=FRAMES, **columns)
    reading = Reading(profiles=[replace(profile, modes=modes, **changes)])
    unit_of(run, host, app).captures = [Capture("perf-record", reading, engine=engine)]


def run_of(*hosts, name="run", **changes):
    run = synthetic_run(len(hosts), seconds=4, noise=0, profiled=False, run_id=name)
    for host, how in zip(run.hosts, hosts, strict=True):
        record(run, host, *how, **changes)
    return run


def slower(how):
    engine, modes, stacks = how
    return engine, modes, {s: n * (3 if s.endswith("crc") else 1) for s, n in stacks.items()}


@pytest.mark.parametrize(
    "hosts",
    [(BUILTIN, PERF), (PERF, BUILTIN, PERF), (ROOT, USER), (ROOT, *[("perf", "u", PERFS)] * 2)],
)
def test_equal_work_blames_nobody(hosts):
    run = run_of(*hosts)
    run.windows.append(Window("query", "query", START - 1, START + 4))
    (group,) = app_groups(run)
    assert [part.sight for part in window_groups(run, group)] == [group.sight]
    assert list(slow_hosts(run)) == []


@pytest.mark.parametrize(
    ("hosts", "words"),
    [
        ((slower(BUILTIN), PERF, PERF), "different engines"),
        ((slower(PERF), BUILTIN, BUILTIN), "different engines"),
        ((slower(USER), ROOT, ROOT), "only user time"),
        ((slower(ROOT), ("perf", "u", PERFS), USER), "own user time"),
    ],
)
def test_a_slow_function_is_still_found(hosts, words):
    (finding,) = slow_hosts(run_of(*hosts))
    assert (finding.host, finding.function) == ("node1", "crc")
    assert sum(words in line for line in finding.evidence) == 1


def test_hosts_that_are_alike_keep_their_whole_profiles():
    run = run_of(ROOT, BUILTIN, BUILTIN)
    assert next(app_groups(run)).sight == WHOLE
    (finding,) = slow_hosts(run)
    assert finding.function == "get_random"
    assert not any("is compared" in line for line in finding.evidence)


def test_a_host_with_nothing_but_kernel_time_counts_as_unprofiled():
    assert list(slow_hosts(run_of(("builtin", "", {"xz;get_random": 900}), USER, USER))) == []


def test_spinning_is_told_by_the_frames_that_a_broken_chain_has_too():
    stacks = {"a;MPI_Send;memcpy": 100, "a;f;sched_yield;schedule": 200, "a;opal_progress": 400}
    time = cpu_time([unit_of(run_of(("builtin", "", stacks)), "node1")], None, Sight(own_only=True))
    assert time.own == pytest.approx({"memcpy": 0.1})
    assert time.spinning == pytest.approx({"sched_yield": 0.2, "opal_progress": 0.4})


def test_weights_without_seconds_leave_the_kernel_out_too():
    cycles = {"event": "cycles", "seconds_per_weight": None}
    many = [(*how[:2], {s: n + 1 for s, n in how[2].items()}) for how in (ROOT, USER, USER)]
    assert [one.kind for one in hosts_by_weight(run_of(*many, **cycles))] == ["data"]
    result = compare_runs(run_of(ROOT, name="base", **cycles), run_of(USER, **cycles))
    assert "get_random" not in result.text


def changed(result):
    return {f.function: round(f.seconds_delta, 6) for f in result.functions if f.seconds_delta}


@pytest.mark.parametrize(
    ("before", "after"),
    [(PERF, BUILTIN), ((None, "", PERFS), BUILTIN), (ROOT, USER), (USER, ROOT)],
)
def test_compare_shows_only_the_real_change(before, after):
    result = compare_runs(run_of(before, name="base"), run_of(slower(after)))
    assert {name: step for name, step in changed(result).items() if step} == {"crc": 1.2}
    (cpu,) = (one for one in result.changes if one.name == "sampled CPU time")
    assert (cpu.base, cpu.run) == pytest.approx((1.9, 3.1))
    assert sum(note.startswith("The profiles of solver") for note in result.notes) == 1


def test_compare_keeps_everything_where_each_host_meets_its_like():
    result = compare_runs(run_of(ROOT, PERF, USER, name="base"), run_of(ROOT, PERF, USER))
    assert {"get_random", "xz+0x10", "[xz]"} <= {one.function for one in result.functions}
    assert not any("is compared" in note for note in result.notes)


def test_a_window_is_explained_by_what_both_saw():
    runs = []
    for name, seconds, how in (("base", 1, ("perf", "u", PERFS)), ("run", 2, slower(ROOT))):
        runs.append(run := synthetic_harness(name, {"query=q1": {"scan": seconds}}))
        record(run, "node1", *how, app="db")
    result = compare_runs(*runs)
    assert {name for name, step in changed(result).items() if step} == {"crc"}
    assert result.functions_of.run_samples == 3100


def described_run(*hosts, name="run"):
    """Each host has whether a debug file named its xz, and how much slower its `xz+0x10` is."""
    run = synthetic_run(len(hosts), seconds=4, noise=0, profiled=False, run_id=name)
    for host, (is_named, factor) in zip(run.hosts, hosts, strict=True):
        outer = Frame("match", "xz", recorded_as="xz+0x10")
        path = [outer, outer._replace(function="hash", inlined=True)]
        stacks = [["xz", *(path if is_named else [Frame("xz+0x10", "xz")])], ["xz", "crc"]]
        columns = {"times": [START] * 2, "samples": [1000 * factor, 1000]}
        profile = Profile.of(run.stacks, stacks, [factor, 1], kind="cpu", unit="seconds", **columns)
        described = {"xz": True} if is_named else {}
        reading = Reading(profiles=[replace(profile, build_ids={"xz": "ab"}, described=described)])
        unit_of(run, host).captures = [Capture("perf-record", reading, engine="builtin")]
    return run


def test_a_debug_file_on_one_side_makes_no_function_new():
    assert list(slow_hosts(described_run((True, 1), (False, 1), (False, 1)))) == []
    for is_named, culprit in ((False, "xz+0x10"), (True, "hash")):
        base = described_run((is_named, 1), name="base")
        comparison = compare_runs(base, described_run((True, 3)))
        moved = {one.function for one in comparison.functions if one.seconds_delta}
        assert moved == {culprit}
        assert any("`report --symbols`" in note for note in comparison.notes) != is_named
