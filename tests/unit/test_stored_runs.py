"""A run that a release stored opens, whole, in this one. Never regenerate these folders."""

import json
import shutil
from pathlib import Path

import pytest

from fleetprof.errors import UsageError
from fleetprof.report.publish import publish
from fleetprof.store.manifest import FORMAT

STORED = Path(__file__).parents[1] / "stored"
# Rules may get better; what was measured may not change.
MEASURED = ("id", "tag", "status", "exit", "start_skew_ms", "hosts", "windows", "hottest")


def holds(now, then):
    """Fields may be added, and notes reworded."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], then[key]) for key in then.keys() - {"notes"})
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == (pytest.approx(then, rel=1e-4) if isinstance(then, float) else then)


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_it_gives_the_summary_that_it_gave(format, tmp_path):
    folder = shutil.copytree(STORED / f"format-{format}", tmp_path / "run")
    then = json.loads((folder / "summary.json").read_text())
    now = json.loads(json.dumps(publish(folder)))
    assert [key for key in MEASURED if not holds(now[key], then[key])] == []
    assert (now["findings"][0]["host"], now["findings"][0]["function"]) == ("node2", "heavy")
    assert len(list(folder.glob("tables/*.parquet"))) == 4


def test_a_damaged_file_costs_only_itself(tmp_path):
    folder = shutil.copytree(STORED / "format-1", tmp_path / "run")
    (folder / "hosts/node1/work/perf-record.stacks").write_bytes(b"\xff" * 100)
    summary = publish(folder)
    collectors = summary["hosts"]["node1"]["apps"]["work"]["collectors"]
    assert (summary["status"], collectors["perf-record"]["status"]) == ("partial", "damaged")
    assert collectors["perf-stat"]["status"] == "ok"


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(UsageError, match="Upgrade fleetprof"):
        publish(tmp_path)
