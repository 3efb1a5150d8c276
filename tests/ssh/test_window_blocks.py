"""A window's own length and numbers, from Python, a shell and pytest; and runs with rounds."""

import sys
import threading
import time
from decimal import Decimal

import numpy as np
import pytest

import fleetprof
from fleetprof.model.run import Recorded
from fleetprof.store.load import load_run
from tests.bed import wait_for
from tests.workers import harness

ROUND_TRIP = 0.1  # each edge then takes at least so long, however fast the machine is
ROUNDING = 1e-4


def stored(project):
    return {window.id: window for window in load_run(project.latest).windows}


def test_a_window_is_as_long_as_its_block_without_the_edges_of_those_within(project):
    project.write("hosts: node1\ncollect: none")
    project.bed.delay("node1", ROUND_TRIP)
    with harness(project) as run, run.window("suite"):
        asked = time.monotonic()
        with run.window("group"), run.window("query"):
            began = time.monotonic()
            time.sleep(0.002)
            own = time.monotonic() - began
        most = time.monotonic() - asked - 4 * ROUND_TRIP
    seconds = {one["name"]: one["seconds"] for one in run.summary["windows"]}
    assert own - ROUNDING <= seconds["query"] <= seconds["group"] <= seconds["suite"] <= most
    rows = project.query("select name, seconds from windows")
    assert {row["name"]: row["seconds"] for row in rows} == pytest.approx(seconds, abs=ROUNDING)
    suite, _, query = stored(project).values()
    assert suite.start < query.start < query.end < suite.end


def test_a_shells_window_leaves_out_the_edges_too(project):
    project.bed.delay("node1", ROUND_TRIP)
    project.run("hosts: node1\ncollect: none", "--detach")
    asked = time.monotonic()
    for task in (["begin", "--name=outer"], ["begin", "--name=inner"], ["end"], ["end"]):
        project.fleetprof(*task)
    most = time.monotonic() - asked - 4 * ROUND_TRIP
    outer, inner = project.json("collect")["windows"]
    assert 0 < inner["seconds"] < outer["seconds"] < most
    assert stored(project)["outer"].overhead > 2 * ROUND_TRIP


def test_the_wait_for_a_host_that_falls_silent_is_in_no_other_hosts_share(project, need):
    need("root")
    project.write("hosts: node[1-2]\ncollect: none")
    with harness(project) as run:
        with run.window("first"):
            pass
        project.bed.cut("node2")
        mending = threading.Timer(1, project.bed.mend, ["node2"])
        mending.start()
        with run.window("second"):
            mending.join()
    window = stored(project)["second"]
    assert window.spans["node1"][0] > stored(project)["first"].end + 1
    assert not window.unseen_by


def test_a_harness_records_its_own_numbers(project):
    project.write("hosts: node1\ncollect: none\nvars: {password: Tr0ub4dor-and-3}")
    with harness(project) as run:
        with run.window("query") as window:
            assert isinstance(window, fleetprof.Window)
            window.record("rows", 1, better="higher")
            window.record("rows", np.int64(1200), better="higher")
            window.record("server", Decimal("1.5"), unit="ms", better="lower")
            window.record("as Tr0ub4dor-and-3", np.float32(0.5), unit="Tr0ub4dor-and-3")
        with pytest.raises(fleetprof.FleetprofError, match=r"query.*rows.*is closed"):
            window.record("rows", 1, better="higher")
        with pytest.raises(fleetprof.FleetprofError, match="used before"), window:
            pass
        with pytest.raises(KeyError), run.window("failing") as window:
            window.record("hits", 0)
            raise KeyError
    windows = stored(project)
    assert windows["query"].recorded == {
        "rows": Recorded(1200, "", "higher"),
        "server": Recorded(1.5, "ms", "lower"),
        "as ***": Recorded(0.5, "***"),
    }
    assert windows["failing"].recorded == {"hits": Recorded(0)}
    assert windows["failing"].error == "it raised KeyError"
    assert "Tr0ub4dor" not in (project.latest / "controller.jsonl").read_text()


MISTAKES = [
    *((("n", one), {}, "not a finite") for one in (np.nan, np.inf, 10**400, Decimal("sNaN"))),
    *((("n", one), {}, "Give a number") for one in ("12", True, np.True_, None, 1j, [1])),
    *(((name, 1), {}, "a name is") for name in ("", " ", "a\nb", "x" * 101, 7, "\udc80")),
    (("n", 1), {"better": "more"}, "better is 'more'"),
    (("n", 1), {"better": True}, "better is True"),
    (("n", 1), {"unit": None}, "a unit is"),
    (("time", 1), {"unit": "s"}, "before with unit='ms'"),
    (("time", 1), {"unit": "ms", "better": "higher"}, "and better=None"),
]


