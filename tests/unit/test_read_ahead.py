"""A run reads the same whether a second process parses its series, or fails to."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fleetprof.collectors.perf_stat import PerfStat
from fleetprof.collectors.system import System
from fleetprof.store import read_ahead
from fleetprof.store.load import load_run


@pytest.fixture
def folder(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "stored/format-1", tmp_path / "a run")
    (folder / "hosts/node2/work/system.jsonl").write_text("{not json\n")
    (folder / "hosts/node3/_host/system.jsonl").unlink()
    return folder


@pytest.fixture
def alone(folder):
    return load_run(folder).units


@pytest.fixture
def helpers(alone, monkeypatch):
    """Every run counts as large. Holds what was started for it."""
    started, start = [], read_ahead._start
    monkeypatch.setattr(read_ahead, "_WORTH_IT", 0)
    monkeypatch.setattr(read_ahead, "_cores", lambda: 2)
    monkeypatch.setattr(read_ahead, "_start", lambda j: started.append(start(j)) or started[-1])
    return started


def test_the_helper_reads_them_whatever_the_current_folder_holds(
    folder, alone, helpers, monkeypatch
):
    (folder / "pickle.py").write_text("raise SystemExit")
    monkeypatch.chdir(folder)
    for collector in (System, PerfStat):
        monkeypatch.setattr(collector, "read", None)
    assert load_run(folder).units == alone
    assert [helper.returncode is not None for helper in helpers] == [True]


@pytest.mark.parametrize("delivered", [0, 700, 5000])
def test_a_helper_that_dies_loses_nothing(folder, alone, helpers, monkeypatch, delivered):
    def cut(argv, popen=subprocess.Popen, **options):
        return popen(["sh", "-c", f'"$@" | head -c {delivered}', "sh", *argv], **options)

    monkeypatch.setattr(subprocess, "Popen", cut)
    assert load_run(folder).units == alone
    assert len(helpers) == 1


def test_a_helper_that_cannot_start_loses_nothing(folder, alone, helpers, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(folder / "no-python"))
    assert load_run(folder).units == alone
    assert helpers == [None]


def test_ctrl_c_ends_the_helper(folder, helpers, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(read_ahead, "_SERVE", "import time; time.sleep(600)")
    monkeypatch.setattr(read_ahead.pickle, "load", interrupt)
    with pytest.raises(KeyboardInterrupt):
        load_run(folder)
    assert [helper.returncode for helper in helpers] == [-9]


def test_a_small_run_starts_no_process(folder, alone, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    assert load_run(folder).units == alone
