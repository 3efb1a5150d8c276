"""Runs made of files that were recorded elsewhere."""

import gzip
import operator
import os
import re
import shutil
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from fleetprof.agent.stacks.fold import fold_to_files
from fleetprof.errors import UsageError, unwritable
from fleetprof.formats.columns import distinct
from fleetprof.formats.detect import Format, detect
from fleetprof.formats.folded import read_folded
from fleetprof.formats.gathering import MOST_VALUES, TOO_LARGE, too_large
from fleetprof.formats.lines import AMBIGUOUS, as_utf8
from fleetprof.formats.pcp import read_pcp_hosts
from fleetprof.formats.perf_stat import read_perf_stat
from fleetprof.formats.stacks import read_stacks
from fleetprof.formats.table import read_table_hosts
from fleetprof.formats.vtune import read_vtune_reports
from fleetprof.model.profiles import StackTable
from fleetprof.model.readings import Note, Reading
from fleetprof.model.run import Capture, Execution
from fleetprof.store.manifest import FORMAT, MANIFEST, write_json
from fleetprof.store.runs import new_run
from fleetprof.store.totals import first_start

# file (below the run's folder), source (as typed), format, host, app, modified (Unix time),
# for perf script, stem (where its folded stacks are), and for PCP, sockets (a CPU of each).
Entry = dict[str, Any]

UNNAMED = "imported"
MOST_TABLE_BYTES = 100_000_000  # tables are held in memory; stacks are folded as they are read
_SAMPLE_BYTES = 1 << 15
_TABLES = ("pcp", "table")
_FOLD_BYTES = 250 << 20
_EARLIEST_DATE = 1e9
_RESERVED = re.compile(rf"[-.]|perf-record|{UNNAMED}|std(out|err)$")
_HOST = re.compile(r"\w[\w.:@+-]{0,199}")


def import_run(
    out: Path, files: list[str], hosts: list[str], tag: str | None, sockets: Sequence[int] = ()
) -> Path:
    try:
        out.mkdir(parents=True, exist_ok=True)
        # Staged apart, so that a refused file leaves no run behind.
        with tempfile.TemporaryDirectory(dir=out, prefix=".import-") as staging:
            entries = stage_files(Path(staging), files, hosts, sockets)
            folder = new_run(out)
            Path(staging, "hosts").replace(folder / "hosts")
    except OSError as error:
        raise unwritable(out, error, "--out") from None
    manifest = {"format": FORMAT, "id": folder.name, "created": time.time(), "tag": tag}
    typed = {"program": Path(sys.argv[0]).name, "command": sys.argv[1:]}
    write_json(folder / MANIFEST, manifest | typed | {"imported": entries})
    return folder


def stage_files(
    folder: Path, files: Sequence[str], hosts: Sequence[str] = (), sockets: Sequence[int] = ()
) -> list[Entry]:
    """Copy the files to `folder/hosts/`, and return the manifest's entries for them.

    `hosts` has no name, one for all files, or one for each. The file `-` is standard input.
    """
    problems = list(_check(files, hosts))
    if problems:
        raise UsageError(*problems)
    entries: list[Entry] = []
    for place, source in enumerate(files):
        copy = folder / "incoming"
        try:
            found, modified = _copy(source, copy)
        except UsageError as error:
            problems += error.problems
            continue
        host = hosts[place % len(hosts)] if hosts else None
        entry: Entry = {"source": source, "format": found, "host": host, "modified": modified}
        if sockets and found == "pcp":
            entry["sockets"] = list(sockets)
        entry["app"] = _app(entry, entries)
        home = Path("hosts", host or UNNAMED, entry["app"] or "")
        (folder / home).mkdir(parents=True, exist_ok=True)
        name = "stdin" if source == "-" else Path(source).name.removesuffix(".gz")
        name = re.sub(r"[^\w.+-]", "_", name, flags=re.A)[-100:]
        # A number keeps a copy apart from its namesakes, and from what we put there ourselves.
        while (folder / home / name).exists() or _RESERVED.match(name):
            name = f"{place + 1}-{name}"
        entry["file"] = str(home / name)
        copy.rename(folder / entry["file"])
        if found == "perf-script":
            earlier = sum(other.get("stem", "").startswith(f"{home}/") for other in entries)
            entry["stem"] = str(home / f"perf-record{f'-{earlier + 1}' if earlier else ''}")
        entries.append(entry)
    if problems:
        raise UsageError(*problems)
    executions = imported_units(folder, entries, StackTable())
    readings = [capture.reading for one in executions for capture in one.captures]
    notes = dict.fromkeys(Note.of(note) for reading in readings for note in reading.notes)
    if causes := [note for note in notes if note.topic in (TOO_LARGE, AMBIGUOUS)]:
        raise UsageError(*causes)
    if not any(one.has_data for one in readings):
        raise UsageError(f"{', '.join(files)}: nothing to import.", *notes)
    return entries


