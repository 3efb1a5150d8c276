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


def reading_of(folder):
    (reading,) = (
        capture.reading
        for unit in load_run(folder).units
        for capture in unit.captures
        if (unit.host, unit.app, capture.collector) == ("node2", "work", "system")
    )
    return reading


@pytest.mark.parametrize("key", ["t", "rss", "threads"])
@pytest.mark.parametrize(
    "value", [1.7e308, -1.7e308, 10**308, float("nan"), "many"], ids="{!s:.8}".format
)
def test_it_is_left_out_and_told(folder, key, value):
    path = folder / "hosts/node2/work/system.jsonl"
    samples = [
        {"t": 7655.5 + n / 2, "cpu_seconds": n / 4, "rss": 8, "threads": 1} for n in range(6)
    ]
    samples[2][key] = samples[3][key] = value
    path.write_text("".join(json.dumps(sample) + "\n" for sample in samples))
    reading = reading_of(folder)
    series = {one.metric: one.values for one in reading.series}
    assert series["app.cpu_time"] == [0.25, 0.75, 0.25]
    assert series["app.rss"] == [8, 8, 8]
    assert "system.jsonl has 2 unreadable lines, the first at line 3." in reading.notes
    assert publish(folder)["findings"][0]["host"] == "node2"
