"""SQL over the tables of one or more runs, with each row's variant and labels beside it."""

import contextlib
import datetime
import decimal
import json
import math
import re
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import duckdb

from fleetprof.errors import UsageError
from fleetprof.formats.columns import distinct
from fleetprof.store.label_columns import LabelColumn, label_columns
from fleetprof.store.listing import listed
from fleetprof.store.runs import once_each
from fleetprof.store.tables import (
    NO_WAITS,
    TABLES,
    WINDOWS,
    connect,
    file_literal,
    json_literal,
    literal,
    table_path,
)

Connection = duckdb.DuckDBPyConnection
Relation = duckdb.DuckDBPyRelation

_OF_WINDOWS = ("variant", "counted", "labels")
_RUNS = {"run": "TEXT", "tag": "TEXT", "created": "DOUBLE", "status": "TEXT", "commit": "TEXT"}
# They are in each file's own metadata, so that they go wherever the file does.
_CAVEATS = """SELECT
    unnest(from_json(decode(value), '[{{"run": "TEXT", "text": "TEXT"}}]'), recursive := true)
FROM parquet_kv_metadata([{files}]) WHERE decode(key) = 'caveats'"""
_METRIC_COLUMNS = {
    **{"run": "TEXT", "app": "TEXT", "metric": "TEXT", "value": "DOUBLE", "unit": "TEXT"},
    **{"over_hosts": "TEXT", "counted_rounds": "INTEGER"},
    **{"variant": "TEXT", "labels": "MAP(TEXT, TEXT)"},
}
_METRICS = """SELECT unnest(from_json(decode(value), {shape}), recursive := true)
FROM parquet_kv_metadata([{files}]) WHERE decode(key) = 'metrics'"""
_LABELS = """SELECT label, list(DISTINCT value)
FROM (SELECT unnest(map_keys(labels)) AS label, unnest(map_values(labels)) AS value FROM windows)
GROUP BY label"""
_ROUNDS = """SELECT count(DISTINCT variant) > 1, bool_or(warmup OR NOT counted)
FROM windows WHERE is_round GROUP BY run"""
_SWEPT = """SELECT DISTINCT label
FROM (SELECT variant, unnest(map_keys(labels)) AS label FROM windows)
WHERE contains(',' || variant, ',' || label || '=')"""
_MEASUREMENTS = re.compile(r"\b(?:from|join)\s+(?:series|stacks|waits|scalars)\b", re.I)
_OF_VARIANTS = "These rows are of several variants. To tell them apart, group by `variant`."
_UNCOUNTED = "These rows are also of rounds that do not count. Add `WHERE counted`."
# Strings, quoted names and comments are matched so as to be skipped.
_BARE_WINDOW = re.compile(
    r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|\b(window)\b(?!\s+\w+\s+as\s*\()""", re.I | re.S
)


class Labelled(Enum):
    """Which views have the columns that come from labels and windows."""

    ALL = auto()
    WINDOWS = auto()  # for a query that joins `windows`, and would find them on both sides
    NONE = auto()  # for one that has its own use for their names


class Answer(NamedTuple):
    database: Connection
    rows: Relation | None  # of the last statement, if it has any

    @property
    def columns(self) -> list[str]:
        return [] if self.rows is None else self.rows.columns


class Tables:
    """Views of these runs' tables, one run after another.

    A relation looks up its views anew each time it is read, so each way to label them has a
    connection of its own.
    """

    def __init__(
        self, folders: Sequence[Path], connect: Callable[[], Connection] = connect
    ) -> None:
        self._folders, self._connect = once_each(folders), connect
        self._open: dict[Labelled, Connection] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for database in self._open.values():
            database.close()

    def views(self, labelled: Labelled = Labelled.ALL) -> Connection:
        if labelled not in self._open:
            selects, database = self._selects(labelled), self._connect()
            try:
                for name, select in selects.items():
                    database.execute(f"CREATE TEMP VIEW {name} AS {select}")
            except duckdb.Error as error:
                raise _unreadable(error) from None
            self._open[labelled] = database
        return self._open[labelled]

    def _selects(self, labelled: Labelled) -> dict[str, str]:
        paths = {table: [table_path(one, table) for one in self._folders] for table in TABLES}
        # A copy of a format-1 run without its raw files has only the tables of its time.
        paths["waits"] = list(filter(Path.exists, paths["waits"]))
        files = {table: ", ".join(map(file_literal, some)) for table, some in paths.items()}
        stored = {
            table: f"read_parquet([{some}], union_by_name = true, hive_partitioning = false)"
            for table, some in files.items()
        } | ({} if files["waits"] else {"waits": f"({NO_WAITS})"})
        columns = [] if labelled is Labelled.NONE else self.labels
        typed = "".join(
            f", labels[{literal(one.label)}]::{one.type} AS {quoted(one.name)}" for one in columns
        )
        # Not from its file, which a run of 0.1.0 lacks.
        windows = f"SELECT *{typed} FROM ({WINDOWS.format(events=stored['events'])})"
        selects = {table: f"FROM {source}" for table, source in stored.items()}
        if labelled is Labelled.ALL:
            added = ", ".join(map(quoted, [*_OF_WINDOWS, *(one.name for one in columns)]))
            beside = f'LEFT JOIN (SELECT run, "window", {added} FROM ({windows}))'
            selects = {
                table: f'{rows} {beside} USING (run, "window")' for table, rows in selects.items()
            }
        caveats = _CAVEATS.format(files=files["events"])
        metrics = _METRICS.format(
            shape=literal(json.dumps([_METRIC_COLUMNS])), files=files["events"]
        )
        selects["metrics"] = f"SELECT *{typed} FROM ({metrics})"
        return selects | {"windows": windows, "caveats": caveats, "runs": self._runs}

    @cached_property
    def _runs(self) -> str:
        rows = [{"run": one["id"], **one} for one in map(listed, self._folders)]
        text = json_literal([{name: row[name] for name in _RUNS} for row in rows])
        shape = literal(json.dumps([_RUNS]))
        return f"SELECT unnest(from_json({text}, {shape}), recursive := true)"

    def _ask(self, sql: str) -> list[Any]:
        try:
            return self.views(Labelled.NONE).execute(sql).fetchall()
        except duckdb.Error as error:
            raise _unreadable(error) from None

    @cached_property
    def labels(self) -> list[LabelColumn]:
        if not (values := dict(self._ask(_LABELS))):
            return []
        views = (*TABLES, "windows", "metrics", "runs", "caveats")
        taken = {column[0] for view in views for column in self._ask(f"DESCRIBE {view}")}
        return label_columns(values, taken | {"table"})  # which the CSV export adds

    def answer(self, sql: str, place: str = "--sql") -> Answer:
        """`place` is what the user calls the query."""
        sql = sql.encode(errors="replace").decode()
        # `window` is one of our columns and one of SQL's reserved words.
        sql = _BARE_WINDOW.sub(lambda match: '"window"' if match[1] else match[0], sql)
        joins_windows = re.search(r"\bwindows\b", sql, re.I)
        order = list(Labelled)[:: -1 if self._would_change(sql) else 1]
        errors: dict[Labelled, duckdb.Error] = {}
        doubled = None
        for labelled in order:
            try:
                answer = Answer(database := self.views(labelled), database.sql(sql))
            except duckdb.BinderException as error:
                errors[labelled] = error
                continue
            except duckdb.Error as error:
                raise refused(error, place) from None
            # `SELECT *` over a join with `windows` would give their columns twice.
            is_doubled = len(set(answer.columns)) < len(answer.columns)
            if not (is_doubled and joins_windows and labelled is Labelled.ALL):
                return answer
            doubled = answer
        if doubled is not None:
            return doubled
        raise refused(errors[Labelled.WINDOWS if joins_windows else Labelled.ALL], place)

    def _would_change(self, sql: str) -> bool:
        """Whether more columns would give it another meaning, with no error to show that."""
        added = {*_OF_WINDOWS, *(one.name.lower() for one in self.labels)}
        nodes: list[dict[str, Any]] = []
        ((tree,),) = self._ask(f"SELECT json_serialize_sql({literal(sql.replace(chr(0), ' '))})")
        with contextlib.suppress(RecursionError):
            json.loads(tree, object_hook=nodes.append)
        aliases = {str(node.get("alias")).lower() for node in nodes if "class" in node}
        return bool(aliases & added) or any(node.get("ref_type") == "NATURAL" for node in nodes)

    def caveats(self) -> list[str]:
        """What these runs' tables lack."""
        return [f"{run}: {text}" for run, text in self._ask("FROM caveats")]

    def blended(self, sql: str, columns: Sequence[str] = ()) -> list[str]:
        """What a query would mix that takes no notice of rounds. `columns` are its result's."""
        if not _MEASUREMENTS.search(sql) or "window" in sql.lower():
            return []
        rounds = self._ask(_ROUNDS)
        swept = {label for (label,) in self._ask(_SWEPT)}
        telling = ["variant", "labels", *(one.name for one in self.labels if one.label in swept)]

        def names(name: str) -> bool:
            return bool(re.search(rf"(?<![\w']){re.escape(name)}(?![\w'])", sql, re.I))

        is_apart = "variant" in columns or any(map(names, telling))
        said = [_OF_VARIANTS] if any(several for several, _ in rounds) and not is_apart else []
        return said + [_UNCOUNTED] * (any(some for _, some in rounds) and not names("counted"))


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _unreadable(error: duckdb.Error) -> UsageError:
    return UsageError(f"{error}\nRebuild that run's tables with `report`.")


def refused(error: duckdb.Error, place: str = "--sql") -> UsageError:
    tables = ", ".join([*TABLES, "windows", "metrics", "runs"])
    hint = f"The tables are {tables} and caveats; `DESCRIBE NAME` lists columns."
    return UsageError(f"{place}: {error}", hint)


def plain_rows(result: Relation | None) -> tuple[list[str], list[list[Any]]]:
    """Its column names and rows, in values that JSON can hold."""
    if result is None:
        return [], []
    # Fetching a time with a zone would need pytz.
    columns = ", ".join(
        f"#{place}::TEXT" if "TIME ZONE" in str(kind) else f"#{place}"
        for place, kind in enumerate(result.types, 1)
    )
    try:
        rows = (result.project(columns) if "::" in columns else result).fetchall()
    except duckdb.Error as error:
        raise refused(error) from None
    return distinct(result.columns), [list(map(_plain, row)) for row in rows]


def _plain(value: Any) -> Any:
    match value:
        case None | bool() | int() | str():
            return value
        case float() | decimal.Decimal():
            return float(value) if math.isfinite(value) else None
        case list() | tuple():
            return list(map(_plain, value))
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case datetime.timedelta():
            return value.total_seconds()
    return str(value)
