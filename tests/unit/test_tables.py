import csv
from dataclasses import replace

import duckdb
import numpy as np
import pytest

from fleetprof.errors import FleetprofError, UsageError
from fleetprof.exports import export, select
from fleetprof.model.names import Described
from fleetprof.model.profiles import Owner, StackTable
from fleetprof.model.readings import Event, Reading, Scalar, Series
from fleetprof.model.run import (
    AppMetric,
    AppRecord,
    Capture,
    Execution,
    Recorded,
    StoredRun,
    Window,
)
from fleetprof.store.names import write_names
from fleetprof.store.tables import TABLES, are_current, table_path, write_tables
from tests.browser.runs import run_of, stacks
from tests.lined import BUILD, lined_run
from tests.queries import run_query
from tests.synthetic import START, profile_from, synthetic_run, unit_of

ODD = "a'b\"c\\,\n\0é {x} =1"


def rows(run, sql):
    return run_query([run.folder], sql)[1]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = synthetic_run(2, seconds=4, interval=0.5)
    run.folder = tmp_path_factory.mktemp("runs") / "it's [1]*" / "host=x"
    run.windows = [
        Window("suite", "suite", START, START + 3, {"db": "tpch"}),
        Window("suite/q", "q", START + 1, START + 2, {"format": "parquet/snappy"}, "suite"),
    ]
    run.windows[1].spans["node2"] = (START + 1, START + 1.5)
    times = [START + 1.001, START + 2.001, START + 3.001, START + 4]
    for host in run.hosts:
        energy = Series("energy", "J", "delta", times, [10, 20, 30, None], START)
        unit_of(run, host, None).captures.append(Capture("rapl", Reading(series=[energy])))
    run.apps["solver"].metrics.append(AppMetric("throughput", "higher", "ops/s"))
    unit_of(run, "node1").metrics = {"throughput": 12.5}
    odd = Reading(scalars=[Scalar(ODD, float("inf"), ""), Scalar("half \udc80", 1, "")])
    run.cluster.append(Capture("balance", odd))
    run.events.append(Event(START + 1.2, "task.done", {"task": ODD}, "node1", "solver"))
    write_tables(run)
    return run


def test_the_columns_are_those_promised(run):
    fixed = ["run", "host", "app", "collector", "window", "time", "metric", "value", "unit"]
    promised = {
        "series": [*fixed, "rank", "task", "device"],
        "scalars": [*(one for one in fixed if one != "time"), "rank", "task", "device", "quality"],
        "events": ["run", "host", "app", "window", "time", "name", "detail"],
    }
    added = ["variant", "counted", "labels", "db", "format"]
    for table, columns in promised.items():
        assert run_query([run.folder], f"FROM {table}")[0] == [*columns, *added]
    assert {path.name for path in (run.folder / "tables").iterdir()} == {
        f"{table}.parquet" for table in (*TABLES, "windows")
    }


def test_a_sample_is_one_row_in_its_innermost_window(run):
    sql = (
        "SELECT window, value FROM series WHERE metric = 'energy' AND host = 'node1' ORDER BY time"
    )
    assert rows(run, sql) == [["suite", 10], ["suite/q", 20], ["suite", 30], [None, None]]


def test_scalars_are_for_the_whole_and_for_each_window_as_the_host_stamped_it(run):
    sql = "SELECT host, window, round(value) FROM scalars WHERE metric = 'energy' ORDER BY ALL"
    assert rows(run, sql) == [
        *(["node1", "suite", 60], ["node1", "suite/q", 20], ["node1", None, 60]),
        *(["node2", "suite", 60], ["node2", "suite/q", 10], ["node2", None, 60]),
    ]


def test_runtime_and_users_metrics(run):
    sql = """SELECT metric, value, unit FROM scalars
        WHERE host = 'node1' AND collector IN ('app', 'metrics') ORDER BY metric"""
    seconds = unit_of(run, "node1").seconds
    assert rows(run, sql) == [
        ["exit", 0, ""],
        ["runtime", seconds, "s"],
        ["throughput", 12.5, "ops/s"],
    ]


