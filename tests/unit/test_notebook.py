"""`fleetprof.load`, and the names by which it and the tasks find a run."""

import gc
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fleetprof
from fleetprof.analysis.curves import curves_of
from fleetprof.cli.cleaning import find_runs
from fleetprof.errors import UsageError
from fleetprof.model.run import AppMetric
from fleetprof.run.cleanup.finder import Found, RunFinder
from fleetprof.store.listing import listed
from fleetprof.store.query import Tables
from fleetprof.store.runs import find_run
from fleetprof.store.tables import are_current, table_path, write_tables
from tests import warm
from tests.synthetic import synthetic_sweep

CHECKOUT = Path(__file__).parents[2]
STORED = CHECKOUT / "tests/stored"
CLUSTER = """
hosts: local
vars: {load: 1}
apps:
  client:
    run: echo rate {{ load }}
    collect: []
    metrics: {rate: {pattern: 'rate (\\d+)', better: higher}}
"""
RATES = "SELECT load, value FROM scalars WHERE counted AND metric = 'rate' ORDER BY load"
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def command(folder, *arguments):
    return subprocess.run([*warm.command(), *arguments], cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "cluster.yml").write_text(CLUSTER)
    flags = ["--sweep", "load=2000,10000,500", "--repeat", "1", "--warmup", "1", "--tag", "sweep"]
    done = command(folder, "run", "--hosts", "cluster.yml", "--collect", "none", *flags)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture
