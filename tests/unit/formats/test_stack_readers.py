"""Folded stacks of other profilers, py-spy's seconds, and the events of perf script."""

import random
import re
from collections import Counter

import pytest

from fleetprof.analysis.cpu_time import cpu_time
from fleetprof.formats.folded import MOST_STACKS, read_folded
from fleetprof.formats.py_spy import read_py_spy
from fleetprof.formats.stack_notes import NO_SECONDS
from fleetprof.model.profiles import StackTable
from fleetprof.model.readings import Reading, Series
from fleetprof.model.run import Capture, Execution
from fleetprof.store.cycles import tell_in_seconds
from tests.agent.test_fold import folded, sample, weights

SPELLINGS = {
    "demo/Job.step": [f"demo/Job.step{mark}" for mark in ("_[0]", "_[1]", "_[j]", ":7_[i]")],
    "schedule": ["schedule", "schedule_[k]", "schedule_[k]_[w]", "schedule+0x2c"],
    "work (a/b.py)": ["work (a/b.py:12)", "work (a/b.py:14)", "work (a/b.py)"],
    "block in run - /a b.rb": ["block in run - /a b.rb:3", "block in run - /a b.rb:40"],
    "/a/b.py:Job.work": ["/a/b.py:Job.work:3", "/a/b.py:Job.work:5"],
    **{name: [name] for name in ("#<Class:Job>#run", "kworker/0:1", "f(int)", "v_[2]", "pool 1")},
}


def seconds(*readings):
    execution = Execution("node1", "app", None, captures=[Capture("c", one) for one in readings])
    tell_in_seconds(execution)
    return cpu_time([execution]).own


def counted(reading, what):
    matches = (re.search(rf"(\d+) {what}", note) for note in reading.notes)
    return sum(int(match[1]) for match in matches if match)


def test_every_weight_of_generated_stacks_goes_to_its_function(file):
    for seed in range(150):
        draw, expected, text, broken = random.Random(seed), Counter(), "", 0
        for _ in range(draw.randint(1, 20)):
            names = [*draw.choices(list(SPELLINGS), k=draw.randint(0, 4)), "schedule"]
            expected[";".join(names)] += (weight := draw.randint(1, 10**7))
            stack = ";".join(draw.choice(SPELLINGS[name]) for name in names)
            text += stack + draw.choice(" \t") + draw.choice(["{}", "{:,}", "{}.0"]).format(weight)
            extra = draw.choice(["", "", "", "# interval: 100\n", "a;b -3\n", "a;b\n"])
            text, broken = f"{text}\n{extra}", broken + extra.startswith("a")
        reading = read_folded(file(text), StackTable())
        assert (weights(reading), counted(reading, "unreadable")) == (expected, broken), text


def test_summing_over_marks_is_said_and_lines_are_kept(file):
    reading = read_folded(file("run (a.py:3) 1\nrun (a.py:4) 2\n"), StackTable())
    assert [frame.line for frame in reading.profiles[0].table.frames] == [3, 4]
    assert counted(reading, "function under several") == 1


def test_what_follows_bccs_dash_is_the_kernels(file):
    reading = read_folded(file("db;main;-;sys_read;vfs_read 5\n"), StackTable())
    assert weights(reading) == {"db;main;sys_read;vfs_read": 5}
    assert [frame.kernel for frame in reading.profiles[0].table.frames] == [0, 0, 1, 1]


def test_a_differential_profile_is_not_read(file):
    reading = read_folded(file("a;b 10 20\na;c 5 0\n"), StackTable())
    assert not reading.has_data and "two weights" in reading.notes[0]


def test_a_stack_that_is_too_deep_loses_frames_and_no_weight(file):
    reading = read_folded(file("a;" + "b;" * 100_000 + "c 5\n"), StackTable())
    assert (weights(reading), counted(reading, "stack of over")) == ({"a;[truncated];c": 5}, 1)


def test_too_many_lines_are_refused(file):
    reading = read_folded(file("a 1\n" * (MOST_STACKS + 1)), StackTable())
    assert not reading.has_data and "the most is 2,000,000 lines" in reading.notes[0]


