"""Wall time in the summary, the tables and the exports: all of them add up to the same."""

import csv
import json
import subprocess
from itertools import pairwise

import pytest
from pytest import approx

from fleetprof.errors import UsageError
from fleetprof.exports import export, select
from fleetprof.formats.folded import folded
from fleetprof.model.run import Window
from fleetprof.model.wall_profiles import LEAST_PROFILED, time_profiles
from fleetprof.model.wall_time import Activity, Stretch, Thread, WallTime
from fleetprof.report.summary import summarise
from fleetprof.store.tables import table_path, write_tables
from tests.queries import run_query
from tests.synthetic import START, add_waits, profile_from, synthetic_run
from tests.synthetic_waits import add, blocked, empty_run, queued, runs
from tests.unit.test_exports import trace_of

ODD = "=/data/a;b'\"\n"
LOAD = {
    runs("main;parse"): 1.1,
    queued("quota"): 0.1,
    blocked("lock", "main;append_row;flock", target="/data/log"): 2.4,
    blocked("disk", target=ODD): 0.4,
}
STACKS = {
    "load;main;append_row;flock;[lock /data/log]": 2.4,
    "load;[queued: quota]": 0.1,
    "load;[disk =/data/a:b'\" ]": 0.4,
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = empty_run(2)
    run.folder = tmp_path_factory.mktemp("run")
    for host in run.hosts:
        add(run, host, "load", {"main": LOAD})
    run.windows = [
        Window("all", "all", START + 0.1, START + 3.1),
        Window("all/q", "q", START + 1.05, START + 1.15, parent="all"),  # within one slice
    ]
    write_tables(run)
    return run


def rows(run, sql):
    return run_query([run.folder], sql)[1]


def weights(run, path, **choice):
    notes = export(select(run, **choice), "folded", path)
    lines = (line.rsplit(" ", 1) for line in path.read_text().splitlines())
    return {stack: int(weight) / 1e9 for stack, weight in lines}, notes


def test_the_summary_has_thread_seconds_of_a_mean_round_that_counts():
    run = empty_run(1)
    for name, lock in {"warm": 9, "r1": 1, "r2": 3}.items():
        plan = {runs("main"): 1, queued(): 0.5, blocked("lock"): lock}
        add(run, "node1", "load", {"main": plan}, round=name)
        how = {"is_round": True, "warmup": name == "warm"}
        run.windows.append(Window(name, "round", START, START + 11, **how))
    host = summarise(run, (), (), None)["hosts"]["node1"]
    assert host["apps"]["load"]["time"] == {"running": 1, "queued": 0.5, "blocked": {"lock": 2}}
    assert host["time"] is None


def test_a_run_without_waits_has_no_time_and_an_empty_table(tmp_path):
    run = synthetic_run(1, seconds=0.1)
    run.folder = tmp_path
    add_waits(run)  # a plug-in's, which has no causes
    assert summarise(run, (), (), None)["hosts"]["node1"]["apps"]["solver"]["time"] is None
    write_tables(run)
    described = rows(run, "DESCRIBE waits")
    assert rows(run, "FROM waits") == []
    table_path(tmp_path, "waits").unlink()  # as in a copy of only the tables of a format-1 run
    assert (rows(run, "FROM waits"), rows(run, "DESCRIBE waits")) == ([], described)


def test_the_table_has_the_promised_columns_and_spells_stacks_as_stacks_does(run):
    promised = "run host app window time process pid thread cause target stack function seconds"
    names, _ = run_query([run.folder], f"FROM '{table_path(run.folder, 'waits')}'")
    assert names == [*promised.split(), "rank", "task"]
    sql = """SELECT process, pid, thread, cause, target, stack, function, round(sum(seconds), 5)
        FROM waits WHERE host = 'node1' GROUP BY ALL ORDER BY cause"""
    assert rows(run, sql) == [
        ["load", 100, "main", "disk", ODD, "load", None, 0.4],
        ["load", 100, "main", "lock", "/data/log", "load;main;append_row;flock", "flock", 2.4],
        ["load", 100, "main", "quota", None, "load", None, 0.1],
    ]
    assert rows(run, "SELECT sum(seconds) FROM stacks") == [[approx(2.2)]]


def test_rows_that_straddle_windows_are_shared_out(run):
    sql = (
        "SELECT window, sum(seconds) FROM waits WHERE host = 'node2' AND cause = 'lock' GROUP BY 1"
    )
    assert dict(rows(run, sql)) == approx({"all": 1.74, "all/q": 0.06, None: 0.6}, abs=1e-5)


def test_a_long_wait_is_shared_out_over_its_seconds(tmp_path):
    run = empty_run(1)
    run.folder = tmp_path
    asleep = Stretch(START, START + 3, Thread(1, 1, "a", "a"), Activity("blocked", "sleep"), 3.0)
    execution = add(run, "node1", "load", {"main": LOAD})
    execution.captures[-1].reading.wall_time = WallTime.of(run.stacks, [asleep])
    write_tables(run)
    sql = f"SELECT time - {START}, seconds FROM waits ORDER BY 1"
    assert rows(run, sql) == [[0, 1], [1, 1], [2, 1]]


def test_in_one_csv_file_seconds_stay_cpu_time(run, tmp_path):
    export(select(run, host="node1"), "csv", tmp_path / "all.csv")
    with (tmp_path / "all.csv").open(newline="") as file:
        found = list(csv.DictReader(file))
    sums = [sum(float(row[name] or 0) for row in found) for name in ("seconds", "waited")]
    assert sums == approx([1.1, 2.9])
    assert f"'{ODD}" in {row["target"] for row in found}


def test_folded_has_whole_nanoseconds_of_each_kind(run, tmp_path):
    path = tmp_path / "out"
    assert weights(run, path, host="node1", kind="waits") == (approx(STACKS), [])
    assert weights(run, path, host="node1", collector="waits") == (approx(STACKS), [])
    wall = STACKS | {"load;main;parse": 1.1}
    assert weights(run, path, host="node1", kind="wall") == (approx(wall), [])
    within, _ = weights(run, path, kind="wall", window="all")
    assert sum(within.values()) == approx(2 * 3.0)
    export(select(run), "folded", path)
    assert path.read_text() == "load;main;parse 2.2\n"


@pytest.mark.parametrize(("kind", "seconds"), [("waits", 5.8), ("wall", 8.0)])
def test_viewers_get_their_own_units(run, tmp_path, need, kind, seconds):
    path, selection = tmp_path / "out", select(run, kind=kind)
    export(selection, "pprof", path)
    command = [need("go"), "tool", "pprof", "-top", path]
    top = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert f"Type: {kind}" in top and "[lock /data/log]" in top
    assert f"of {seconds:g}s total" in top or f"of {seconds * 1000:g}ms total" in top
    export(selection, "speedscope", path)
    whole = json.loads(path.read_text())["profiles"][0]
    assert (whole["unit"], whole["endValue"]) == ("nanoseconds", approx(seconds * 1e9))
    export(selection, "perfetto", path)
    areas = {
        key: sum((end - start) * one.double_counter_value for (start, one), (end, _) in pairwise(s))
        for key, s in trace_of(path).items()
        if key[1].startswith("load ")
    }
    assert areas["node1", "load blocked: lock"] == approx(2.4, abs=1e-3)
    assert sum(areas.values()) == approx(seconds, abs=1e-3)


def wall_with(samples):
    """Of a second's running, with these seconds in its CPU profile."""
    run = empty_run(1)
    execution = add(run, "node1", "load", {"main": {runs("main"): 1, blocked("sleep"): 1}})
    profiles = [profile_from(run.stacks, samples, "cpu-clock", 1.0)] if samples else []
    execution.captures[0].reading.profiles = profiles
    (profile,) = time_profiles("wall", execution)
    found = {}
    for stack, weight in zip(folded(run.stacks, profile.stack), profile.weight, strict=True):
        found[stack] = found.get(stack, 0) + weight
    assert found.pop("load;[sleep]") == approx(1)
    return found


def test_samples_only_share_out_the_running_time_that_the_kernel_counted():
    assert wall_with({"load;f": 0.9, "load;g": 0.3}) == approx({"load;f": 0.75, "load;g": 0.25})
    assert wall_with({"renamed;f": 1.1}) == approx({"renamed;f": 1})
    assert wall_with({}) == approx({"load;[running]": 1})


def test_a_profile_that_missed_much_is_not_stretched():
    assert wall_with({"load;f": LEAST_PROFILED + 0.01}) == approx({"load;f": 1})
    seen = LEAST_PROFILED - 0.01
    assert wall_with({"load;f": seen}) == approx({"load;f": seen, "load;[running]": 1 - seen})


def test_a_plug_ins_waits_are_taken_by_name_or_where_there_are_no_others(tmp_path):
    run, path = empty_run(2), tmp_path / "out"
    add(run, "node1", "load", {"main": LOAD})
    del add(run, "node2", "load", {"main": LOAD}).captures[-1]
    _, notes = weights(run, path, kind="waits")
    assert notes == ["node2: load is left out where it has no record of waits."]
    add_waits(run)
    found, (note,) = weights(run, path, kind="waits")
    assert found == approx(STACKS | {"solver;main;read_socket": 30})
    assert note.startswith("node1: of load, waits is exported and not offcpu.")
    assert weights(run, path, kind="waits", collector="offcpu")[0] == {
        "solver;main;read_socket": 60
    }


@pytest.mark.parametrize("format", ["folded", "speedscope", "pprof", "perfetto"])
def test_a_run_without_waits_is_refused_with_the_fix(tmp_path, format):
    with pytest.raises(UsageError, match=r"--kind wall: .* has no waits\. To record them"):
        export(select(synthetic_run(1, seconds=0.1), kind="wall"), format, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_kind_that_cannot_be_is_refused(run, tmp_path):
    with pytest.raises(UsageError, match=r'"idle" is unknown\. Use one of cpu, waits, wall'):
        select(run, kind="idle")
    with pytest.raises(UsageError, match="does not apply to csv"):
        export(select(run, kind="waits"), "csv", tmp_path / "out")
