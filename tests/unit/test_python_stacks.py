"""From py-spy's traces to CPU seconds, and from those to one account beside the native profile."""

import random
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from pytest import approx

from fleetprof.agent import files
from fleetprof.agent.stacks.python_frames import names_of
from fleetprof.agent.tools.interpreters import Interpreters
from fleetprof.agent.tools.threads import Threads
from fleetprof.agent.tools.traces import Stretch, ThreadClock, add_held, changes_in
from fleetprof.analysis.cpu_time import cpu_time
from fleetprof.formats.py_spy_gil import with_held
from fleetprof.model.accounts import lacks_python, settle_accounts
from fleetprof.model.profiles import Frame, Profile
from fleetprof.model.readings import Note, Reading
from fleetprof.model.run import Capture, Execution, StoredRun, Window
from fleetprof.store.blending import Blender, blended

EVAL = ["python3", Frame("_PyEval_EvalFrameDefault", "libpython3.11.so.1.0")]
NUMPY = [*EVAL, Frame("dgemm", "libopenblas.so.0")]
MPI = [*EVAL, Frame("MPI_Wait", "libmpi.so.40")]
CHILD = ["gzip", Frame("deflate", "gzip")]


def sampled(phases, turns):
    """What py-spy and the clock say of a thread. A phase without a name is a sleep."""
    rng, clock, changes, edges, now = random.Random(1), ThreadClock(0), [], [], 0.0
    due = rng.expovariate(100)
    for name, seconds in phases * turns:
        edges.append((now, str(name)))
        now += seconds
        clock.add(now, seconds if name else 0)
        while due < now:
            changes += [(due, (name,))] if name else []
            due += rng.expovariate(100)
    changes = [
        new for old, new in zip([(0, ()), *changes], changes, strict=False) if old[1] != new[1]
    ]
    return changes, clock, edges, now


def summed(rows):
    found = Counter()
    for _, (name,), seconds, _ in rows:
        found[name] += seconds
    return found


@pytest.mark.parametrize("scale", [0.001, 0.02, 0.5])
def test_the_last_function_before_a_sleep_gets_no_more_than_its_own(scale):
    turns = round(20 / scale)
    changes, clock, _, end = sampled([("a", 2 * scale), ("b", scale), (None, 6 * scale)], turns)
    rows = Stretch([(0, "")], end, 0.01).rows([(changes, clock)], None)
    assert summed(rows) == approx({"a": 40, "b": 20}, rel=0.07)


@pytest.mark.parametrize("seconds", [0.003, 0.03, 0.3])
def test_no_stack_is_carried_into_another_window(seconds):
    changes, clock, edges, end = sampled([("a", seconds), ("b", seconds)], 300)
    rows = Stretch(edges, end, 0.01).rows([(changes, clock)], None)
    astray = (spent for time, (name,), spent, _ in rows if name != "ab"[int(time / seconds) % 2])
    assert sum(astray) < 0.002 * end
    assert summed(rows) == approx({"a": end / 2, "b": end / 2}, rel=0.05)


@pytest.mark.parametrize(("samples", "seconds"), [(1, 0.03), (200, 2)])
def test_the_count_of_samples_tells_one_long_line_from_work_without_the_gil(samples, seconds):
    clock = ThreadClock(0)
    for tick in range(1, 201):
        clock.add(tick / 100, 0.01)
    rows = Stretch([(0, "")], 2, 0.01).rows([([(0, ("a",))], clock)], samples)
    assert summed(rows) == approx({"a": seconds})


def test_a_thread_that_is_found_before_it_has_run_is_timed_as_finely_as_others(monkeypatch):
    """In steps of a clock tick, it would lose most of its seconds to the threads beside it."""
    shown, peek = [b"0 0 0"], files.peek
    monkeypatch.setattr(files, "peek", lambda path: shown[0] if "/1/task/" in path else peek(path))
    monkeypatch.setattr(files, "names_in", lambda path: [path.split("/")[2]])
    threads = Threads(1, 0.0)
    shown[0] = b"3000000 1000000 2"
    threads.read(0.02)
    assert [one.at(0.02) for one in threads.clocks(0, is_alone=True)] == [approx(0.003)]
    assert threads.share_on_core(0, 0.02) == approx(0.75)


def test_a_trace_s_closing_events_end_no_stack():
    def event(phase, name, ts, line=1):
        return {
            "ph": phase,
            "name": name,
            "ts": ts,
            "tid": 7,
            "args": {"filename": "f", "line": line},
        }

    trace = [event("B", "a", 0), event("B", "b", 0), event("E", "b", 1e6), event("B", "b", 1e6, 2)]
    trace += [event("E", "b", 2e6), event("E", "a", 2e6)]
    outer = ("a", "f", 1)
    assert changes_in(trace, 5) == {7: [(5, (outer, ("b", "f", 1))), (6, (outer, ("b", "f", 2)))]}
    assert changes_in([], 5) == {}