def test_labels_are_inherited_and_can_be_joined_on(run):
    sql = """SELECT labels['db'], seconds, round(sum(value))
        FROM scalars JOIN windows USING (run, window)
        WHERE labels['format'] = 'parquet/snappy' AND metric = 'energy' GROUP BY ALL"""
    assert rows(run, sql) == [["tpch", 1, 30]]


def test_stacks_keep_every_sample(run):
    stacks = unit_of(run, "node2").captures[0].reading.profiles[0]
    sql = "SELECT sum(samples), sum(weight), sum(seconds) FROM stacks WHERE host = 'node2'"
    weight = sum(stacks.weight)
    assert rows(run, sql) == [[sum(stacks.samples), weight, pytest.approx(weight / 1e9)]]
    hottest = (
        "SELECT function FROM stacks WHERE window = 'suite/q' GROUP BY 1 ORDER BY -sum(weight)"
    )
    assert rows(run, hottest)[0] == ["compute_flux"]


def test_any_text_stays_text_and_what_is_no_number_is_null(run):
    sql = "SELECT metric, value FROM scalars WHERE host IS NULL ORDER BY metric"
    assert rows(run, sql) == [[ODD, None], ["half ?", 1]]
    sql = "SELECT window, detail->>'task' FROM events WHERE name = 'task.done'"
    assert rows(run, sql) == [["suite/q", ODD]]


def test_a_device_has_a_column_and_stays_in_the_name(tmp_path):
    series = Series("tps", "", "gauge", [START], [1], START - 1, {"device": "sda"})
    scalars = [
        Scalar("other", 2, "s", {"process": "rsync"}),
        Scalar("energy", 3, "J", {"zone": "dram"}),
    ]
    captures = [Capture("own", Reading(series=[series], scalars=scalars))]
    run = StoredRun(
        "r", tmp_path, START, executions=[Execution("n1", None, tmp_path, captures=captures)]
    )
    write_tables(run)
    assert rows(run, "SELECT metric, device FROM series") == [["tps[sda]", "sda"]]
    expected = [["energy.dram", "dram"], ["other.rsync", None], ["tps[sda]", "sda"]]
    assert rows(run, "SELECT metric, device FROM scalars ORDER BY 1") == expected


def test_a_round_has_one_row_for_each_scalar(tmp_path):
    run = synthetic_run(1, rounds=2, seconds=0.2)
    run.folder = tmp_path
    write_tables(run)
    for metric in ("runtime", "task-clock"):
        sql = f"SELECT window FROM scalars WHERE metric = '{metric}' ORDER BY 1"
        assert rows(run, sql) == [["round-1"], ["round-2"]]


def test_stacks_without_times_or_counts_have_nulls(tmp_path):
    capture = Capture(
        "folded", Reading(profiles=[profile_from(StackTable(), {"a;b": 2.5}, "samples", None)])
    )
    run = StoredRun(
        "r", tmp_path, START, executions=[Execution("n1", "app", tmp_path, captures=[capture])]
    )
    run.apps["app"] = AppRecord("app", "imported")
    write_tables(run)
    sql = "SELECT stack, weight, time, samples, seconds FROM stacks"
    assert rows(run, sql) == [["a;b", 2.5, None, None, None]]


def test_stacks_have_their_owners_or_else_the_threads_that_they_begin_with(tmp_path):
    known, older = stacks([("app;f", 1), ("app;f", 2), ("app;f", 4)]), stacks([("io;f", 8)])
    owners = [Owner("app", 7, "app"), Owner("app", None, "app")]
    profiles = {
        "a": replace(known, owners=owners, owner=np.array([0, 1, 0])),
        "b": replace(older, begins_at_thread=True),
        "c": older,
    }
    write_tables(run := run_of(tmp_path, profiles))
    assert rows(run, "SELECT host, process, pid, thread, seconds FROM stacks ORDER BY ALL") == [
        ["a", "app", 7, "app", 5],
        ["a", "app", None, "app", 2],
        ["b", None, None, "io", 8],
        ["c", None, None, None, 8],
    ]


