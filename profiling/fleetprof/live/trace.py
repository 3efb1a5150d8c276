"""The input of `replay`: each host's watts over time, and the rule to try on them."""

import re
import sys
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from pydantic import ValidationError

from fleetprof.errors import UsageError
from fleetprof.formats.lines import AMBIGUOUS, Lines
from fleetprof.formats.pcp import is_pcp, read_pcp_hosts
from fleetprof.formats.table import is_timed_table, read_table
from fleetprof.model.readings import Note, Series
from fleetprof.spec.fields import Surroundings
from fleetprof.spec.model import PowerCap
from fleetprof.spec.problems import explain
from fleetprof.store.cluster import grid, host_series, on_grid
from fleetprof.store.load import load_run
from fleetprof.store.runs import find_run
from fleetprof.text import printable

_RAW_RAPL = re.compile(r"rapl.{0,20}energy|denki.rapl", re.IGNORECASE)  # these are no watts
Trace = tuple[list[str], list[Sequence[float | None]]]  # the hosts, and a row for each sample


def rule_from_flags(flags: dict[str, str]) -> PowerCap:
    try:
        return PowerCap.model_validate(flags, context=Surroundings(Path.cwd()))
    except ValidationError as error:
        raise UsageError(*(f"--{p.path[0]}: {p.text}" for p in explain(error, flags))) from None


def read_trace(name: str | None, out: Path) -> Trace:
    if not name:
        raise UsageError(
            "--file is missing. Give a run's id, pmdumptext output, or a CSV of watts."
        )
    if Path(name).is_file():
        columns = _from_file(Path(name))
        times = sorted({time for series in columns.values() for time in series.times})
        by_time = [dict(zip(one.times, one.values, strict=True)) for one in columns.values()]
        return list(columns), [[column.get(time) for column in by_time] for time in times]
    try:
        folder = find_run(out, name)
    except UsageError:
        raise UsageError(f"--file: {name} is neither a file nor a run in {out}.") from None
    columns = host_series(load_run(folder), "power")
    if not columns:
        raise UsageError(
            f"--file: run {folder.name} holds no power. Record it with collect: [rapl]."
        )
    edges = grid(list(columns.values()))
    return list(columns), list(zip(*(on_grid(one, edges) for one in columns.values()), strict=True))


def _from_file(path: Path) -> dict[str, Series]:
    head = list(islice(Lines(path), 100))
    columns: dict[str, Series] = {}
    notes = []
    # A CSV whose hosts have dotted names looks like PCP's, but names no source or instance.
    may_be_table = not any(map(_RAW_RAPL.search, head)) and is_timed_table(head)
    if is_pcp(head):
        for host, reading in read_pcp_hosts(path).items():
            if power := next((one for one in reading.series if one.name == "power"), None):
                columns[host or path.stem] = power
            elif any(one.name.startswith("power.") for one in reading.series):
                raise UsageError(
                    f"{path}: {host or 'it'} has no total power. Import it, and replay that run.",
                    *dict.fromkeys(reading.notes),
                )
            notes += reading.notes
            if host or any(one.labels for one in reading.series):
                may_be_table = False
    if not columns and may_be_table:
        reading = read_table(path)
        columns, notes = {one.name: one for one in reading.series}, reading.notes
    if not columns:
        raise UsageError(
            f"{path}: holds no watts. Give pmdumptext's RAPL metrics with their header (-m -l), "
            "or a CSV with a time column and one column for each host.",
            *dict.fromkeys(notes),
        )
    for host, series in columns.items():
        if all(value is None for value in series.values):
            raise UsageError(
                f"{path}: {host} has no watts, so there is no total. Remove its column."
            )
    if guesses := [note for note in notes if Note.of(note).topic == AMBIGUOUS]:
        raise UsageError(*dict.fromkeys(guesses))
    for note in dict.fromkeys(notes):
        print(printable(note), file=sys.stderr)
    return columns
