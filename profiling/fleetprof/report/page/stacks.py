"""Every profile of a run, packed for the flame graph. templates/report/js/profile.js reads it."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import median
from typing import Any, NamedTuple

from fleetprof.analysis.cpu_time import spins
from fleetprof.function_names import short_names
from fleetprof.model.arrays import FloatArray, IntArray, np, run_starts
from fleetprof.model.profiles import Frame, Profile, StackTable
from fleetprof.model.run import Window
from fleetprof.model.selection import grouped, overlap
from fleetprof.report.page.packing import pack
from fleetprof.report.page.sources import Source
from fleetprof.text import printable

# Beyond either, rare stacks are resampled.
ROWS_IN_PAGE = 2_500_000
ROW_BYTES_IN_PAGE = 11_000_000
MOST_BUCKETS = 256
ROWS_IN_BUCKET = 200  # what a bucket should have room for, before time is cut any finer
FEWEST_IN_BUCKET = 20


def pack_profile(
    sources: Sequence[Source], zero: float, windows: Sequence[Window] = ()
) -> dict[str, Any] | None:
    if not sources:
        return None
    origins = [origin for origin, _ in sources]
    parts = [part for _, own in sources for part in own]
    tree, numbers = _pack_tree(parts, in_mpi=any(origin.rank is not None for origin in origins))
    # CPU time first, and otherwise as the collectors were listed.
    labels = sorted(dict.fromkeys(one.label for one in origins), key=lambda k: not k.is_cpu_time)
    share = min(1.0, ROWS_IN_PAGE / max(1, sum(len(part.weight) for part in parts)))
    described, rows = _pack_rows(sources, numbers, windows, zero, share)
    if (size := len(rows["row_stack"]) + len(rows["row_weight"])) > ROW_BYTES_IN_PAGE:
        share *= 0.9 * ROW_BYTES_IN_PAGE / size
        described, rows = _pack_rows(sources, numbers, windows, zero, share)
    with_apps = {(one.label, one.host) for one in origins if one.app is not None}
    placings: dict[tuple[str | None, str | None, bool], int] = {}
    for origin, entry in zip(origins, described, strict=True):
        entry |= origin._asdict()
        entry["kind"] = labels.index(entry.pop("label"))
        placing = origin.round, origin.window, origin.timed
        entry["placing"] = placings.setdefault(placing, len(placings))
        # A whole host's profile holds its apps' samples again.
        entry["repeats_apps"] = origin.app is None and (origin.label, origin.host) in with_apps
    return {
        "kinds": [label._asdict() | {"name": printable(label.name)} for label in labels],
        "sources": described,
        # Sources of one round and window share a "placing": the windows they lie in, and how.
        "overlaps": list(_overlaps(windows, placings)),
        **rows,
        **tree,
    }


def _overlaps(
    windows: Sequence[Window], placings: Iterable[tuple[str | None, str | None, bool]]
) -> Iterator[list[tuple[str, str]]]:
    by_id, opened = {one.id: one for one in windows}, [one for one in windows if not one.is_round]
    for round, recorded_for, timed in placings:
        # Trying every window for every round would take time in the square of their number.
        around = accumulate((recorded_for or "").split("/"), "{}/{}".format)
        near = [by_id[id] for id in (round, *around) if id in by_id]
        if recorded_for is None:
            near += windows if round is None else opened
        yield [(one.id, how) for one in near if (how := overlap(one, round, recorded_for, timed))]


def _pack_tree(
    parts: Sequence[Profile], in_mpi: bool
) -> tuple[dict[str, Any], dict[StackTable, IntArray]]:
    """One call tree for the page, and the page's number for each sampled stack of each table.

    Functions go by name, or a differential graph could not match two builds of a binary.
    """
    tables = list(dict.fromkeys(part.table for part in parts))
    namesakes = grouped((frame for t in tables for frame in t.frames), lambda frame: frame.function)
    names, by_name = sorted(namesakes), StackTable()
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
        "names": pack(array("B", "\0".join(map(printable, names)).encode())),
        "short_names": pack(array("B", "\0".join(shorts).encode())),
        "binaries": list(map(printable, binaries)),
        "binary_of": pack(array("I", map(binaries.__getitem__, modules))),
        "kernel": [n for n, own in alike if all(frame.kernel for frame in own)],
        "spinning": [n for n, own in alike if all(spins(frame, in_mpi) for frame in own)],
    }, {table: numbers[own] for table, own in places.items()}


def _pack_rows(
    sources: Sequence[Source],
    numbers: dict[StackTable, IntArray],
    windows: Sequence[Window],
    zero: float,
    share: float,
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """About `share` of the rows: where each source's buckets are, and the columns."""
    row_stack, row_weight = array("I"), array("f")
    bucket_time, bucket_end = array("d"), array("I")
    described, resampled = [], False
    for origin, parts in sources:
        rows = rows_of(parts, numbers[parts[0].table], origin.timed)
        if share < 1 and len(rows.stack):
            edges = [edge for window in windows for edge in window.span(origin.host)]
            rows = thinned(rows, int(len(rows.stack) * share), edges)
            resampled |= rows.resampled
        steps = np.diff(rows.times).tolist()
        buckets = len(bucket_end), len(bucket_end) + len(rows.ends)
        described.append({"step": median(steps) if steps else 0.1, "buckets": buckets})
        bucket_time.extend((rows.times - zero).tolist())
        bucket_end.extend((rows.ends + len(row_stack)).tolist())
        row_stack.frombytes(rows.stack.astype(np.uint32).tobytes())
        row_weight.frombytes(rows.weight.astype(np.float32).tobytes())
    return described, {
        "thinned": share < 1,
        "resampled": resampled,
        "row_stack": pack(row_stack),
        "row_weight": pack(row_weight),
        "bucket_time": pack(bucket_time),
        "bucket_end": pack(bucket_end),
    }


