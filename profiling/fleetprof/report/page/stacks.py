"""Every profile of a run, packed for the flame graph. templates/report/js/profile.js reads it."""

from array import array
from collections.abc import Sequence
from typing import Any

from fleetprof.function_names import short_names
from fleetprof.model.arrays import IntArray, np
from fleetprof.model.profiles import Frame, Profile, StackTable
from fleetprof.model.run import StoredRun, Window
from fleetprof.model.selection import grouped
from fleetprof.model.spinning import spins
from fleetprof.report.page.lines import pack_lines
from fleetprof.report.page.owners import Owners
from fleetprof.report.page.packing import pack
from fleetprof.report.page.rows import Numbered, pack_rows
from fleetprof.report.page.sources import Source, describe
from fleetprof.text import printable

# Beyond either, rare stacks are resampled.
ROWS_IN_PAGE = 2_500_000
ROW_BYTES_IN_PAGE = 11_000_000
_CALLED, _INLINED = 1, 2  # as in js/profile.js


def pack_profile(
    sources: Sequence[Source],
    owners: Owners,
    runs: Sequence[StoredRun],
    zero: float,
    windows: Sequence[Window] = (),
) -> dict[str, Any] | None:
    """`runs` are those that the sources are of."""
    if not sources:
        return None
    origins = [origin for origin, _ in sources]
    parts = [part for _, own in sources for part in own]
    frames = [frame for table in dict.fromkeys(p.table for p in parts) for frame in table.frames]
    names = sorted({frame.function for frame in frames})
    in_mpi = any(origin.rank is not None for origin in origins)
    tree, numbers = _pack_tree(parts, names, in_mpi)
    lines = pack_lines(sources, owners, runs, names, zero, windows)
    # CPU time first, and otherwise as the collectors were listed.
    labels = sorted(dict.fromkeys(one.label for one in origins), key=lambda k: not k.is_cpu_time)
    numbered = Numbered(sources, numbers, owners)
    shares = numbered.shares_within(ROWS_IN_PAGE)
    rows = pack_rows(numbered.rows(shares, windows), zero)
    size = sum(len(rows[f"row_{column}"] or "") for column in ("stack", "owner", "weight"))
    if size > ROW_BYTES_IN_PAGE:
        shares = {key: share * 0.9 * ROW_BYTES_IN_PAGE / size for key, share in shares.items()}
        rows = pack_rows(numbered.rows(shares, windows), zero)
    for origin, entry in zip(origins, rows["sources"], strict=True):
        entry["kind"] = labels.index(origin.label)
    return {
        "kinds": [label._asdict() | {"name": printable(label.name)} for label in labels],
        "overlaps": describe(origins, rows["sources"], windows),
        "lines": lines,
        "without_lines": _without_lines(frames),
        **rows,
        **tree,
    }


def _without_lines(frames: Sequence[Frame]) -> list[str]:
    """The binaries to which a debug file could give lines."""
    known = {one.module for one in frames if one.build_id and not one.kernel}
    known -= {one.module for one in frames if one.known_line}
    return sorted(printable(name) for name in known if name and not name.startswith("["))


def _pack_tree(
    parts: Sequence[Profile], names: list[str], in_mpi: bool
) -> tuple[dict[str, Any], dict[StackTable, IntArray]]:
    """One call tree for the page, and the page's number for each sampled stack of each table.

    Functions go by name, or a differential graph could not match two builds of a binary.
    Their lines are packed apart.
    """
    tables = list(dict.fromkeys(part.table for part in parts))
    namesakes = grouped((frame for t in tables for frame in t.frames), lambda frame: frame.function)
    by_name = StackTable()
    by_name.add_frames(map(Frame, names))
    ids = {t: by_name.add_table(t, (Frame(f.function) for f in t.frames)) for t in tables}
    frames, depths, positions = by_name.outline()
    places = {table: positions[own] for table, own in ids.items()}
    is_sampled = np.zeros(len(frames), np.uint8)
    for part in parts:
        is_sampled[places[part.table][part.stack]] = 1
    numbers = is_sampled.cumsum(dtype=np.int32) - 1
    modules = [next((f.module for f in namesakes[name] if f.module), "") for name in names]
    # Numbered as they appear from the root down, which gives the main ones hues of their own.
    in_order = dict.fromkeys(["", *map(modules.__getitem__, frames.tolist()), *modules])
    binaries = {module: number for number, module in enumerate(in_order)}
    alike = list(enumerate(map(namesakes.__getitem__, names)))
    pairs = zip(names, short_names(names), strict=True)
    shorts = ("" if short == name else printable(short) for name, short in pairs)
    return {
        "tree_frame": pack(frames),
        "tree_depth": pack(depths),
        "tree_sampled": pack(is_sampled),
        "tree_inlined": _pack_inlining(places, len(frames)),
        "names": pack(array("B", "\0".join(map(printable, names)).encode())),
        "short_names": pack(array("B", "\0".join(shorts).encode())),
        "binaries": list(map(printable, binaries)),
        "binary_of": pack(array("I", map(binaries.__getitem__, modules))),
        "kernel": [n for n, own in alike if all(frame.kernel for frame in own)],
        "spinning": [n for n, own in alike if all(spins(frame, in_mpi) for frame in own)],
    }, {table: numbers[own] for table, own in places.items()}


def _pack_inlining(places: dict[StackTable, IntArray], size: int) -> str | None:
    """For each entry of the tree, whether its function was called there, inlined, or both."""
    how = np.zeros(size, np.uint8)
    for table, own in places.items():
        is_inlined = np.array([frame.inlined for frame in table.frames], bool)[table.leaf[1:]]
        how[own[1:][~is_inlined]] |= _CALLED
        how[own[1:][is_inlined]] |= _INLINED
    return pack(how) if (how & _INLINED).any() else None
