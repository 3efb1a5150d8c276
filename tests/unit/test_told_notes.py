"""Which of the collectors' notes are told, and of whom."""

import json
from dataclasses import replace

import pytest

from fleetprof.analysis.rules import find
from fleetprof.formats.stack_advice import Setup
from fleetprof.formats.stack_quality import doubts
from fleetprof.formats.stacks import read_stacks
from fleetprof.model.names import Names
from fleetprof.model.profiles import Frame, Profile, StackTable
from fleetprof.model.readings import Note, Reading
from fleetprof.model.run import AppRecord, Capture, HostRecord
from fleetprof.report.summary import summarise
from fleetprof.report.terminal.notes import note_lines
from fleetprof.store.captures import CaptureReader, HostClock, RecordingLog
from fleetprof.store.parts import Part, joined
from tests.raw_stacks import write_stacks
from tests.synthetic import synthetic_run, unit_of


def empty_capture(folder, **facts):
    events = [{"name": "cpu-clock", "modes": "u", "has_periods": True}]
    write_stacks(folder / "perf-record", {}, events=events, frequency=499, **facts)
    settings = {"engine": "builtin", "event": None, "frequency": 499}
    flaws = type("NoFlaws", (), {"below": lambda *_: []})()
    reader = CaptureReader(
        HostRecord("node1", complete=True), HostClock([]), {}, StackTable(), Names(), flaws, False
    )
    planned = {"name": "perf-record", "required": False, "settings": settings}
    return reader.read(planned, [RecordingLog(None, 0.0)], folder)[0]


def told(capture, tone):
    run = synthetic_run(1)
    unit_of(run, "node1").captures[0] = capture
    return note_lines(summarise(run, (), (), None)["hosts"], tone), find(run)


@pytest.mark.parametrize(
    ("facts", "tone", "words", "step"),
    [
        ({"per_cpu": False, "on_cpu": 1_090_000_000}, "hint", "1.09 s", "Set `sudo: true`."),
        ({"per_cpu": True, "lost": 70}, "warning", "70 samples", "Lower `frequency`."),
    ],
)
def test_an_empty_profile_of_a_busy_app_says_why(tmp_path, facts, tone, words, step):
    (line,), (finding,) = told(empty_capture(tmp_path, **facts), tone)
    assert words in line and words in finding.evidence[0]
    assert finding.text == "perf-record of solver on node1 recorded nothing"
    assert finding.next_step == step


def test_an_idle_app_stays_quiet(tmp_path):
    capture = empty_capture(tmp_path, per_cpu=False, on_cpu=1000)
    lines, (finding,) = told(capture, "warning")
    assert lines == [] and "too little CPU time" in finding.text


def test_an_idle_part_does_not_hide_a_busy_one(tmp_path):
    parts = [empty_capture(tmp_path, per_cpu=False, on_cpu=ns) for ns in (1000, 10**9)]
    (whole,) = joined([Part(one, None, False) for one in parts])
    assert told(whole, "hint")[1][0].next_step == "Set `sudo: true`."


def cut(percent, remedy="rebuild it."):
    return Note(f"{percent}% are cut", remedy, "cut", "hint")


@pytest.mark.parametrize(
    ("notes", "lines"),
    [
        ({"1a": cut(9)}, ["node1: p of a: 9% are cut; rebuild it."]),
        ({"1a": cut(9), "1b": cut(9)}, ["node1: p: 9% are cut; rebuild it."]),
        ({"1a": cut(9), "1b": cut(5)}, ["node1: p: 9% are cut; rebuild it. (Figures of a.)"]),
        (
            {"1a": cut(9), "2a": cut(5)},
            ["node[1-2]: p of a: 9% are cut; rebuild it. (Figures of node1.)"],
        ),
        (
            {"1a": cut(9), "1b": cut(5), "2a": cut(4), "2b": cut(3)},
            ["node[1-2]: p: 9% are cut; rebuild it. (Figures of a on node1.)"],
        ),
        (
            {"1a": cut(9), "2b": cut(5)},
            ["node1: p of a: 9% are cut; rebuild it.", "node2: p of b: 5% are cut; rebuild it."],
        ),
        (
            {"1a": cut(9), "1b": cut(5, "raise it.")},
            ["node1: p of a: 9% are cut; rebuild it.", "node1: p of b: 5% are cut; raise it."],
        ),
    ],
)
def test_a_line_says_whom_it_is_about(notes, lines):
    run = synthetic_run(2, profiled=False)
    run.apps = {name: AppRecord(name, "command") for name in "ab"}
    own, run.executions = run.executions[:2], run.executions[2:]
    for one in own:
        for app in run.apps:
            note = notes.get(one.host[-1] + app)
            capture = Capture("p", Reading(notes=[note] if note else []))
            run.executions.append(replace(one, app=app, captures=[capture]))
    assert note_lines(summarise(run, (), (), None)["hosts"], "hint") == lines


def test_findings_keep_remedies_apart():
    run = synthetic_run(2)
    for host, remedy in (("node1", "rebuild it."), ("node2", "raise it.")):
        unit_of(run, host).captures[0].reading.notes.append(Note("9% are lost", remedy, "lost"))
    assert {one.next_step for one in find(run)} == {"Rebuild it.", "Raise it."}


@pytest.mark.parametrize("name", ["bad\udcff\udcfename", "bad\udcff\ud800name"])
def test_a_file_name_that_is_no_utf_8_becomes_valid_text(tmp_path, name):
    stacks = {(name, (f"{name}+0x11e0", f"/opt/{name}")): 5, ("é😀",): 1}
    sources = {"file": [None, f"{name}.c", None]}
    write_stacks(tmp_path / "p", stacks, frames=sources, unnamed_files={f"/opt/{name}": "gone"})
    reading = read_stacks(tmp_path / "p", table := StackTable(), setup=Setup("builtin"))
    good = "bad\ufffd\ufffdname"
    assert [frame.function for frame in table.frames] == [good, f"{good}+0x11e0", "é😀"]
    assert table.frames[1].module == good and reading.notes[0].startswith(f"/opt/{good} ")
    json.dumps([table.frames, reading.notes], ensure_ascii=False).encode()


def test_each_runtime_of_a_host_gets_its_own_advice():
    stacks = [
        ["node", Frame("uv_run", "node"), Frame("[perf-7.map]", "perf-7.map")],
        ["java", Frame("JavaMain", "libjli.so"), Frame("Shop.price", "perf-8.map")],
    ]
    profile = Profile.of(StackTable(), stacks, [1, 1], kind="cpu", unit="seconds", samples=[50, 50])
    notes = doubts(profile, Setup("builtin", is_attached=True, jvm_trouble=""))
    assert notes == ["50% of samples are in unnamed JavaScript; start it with --perf-basic-prof."]