def test_a_bad_number_is_refused_and_nothing_of_it_is_kept(project):
    project.write("hosts: node1\ncollect: none")
    with harness(project) as run:
        with run.window("first") as window:
            window.record("time", 1, unit="ms")
        with run.window("bad") as window:
            for args, options, words in MISTAKES:
                with pytest.raises(fleetprof.FleetprofError, match=f'window "bad".*{words}'):
                    window.record(*args, **options)
        with pytest.raises(fleetprof.FleetprofError, match="a window takes at most 100 names"):  # noqa: SIM117
            with run.window("wide") as window:
                for number in range(101):
                    window.record(f"n{number}", number)
        with pytest.raises(fleetprof.FleetprofError, match="a run takes at most 1,000 names"):
            for number in range(11):
                with run.window("many") as window:
                    for other in range(100):
                        window.record(f"{number}.{other}", 1)
    assert stored(project)["bad"].recorded == {}


def test_numbers_outlast_a_run_that_ends_within_their_window(project):
    project.write("hosts: node1\ncollect: none\napps: {a: 'sleep 0.5; exit 1'}")
    with harness(project) as run, run.window("cut") as window:
        window.record("rows", 3)
        wait_for(lambda: '"outcome"' in (run.folder / "controller.jsonl").read_text())
    window = stored(project)["cut"]
    assert (window.was_cut, window.recorded) == (True, {"rows": Recorded(3)})


def test_closed_windows_outlast_a_harness_that_is_killed(project):
    script = """
        import os, fleetprof
        with fleetprof.start("node1", collect="none") as run, run.window("suite"):
            with run.window("query") as window:
                window.record("rows", 3)
            os.kill(os.getpid(), 9)
    """
    project.bed.run([sys.executable, project.write(script, "bench.py")], cwd=project.folder)
    project.fleetprof("collect", exit=None)
    suite, query = stored(project).values()
    assert (suite.was_cut, query.was_cut, query.recorded) == (True, False, {"rows": Recorded(3)})
    assert 0 < query.seconds < query.spans["node1"][1] - query.spans["node1"][0]


TESTS = """
import time
import unittest

import pytest

@pytest.fixture
def slow(fleetprof_window):
    yield
    note("teardown")

@pytest.fixture
def broken(fleetprof_window):
    raise OSError

@pytest.fixture
def later(slow):
    note("setup")

def note(name):
    with open("times", "a") as file:
        print(name, time.time(), file=file)
    time.sleep(0.01)

def test_call(fleetprof_window, later, fleetprof_run):
    fleetprof_window.record("rows", 5, better="higher")
    with fleetprof_run.window("step"):
        pass

def test_late(request):
    request.getfixturevalue("fleetprof_window").record("n", 1)

@pytest.mark.usefixtures("fleetprof_window")
class TestOld(unittest.TestCase):
    def test_case(self):
        pass

def test_fails(fleetprof_window):
    assert 1 == 2

def test_no_setup(broken):
    pass

def test_skips(fleetprof_window):
    pytest.skip()

@pytest.mark.xfail(strict=True)
def test_passes_unexpectedly(fleetprof_window):
    pass
"""


def test_a_tests_window_is_its_call_and_says_how_it_went(project):
    project.write("hosts: node1\ncollect: none")
    project.write(TESTS, "test_bench.py")
    argv = [sys.executable, "-m", "pytest", "--fleetprof-hosts=cluster.yml"]
    done = project.bed.run(argv, cwd=project.folder)
    assert "2 failed, 3 passed, 1 skipped, 1 error" in done.stdout
    assert "pytest_plugin.py" not in done.stdout
    windows = stored(project)
    assert {id: (one.error, one.was_cut) for id, one in windows.items()} == {
        **dict.fromkeys(("test_call", "test_call/step", "test_late", "test_case"), (None, False)),
        **dict.fromkeys(
            ("test_fails", "test_no_setup", "test_passes_unexpectedly"), ("its test failed", False)
        ),
        "test_skips": (None, True),
    }
    lines = (project.folder / "times").read_text().splitlines()
    setup, teardown = (float(line.split()[1]) for line in lines)
    call = windows["test_call"]
    for start, end in ((call.start, call.end), call.spans["node1"]):
        assert setup < start < end < teardown + 0.005
    assert call.recorded == {"rows": Recorded(5, "", "higher")}
    assert windows["test_late"].recorded == {"n": Recorded(1)}


def test_unprofiled_the_fixture_takes_numbers_too(fleetprof_window):
    assert isinstance(fleetprof_window, fleetprof.Window)
    assert fleetprof_window.record("rows", 1, better="higher", unit="") is None


def test_a_block_with_no_windows_may_sweep_and_repeat(project):
    cluster = project.write("hosts: node1\ncollect: none\napps: {a: 'echo {{ load }}'}")
    rounds = {"sweep": {"load": [1, 20]}, "repeat": 2, "warmup": 1}
    with (
        project.bed.inside(),
        fleetprof.start(cluster, out=project.folder / "runs", **rounds) as run,
        pytest.raises(fleetprof.FleetprofError, match="takes no windows"),
        run.window("query"),
    ):
        pass
    assert (run.summary["status"], len(run.summary["windows"])) == ("ok", 6)
    assert project.text("node1", "a/repeat-2,load=20/stdout") == "20\n"


@pytest.mark.parametrize("sweep", ["load=1,2", {"load": "1,2"}, {"load": []}, {"load": 5}])
def test_a_sweep_is_a_mapping_to_lists(sweep):
    with pytest.raises(fleetprof.FleetprofError, match=r"sweep: .*Write it like"):
        fleetprof.start("local", sweep=sweep)