def _check(files: Sequence[str], hosts: Sequence[str]) -> Iterator[str]:
    if not files:
        yield "--file: is missing. Name each file to import: --file a.txt --file b.csv."
    elif len(hosts) not in (0, 1, len(files)):
        yield (
            f"--host: is given {len(hosts)} times for {len(files)} --file. "
            "Give it once, or once for each file."
        )
    for host in hosts:
        if not _HOST.fullmatch(host):
            yield f'--host: "{host}" is no host name. Use letters, digits, dots and dashes.'


def _copy(source: str, copy: Path) -> tuple[Format, float]:
    """The source may be a pipe, so it is read only once. Returns also when it was written."""
    try:
        with ExitStack() as stack:
            raw = stack.enter_context(
                open(0 if source == "-" else source, "rb", closefd=source != "-")
            )
            is_packed = raw.peek(2)[:2] == b"\x1f\x8b"
            file = stack.enter_context(gzip.open(raw)) if is_packed else raw
            target = stack.enter_context(copy.open("wb"))
            while target.tell() <= MOST_TABLE_BYTES and (chunk := file.read(1 << 20)):
                target.write(chunk)
            target.flush()
            found = detect(copy, source)
            if found in _TABLES and (excess := _excess(copy, found)):
                raise UsageError(too_large(f"{source}: {excess}"))
            shutil.copyfileobj(file, target)
            return found, os.fstat(raw.fileno()).st_mtime
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UsageError(f"{source}: is a damaged gzip file. Unpack what is left of it.") from None
    except IsADirectoryError:
        raise UsageError(f"{source}: is a folder. Name the files in it.") from None
    except OSError as error:
        raise UsageError(f"{source}: cannot be imported: {error.strerror}.") from None


def _excess(table: Path, found: Format) -> str | None:
    """What is too much in it, if that can be told without reading it all."""
    size = table.stat().st_size
    if size > MOST_TABLE_BYTES:
        return f"is a table of more than {MOST_TABLE_BYTES // 10**6} MB"
    if size < 2 * MOST_VALUES:
        return None
    sample = table.with_name("sample")
    with table.open("rb") as file:
        sample.write_bytes(file.read(_SAMPLE_BYTES))
    hosts = (read_pcp_hosts if found == "pcp" else read_table_hosts)(sample)
    sample.unlink()
    values = sum(len(one.values) for reading in hosts.values() for one in reading.series)
    # Later rows may be longer, so a file near the limit is read to the end.
    is_past = values * size / _SAMPLE_BYTES > 1.2 * MOST_VALUES
    return f"has more than {MOST_VALUES:,} values, by its first rows" if is_past else None


def _app(entry: Entry, earlier: list[Entry]) -> str | None:
    if entry["format"] in _TABLES:
        return None
    # Files of two kinds need not be of one program, so a second kind gets an app of its own.
    kinds = [e["format"] for e in [*earlier, entry] if e["host"] == entry["host"]]
    first = next((kind for kind in kinds if kind in ("perf-script", "folded", "vtune")), None)
    return UNNAMED if entry["format"] in (first, "perf-stat") else f"{UNNAMED}-{entry['format']}"


