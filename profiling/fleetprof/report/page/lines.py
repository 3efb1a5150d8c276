"""The lines of the page's functions. templates/report/js/lines.js reads them.

With lines there are several times as many stacks, so they have a tree and rows of their own, with
less room than the flame graph's. The tree's entries are sites: a line of a function.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fleetprof.model.arrays import FloatArray, IntArray, np
from fleetprof.model.profiles import EMPTY, Frame, Profile, StackTable, numbered
from fleetprof.model.run import StoredRun, Window
from fleetprof.model.selection import grouped
from fleetprof.report.page.owners import Owners
from fleetprof.report.page.packing import pack
from fleetprof.report.page.rows import Numbered, Rows, pack_rows
from fleetprof.report.page.source_files import SourceFiles, Where
from fleetprof.report.page.sources import Source

ROWS_IN_PAGE = 300_000  # beyond it, rare stacks are resampled


class _Ends(NamedTuple):
    """A table's sampled stacks, each cut after the last of its functions that have lines."""

    number: IntArray  # of each stack's end
    stack: IntArray  # for each end, what is left
    is_cut: IntArray  # then the time is not that function's own


class _Sites:
    """Site 0 stands for every function that has no line at all, and line 0 for one not known."""

    def __init__(self, functions: dict[str, int], files: SourceFiles) -> None:
        self._functions, self._files = functions, files
        self._numbers = {(0, 0, 0): 0}

    def number(self, frame: Frame, where: Where) -> int:
        if frame.function not in self._functions:
            return 0
        line = frame.known_line or 0
        file = self._files.number(frame, where) if line else 0
        site = self._functions[frame.function] + 1, file, line
        return self._numbers.setdefault(site, len(self._numbers))

    def packed(self, tree: IntArray, weights: FloatArray) -> dict[str, str]:
        functions, files, lines = np.array(list(self._numbers), np.uint32).T
        order = np.argsort(-np.bincount(tree, weights, len(lines)), kind="stable")
        order = order[lines[order] > 0]
        hottest = zip(files[order].tolist(), lines[order].tolist(), strict=True)
        return {
            "site_function": pack(functions.astype(np.int32) - 1),
            "site_file": pack(files),
            "site_line": pack(lines),
            "files": self._files.packed(hottest),
        }


def pack_lines(
    sources: Sequence[Source],
    owners: Owners,
    runs: Sequence[StoredRun],
    names: Sequence[str],
    zero: float,
    windows: Sequence[Window],
) -> dict[str, Any] | None:
    """`names` are the page's functions. None if none of them has a line."""
    by_table = grouped((part for _, own in sources for part in own), lambda part: part.table)
    with_lines = {f.function for table in by_table for f in table.frames if f.known_line}
    if not with_lines:
        return None
    ends = {table: _ends(table, parts, with_lines) for table, parts in by_table.items()}
    chosen = Numbered(sources, {table: own.number for table, own in ends.items()}, owners)
    rows = list(chosen.rows(chosen.shares_within(ROWS_IN_PAGE), windows))
    files = SourceFiles(runs)
    sites = _Sites({name: n for n, name in enumerate(names) if name in with_lines}, files)
    outlines = {table: table.outline() for table in by_table}
    # Entry 0 takes the samples that met no line.
    pieces = [(np.zeros(1, np.uint32), np.zeros(1, np.uint32), np.zeros(1))]
    varying = set(filter(files.may_vary, by_table))
    wheres = [
        Where(part.table, origin.app, origin.variant if part.table in varying else None)
        for origin, (part, *_) in sources
    ]
    for where, own in grouped(range(len(rows)), wheres.__getitem__).items():
        table = where.table
        (frames, depths, positions), end = outlines[table], ends[table]
        reached = end.stack[np.concatenate([rows[n].stack for n in own])]
        kept = np.sort(positions[table.with_callers(reached)])
        used, which = np.unique(frames[kept], return_inverse=True)
        numbers = [sites.number(table.frames[one], where) for one in used.tolist()]
        first = sum(len(piece[0]) for piece in pieces)
        weights = np.concatenate([rows[n].weight for n in own])[reached != EMPTY]
        sampled = kept.searchsorted(positions[reached[reached != EMPTY]])
        below = _with_callees(depths[kept], np.bincount(sampled, weights, len(kept)))
        pieces.append((np.array(numbers, np.uint32)[which], depths[kept], below))
        for n in own:
            entries = kept.searchsorted(positions[end.stack[rows[n].stack]])
            rows[n] = _in_tree(rows[n], end, first + entries)
    tree, depths, weights = map(np.concatenate, zip(*pieces, strict=True))
    return {
        "tree_site": pack(tree),
        "tree_depth": pack(depths),
        **sites.packed(tree, weights),
        **pack_rows(rows, zero),
    }


def _ends(table: StackTable, parts: Sequence[Profile], with_lines: set[str]) -> _Ends:
    """Numbered by function and then by line, so that resampling keeps the time of each."""
    is_sampled = np.zeros(len(table), bool)
    for part in parts:
        is_sampled[part.stack] = True
    stacks = np.flatnonzero(is_sampled)
    cut = table.innermost([frame.function in with_lines for frame in table.frames])[stacks]
    functions = numbered(frame.function for frame in table.frames)
    # EMPTY has frame 0 for its leaf, which a table without frames lacks.
    ranks = np.append(functions.argsort(kind="stable").argsort(), 0)
    is_cut = (cut != stacks).astype(np.int64)
    keys, which = np.unique(ranks[table.leaf[cut]] << 32 | is_cut << 31 | cut, return_inverse=True)
    number = np.zeros(len(table), np.int32)
    number[stacks] = which
    return _Ends(number, keys & (1 << 31) - 1, keys >> 31 & 1)


def _in_tree(rows: Rows, ends: _Ends, entries: IntArray) -> Rows:
    """A row has twice its entry's number, and one more if its time was in a callee."""
    stack = np.where(ends.stack[rows.stack] == EMPTY, 0, 2 * entries + ends.is_cut[rows.stack])
    return rows._replace(stack=stack)


def _with_callees(depths: IntArray, weights: "IntArray | FloatArray") -> FloatArray:
    """For each entry of a tree that is listed depth first, its weight and all that is below it."""
    totals, order = weights.astype(float), depths.argsort(kind="stable")
    levels = np.split(order, np.bincount(depths).cumsum()[:-1])
    for level, above in zip(levels[:0:-1], levels[-2::-1], strict=True):
        np.add.at(totals, above[above.searchsorted(level) - 1], totals[level])
    return totals
