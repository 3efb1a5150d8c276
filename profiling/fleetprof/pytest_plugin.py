"""The `fleetprof_window` fixture, which puts a test in a window of one run for the session."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from fleetprof.harness import Run

_RUN: "pytest.StashKey[Run]" = pytest.StashKey()
_OUTCOME: "pytest.StashKey[str]" = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("fleetprof")
    group.addoption("--fleetprof-hosts", metavar="H", help="Profile these hosts, as `run --hosts`.")
    group.addoption("--fleetprof-out", metavar="DIR", default="runs", help="The folder of runs.")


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
def fleetprof_window(fleetprof_run: "Run | None", request: pytest.FixtureRequest) -> Iterator[None]:
    """A window named after the test, with its plain parameters as labels."""
    if fleetprof_run is None:
        yield
        return
    from fleetprof.harness import Failed, Skipped

    given = getattr(getattr(request.node, "callspec", None), "params", {})
    labels = {key: value for key, value in given.items() if isinstance(value, str | int | float)}
    with fleetprof_run.window(request.node.originalname, **labels):
        yield
        outcome = request.node.stash.get(_OUTCOME, "failed")
        if outcome != "passed":
            raise Skipped if outcome == "skipped" else Failed("its test failed")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """A fixture is not told how its test went."""
    report = (yield).get_result()
    if report.when == "call" or not report.passed:
        item.stash[_OUTCOME] = report.outcome


def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    if run := config.stash.get(_RUN, None):
        terminalreporter.write_line(f"fleetprof: {_verdict(run)}")
