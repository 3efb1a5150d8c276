"""The `fleetprof_window` fixture, which puts a test in a window of one run for the session."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from fleetprof.errors import FleetprofError
from fleetprof.pytest_labels import labels_of

if TYPE_CHECKING:
    from fleetprof.harness import Run
    from fleetprof.window import RunWindow, Window

_RUN: "pytest.StashKey[Run]" = pytest.StashKey()
_CALL: "pytest.StashKey[_Call]" = pytest.StashKey()
_CASES: "pytest.StashKey[list[object]]" = pytest.StashKey()
_IS_CALLED: "pytest.StashKey[bool]" = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("fleetprof")
    group.addoption("--fleetprof-hosts", metavar="H", help="Profile these hosts, as `run --hosts`.")
    group.addoption("--fleetprof-out", metavar="DIR", help="The folder of runs, as `run --out`.")


@pytest.fixture(scope="session")
def fleetprof_run(request: pytest.FixtureRequest) -> Iterator["Run | None"]:
    """The session's run; None without --fleetprof-hosts, and tests then run unprofiled."""
    if not (hosts := request.config.getoption("--fleetprof-hosts")):
        yield None
        return
    from fleetprof.harness import start

    with start(hosts, out=request.config.getoption("--fleetprof-out")) as run:
        request.config.stash[_RUN] = run
        yield run
    if run.summary["exit"]:
        pytest.fail(f"fleetprof: {_verdict(run)}", pytrace=False)


def _verdict(run: "Run") -> str:
    return f"{run.summary.get('status')}, {run.folder}/report.html"


@pytest.fixture
def fleetprof_window(
    fleetprof_run: "Run | None", request: pytest.FixtureRequest
) -> Iterator["Window"]:
    """A window around the test's call, named after it, with its parameters as labels."""
    if fleetprof_run is None:
        from fleetprof.window import Window

        yield Window()
        return
    item = request.node
    labels = labels_of(item, item.stash.get(_CASES, [item]))
    call = item.stash[_CALL] = _Call(fleetprof_run.window(item.originalname, **labels))
    if item.stash.get(_IS_CALLED, False):  # the test itself has asked for the fixture
        call.start()
    yield call.window
    del item.stash[_CALL]
    call.conclude("failed")  # if no report came, it was interrupted


class _Call:
    """A test's window. It is any thread's, since plug-ins run tests in tasks of their own."""

    def __init__(self, window: "RunWindow") -> None:
        from fleetprof.run.links.clock import now

        self.window, self._now = window, now

    def start(self) -> None:
        asked = self._now()
        if not self.window.id:
            self.window.open()
        self.window.block.start(asked, self._now())

    def stop(self) -> None:
        self.window.block.stop(self._now())

    def timing(self, test: Callable[..., object]) -> Callable[..., object]:
        @functools.wraps(test)
        def timed(*args: object, **fixtures: object) -> object:
            self.start()
            try:
                return test(*args, **fixtures)
            finally:
                self.stop()

        return timed

    def conclude(self, outcome: str) -> None:
        """A test that was never called gets an empty window, so that a gate still sees it fail."""
        if self.window.is_over:
            return
        if not self.window.id:
            with contextlib.suppress(FleetprofError):
                self.start()
        self.stop()
        self.window.block.is_cut = outcome == "skipped"
        self.window.block.error = None if outcome in ("passed", "skipped") else "its test failed"
        if self.window.id:
            self.window.close(self._now())


@pytest.hookimpl(hookwrapper=True)
def pytest_pycollect_makeitem() -> Generator[None, Any, None]:
    """Only here are all of a function's cases at hand, whichever of them are to run."""
    made = yield
    if made.excinfo is None and isinstance(cases := made.get_result(), list):
        for case in cases:
            case.stash[_CASES] = cases


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, Any, None]:
    item.stash[_IS_CALLED] = False  # a test may be run again
    yield


@pytest.hookimpl(specname="pytest_runtest_call", tryfirst=True)
def pytest_open_window(item: pytest.Item) -> None:
    """No wrapper, so that a window which cannot be opened fails its test in the ordinary way."""
    item.stash[_IS_CALLED] = True
    if call := item.stash.get(_CALL, None):
        call.start()


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    yield
    if call := item.stash.get(_CALL, None):
        call.stop()


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, Any, None]:
    """pytest's own way to a plain function and back would be some percent of a short test."""
    test, call = pyfuncitem.obj, pyfuncitem.stash.get(_CALL, None)
    if call and not (inspect.iscoroutinefunction(test) or inspect.isasyncgenfunction(test)):
        pyfuncitem.obj = call.timing(test)
    yield
    pyfuncitem.obj = test


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Only its report says how a test went, since `xfail` and plug-ins have a word in that."""
    report = (yield).get_result()
    if (call := item.stash.get(_CALL, None)) and (report.when == "call" or not report.passed):
        call.conclude(report.outcome)


def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    if run := config.stash.get(_RUN, None):
        terminalreporter.write_line(f"fleetprof: {_verdict(run)}")
