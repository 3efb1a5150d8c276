"""Which of a run's shipped files is the source of a frame."""

import pytest

from fleetprof.model.profiles import Frame
from fleetprof.model.run import StoredRun
from fleetprof.store.shipped_source import ShippedSource
from tests.lined import ship

SHIPPED = {
    "web/main.py": "def serve():\r\n\x0c    pass\r\n",
    "web/pkg/util.py": "def crunch(): pass",
    "web/tools/random.py": "def pick(): pass",
    "load/main.py": "def serve(): 'another'",
    "sweep/v1/app.py": "def work(): 1",
    "sweep/v2/app.py": "def work(): 2",
}
ON_HOST = "/var/tmp/fleetprof-r1-node1/work"


@pytest.fixture
def run(tmp_path):
    ship(tmp_path, SHIPPED)
    return StoredRun("r1", tmp_path, 0)


def lines_of(run, app, function, file, line=1):
    text = ShippedSource(run).of(Frame(function, file=file, line=line), app)
    return text and text.lines


@pytest.mark.parametrize(
    ("app", "function", "file", "wanted"),
    [
        ("web", "serve (main.py)", "main.py", ["def serve():", "\x0c    pass"]),
        ("load", "<module>", "./main.py", ["def serve(): 'another'"]),
        ("web", "crunch", "util.py", ["def crunch(): pass"]),
        (None, "f", f"file://{ON_HOST}/web/pkg/util.py", ["def crunch(): pass"]),
        ("web", "f", f"{ON_HOST}/web/task-3.1/pkg/util.py", ["def crunch(): pass"]),
        ("web", "crunch", f"{ON_HOST}/web/util.py", None),  # one that the app wrote
        ("web", "main.f", "/home/me/web/pkg/util.py", ["def crunch(): pass"]),
        ("web", "shuffle", "random.py", None),  # the standard library's
        ("web", "crunch", "/usr/lib/python3/pkg/util.py", None),
        ("web", "crunch", "other/pkg/util.py", None),
        ("web", "crunch", "/var/tmp/fleetprof-r0-node1/work/web/pkg/util.py", None),
        ("attached", "serve", "main.py", None),
        (None, "serve", "main.py", None),
        ("sweep", "work", "app.py", None),
        ("sweep", "work", f"{ON_HOST}/sweep@2/app.py", None),
    ],
)
def test_a_file_is_taken_only_when_there_is_no_doubt(run, app, function, file, wanted):
    assert lines_of(run, app, function, file) == wanted


def test_only_an_unchanged_copy_in_the_run_is_read(run, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "util.py"
    outside.write_text(SHIPPED["web/pkg/util.py"])
    assert lines_of(run, "web", "crunch", str(outside)) is None
    assert lines_of(run, "web", "crunch", "pkg/util.py", line=2) is None
    (copy := run.folder / "experiment/files/web/pkg/util.py").write_text("def crunch(): edited")
    assert lines_of(run, "web", "crunch", "pkg/util.py") is None
    copy.unlink()
    copy.symlink_to(outside)
    assert lines_of(run, "web", "crunch", "pkg/util.py") is None
    (run.folder / "experiment.json").write_text("{")
    assert lines_of(run, "web", "serve", "main.py") is None
