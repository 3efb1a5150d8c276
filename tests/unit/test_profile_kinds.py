"""Only CPU time is taken for CPU time; every other profile is kept, under its own name."""

import shutil
import subprocess
from pathlib import Path

import pytest

from fleetprof.analysis.compare import compare_runs
from fleetprof.analysis.cpu_time import hottest
from fleetprof.analysis.rules import find
from fleetprof.errors import UsageError
from fleetprof.exports import export, select
from fleetprof.model.readings import Reading
from fleetprof.model.run import Capture
from fleetprof.store.tables import write_tables
from tests import warm
from tests.queries import run_query
from tests.stored.digest import read_pprof
from tests.synthetic import add_waits, profile_from, synthetic_run, unit_of


def slow_run(folder, waits=None):
    run = synthetic_run(3, seconds=0.5, rounds=3, slow={"node2": {"compute_flux": 3}})
    run.folder = folder
    if waits:
        add_waits(run, first=waits == "first")
    return run


def cpu_views(run):
    write_tables(run)
    export(select(run), "pprof", run.folder / "cpu.pb.gz")
    sql = "SELECT function, round(sum(seconds), 6) FROM stacks GROUP BY 1 ORDER BY 1"
    return {
        "hottest": hottest(run),
        "findings": find(run),
        "compare": compare_runs(slow_run(run.folder), run).functions,
        "changes": compare_runs(run, run).changes,
        "table": run_query([run.folder], sql),
        "pprof": read_pprof(run.folder / "cpu.pb.gz"),
    }


@pytest.mark.parametrize("order", ["first", "last"])
def test_blocked_time_changes_no_figure_of_cpu_time(tmp_path, order):
    plain = cpu_views(slow_run(tmp_path / "plain"))
    assert plain["findings"][0].function == "compute_flux"
    assert "node1 solver cpu nanoseconds" in plain["pprof"]
    assert cpu_views(slow_run(tmp_path / "both", order)) == plain


@pytest.mark.parametrize("order", ["first", "last"])
def test_an_export_names_what_it_leaves_out_and_can_take_that_instead(tmp_path, order):
    run, path = slow_run(tmp_path, order), tmp_path / "out"
    assert export(select(run), "folded", path) == [
        "node[1-3]: of solver, perf-record is exported and not offcpu. "
        "Choose with --collector offcpu."
    ]
    assert export(select(run, host="node1", collector="offcpu"), "pprof", path) == []
    assert read_pprof(path) == {
        "node1 solver waits nanoseconds": {"read_socket": 3 * 30e9},
        "node1 solver samples count": {"read_socket": 27},
    }


def test_blocked_time_is_not_added_to_another_hosts_cpu_time(tmp_path):
    run, path = synthetic_run(2, seconds=0.1), tmp_path / "out"
    add_waits(run, first=True)
    del unit_of(run, "node1").captures[1:], unit_of(run, "node2").captures[0]
    (note,) = export(select(run), "folded", path)
    assert note.startswith("node1: a profile of waits cannot be added")
    assert "read_socket" not in path.read_text()


def test_an_apps_blocked_time_does_not_hide_its_hosts_cpu_time(tmp_path):
    run = synthetic_run(1, profiled=False)
    add_waits(run)
    whole = Capture("perf-record", Reading(profiles=[profile_from(run.stacks, {"a;f": 2})]))
    unit_of(run, "node1", None).captures.append(whole)
    assert [(hot.function, hot.seconds) for hot in hottest(run)] == [("f", 2)]
    export(select(run), "folded", tmp_path / "out")
    assert (tmp_path / "out").read_text() == "a;f 2\n"


def test_a_second_event_is_exported_by_name_and_adds_no_seconds(tmp_path):
    run, path = synthetic_run(1, profiled=False), tmp_path / "out"
    run.folder = tmp_path
    events = [("page-faults", None), ("cpu-clock", 1.0), ("cycles", 1.0)]
    profiles = [profile_from(run.stacks, {f"a;{name}": 2}, name, each) for name, each in events]
    unit_of(run, "node1").captures.append(Capture("perf-record", Reading(profiles=profiles)))
    (note,) = export(select(run), "folded", path)
    assert path.read_text() == "a;cpu-clock 2\n" and "--collector perf-record:page-faults" in note
    export(select(run, collector="perf-record:page-faults"), "folded", path)
    assert path.read_text() == "a;page-faults 2\n"
    write_tables(run)
    assert run_query([tmp_path], "SELECT count(*), sum(seconds) FROM stacks")[1] == [[3, 2]]


def test_an_unknown_collector_is_refused_with_the_known_ones(tmp_path):
    run = slow_run(tmp_path, "last")
    with pytest.raises(UsageError, match=r'from "vtune"\. Use perf-record, offcpu\.'):
        export(select(run, collector="vtune"), "folded", tmp_path / "out")
    with pytest.raises(UsageError, match="does not apply to csv"):
        export(select(run, collector="offcpu"), "csv", tmp_path / "out")


def test_python_stacks_beside_perfs_are_exported_from_the_command_line(tmp_path):
    stored = Path(__file__).parents[1] / "stored/format-1-collectors"
    command = [*warm.command(), "export", "--format=folded", "--to=-"]
    command += ["--run", shutil.copytree(stored, tmp_path / "run"), "--app=python"]
    default, chosen = (
        subprocess.run([*command, *flags], capture_output=True, text=True, check=True)
        for flags in ([], ["--collector=perf-record"])
    )
    assert "spin.py" in default.stdout and "--collector perf-record" in default.stderr
    assert "[python3.11]" in chosen.stdout and "spin.py" not in chosen.stdout and not chosen.stderr
