"""A sample that nothing could have measured costs its own line, and no more."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from fleetprof.formats.processes import read_processes
from fleetprof.report.publish import publish
from fleetprof.store.load import load_run


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "stored/format-1", tmp_path / "run")


def reading_of(folder, app="work"):
    (reading,) = (
        capture.reading
        for unit in load_run(folder).executions
        for capture in unit.captures
        if (unit.host, unit.app, capture.collector) == ("node2", app, "system")
    )
    return reading


def write(path, samples):
    """As if the host had sent it so."""
    before = hashlib.sha256(path.read_bytes()).hexdigest()
    path.write_text("".join(json.dumps(sample) + "\n" for sample in samples))
    after, manifest = (
        hashlib.sha256(path.read_bytes()).hexdigest(),
        path.parents[3] / "manifest.json",
    )
    manifest.write_text(manifest.read_text().replace(before, after))


def six_samples():
    return [{"t": 7655.5 + n / 2, "cpu_seconds": n / 4, "rss": 8, "threads": 1} for n in range(6)]


impossible = pytest.mark.parametrize(
    "value", [1.7e308, -1.7e308, 10**308, float("nan"), "many"], ids="{!s:.8}".format
)


@pytest.mark.parametrize("key", ["t", "cpu_seconds", "rss", "threads"])
@impossible
def test_it_is_left_out_and_told(folder, key, value):
    samples = six_samples()
    samples[2][key] = samples[3][key] = value
    write(folder / "hosts/node2/work/system.jsonl", samples)
    reading = reading_of(folder)
    series = {one.metric: one.values for one in reading.series}
    assert series["app.cpu_time"] == [0.25, 0.75, 0.25]
    assert series["app.rss"] == [8, 8, 8]
    assert "system.jsonl has 2 unreadable lines, the first at line 3." in reading.notes
    assert publish(folder)["findings"][0]["host"] == "node2"


@pytest.mark.parametrize("key", ["t", "cpu_seconds"])
@impossible
def test_the_first_sample_takes_no_later_one_with_it(folder, key, value):
    samples = six_samples()
    samples[0][key] = value
    write(folder / "hosts/node2/work/system.jsonl", samples)
    reading = reading_of(folder)
    assert {one.metric: one.values for one in reading.series}["app.cpu_time"] == [0.25] * 4
    assert reading.notes == ["system.jsonl has 1 unreadable line, the first at line 1."]


@impossible
def test_a_counter_within_a_list_makes_no_share_up(folder, value):
    samples = [
        {"t": 7655.5 + n / 2, "cpus": 2, "ticks": [25 * n, 0, 0, 75 * n, 0, 0, 0, 0]}
        for n in range(4)
    ]
    samples[1]["ticks"][0] = value
    write(folder / "hosts/node2/_host/system.jsonl", samples)
    reading = reading_of(folder, app=None)
    assert {one.metric: one.values for one in reading.series}["cpu.busy"] == [25, 25]
    assert reading.notes == ["system.jsonl has 1 unreadable line, the first at line 2."]


@impossible
def test_the_time_of_other_programs_is_checked_too(folder, value):
    samples = [*six_samples(), {"others": {"backup": value}}]
    write(folder / "hosts/node2/_host/system.jsonl", samples)
    reading = reading_of(folder, app=None)
    assert reading.scalars == []
    assert reading.notes == ["system.jsonl has 1 unreadable line, the first at line 7."]


@pytest.mark.parametrize(
    ("lines", "time"),
    [([n], 9655.5) for n in range(1, 6)]
    + [([n], 655.5) for n in range(2, 7)]
    + [([2, 3], 9655.5), ([2, 3], 655.5)],
)
def test_a_time_out_of_order_costs_only_its_line(folder, lines, time):
    samples = six_samples()
    for line in lines:
        samples[line - 1]["t"] = time
    write(folder / "hosts/node2/work/system.jsonl", samples)
    reading = reading_of(folder)
    assert {one.metric: one.values for one in reading.series}["app.rss"] == [8] * (5 - len(lines))
    (note,) = reading.notes
    assert f"has {len(lines)} unreadable line" in note
    assert note.endswith(f"the first at line {lines[0]}.")


def test_the_note_names_the_first_bad_line_of_any_kind(folder):
    samples = six_samples()
    samples[1]["t"], samples[3]["rss"] = 9655.5, "many"
    write(folder / "hosts/node2/work/system.jsonl", samples)
    assert reading_of(folder).notes == ["system.jsonl has 2 unreadable lines, the first at line 2."]


def test_a_sample_given_twice_is_no_damage(folder):
    write(folder / "hosts/node2/work/system.jsonl", sorted(six_samples() * 2, key=lambda s: s["t"]))
    reading = reading_of(folder)
    assert {one.metric: one.values for one in reading.series}["app.cpu_time"] == [0.25] * 5
    assert reading.notes == []


@pytest.mark.parametrize("last", ['{"seconds": 4, "proc', '{"seconds": -1, "processes": []}', "[]"])
def test_a_damaged_table_of_processes_leaves_the_one_before(tmp_path, last):
    row = {"pid": 7, "name": "caf\udcc3", "user": None, "container": None}
    row |= {"cpu": 1.5, "brief": 0, "is_new": False, "has_ended": False}
    path = tmp_path / "system.processes"
    path.write_text(f"{json.dumps({'seconds': 2, 'processes': [row]})}\n{last}\n")
    table, notes = read_processes(path)
    assert (table.seconds, table.processes[0].name, table.processes[0].cpu) == (2, "caf\ufffd", 1.5)
    assert len(notes) == 1
