"""`import`, `query` and `export`, as a user types them."""

import csv
import json
import subprocess

import pytest

from tests import warm

SCRIPT = "app 7 50.000000: 10 cpu-clock:\n\t4f work+0x1 (/app)\n\t5f main+0x1 (/app)\n\n" * 3
STAT = "30;;cycles;5;100.00;;\n<not supported>;;branches;0;100.00;;\n"
SWEEP = """
hosts: local
vars: {n: 1}
apps:
  load:
    run: echo rate {{ n }}00
    metrics: {rate: {pattern: 'rate (\\d+)', better: higher}}
"""


@pytest.fixture
def fleetprof(tmp_path):
    (tmp_path / "stat.csv").write_text(STAT)

    def run(*arguments, stdin="", code=0):
        command = [*warm.command(), *arguments]
        result = subprocess.run(command, cwd=tmp_path, input=stdin, capture_output=True, text=True)
        assert result.returncode == code, result.stderr
        return result.stderr if code == 1 else result.stdout

    return run


def test_files_are_imported_queried_and_exported(fleetprof):
    files = ["--file", "-", "--file", "stat.csv"]
    summary = fleetprof("import", *files, "--host", "n1", "--tag", "first", "--json", stdin=SCRIPT)
    assert list(json.loads(summary)["hosts"]) == ["n1"]
    fleetprof("import", "--file", "stat.csv")

    sql = "SELECT host, metric, value FROM scalars ORDER BY ALL"
    assert json.loads(fleetprof("query", "--run", "first", "--sql", sql, "--json")) == [
        {"host": "n1", "metric": "branches", "value": None},
        {"host": "n1", "metric": "cycles", "value": 30},
    ]
    sql = "SELECT count(DISTINCT run) AS runs FROM scalars"
    assert fleetprof("query", "--run", "all", "--sql", sql).split() == ["runs", "2"]
    folded = fleetprof("export", "--run", "first", "--format", "folded", "--to", "-")
    assert folded == "app;main;work 30\n"


def test_a_refused_file_leaves_no_run_and_a_damaged_one_a_partial_run(fleetprof, tmp_path):
    assert fleetprof("import", "--file", "-", stdin="hello\n", code=1).startswith("-: is in an")
    assert list((tmp_path / "runs").iterdir()) == []
    summary = fleetprof("import", "--file", "-", "--json", stdin=SCRIPT[:-12], code=4)
    assert json.loads(summary)["status"] == "partial"


def test_wrong_flags_are_named(fleetprof):
    assert fleetprof("query", code=1).startswith("--sql: is missing")
    assert "folded, speedscope" in fleetprof("export", "--format", "svg", "--to", "x", code=1)


def test_a_sweep_is_summarised_queried_and_exported_by_variant(fleetprof, tmp_path):
    (tmp_path / "cluster.yml").write_text(SWEEP)
    flags = ["--hosts", "cluster.yml", "--collect", "none", "--sweep", "n=1,16", "--warmup", "1"]
    summary = json.loads(fleetprof("run", *flags, "--json"))
    rates = {one["labels"]["n"]: one["apps"]["load"]["metrics"] for one in summary["variants"]}
    assert rates == {"1": {"rate": 100}, "16": {"rate": 1600}}
    sql = """SELECT variant, value FROM scalars JOIN windows USING (run, window)
        WHERE counted AND metric = 'rate' ORDER BY value"""
    assert fleetprof("query", "--sql", sql).split()[2:] == ["n=1", "100", "n=16", "1600"]
    text = fleetprof("export", "--format", "csv", "--variant", "n=16", "--to", "-")
    rows = (row for row in csv.DictReader(text.splitlines()) if row["table"] == "scalars")
    assert [row["value"] for row in rows if row["metric"] == "rate"] == ["1600.0"]
