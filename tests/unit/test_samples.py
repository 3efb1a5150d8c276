"""A sample that nothing could have measured costs its own line, and no more."""

import json
import shutil
from pathlib import Path

import pytest

from fleetprof.report.publish import publish
from fleetprof.store.load import load_run


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "stored/format-1", tmp_path / "run")


def reading_of(folder, app="work"):
    (reading,) = (
        capture.reading
        for unit in load_run(folder).units
        for capture in unit.captures
        if (unit.host, unit.app, capture.collector) == ("node2", app, "system")
    )
    return reading


def write(path, samples):
    path.write_text("".join(json.dumps(sample) + "\n" for sample in samples))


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
