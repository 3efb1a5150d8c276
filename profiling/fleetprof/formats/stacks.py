"""The `.stacks` files into which hosts fold their profiles. docs/run-format.md has the layout."""

import json
import re
from binascii import crc32
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from types import NoneType
from typing import Any

from fleetprof.agent.stacks.table import COLUMNS, MAGIC
from fleetprof.formats import stacks_v1
from fleetprof.formats.folded import MOST_STACKS, MOST_TEXT_BYTES, read_folded
from fleetprof.formats.lines import Lines
from fleetprof.formats.stack_notes import Header, judge
from fleetprof.model.arrays import IntArray, np
from fleetprof.model.profiles import Frame, Profile, StackTable
from fleetprof.model.readings import Note, Reading

_LARGEST_FILE = 256 << 20
_LARGEST_HEADER = 64 << 20
_CLOCKS = ("cpu-clock", "task-clock")
_CYCLES = re.compile(r"(cpu/)?(cpu[-_]|ref-)?cycles(/\w*)?")
_BUILD_ID = re.compile(r"([0-9a-f]{8,128}) +(\S.*?)(?: \(deleted\))?$")
_FRAME_TYPES: dict[str, set[type]] = {
    "function": {str},
    "file": {str, NoneType},
    "line": {int, NoneType},
}

Columns = dict[str, IntArray]


def read_stacks(stem: Path, table: StackTable, frequency: float | None = None) -> Reading:
    """Read `<stem>.stacks`, or failing that `<stem>.folded`, and judge what it holds.

    A sample of a clock that has no period stands for 1/`frequency` seconds.
    """
    path = Path(f"{stem}.stacks")
    listed = filter(None, map(_BUILD_ID.match, Lines(Path(f"{stem}.buildids"))))
    build_ids = {match[2]: match[1] for match in listed}
    try:
        header, columns = _decode(path, table, build_ids)
        by_module = {_module(binary): build_id for binary, build_id in build_ids.items()}
        profiles = _profiles(header, columns, table, frequency or header["frequency"])
        return judge(header, [replace(profile, build_ids=by_module) for profile in profiles])
    except OSError as error:
        problem = f"{path.name} cannot be read: {error.strerror}"
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        problem = f"{path.name} is cut short or damaged"
    text = Path(f"{stem}.folded")
    salvaged = read_folded(text, table, 1 / frequency if frequency else None).profiles
    if salvaged:
        problem += f"; the stacks come from {text.name}, which has no times"
    return Reading("damaged", [Note(f"{problem}.")], profiles=salvaged)


def _decode(path: Path, table: StackTable, build_ids: dict[str, str]) -> tuple[Header, Columns]:
    """The header and columns; `stack_id` has the table's id for each of the file's stacks."""
    with path.open("rb") as file:
        data = file.read(min(path.stat().st_size, _LARGEST_FILE))
    view, is_v1 = memoryview(data), data.startswith(stacks_v1.MAGIC)
    is_known = is_v1 or data.startswith(MAGIC)
    if not is_known or crc32(view[:-4]).to_bytes(4, "little") != data[-4:]:
        raise ValueError("checksum")
    start, end = data.index(b"\n", len(MAGIC), _LARGEST_HEADER) + 1, len(data) - 4
    header, columns = json.loads(data[len(MAGIC) : start]), {}
    for name, code, length in reversed(stacks_v1.COLUMNS if is_v1 else COLUMNS):
        size = header[length] * np.dtype(code).itemsize
        if not 0 <= size <= end - start:
            raise ValueError("column size")
        # A copy, so that a column that is kept does not keep the whole file in memory.
        columns[name] = np.frombuffer(view[end - size : end], f"<{code}").astype(code)
        end -= size
    if is_v1:
        header = stacks_v1.upgraded(header)
        by_module = {_module(binary): build_id for binary, build_id in build_ids.items()}
        frames, lengths = stacks_v1.paths(view[start:end])
        ids = table.add_frames(_frames(header["frames"], by_module))
        columns["stack_id"] = table.add_paths(ids[frames], lengths)
    else:
        ids = table.add_frames(_frames(header["frames"], build_ids))
        depths = columns["tree_depth"]
        if (np.diff(depths.astype(np.int32), prepend=-1) > 1).any():
            raise ValueError("a frame without its caller")
        tree = table.add_outline(ids[columns["tree_frame"]], depths)
        columns["stack_id"], lengths = tree[columns["stack_end"]], depths[columns["stack_end"]]
    longest = max(map(len, header["frames"]["function"])) + 1
    if len(lengths) > MOST_STACKS or (
        (lengths.sum(dtype=np.int64) + len(lengths)) * longest > MOST_TEXT_BYTES
        and _text_bytes(table, columns["stack_id"]) > MOST_TEXT_BYTES
    ):
        raise ValueError("too many stacks, or too long")
    return header, columns


def _frames(columns: Mapping[str, list[Any]], build_ids: Mapping[str, str]) -> Iterator[Frame]:
    functions, binaries = columns["function"], columns["binary"]
    for name, kinds in _FRAME_TYPES.items():
        if not set(map(type, columns[name])) <= kinds:
            raise TypeError(name)
    modules = {binary: _module(binary) or None for binary in set(binaries)}
    places = map(modules.get, binaries), map(build_ids.get, binaries), repeat(None, len(functions))
    rest = columns["file"], columns["line"], map(bool, columns["kernel"])
    return map(Frame._make, zip(functions, *places, *rest, strict=True))


def _module(binary: str) -> str:
    return binary.rpartition("/")[2][:255]


def _text_bytes(table: StackTable, stacks: IntArray) -> int:
    lengths = np.array([len(frame.function) + 1 for frame in table.frames])
    return sum(int(lengths[frames].sum()) for _, frames in table.walk(stacks))


def _profiles(
    header: Header, columns: Columns, table: StackTable, frequency: float | None
) -> Iterator[Profile]:
    """One for each event."""
    stack, weight, starts = columns["stack"], columns["weight"], columns["bucket_time"]
    if (
        columns["bucket_rows"].sum(dtype=np.int64) != len(weight)
        or not 0 <= weight.min(initial=0) <= weight.max(initial=0) < 1e100
        or not (np.isfinite(starts).all() and (np.diff(starts) >= 0).all())
    ):
        raise ValueError("rows")
    time = np.repeat(starts, columns["bucket_rows"])
    names = [event["name"] for event in header["events"]]
    for number, event in enumerate(header["events"]):
        is_alone = len(header["events"]) == 1
        rows = slice(None) if is_alone else columns["stack_event"][stack] == number
        name, samples = str(event["name"]), columns["samples"][rows]
        if not samples.any():
            continue
        unit, scale = "count" if event["has_periods"] else "samples", None
        is_cpu = name in _CLOCKS or bool(_CYCLES.fullmatch(name))
        if is_cpu and event["has_periods"]:
            unit = "nanoseconds" if name in _CLOCKS else "cycles"
        if unit == "nanoseconds":
            scale = 1e-9
        elif name in _CLOCKS and frequency and 0 < frequency < 1e9:
            scale = 1 / frequency
        if (modes := str(event.get("modes", ""))) and names.count(name) > 1:
            name = f"{name}:{modes}"
        times = time[rows] if header["has_times"] else np.empty(0)
        own = columns["stack_id"][stack[rows]], weight[rows], times, samples
        yield Profile(table, "cpu" if is_cpu else "other", name, unit, scale, *own, modes=modes)
