"""Standard output that is closed early, is full, or lacks a letter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

FLEETPROF = Path(sys.executable).with_name("fleetprof")


def fleetprof(folder, *args, env=(), stdout=subprocess.PIPE):
    how = {"cwd": folder, "env": os.environ | dict(env), "text": True, "stderr": subprocess.PIPE}
    return subprocess.run([FLEETPROF, *args], stdout=stdout, **how)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A base, then a run whose metric is far worse."""
    folder = tmp_path_factory.mktemp("output")
    (folder / "c.yml").write_text(
        "hosts: local\ncollect: none\napps: {a: {collect: none, run: 'echo {{ n }}$((RANDOM % 9))',"
        " metrics: {lag: {pattern: '(\\d+)', better: lower}}}}"
    )
    for flags in (["--var=n=10", "--tag=base"], ["--var=n=90"]):
        done = fleetprof(folder, "run", "--hosts=c.yml", "--repeat=4", *flags)
        assert done.returncode == 0, done.stderr
    return folder


def test_a_closed_output_is_no_error(runs):
    assert subprocess.run(["sh", "-c", '"$0" runs >&-', FLEETPROF], cwd=runs).returncode == 0


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_reader_that_stops_early_does_not_pass_the_gate(runs, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        gate = ["compare", "--base=base", "--fail-above=5%"]
        done = fleetprof(runs, *gate, env={"PYTHONUNBUFFERED": unbuffered}, stdout=pipe)
    assert done.returncode == 6 and done.stderr.strip().startswith("The gate failed: ")


@pytest.mark.parametrize(
    "args",
    [
        ["run", "--hosts=local", "--collect=none", "--out=more", "--json", "--", "true"],
        ["query", "--sql=select 1"],
        ["export", "--format=csv", "--to=-"],
        ["compare", "--base=base", "--json"],
        ["report"],
    ],
    ids=lambda args: args[0],
)
def test_output_on_a_full_disk_is_no_success(runs, args):
    with open("/dev/full", "w") as full:
        done = fleetprof(runs, *args, stdout=full)
    assert done.returncode == 4
    assert "standard output is cut short: No space left" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "args", [["query", "--sql=select chr(233)"], ["run", "--hosts=accent.yml", "--dry"]]
)
def test_a_letter_that_the_locale_lacks_is_escaped(runs, args):
    (runs / "accent.yml").write_text("hosts: local\napps: {a: echo é}", "utf-8")
    ascii = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = fleetprof(runs, *args, env=ascii)
    assert (done.returncode, "\\xe9" in done.stdout) == (0, True), done.stderr
