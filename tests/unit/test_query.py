"""Labels as columns, the queries that they must not disturb, and a query's rows as CSV."""

import csv
import io
import json

import pytest

from fleetprof.errors import UsageError
from fleetprof.exports.csv import as_csv
from fleetprof.model.run import Recorded, StoredRun, Window
from fleetprof.store.label_columns import label_columns
from fleetprof.store.query import Tables
from fleetprof.store.tables import write_tables
from tests.queries import caveats_in, run_query
from tests.synthetic import START

JOINED = "FROM scalars JOIN windows USING (run, window)"


def labelled(folder, *each):
    """A window for each set of labels, whose one scalar is its number."""
    run = StoredRun(folder.name, folder, START)
    for n, labels in enumerate(each):
        own = {"rows": Recorded(n)}
        run.windows.append(Window(f"w{n}", "query", START + n, START + n + 1, labels, recorded=own))
    write_tables(run)
    return folder


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    each = ({"load": load, "query": "q1"} for load in ("2000", "10000", "500"))
    with Tables([labelled(tmp_path_factory.mktemp("run"), *each)]) as tables:
        yield tables


@pytest.mark.parametrize(
    ("values", "type"),
    [
        ("500 -3 0 9007199254740993", "BIGINT"),
        ("0.5 1 2.0 0.00001 1e-07", "DOUBLE"),
        *(
            (f"5 {odd}", "TEXT")
            for odd in ["007", "1.10", "5.0", "1e3", "+1", "1_0", "nan", "inf", "4k", "٣", ".5"]
        ),
        ("0.5 9007199254740993", "TEXT"),
        ("99999999999999999999", "TEXT"),
    ],
)
def test_a_label_is_a_number_only_if_nothing_is_lost(values, type):
    assert label_columns({"x": values.split()}, ())[0].type == type


def test_any_name_and_any_text_stay_apart_and_whole(tmp_path):
    columns = {
        **{"host": "label_host_1", "label_host": "label_host_2", "Value": "label_Value"},
        **{"time": "label_time", "window": "label_window", "tag": "label_tag", "order": "order"},
        **{"N": "N_2", "n": "n_3", "n_1": "n_1", 'it\'s "{é}"; --': 'it\'s "{é}"; --'},
    }
    labels = {label: f"'\"\n={label}" for label in [*columns, "", "a\0b"]}
    names, (row,) = run_query([labelled(tmp_path, labels)], "FROM scalars")
    found = dict(zip(names, row, strict=True))
    assert {label: found[name] for label, name in columns.items()} == {
        label: labels[label] for label in columns
    }
    assert (found["labels"], found["host"], found["value"]) == (labels, None, 0)


def test_runs_with_other_labels_share_the_columns(tmp_path):
    one = labelled(tmp_path / "a", {"n": "7", "size": "10"})
    other = labelled(tmp_path / "b", {"n": "007"})
    sql = "SELECT run, n, size FROM scalars ORDER BY run"
    assert run_query([one, other], sql)[1] == [["a", "7", 10], ["b", "007", None]]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT load FROM scalars WHERE counted ORDER BY load", [500, 2000, 10000]),
        (f"SELECT load {JOINED} WHERE counted AND name = 'query' ORDER BY 1", [500, 2000, 10000]),
        (f"SELECT labels['query'] AS query {JOINED} WHERE counted GROUP BY query", ["q1"]),
        (f"SELECT labels['load'] query {JOINED} WHERE query LIKE '5%'", ["500"]),
        (f"SELECT DISTINCT scalars.variant {JOINED}", [None]),
        ("SELECT value AS load FROM scalars WHERE load > 1", [2]),
        ("SELECT max(load) AS load FROM scalars", [10000]),
        ("SELECT count(*) FROM scalars NATURAL JOIN windows", [3]),
        ("WITH t(load) AS (SELECT 1) SELECT DISTINCT load FROM scalars, t", [1]),
        (f"CREATE TABLE t AS SELECT value {JOINED} WHERE counted; SELECT sum(value) FROM t", [3]),
        (
            "SELECT (SELECT sum(value) FROM scalars WHERE load = w.load) FROM windows w ORDER BY 1",
            [0, 1, 2],
        ),
    ],
)
def test_queries_mean_what_they_say_with_or_without_a_join(tables, sql, expected):
    assert [value for (value,) in tables.answer(sql).rows.fetchall()] == expected


def test_a_join_has_each_column_once_and_a_relation_outlasts_later_queries(tables):
    first, joined = tables.answer("FROM scalars").rows, tables.answer(f"SELECT * {JOINED}")
    assert joined.columns.count("load") == joined.columns.count("counted") == 1
    assert first.aggregate("max(load)").fetchall() == [(10000,)]


@pytest.mark.parametrize("source", ["FROM scalars", JOINED])
def test_the_error_is_about_the_users_own_mistake(tables, source):
    with pytest.raises(UsageError, match='"laod" not found'):
        tables.answer(f"SELECT counted, load, laod {source}")


def test_only_what_is_still_blended_is_said(tmp_path):
    run = StoredRun("r", tmp_path, START)
    for n in range(3):
        window = Window(f"r{n}", "round", START, START + 1, {"n": str(n)}, is_round=True)
        window.variant, window.warmup = f"n={n}", n == 0
        run.windows.append(window)
    write_tables(run)
    assert (
        caveats_in([tmp_path], "SELECT n, avg(value) FROM scalars WHERE counted GROUP BY 1") == []
    )
    (said,) = caveats_in([tmp_path], "SELECT n, avg(value) FROM scalars GROUP BY 1")
    assert "WHERE counted" in said
    (said,) = caveats_in([tmp_path], "SELECT avg(value) FROM scalars WHERE counted AND unit = 'n'")
    assert "`variant`" in said


def test_csv_has_numbers_as_numbers_and_no_formula(tables):
    cells = {
        "-1.5::DOUBLE": "-1.5",
        "-3": "-3",
        "NULL": "",
        "'nan'::DOUBLE": "",
        "'-inf'::FLOAT": "",
        "'=1+1'": "'=1+1",
        "'@x'::ENUM('@x')": "'@x",
        "'a,\"b\"\né'": 'a,"b"\né',
        "INTERVAL 3 SECOND": "3.0",
        "[1, NULL]": "[1,null]",
        "MAP {'a': '=b'}": '{"a":"=b"}',
    }
    rows = tables.answer("SELECT " + ", ".join(f'{cell} AS "=a"' for cell in cells))
    names, row = csv.reader(io.StringIO("".join(as_csv(*rows)), newline=""))
    assert names[:2] == ["'=a", "'=a#2"]
    assert row == list(cells.values()) and json.loads(row[-1]) == {"a": "=b"}


def test_csv_keeps_the_order_and_streams(tmp_path):
    tables = Tables([labelled(tmp_path, *({"load": n} for n in ("2000", "10000", "500")))])
    ordered = tables.answer("SELECT load FROM scalars ORDER BY load DESC")
    assert "".join(as_csv(*ordered)).split() == ["load", "10000", "2000", "500"]
    assert "".join(as_csv(*tables.answer("SELECT 1 AS a WHERE false"))) == "a\r\n"
    late = "SELECT if(range < 5e6, range, error('read ahead')) AS n FROM range(5000001)"
    pieces = as_csv(*tables.answer(late))
    assert next(pieces) == "n\r\n" and next(pieces).startswith("0\r\n1\r\n")
