"""A raw file that is not as it came is named, and a copied run is still one run."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from fleetprof.analysis.compare import SAME_RUN, compare_runs
from fleetprof.report.publish import publish, summary_so_far
from fleetprof.store.load import load_run
from fleetprof.store.runs import find_run, list_runs, new_run
from fleetprof.store.sums import Flaws
from tests.queries import caveats_in, run_query

STORED = Path(__file__).parents[1] / "stored"
HARMS = {
    "cut": lambda path: path.write_text("".join(path.read_text().splitlines(True)[:6])),
    "changed": lambda path: path.write_text(path.read_text().replace("1", "2")),
    "emptied": lambda path: path.write_text(""),
    "missing": Path.unlink,
}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED / "format-1", tmp_path / "run")


@pytest.mark.parametrize("harm", HARMS)
def test_a_collectors_file(folder, harm):
    HARMS[harm](folder / "hosts/node2/work/perf-stat.csv")
    summary = summary_so_far(folder)
    collectors = summary["hosts"]["node2"]["apps"]["work"]["collectors"]
    assert (summary["status"], summary["exit"]) == ("partial", 4)
    assert (collectors["perf-stat"]["status"], collectors["perf-record"]["status"]) == (
        "damaged",
        "ok",
    )
    assert "perf-stat.csv" in collectors["perf-stat"]["notes"][0]
    known = [name for name, value in collectors["perf-stat"]["totals"].items() if value is not None]
    assert collectors["perf-stat"]["inexact"] == dict.fromkeys(known, "partial")


def test_the_tables_and_the_page_say_so_too(folder):
    HARMS["changed"](folder / "hosts/node2/work/perf-stat.csv")
    publish(folder)
    sql = "SELECT DISTINCT host, collector FROM scalars WHERE quality = 'partial' AND app = 'work'"
    assert ["node2", "perf-stat"] in run_query([folder], sql)[1]
    assert "work/perf-stat.csv" in caveats_in([folder])[0]
    assert "work/perf-stat.csv does not match" in (folder / "report.html").read_text()


@pytest.mark.parametrize("name", ["work/stdout", "work/launch.sh", "_host/checksums.txt"])
def test_any_other_file(folder, name):
    (folder / "hosts/node1" / name).unlink()
    summary = summary_so_far(folder)
    assert summary["status"] == "partial"
    assert f"node1: {name} is missing" in " ".join(summary["warnings"])
    speed = summary["hosts"]["node1"]["apps"]["work"]["metrics"]["speed"]
    assert (speed is None) == (name == "work/stdout")


@pytest.mark.parametrize("lines", [slice(0, -1), slice(1, None), slice(0, 0)])
def test_a_journal_that_lacks_lines(folder, lines):
    journal = folder / "hosts/node2/_host/journal.jsonl"
    journal.write_text("".join(journal.read_text().splitlines(True)[lines]))
    summary = summary_so_far(folder)
    assert summary["status"] == "partial" and "journal.jsonl" in " ".join(summary["warnings"])


def test_names_that_the_list_escapes(tmp_path):
    (tmp_path / "_host").mkdir()
    (tmp_path / "a\nb\\n").write_text("x")
    line = f"\\{hashlib.sha256(b'x').hexdigest()}  a\\nb\\\\n\n"
    (tmp_path / "_host/checksums.txt").write_text(line + line.replace("a\\nb", "c\\nd"))
    (flaws := Flaws()).check(tmp_path, {})
    assert flaws.found == {"c\nd\\n": "is missing"}


@pytest.mark.parametrize("has_original", [True, False])
def test_latest_is_the_newest_run_after_it_became_a_folder(tmp_path, has_original):
    manifest = json.loads((STORED / "format-1/manifest.json").read_text())
    copy = shutil.copytree(STORED / "format-1", tmp_path / "latest")
    old = shutil.copytree(copy, tmp_path / manifest["id"]) if has_original else copy
    assert list_runs(tmp_path) == [find_run(tmp_path, "latest")] == [old]
    assert find_run(tmp_path, manifest["id"]) == old
    new = new_run(tmp_path)
    later = {"id": new.name, "created": manifest["created"] + 1}
    (new / "manifest.json").write_text(json.dumps(manifest | later))
    assert find_run(tmp_path, "latest") == (tmp_path / "latest").resolve() == new
    assert list_runs(tmp_path) == [tmp_path / manifest["id"], new]


def test_a_run_and_its_copy_count_once(folder):
    publish(folder)
    copy = shutil.copytree(folder, folder.with_name("copy"))
    sql = "SELECT count(*) FROM scalars"
    assert run_query([folder, copy], sql) == run_query([folder], sql)
    assert SAME_RUN in compare_runs(load_run(folder), load_run(copy)).notes


def test_a_large_file_is_checked_where_a_figure_rests_on_it_and_by_the_report(folder, monkeypatch):
    monkeypatch.setattr("fleetprof.store.sums.LARGE", 1)
    for name in ("launch.sh", "perf-stat.csv", "stdout"):
        with (folder / "hosts/node2/work" / name).open("a") as file:
            file.write("\n")
    summary = summary_so_far(folder)
    app = summary["hosts"]["node2"]["apps"]["work"]
    assert (app["collectors"]["perf-stat"]["status"], app["metrics"]["speed"]) == ("damaged", None)
    assert "launch.sh" not in " ".join(summary["warnings"])
    assert "work/launch.sh does not match" in " ".join(publish(folder)["warnings"])


def test_a_run_with_no_controller_may_still_be_going():
    summary = summary_so_far(STORED / "format-1-uncollected")
    assert "may still be running" in summary["warnings"][0]