def test_a_row_has_its_leafs_line_and_none_of_its_callers(tmp_path):
    write_tables(run := lined_run(tmp_path))
    sql = f"""SELECT time - {START}, stack, module, file, line, samples, seconds
        FROM stacks WHERE host = 'a' ORDER BY ALL"""
    assert rows(run, sql) == [
        [1, "app;main;flux", "app", "src/solver.c", 21, 2, 7],
        [1, "app;main;flux", "app", "src/solver.c", None, 1, 1],
        [5, "app;main;dot", "app", "src/vec.h", 5, 1, 1],
        [5, "app;main;flux", "app", "src/solver.c", 23, 1, 2],
        [5, "app;main;flux;dot", "app", "src/vec.h", 5, 1, 4],
        [5, "app;main;flux;memcpy", "libc.so.6", None, None, 2, 6],
    ]


def test_equal_rows_are_one_and_a_repeat_has_no_seconds(tmp_path):
    run = run_of(tmp_path, {"a": stacks([("app;f", 1), ("app;f", 2)], times=[1, 1])})
    [own] = run.executions[0].captures
    repeat = Reading(profiles=own.reading.profiles, is_repeat=True)
    run.executions[0].captures.append(Capture("other", repeat))
    write_tables(run)
    sql = "SELECT collector, weight, seconds FROM stacks ORDER BY ALL"
    assert rows(run, sql) == [["other", 3, None], ["perf-record", 3, 3]]


def test_names_that_come_later_make_the_tables_stale(tmp_path):
    write_tables(lined_run(tmp_path))
    assert are_current(tmp_path)
    write_names(tmp_path, BUILD, Described({}, True))
    assert not are_current(tmp_path)


def test_an_empty_run_has_typed_tables_that_join_others(run, tmp_path):
    write_tables(StoredRun("empty", tmp_path, START))
    assert str(duckdb.read_parquet(str(table_path(tmp_path, "series"))).types[5]) == "DOUBLE"
    assert run_query([tmp_path, run.folder], "SELECT DISTINCT run FROM series")[1] == [[run.id]]


def test_results_are_plain_values_with_distinct_names(run):
    sql = "SELECT 1.5 a, 'nan'::DOUBLE a, DATE '2024-03-01' d, [1] l, year(to_timestamp(1e9)) y"
    assert run_query([run.folder], sql) == (
        ["a", "a#2", "d", "l", "y"],
        [[1.5, None, "2024-03-01", [1], 2001]],
    )
    assert rows(run, "SELECT to_timestamp(1e9)")[0][0].startswith("2001-09-0")


def test_window_is_still_a_keyword_where_sql_needs_it(run):
    sql = "SELECT 'window', row_number() OVER w FROM windows WINDOW w AS (ORDER BY window)"
    assert rows(run, sql) == [["window", 1], ["window", 2]]


def test_errors_say_what_to_do(run, tmp_path):
    with pytest.raises(UsageError, match="The tables are series, stacks"):
        rows(run, "FROM sereis")
    write_tables(StoredRun("r", tmp_path, START))
    table_path(tmp_path, "stacks").write_text("cut")
    with pytest.raises(UsageError, match="Rebuild"):
        run_query([tmp_path], "FROM stacks")
    with pytest.raises(FleetprofError, match="cannot be written"):
        write_tables(StoredRun("r", table_path(tmp_path, "stacks"), START))


def test_a_harnesss_numbers_are_scalars_of_their_window_and_are_exported(tmp_path):
    run = synthetic_run(1, seconds=0.2)
    run.folder = tmp_path
    numbers = {"rows": Recorded(1200), "=server": Recorded(2.5, "ms", "lower")}
    run.windows = [Window("q,n=5", "q", START, START + 0.1, {"n": "5"}, recorded=numbers)]
    write_tables(run)
    sql = """SELECT host, app, window, n, metric, value, unit, quality FROM scalars
        WHERE collector = 'harness' AND counted ORDER BY value"""
    assert rows(run, sql) == [
        [None, None, "q,n=5", 5, "=server", 2.5, "ms", "exact"],
        [None, None, "q,n=5", 5, "rows", 1200, "", "exact"],
    ]
    export(select(run), "csv", tmp_path / "all.csv")
    with (tmp_path / "all.csv").open(newline="") as file:
        own = [row for row in csv.DictReader(file) if row["collector"] == "harness"]
    assert {(row["metric"], row["value"], row["n"]) for row in own} == {
        ("rows", "1200.0", "5"),
        ("'=server", "2.5", "5"),
    }