def copy(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(project / "runs/latest", tmp_path / "copy")


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_the_manuals_example_gives_a_table_and_a_plot(project, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setenv("MPLBACKEND", "svg")
    code = re.search(r"```python\n(.*?)```", (CHECKOUT / "docs/data.md").read_text(), re.S)[1]
    exec(code, names := {})
    assert list(names["table"]["rate"].items()) == [(500, 500), (2000, 2000), (10000, 10000)]
    (line,) = sys.modules["matplotlib.pyplot"].gca().lines
    assert list(line.get_xdata()) == [500, 2000, 10000] and len(code.splitlines()) <= 5


def test_a_run_is_loaded_by_any_name(project, copy):
    folder = (project / "runs/latest").resolve()
    for name in ("latest", "sweep", folder.name, folder.name[-6:], folder, str(folder)):
        stored = fleetprof.load(name, out=project / "runs")
        assert (stored.id, stored.folder) == (folder.name, folder)
    assert stored.summary == json.loads((folder / "summary.json").read_text())
    for name in ("copy", "copy/", Path("copy")):
        stored = fleetprof.load(name)
        assert (stored.id, stored.summary["folder"]) == (folder.name, str(copy))


@pytest.mark.parametrize("fault", ["missing", "damaged", "behind"])
def test_what_is_derived_is_made_again_and_nothing_is_written(copy, fault):
    summary = json.loads((copy / "summary.json").read_text()) | {"folder": str(copy)}
    assert are_current(copy)
    if fault == "missing":
        shutil.rmtree(copy / "tables")
        (copy / "summary.json").unlink()
    elif fault == "damaged":
        table_path(copy, "scalars").write_text("cut")
        (copy / "summary.json").write_text("{")
    else:
        with (copy / "controller.jsonl").open("a") as log:
            log.write('{"e": "warning", "t": 1, "text": "later"}\n')
        summary["warnings"].append("later")
    before = files(copy)
    stored = fleetprof.load(copy)
    assert stored.summary == summary and not are_current(copy)
    rows = stored.sql(RATES).limit(2)
    del stored
    gc.collect()
    assert rows.fetchall() == [(500, 500), (2000, 2000)] and files(copy) == before


def test_query_mends_tables_or_does_without_where_it_cannot(copy):
    shutil.rmtree(copy / "tables")
    (copy / "tables").touch()  # even root cannot write tables now
    ask = "query", "--run", "copy", "--csv", "--sql", RATES
    expected = ["load,value", "500,500.0", "2000,2000.0", "10000,10000.0"]
    assert command(copy.parent, *ask).stdout.split() == expected
    (copy / "tables").unlink()
    assert command(copy.parent, *ask).stdout.split() == expected and are_current(copy)
    both = command(copy.parent, *ask, "--json")
    assert both.returncode == 1 and "--csv and --json" in both.stderr


def test_stale_tables_are_not_replaced_by_ones_from_damaged_files(copy):
    (copy / "controller.jsonl").write_bytes((copy / "controller.jsonl").read_bytes() + b"\n")
    next(copy.glob("hosts/local/client/repeat-1*/stdout")).unlink()
    before = files(copy / "tables")
    done = command(copy.parent, "query", "--run", "copy", "--sql", RATES)
    assert "raw files are changed or missing" in done.stderr and files(copy / "tables") == before


def test_a_copy_without_raw_files_keeps_its_tables(copy):
    shutil.rmtree(copy / "hosts")
    (copy / "controller.jsonl").unlink()
    assert len(fleetprof.load(copy).sql(RATES).fetchall()) == 3


def test_a_released_run_opens_and_warnings_point_at_the_caller():
    stored = fleetprof.load(STORED / "format-1-sweep")
    sql = "SELECT DISTINCT variant FROM scalars WHERE counted"
    variants = {one["name"] for one in stored.summary["variants"]}
    assert variants and {name for (name,) in stored.sql(sql).fetchall()} == variants
    with pytest.warns(UserWarning, match="several variants") as said:
        stored.sql("SELECT avg(value) FROM scalars WHERE counted")
    with pytest.warns(UserWarning, match="it was lost") as lost:
        fleetprof.load(STORED / "format-1-lost-host")
    assert said[0].filename == lost[0].filename == __file__


def test_errors_say_what_is_wrong(copy):
    for name, text in [("latest", "no run in runs"), ("copy/hosts", "no manifest"), (7, "as text")]:
        with pytest.raises(fleetprof.FleetprofError, match=text):
            fleetprof.load(name)
    with pytest.raises(fleetprof.FleetprofError, match=r"(?s)^sql: .*The tables are"):
        fleetprof.load(copy).sql("FROM sclars")
    (copy / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(fleetprof.FleetprofError, match="Upgrade fleetprof"):
        fleetprof.load(copy)


def test_runs_shows_sweeps_and_narrows_by_tag(project):
    assert "load=2000,10000,500" in command(project, "runs", "--tag", "sw*").stdout
    assert json.loads(command(project, "runs", "--tag", "x*", "--json").stdout) == []
    assert listed(STORED / "format-1-sweep")["sweep"] == {"factor": ["1", "3"]}
    assert listed(STORED / "format-1-overhead")["sweep"] == {}


def header(folder, id, tag=None, commit=None):
    folder.mkdir(parents=True)
    known = {"format": 2, "created": 1.0, "command": [], "imported": []}
    text = json.dumps(known | {"id": id, "tag": tag, "commit": commit})
    (folder / "manifest.json").write_text(text)
    return folder


def test_a_part_that_fits_several_runs_is_an_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out = Path("runs")
    first = header(out / "a", "20260101-000001-abcdef", "base", "1234567a")
    header(out / "b", "20260101-000002-abcdef", commit="1234567b")
    folder = header(Path("base"), "elsewhere")
    assert find_run(out, "1-abcdef") == find_run(out, "1234567a") == find_run(out, "base") == first
    assert find_run(out, "./base") == find_run(out, folder) == folder
    for part, text in [("abcdef", "fits the run"), ("1234567", "fits the commit"), ("def", "6 ch")]:
        with pytest.raises(UsageError, match=text):
            find_run(out, part)
    with pytest.raises(UsageError, match="fits the run"):
        find_runs("abcdef", "local", None, out, None)
    assert find_runs("a", "local", None, out, None).runs == {"20260101-000001-abcdef"}


def test_a_short_id_finds_a_run_that_only_hosts_know(tmp_path, monkeypatch):
    ids = ["20260101-000001-abcdef", "20260101-000002-abcdef", "20260101-000003-123456"]
    found = [Found("local", id, "", "running", False, False, []) for id in ids]
    monkeypatch.setattr(RunFinder, "visit", lambda _: (found, {}))
    assert find_runs("123456", "local", None, tmp_path, None).runs == {ids[2]}
    with pytest.raises(UsageError, match="fits the run"):
        find_runs("abcdef", "local", None, tmp_path, None)


@pytest.mark.parametrize(("how", "times"), [("sum", 3), ("max", 1), (None, 1)])
def test_metrics_has_the_pages_figures_and_the_recipe_blends_no_variants(tmp_path, how, times):
    rates = {"load=500,policy=it's é": (100,), "load=500,policy=b": (60,), "load=9,policy=b": None}
    rate = AppMetric("rate", "higher", "ops/s", over_hosts=how)
    run = synthetic_sweep(rates, rate, hosts=3, wobble=0.1, profiled=False)
    run.folder = tmp_path
    write_tables(run)
    with Tables([tmp_path]) as tables:
        rows = tables.answer("FROM metrics").rows.df()
    drawn = [
        one.value for p in curves_of(run).points for m, one in p.estimates.items() if m.unit != "s"
    ]
    assert list(rows.value) == drawn == pytest.approx([99.67 * times, 59.8 * times], rel=1e-3)
    assert list(zip(rows.load, rows.policy, strict=True)) == [(500, "it's é"), (500, "b")]
    assert (set(rows.over_hosts), set(rows.counted_rounds)) == ({how or "worst"}, {3})
    with pytest.raises(ValueError, match="duplicate"):
        rows.pivot(index="load", columns="metric", values="value")