def test_no_name_has_the_run_s_folder(tmp_path):
    for name in ("work/app/__init__.py", "work/app/src/pkg/__init__.py", "lib/json/__init__.py"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    names = ["work/app/a.py", "work/app/src/pkg/b.py", "lib/json/c.py"]
    assert [names_of(f"{tmp_path}/{name}", f"{tmp_path}/work/") for name in names] == [
        ("a.py", "a.py"),
        ("pkg/b.py", "src/pkg/b.py"),
        ("json/c.py", "json/c.py"),
    ]
    assert names_of("<string>", "/w/") == ("<string>", "<string>")


def profile(run, spans, step):
    """Each span is a stack that has a core from one time to another."""
    rows = [
        (stack, start + (n + 0.5) * step)
        for stack, start, end in spans
        for n in range(round((end - start) / step))
    ]
    stacks, times = [row[0] for row in rows], [row[1] for row in rows]
    how = {"kind": "cpu", "unit": "seconds", "times": times, "samples": [1] * len(rows)}
    return Profile.of(run.stacks, stacks, [step] * len(rows), **how)


def executed(run, native, python, edges=(), how="gil", steps=(0.002, 0.01), status="ok", stem=None):
    execution = Execution(f"node{len(run.executions)}", "app", Path())
    advice = Note("Most are in the Python interpreter", "collect it.")
    readings = [Reading(notes=[advice], profiles=[profile(run, native, steps[0])])]
    if python is not None:
        own = [(["python", name], start, end) for name, start, end in python]
        profiles = [profile(run, own, steps[1])] if own else []
        readings.append(Reading(status, [Note("no")] * (not own), [], profiles, interpreted=how))
    if stem:
        readings[1] = with_held(readings[1], stem)
    for reading in readings:  # to the controller's clock
        reading.shift_profiles(1000 * bool(stem))
    execution.captures = [Capture(f"c{n}", one) for n, one in enumerate(readings)]
    Blender(run.stacks, edges).blend(execution, python is not None)
    run.executions.append(execution)
    return execution


def own(execution, window=None):
    return cpu_time([execution], window).own


@pytest.fixture
def run():
    return StoredRun("run", Path(), 0)


@pytest.mark.parametrize("steps", [(0.002, 0.01), (0.1, 0.01), (0.002, 0.1)])
def test_each_second_is_python_s_or_native(run, steps):
    native = [(EVAL, 0, 4), (CHILD, 0, 2), (NUMPY, 4, 5), (MPI, 5, 6)]
    execution = executed(run, native, [("a", 1, 3), ("b", 3, 6)], steps=steps)
    expected = {"_PyEval_EvalFrameDefault": 1, "a": 2, "b": 1, "deflate": 2, "dgemm": 1}
    assert own(execution) == approx(expected, abs=0.11)
    time = cpu_time([execution])
    assert (time.seconds, time.spinning_seconds) == approx((8, 1))
    assert not execution.captures[0].reading.notes


@pytest.mark.parametrize("readings", [(0.021, 0.021), (0.16, 0.16), (0.063, 0.021), (0.021, 0.3)])
def test_a_thread_that_stays_on_one_line_loses_nothing_to_a_restless_one(run, readings):
    """Nor does one whose clock is read less often. `readings` has the seconds between two."""
    rng, threads = random.Random(1), []
    for name, between, changes in zip("ab", readings, (0, 600), strict=True):
        clock = ThreadClock(0)
        for reading in range(1, int(6 / between) + 2):
            clock.add(reading * between, between / 2)
        times = sorted([0, *(rng.uniform(0, 6) for _ in range(changes))])
        threads.append(([(time, name) for time in times], clock))
    times, names, seconds, _ = zip(*Stretch([(0, "")], 6, 0.01).rows(threads, None), strict=True)
    how = {"kind": "cpu", "unit": "seconds", "times": times, "samples": [1] * len(times)}
    python = Profile.of(run.stacks, [["python", name] for name in names], seconds, **how)
    native = profile(run, [(EVAL, 0, 6)], 0.01)
    blend = blended(native, np.ones(len(native.time)), python, np.array([]))[0]
    assert blend.weight[blend.stack == python.stack[names.index("a")]].sum() == approx(3, rel=0.01)


def test_work_without_the_gil_is_its_caller_s_where_all_threads_were_seen(run):
    execution = executed(run, [(NUMPY, 0, 1), (MPI, 1, 2)], [("a", 0, 2)], how="threads")
    assert (own(execution), cpu_time([execution]).seconds) == (approx({"a": 1}), approx(2))


def test_an_interpreter_that_was_not_seen_gives_nothing_to_one_that_was(run):
    execution = executed(run, [(EVAL, 0, 2), (EVAL, 0, 2)], [("a", 0, 2)])
    assert own(execution) == approx({"a": 2, "_PyEval_EvalFrameDefault": 2}, abs=0.05)


@pytest.mark.parametrize(
    ("held", "taken"),
    [
        ("0.0 4.0 4.0 400", 2),
        ("0.0 4.0 3.8 380", 2),
        ("0.0 4.0 3.0 900", 1),
        ("0.0 4.0 2.2 220", 0),
    ],
)
def test_a_library_s_time_with_the_gil_is_its_caller_s(run, tmp_path, held, taken):
    (tmp_path / "py-spy.gil").write_text(f"{held}\nnan inf 1.0 0\n")
    turns = [((EVAL, NUMPY)[n % 2], n / 200, (n + 1) / 200) for n in range(800)]
    native = [*turns, (NUMPY, 4, 5), (CHILD, 0, 1)]
    execution = executed(run, native, [("a", 0, 4)], steps=(0.005, 0.01), stem=tmp_path / "py-spy")
    assert own(execution) == approx({"a": 2 + taken, "dgemm": 3 - taken, "deflate": 1}, abs=0.03)


def test_counts_are_joined_where_they_overlap_or_are_small():
    spans = []
    for span in [(0, 3, 3, 300), (3, 13, 9, 900), (13, 23, 8, 800), (14, 24, 7, 700)]:
        add_held(spans, span)
    assert spans == [(0, 13, 12, 1200), (13, 24, 15, 1500)]


@pytest.mark.parametrize(
    ("python", "words", "is_partial"),
    [
        ([("a", 0.2, 2)], None, False),
        ([("a", 0.5, 2)], "0.50 s of Python's 2.00 s", True),
        ([], "2.00 s of Python's 2.00 s", False),
    ],
)
def test_time_without_python_s_names_is_told(run, python, words, is_partial):
    execution = executed(run, [(EVAL, 0, 2)], python)
    if not python:  # each was too brief for py-spy to be started
        execution.captures.pop()
        execution.captures[0].reading.notes.clear()
        Blender(run.stacks, ()).blend(execution, True)
    notes = [note for one in execution.captures for note in one.reading.to_mend]
    assert [note.partition(" of CPU")[0] for note in notes] == [words] * bool(words)
    assert lacks_python(execution) == is_partial


def test_only_brief_workers_make_py_spy_wait_and_only_until_longer_ones_come():
    subject, spec = Mock(), {"name": "py-spy", "required": False, "least_cpu": 0.15}
    recording = Interpreters(subject, spec, Mock(), list, None)
    recording._examine = lambda process: process

    def first_offered(pool, hundredths):
        offered = []
        for cpu in (n / 100 for n in range(hundredths + 1)):
            subject.tree.return_value = [
                SimpleNamespace(zombie=False, own_cpu=cpu, program=(pool, n).__str__)
                for n in range(3)
            ]
            offered += [cpu] * bool(recording._at_work())
        return min(offered, default=None)

    assert [first_offered(n, 35) for n in range(20)] == [0.05, *[0.01] * 19]
    assert [first_offered(n, 5) for n in range(20, 30)][-5:] == [None] * 5
    assert [first_offered(n, 35) for n in range(30, 33)][1:] == [0.01] * 2


def test_a_window_keeps_its_seconds(run):
    execution = executed(run, [(EVAL, 0, 2)], [("a", 0, 1), ("b", 1.05, 2)], edges=[1, 1.05])
    assert own(execution, Window("w", "w", 0, 1)) == approx({"a": 1})
    assert own(execution, Window("w", "w", 1, 1.05)) == approx({"_PyEval_EvalFrameDefault": 0.05})


@pytest.mark.parametrize(("seconds", "tone"), [(2, "hint"), (0.05, "quiet")])
def test_a_default_that_cannot_work_costs_a_note_where_python_matters(run, seconds, tone):
    execution = executed(run, [(EVAL, 0, seconds), (CHILD, 0, 1)], [], status="failed")
    reading = execution.captures[1].reading
    assert (reading.status, reading.notes[0].tone) == ("empty", tone)


@pytest.mark.parametrize(
    ("other", "how", "is_python"),
    [
        ([("a", 0.1, 2)], "gil", True),
        ([("a", 1.5, 2)], "gil", False),
        ([("a", 0, 2)], "threads", False),
        ([], "gil", False),
        (None, "gil", False),
    ],
)
@pytest.mark.parametrize("is_another_run", [False, True])
def test_python_counts_only_where_all_saw_it_alike(run, other, how, is_python, is_another_run):
    second = StoredRun("second", Path(), 0) if is_another_run else run
    good = executed(run, [(EVAL, 0, 2)], [("a", 0, 2)])
    doubtful = executed(second, [(EVAL, 0, 2)], other, how=how)
    assert settle_accounts(run, *[second] * is_another_run) == ["app"] * (not is_python)
    assert ("a" in own(good), "a" in own(doubtful)) == (is_python, is_python)
