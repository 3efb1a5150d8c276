"""The labels that a test's parameters give its window."""

import subprocess
import sys

TESTS = """
import contextlib, enum, pathlib, types
import pytest
from fleetprof.window import Window

@pytest.fixture(scope="session")
def fleetprof_run():
    def window(name, /, **labels):
        print("\\nWINDOW", name, *(f"{k}={v}" for k, v in sorted(labels.items())))
        pytest.skip()
    return types.SimpleNamespace(window=window)

@pytest.mark.parametrize("i", range(2))
@pytest.mark.parametrize("q", [pytest.param({"t": 1}, id="a-b"), {"t": 2}, None])
def test_ids(fleetprof_window, q, i): pass

@pytest.mark.parametrize("i", range(2))
@pytest.mark.parametrize("q", [{"password": "hunter2"}, object(), pathlib.Path("hunter2")], ids=str)
def test_reprs(fleetprof_window, q, i): pass

@pytest.mark.parametrize("q, i", [({"t": t}, i) for t in (1, 2) for i in range(2)])
def test_together(fleetprof_window, q, i): pass

@pytest.fixture(params=[enum.Enum("Mode", "A").A, b"hunter2"])
def mode(request): pass

def test_fixture(fleetprof_window, mode): pass
"""


def windows(folder, *arguments):
    (folder / "test_x.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-s", *arguments]
    lines = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout.splitlines()
    return sorted(line.removeprefix("WINDOW test_") for line in lines if line.startswith("WINDOW"))


def test_cases_stay_apart_and_repeats_together(tmp_path):
    cases = {"ids": "a-b q1 None", "reprs": "q0 q1 q2", "together": "q0 q2"}
    wanted = [f"{t} i={i} q={q}" for t, own in cases.items() for q in own.split() for i in (0, 1)]
    assert windows(tmp_path) == sorted([*wanted, "fixture mode=Mode.A", "fixture mode=mode1"])


def test_a_case_that_runs_alone_keeps_its_label(tmp_path):
    assert windows(tmp_path, "test_x.py::test_together[q3-1]") == ["together i=1 q=q2"]
