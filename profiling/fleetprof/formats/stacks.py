"""The `.stacks` files into which hosts fold their profiles. docs/run-format.md has the layout."""

import re
from binascii import crc32
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fleetprof.agent.stacks.table import COLUMNS, MAGIC, OWNER_COLUMN
from fleetprof.formats import stacks_v1
from fleetprof.formats.folded import MOST_STACKS, MOST_TEXT_BYTES, read_folded
from fleetprof.formats.frame_marks import marked_frame
from fleetprof.formats.lines import Lines
from fleetprof.formats.stack_advice import Setup
from fleetprof.formats.stack_frames import frames_of, has_raw_symbols, module_of
from fleetprof.formats.stack_header import header_of
from fleetprof.formats.stack_notes import Header, judge
from fleetprof.formats.stack_sites import Sites, add_tree, note_sampled, sums_along
from fleetprof.model.arrays import IntArray, np
from fleetprof.model.names import Names
from fleetprof.model.profiles import Frame, Owner, Profile, StackTable, evened
from fleetprof.model.readings import Note, Reading, Unfolded

_LARGEST_FILE = 256 << 20
_LARGEST_HEADER = 64 << 20
_CLOCKS = ("cpu-clock", "task-clock")
_CYCLES = re.compile(r"(cpu/)?(cpu[-_]|ref-)?cycles(/\w*)?")
_BUILD_ID = re.compile(r"([0-9a-f]{8,128}) +(\S.*?)(?: \(deleted\))?$")
_COARSE = Note.quiet(
    "It had so many stacks that the rarer ones have functions, but may lack lines and "
    "inlined calls."
)

Columns = dict[str, IntArray]


def read_stacks(
    stem: Path,
    table: StackTable,
    frequency: float | None = None,
    setup: Setup | None = None,
    names: Names | None = None,
) -> Reading:
    """Read `<stem>.stacks`, or failing that `<stem>.folded`, and judge what it holds.

    A sample of a clock that has no period stands for 1/`frequency` seconds.
    """
    path, names = Path(f"{stem}.stacks"), names or Names()
    listed = filter(None, map(_BUILD_ID.match, Lines(Path(f"{stem}.buildids"))))
    build_ids = {match[2]: match[1] for match in listed}
    try:
        header, columns, frames = _decode(path, table, build_ids, names)
        by_module = {module_of(binary): build_id for binary, build_id in build_ids.items()}
        if "build_id" in header["frames"]:
            by_module |= {one.module: one.build_id for one in frames if one.module and one.build_id}
        profiles = _profiles(header, columns, table, frequency or header["frequency"])
        known = names.described
        described = {name: known[id].has_lines for name, id in by_module.items() if id in known}
        reading = judge(
            header,
            [replace(profile, build_ids=by_module, described=described) for profile in profiles],
            (setup or Setup())._replace(has_addresses="sites" in header),
        )
        if header.get("lacks_addresses") and (described or any(one.line for one in frames)):
            reading.notes.append(_COARSE)
        reading.missed_work = reading.status == "empty" and bool(reading.to_mend)
        if has_raw_symbols(header):
            rows = _rows_of(0, header, columns)
            stacks = columns["stack_id"][columns["stack"][rows]]
            counts = evened(columns["samples"][rows], columns["weight"][rows], _period(header))
            reading.unfolded = (Unfolded(str(stem), stacks, counts),)
        return reading
    except OSError as error:
        problem = f"{path.name} cannot be read: {error.strerror}"
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        problem = f"{path.name} is cut short or damaged"
    text = Path(f"{stem}.folded")
    salvaged = read_folded(text, table, 1 / frequency if frequency else None, _salvaged).profiles
    if salvaged:
        problem += f"; the stacks come from {text.name}, which has no times"
    return Reading("damaged", [Note(f"{problem}.")], profiles=salvaged)


def _salvaged(name: str) -> Frame:
    """Here an offset is the name of a stripped function, and no place within one."""
    return Frame(name) if "+0x" in name else marked_frame(name)


