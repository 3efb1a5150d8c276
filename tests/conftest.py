"""Fixtures that all tests share. With CI=true, a test that would skip fails."""

import os
import shutil

import pytest

from tests import warm
from tests.bed import TOOLS, Bed, Unavailable, has_namespaces
from tests.bed.machine import SYSTEM_PATH
from tests.project import Project, compile_program

# Tests read plain, unwrapped text. Importing readline, as pytest does, sets the last two.
for name in ("FORCE_COLOR", "COLUMNS", "LINES"):
    os.environ.pop(name, None)
    os.unsetenv(name)

# Distributions set it, and no test may ask their servers.
os.environ.pop("DEBUGINFOD_URLS", None)

warm.USUAL_ENV.update(os.environ)


def _need(*names: str) -> str | None:
    found = None
    for name in names:
        if name == "root":
            if not has_namespaces():
                pytest.skip("needs root, with the right to make namespaces")
        elif not (found := shutil.which(name) or shutil.which(name, path=SYSTEM_PATH)):
            pytest.skip(f"needs {name}, which scripts/test installs where it may")
    return found


@pytest.fixture(scope="session")
def need():
    """`need("root", "perf")` skips unless all are there, and returns the last program's path."""
    return _need


@pytest.fixture(scope="session")
def python36() -> str:
    """The oldest Python that a host may have. A bed's hosts see it at the same path."""
    return _need(str(TOOLS / "py36/bin/python3.6"))


@pytest.fixture(scope="session")
def shared_bed():
    """The bed behind `bed`, for fixtures of a wider scope than one test."""
    with Bed(3, command=warm.command()) as bed:
        yield bed


@pytest.fixture
def bed(shared_bed):
    """Three SSH hosts. The test must leave no process on them; all else is reset after it."""
    yield shared_bed
    left = shared_bed.leftovers()
    shared_bed.reset()
    assert not left, f"the test left processes running: {left}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    if call.excinfo and call.excinfo.errisinstance(Unavailable):
        skip = pytest.CallInfo.from_call(lambda: pytest.skip(str(call.excinfo.value)), call.when)
        call.excinfo = skip.excinfo
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _forbid_skip((yield))


def _forbid_skip(report):
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"With CI=true no test may skip. {report.longrepr[2]}"
    return report


@pytest.fixture
def project(bed, tmp_path):
    return Project(bed, tmp_path)


@pytest.fixture(scope="session")
def built_split(tmp_path_factory):
    return compile_program("split", tmp_path_factory.mktemp("programs"), _need("cc"))


@pytest.fixture
def split(built_split, tmp_path):
    """tests/programs/split.c, built, in the test's folder."""
    return shutil.copy(built_split, tmp_path)