def imported_units(folder: Path, entries: list[Entry], table: StackTable) -> list[Execution]:
    """Read the copies again. PCP and tables describe whole hosts; the rest, the app `imported`."""
    executions: dict[tuple[str, str | None], Execution] = {}
    for entry in entries:
        collector = "perf-record" if entry["format"] == "perf-script" else entry["format"]
        for host, reading in _read(folder, entry, entries, table):
            home = (folder / entry["file"]).parent
            execution = executions.setdefault(
                (host, entry["app"]), Execution(host, entry["app"], home)
            )
            if entry["format"] in _TABLES:
                _doubt_overlap(reading, execution, entry["source"])
            execution.captures.append(Capture(collector, reading))
    _align(list(executions.values()))
    return list(executions.values())


def _read(
    folder: Path, entry: Entry, entries: list[Entry], table: StackTable
) -> Iterator[tuple[str, Reading]]:
    path, host = folder / entry["file"], entry["host"] or UNNAMED
    match entry["format"]:
        case "perf-script":
            yield host, _read_perf_script(path, folder / entry["stem"], table)
        case "folded":
            yield host, read_folded(path, table=table)
        case "perf-stat":
            yield host, read_perf_stat(path)
        case "table":
            yield from _named(read_table_hosts(path, entry["modified"]), entry)
        case "pcp":
            sockets = {cpu: socket for socket, cpu in enumerate(entry.get("sockets", ()))}
            yield from _named(read_pcp_hosts(path, entry["modified"], None, sockets), entry)
        case "vtune":
            # A host's reports show one result in several ways, and must not be added up.
            reports = [e for e in entries if (e["format"], e["host"]) == ("vtune", entry["host"])]
            if entry is reports[0]:
                yield host, read_vtune_reports([folder / one["file"] for one in reports], table)
        case other:
            yield host, Reading("failed", [f"{path.name} is in the unknown format {other}."])


def _named(readings: dict[str, Reading], entry: Entry) -> Iterator[tuple[str, Reading]]:
    """`--host` names a file's one host. Several keep their own names, or they would be merged."""
    given = entry["host"]
    names = (re.sub(r"[^\w.:@+-]|^\W", "_", name[:200]) or given or UNNAMED for name in readings)
    for name, reading in zip(distinct(names), readings.values(), strict=True):
        if given and len(readings) > 1:
            reading.notes.append(f"{entry['source']} names several hosts, so --host is not used.")
        yield given if given and len(readings) == 1 else name.replace("#", "-"), reading


def _doubt_overlap(reading: Reading, execution: Execution, source: str) -> None:
    spans = {
        one.name: (one.times[0], one.times[-1])
        for capture in execution.captures
        for one in capture.reading.series
    }
    for one in reading.series:
        if (span := spans.get(one.name)) and one.times[0] <= span[1] and span[0] <= one.times[-1]:
            problem = f"{source} and an earlier file both have {one.name} for the same time"
            remedy = "if they are of two hosts, give --host for each file."
            reading.notes.append(Note(problem, remedy, "overlap"))
            return


def _read_perf_script(path: Path, stem: Path, table: StackTable) -> Reading:
    if not Path(f"{stem}.stacks").exists():
        try:
            with as_utf8(path) as text:
                fold_to_files(text, str(stem), (), _FOLD_BYTES)
        except OSError as error:
            return Reading("damaged", [f"{path.name} cannot be folded: {error.strerror}."])
    return read_stacks(stem, table=table)


def _align(executions: list[Execution]) -> None:
    """Files with dates keep them. Others begin with the earliest of those, or the first file."""
    readings = ((one, capture.reading) for one in executions for capture in one.captures)
    timed = [(one, reading, span) for one, reading in readings if (span := _span(reading))]
    starts = [start for _, _, (start, _) in timed]
    for execution, reading, (start, end) in timed:
        anchor = min((one for one in starts if one >= _EARLIEST_DATE), default=starts[0])
        shift = anchor - start if start < _EARLIEST_DATE else 0.0
        reading.move_series(partial(operator.add, shift)).shift_profiles(shift)
        start, end = start + shift, end + shift
        execution.start = start if execution.start is None else min(execution.start, start)
        execution.end = end if execution.end is None else max(execution.end, end)


def _span(reading: Reading) -> tuple[float, float] | None:
    times = [t for one in reading.series if one.times for t in (first_start(one), one.times[-1])]
    times += [float(t) for one in reading.profiles for t in (*one.time[:1], *one.time[-1:])]
    return (min(times), max(times)) if times else None