class Rows(NamedTuple):
    """Bucket n begins at times[n], and holds the rows from ends[n - 1] up to ends[n]."""

    times: FloatArray
    ends: IntArray
    stack: IntArray
    weight: FloatArray
    resampled: bool = False


def rows_of(parts: Sequence[Profile], numbers: IntArray, timed: bool) -> Rows:
    """The parts' rows in order of time, with weights in seconds where they are a time."""
    stack = np.concatenate([numbers[part.stack] for part in parts])
    weight = np.concatenate([p.weight * (p.seconds_per_weight or 1.0) for p in parts])
    if not timed:
        return Rows(np.zeros(1), np.array([len(stack)]), stack, weight)
    times = np.concatenate([part.time for part in parts])
    if (times[1:] < times[:-1]).any():
        order = np.argsort(times, kind="stable")
        times, stack, weight = times[order], stack[order], weight[order]
    firsts = run_starts(times)
    return Rows(times[firsts], np.append(firsts[1:], len(times)), stack, weight)


def thinned(rows: Rows, limit: int, edges: Sequence[float]) -> Rows:
    """About `limit` rows, in wider buckets that still straddle none of the `edges`."""
    buckets = min(MOST_BUCKETS, max(4, limit // ROWS_IN_BUCKET))
    cuts = np.linspace(rows.times[0], rows.times[-1], buckets, endpoint=False)
    starts = np.union1d(np.searchsorted(rows.times, [*cuts, *edges]), [len(rows.times)])
    room = max(FEWEST_IN_BUCKET, limit // (len(starts) - 1))
    stacks, weights, resampled = [], [], False
    for first, last in pairwise(np.append(0, rows.ends)[starts].tolist()):
        stack, weight = _summed(rows.stack[first:last], rows.weight[first:last])
        if len(stack) > room:
            weight, resampled = _resampled(weight, room), True
            stack, weight = stack[weight > 0], weight[weight > 0]
        stacks.append(stack)
        weights.append(weight)
    ends = np.cumsum([len(stack) for stack in stacks])
    times = rows.times[starts[:-1]]
    return Rows(times, ends, np.concatenate(stacks), np.concatenate(weights), resampled)


def _summed(stack: IntArray, weight: FloatArray) -> tuple[IntArray, FloatArray]:
    """Each stack once, in order."""
    order = stack.argsort()
    stack = stack[order]
    firsts = run_starts(stack)
    return stack[firsts], np.add.reduceat(weight[order], firsts)


def _resampled(weight: FloatArray, room: int) -> FloatArray:
    """Heavy stacks as they are, and evenly spaced picks that stand for the light ones.

    Stacks are numbered depth first, so every subtree keeps its weight to within one pick.
    """
    is_heavy = weight > np.sort(weight)[-1 - room // 2]
    kept: FloatArray = weight * is_heavy
    running = (weight - kept).cumsum()
    picks = room - np.count_nonzero(is_heavy)
    if (each := running[-1] / picks) > 0:
        picked = running.searchsorted((np.arange(picks) + 0.5) * each)
        kept += each * np.bincount(picked, minlength=len(kept))
    return kept