def _decode(
    path: Path, table: StackTable, build_ids: dict[str, str], names: Names
) -> tuple[Header, Columns, list[Frame]]:
    """The column `stack_id` has the table's id for each of the file's stacks."""
    with path.open("rb") as file:
        data = file.read(min(path.stat().st_size, _LARGEST_FILE))
    view, is_v1 = memoryview(data), data.startswith(stacks_v1.MAGIC)
    is_known = is_v1 or data.startswith(MAGIC)
    if not is_known or crc32(view[:-4]).to_bytes(4, "little") != data[-4:]:
        raise ValueError("checksum")
    start, end = data.index(b"\n", len(MAGIC), _LARGEST_HEADER) + 1, len(data) - 4
    header, columns = header_of(data[len(MAGIC) : start]), {}
    layout = (*COLUMNS, OWNER_COLUMN) if "owners" in header else COLUMNS
    for name, code, length in reversed(stacks_v1.COLUMNS if is_v1 else layout):
        size = header[length] * np.dtype(code).itemsize
        if not 0 <= size <= end - start:
            raise ValueError("column size")
        # A copy, so that a column that is kept does not keep the whole file in memory.
        columns[name] = np.frombuffer(view[end - size : end], f"<{code}").astype(code)
        end -= size
    if is_v1:
        header = stacks_v1.upgraded(header)
        by_module = {module_of(binary): build_id for binary, build_id in build_ids.items()}
        paths, lengths = stacks_v1.paths(view[start:end])
        frames = frames_of(header, by_module)
        _check_size(len(lengths), _name_sizes(frames)[paths].sum())
        columns["stack_id"] = table.add_paths(table.add_frames(frames)[paths], lengths)
    else:
        frames = frames_of(header, build_ids)
        columns["stack_id"] = _stack_ids(header, columns, table, frames, names)
    # The notes are about the names that users see.
    header["frames"]["function"] = [frame.function for frame in frames]
    return header, columns, frames


def _stack_ids(
    header: Header, columns: Columns, table: StackTable, frames: list[Frame], names: Names
) -> IntArray:
    nodes, depths, ends = columns["tree_frame"], columns["tree_depth"], columns["stack_end"]
    if (np.diff(depths.astype(np.int32), prepend=-1) > 1).any():
        raise ValueError("a frame without its caller")
    sites, sizes = Sites.of(header, len(frames)), _name_sizes(frames)
    text = (depths[ends].sum(dtype=np.int64) + len(ends)) * sizes.max(initial=0)
    if text > MOST_TEXT_BYTES:  # that was a quick upper bound
        text = sums_along(depths, sizes[sites.frame[nodes]])[ends].sum()
    _check_size(len(ends), text)
    leaves = nodes[ends][columns["stack"]]
    note_sampled(names, sites, frames, np.bincount(leaves, columns["samples"], len(sites.frame)))
    return add_tree(table, (nodes, depths), sites, frames, names)[ends]


def _name_sizes(frames: list[Frame]) -> IntArray:
    return np.array([len(frame.function) + 1 for frame in frames], np.int64)


def _check_size(stacks: int, text_bytes: int) -> None:
    if stacks > MOST_STACKS or text_bytes > MOST_TEXT_BYTES:
        raise ValueError("too many stacks, or too long")


def _period(header: Header) -> float | None:
    has_fallen = "lowest_frequency" in header and header["lowest_frequency"] < header["frequency"]
    return 1e9 / header["frequency"] if has_fallen else None


def _rows_of(event: int, header: Header, columns: Columns) -> "slice | IntArray":
    is_alone = len(header["events"]) == 1
    return slice(None) if is_alone else columns["stack_event"][columns["stack"]] == event


def _owners(header: Header, columns: Columns) -> tuple[list[Owner], IntArray]:
    """Those that have rows, and each row's place among them."""
    if "owners" not in header:
        return [], np.zeros(0, np.uint16)
    is_used = np.bincount(columns["owner"]) > 0
    owners = [Owner(*header["owners"][place]) for place in np.flatnonzero(is_used).tolist()]
    for process, pid, thread in owners:
        is_pid = pid is None or (type(pid) is int and 0 < pid < 2**31)
        if not (is_pid and isinstance(process, str) and isinstance(thread, str | None)):
            raise TypeError("owners")
    return owners, (is_used.cumsum() - 1).astype(np.uint16)[columns["owner"]]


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
    owners, owner = _owners(header, columns)
    for number, event in enumerate(header["events"]):
        rows = _rows_of(number, header, columns)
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
        yield Profile(
            table,
            "cpu" if is_cpu else "other",
            name,
            unit,
            scale,
            *own,
            modes=modes,
            period=_period(header),
            begins_at_thread=True,
            owners=owners,
            owner=owner[rows] if owners else owner,
        )