def test_every_sample_of_generated_perf_script_goes_to_its_event(tmp_path):
    events = {"cpu-clock:pppH": "cpu-clock", "cpu/cycles/P": "cycles", "irq:entry": "irq:entry"}
    for seed in range(60):
        draw, expected, text, noise, lost = random.Random(seed), Counter(), "", 0, 0
        for n in range(draw.randint(1, 40)):
            event, period = draw.choice(list(events)), draw.randint(1, 10**9)
            comm = draw.choice(["app", "GC 7", "a: 1.5", "#1"])
            frames = draw.choices(["f", "g(int) (/a b)", "h ([kernel.kallsyms])"], k=n % 5)
            text += sample(*frames, comm=comm, time=draw.uniform(0, 99), period=period, event=event)
            expected[events[event]] += period
            if draw.random() < 0.1:
                text, noise = text + "Warning: 3 out of order events\n", noise + 1
            if draw.random() < 0.1:
                text, lost = text + "app 42 1.000000: PERF_RECORD_LOST lost 2\n", lost + 2
        reading = folded(tmp_path, text.replace("\n", draw.choice(["\n", "\r\n", "\r"])))
        assert not any("cut short" in note for note in reading.notes)
        assert {one.event: one.weight.sum() for one in reading.profiles} == expected, text
        assert (counted(reading, "unreadable"), counted(reading, r"samples \(")) == (noise, lost)


@pytest.mark.parametrize(
    ("printed", "event", "modes"),
    [
        ("cycles:Pu", "cycles", "u"),
        ("cpu/cycles/P", "cycles", ""),
        ("cpu/cycles/Pu", "cycles", "u"),
        ("cpu_atom/cycles:u/", "cycles", "u"),
        ("armv8_pmuv3_0/cycles/P", "cycles", ""),
        ("cpu/cycles,period=9/k", "cycles", "k"),
        ("cpu-clock/freq=99/", "cpu-clock", ""),
        ("cpu/event=0x3c,umask=1/pp", "cpu/event=0x3c,umask=1/", ""),
        ("sched:sched_switch", "sched:sched_switch", ""),
    ],
)
def test_an_event_loses_its_pmu_and_modifiers(tmp_path, printed, event, modes):
    (profile,) = folded(tmp_path, sample("main", event=printed)).profiles
    assert (profile.event, profile.modes) == (event, modes)


def test_one_event_in_two_modes_is_two_and_recordings_are_counted(tmp_path):
    text = "".join(f"# captured on : x\n{sample('f', event=f'faults:{mode}')}" for mode in "uk")
    reading = folded(tmp_path, text)
    assert [one.event for one in reading.profiles] == ["faults:u", "faults:k"]
    assert counted(reading, "recordings") == 2


@pytest.mark.parametrize(
    ("event", "clock", "expected"),
    [
        ("cpu/cycles/P", "task-clock", {"f": 1.5, "g": 0.5}),
        ("cycles", "page-faults", {}),
        ("cycles:u", "task-clock:u", {}),
    ],
)
def test_cycles_share_out_the_measured_cpu_time_or_have_no_seconds(
    tmp_path, event, clock, expected
):
    header = "# event : name = cycles, { sample_period, sample_freq } = 499, freq = 1\n"
    text = sample("f", period=300, event=event) + sample("g", period=10, event=event) * 10
    reading = folded(tmp_path, header + text)
    counts = Reading(series=[Series(clock, "msec", "delta", [1, 2], [1200, 800])])
    assert seconds(reading, counts) == pytest.approx(expected)
    assert (NO_SECONDS in reading.notes) == (not expected)


SPIED = (
    'process 1:"sh";process 2:"python -c x="hush"; n = 5\ny()";starved (a.py) 400\n'
    'process 1:"sh";process 3:"python";free (a.py) 100\n'
    'process 1:"sh";process 3:"python" 10\n'
)


def spied(folder, cpu, log="", sampled="active"):
    for name, text in {"folded": SPIED, "cpu": cpu, "log": log}.items():
        (folder / f"py-spy.{name}").write_text(text)
    return read_py_spy(folder, StackTable(), 0.01, sampled)


def test_each_interpreters_samples_are_worth_its_cpu_time_at_most(tmp_path):
    reading = spied(tmp_path, "2 50\n3 120\n")
    expected = {"starved (a.py)": 0.5, "free (a.py)": 1, "python": 0.1}
    assert (seconds(reading), reading.notes) == (pytest.approx(expected), [])
    assert {frame.function for frame in reading.profiles[0].table.frames} == expected.keys()
    assert reading.profiles[0].sample_count == 510


@pytest.mark.parametrize(
    ("cpu", "sampled", "kind"), [("", "active", "other"), ("2 5", "idle", "wall")]
)
def test_other_samples_are_not_called_cpu_time(tmp_path, cpu, sampled, kind):
    assert spied(tmp_path, cpu, sampled=sampled).profiles[0].kind == kind


def test_what_py_spy_missed_is_said(tmp_path):
    log = "py-spy> Wrote raw flamegraph data to 'py-spy.folded'. Samples: 510 Errors: 217\n"
    errors, unseen = spied(tmp_path, "2 50\n3 110\n4 300\n", log).notes
    assert "217 samples" in errors and "only 1.6 s of the 4.6 s" in unseen
