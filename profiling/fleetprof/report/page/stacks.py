"""Every profile of a run, packed for the flame graph. templates/report/js/profile.js reads it."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

import numpy as np

from fleetprof.analysis.comparison import Side
from fleetprof.analysis.waiting import modules_of, waiting_frames
from fleetprof.formats.stack_book import Numbers, Split, numbered
from fleetprof.model.readings import Stacks
from fleetprof.model.run import Execution, StoredRun, Window
from fleetprof.report.page.packing import pack
from fleetprof.report.page.stack_rows import rows_of, thinned
from fleetprof.text import printable

# Beyond either, rare stacks are resampled.
ROWS_IN_PAGE = 2_500_000
ROW_BYTES_IN_PAGE = 11_000_000


@dataclass(frozen=True, slots=True)
class Origin:
    """Where stacks came from: all that the reader can choose them by."""

    kind: tuple[str, str]  # the profile's name and unit; only one kind is ever added up
    host: str
    app: str | None
    rank: int | None
    round: str | None
    window: str | None
    variant: str | None
    warmup: bool
    whole: bool  # False for a lost host or a damaged file, which no average may include
    timed: bool


@dataclass(frozen=True, slots=True)
class Source:
    origin: Origin
    parts: list[Stacks]  # several for a pool, one for each task
    edges: list[float]  # of the windows, on this host


def sources_of_run(run: StoredRun) -> list[Source]:
    return [
        Source(origin, parts, [edge for each in run.windows for edge in each.span(origin.host)])
        for origin, parts in _grouped(run, run.executions).items()
    ]


def sources_of_side(run: StoredRun, side: Side, name: str) -> list[Source]:
    """One side of a comparison between runs, which have no time axis in common."""
    grouped = _grouped(run, side.units(run)) or _grouped(run, run.executions)
    return [
        Source(replace(origin, variant=name, timed=False), parts, [])
        for origin, parts in grouped.items()
    ]


def pack_profile(sources: Sequence[Source], zero: float) -> dict[str, Any] | None:
    if not sources:
        return None
    parts = [part for source in sources for part in source.parts]
    book, in_book = numbered(parts)
    is_used = np.zeros(len(book.names), bool)
    for own in in_book:
        is_used[own] = True
    order = np.array(sorted(np.flatnonzero(is_used).tolist(), key=book.names.__getitem__))
    in_page = np.zeros(len(book.names), np.int32)
    in_page[order] = np.arange(len(order))
    numbers = {id(part): in_page[own] for part, own in zip(parts, in_book, strict=True)}
    # CPU time first, and otherwise as the collectors were listed.
    kinds = sorted(dict.fromkeys(s.origin.kind for s in sources), key=lambda kind: kind[1] != "s")
    rows = sum(len(part.weight) for part in parts)
    share = min(1.0, ROWS_IN_PAGE / rows)
    packed = _pack_rows(sources, numbers, kinds, zero, share)
    size = len(packed["row_stack"]) + len(packed["row_weight"])
    if size > ROW_BYTES_IN_PAGE:
        packed = _pack_rows(sources, numbers, kinds, zero, share * 0.9 * ROW_BYTES_IN_PAGE / size)
    frames, coded = _front_coded(book.split, order)
    in_mpi = any(source.origin.rank is not None for source in sources)
    return {
        "kinds": [{"name": printable(name), "unit": unit} for name, unit in kinds],
        **packed,
        **coded,
        **_describe_frames(frames, parts, in_mpi),
    }


def _grouped(run: StoredRun, units: Iterable[Execution]) -> dict[Origin, list[Stacks]]:
    rounds: dict[str | None, Window] = {window.id: window for window in run.windows}
    grouped: dict[Origin, list[Stacks]] = defaultdict(list)
    for unit in units:
        for capture in unit.captures:
            stacks = capture.reading.stacks
            if stacks is None or not len(stacks.weight):
                continue
            kind = capture.collector, "s"
            if stacks.seconds_per_weight is None:
                kind = f"{capture.collector}: {stacks.event}", ""
            in_round = rounds.get(unit.round)
            origin = Origin(
                kind=kind,
                host=unit.host,
                app=unit.app,
                rank=unit.rank if unit.task is None else None,
                round=unit.round,
                window=capture.window,
                variant=in_round.variant if in_round else None,
                warmup=in_round.warmup if in_round else False,
                whole=capture.reading.status == "ok" and is_whole(run, unit),
                timed=len(stacks.time) > 0,
            )
            grouped[origin].append(stacks)
    return grouped


def is_whole(run: StoredRun, unit: Execution) -> bool:
    """Whether a unit was recorded to its end."""
    host = run.hosts.get(unit.host)
    return unit.status != "lost" and (host is None or host.status not in ("lost", "unreachable"))


def _pack_rows(
    sources: Sequence[Source],
    numbers: dict[int, Numbers],
    kinds: list[tuple[str, str]],
    zero: float,
    share: float,
) -> dict[str, Any]:
    """Keep about `share` of the rows."""
    row_stack, row_weight = array("I"), array("f")
    bucket_time, bucket_end = array("d"), array("I")
    with_apps = {(s.origin.kind, s.origin.host) for s in sources if s.origin.app is not None}
    described, resampled = [], False
    for source in sources:
        origin = source.origin
        rows = rows_of(source.parts, [numbers[id(part)] for part in source.parts], origin.timed)
        if share < 1:
            rows = thinned(rows, int(len(rows.stack) * share), source.edges)
            resampled |= rows.resampled
        steps = np.diff(rows.times).tolist()
        described.append(
            {
                "kind": kinds.index(origin.kind),
                "host": origin.host,
                "app": origin.app,
                "rank": origin.rank,
                "round": origin.round,
                "window": origin.window,
                "variant": origin.variant,
                "warmup": origin.warmup,
                "whole": origin.whole,
                "timed": origin.timed,
                # A whole host's profile holds its apps' samples again.
                "repeats_apps": origin.app is None and (origin.kind, origin.host) in with_apps,
                "step": median(steps) if steps else 0.1,
                "buckets": (len(bucket_end), len(bucket_end) + len(rows.ends)),
            }
        )
        bucket_time.extend((rows.times - zero).tolist())
        bucket_end.extend((rows.ends + len(row_stack)).tolist())
        row_stack.frombytes(rows.stack.astype(np.uint32).tobytes())
        row_weight.frombytes(rows.weight.astype(np.float32).tobytes())
    return {
        "sources": described,
        "thinned": share < 1,
        "resampled": resampled,
        "row_stack": pack(row_stack),
        "row_weight": pack(row_weight),
        "bucket_time": pack(bucket_time),
        "bucket_end": pack(bucket_end),
    }


def _front_coded(split: Split, order: Numbers) -> tuple[dict[str, int], dict[str, str]]:
    """Each sorted stack as how many frames it shares with the one before, and the rest."""
    firsts, depths = split.starts[order], np.diff(split.starts)[order]
    shared, alike = np.zeros(len(order), np.int64), np.arange(1, len(order))
    for depth in range(depths.max()):
        alike = alike[(depths[alike] > depth) & (depths[alike - 1] > depth)]
        alike = alike[split.codes[firsts[alike] + depth] == split.codes[firsts[alike - 1] + depth]]
        shared[alike] += 1
    suffixes = split.select(order, shared)[1]
    appearing = list(dict.fromkeys(suffixes.tolist()))
    numbers = np.zeros(len(split.frames), np.uint32)
    numbers[appearing] = np.arange(len(appearing))
    return {split.frames[code]: number for number, code in enumerate(appearing)}, {
        "shared": pack(shared.astype(np.uint32)),
        "depths": pack(depths.astype(np.uint32)),
        "suffixes": pack(numbers[suffixes]),
    }


def _describe_frames(frames: dict[str, int], parts: list[Stacks], in_mpi: bool) -> dict[str, Any]:
    modules = modules_of(parts)
    kernel = set().union(*(part.kernel for part in parts))
    # Numbered as they appear from the root down, which gives the main ones hues of their own.
    in_order = dict.fromkeys(["", *(modules.get(frame, "") for frame in frames)])
    binaries = {name: n for n, name in enumerate(in_order)}
    return {
        "names": pack(array("B", "\0".join(map(printable, frames)).encode())),
        "binaries": list(map(printable, binaries)),
        "binary_of": pack(array("I", [binaries[modules.get(frame, "")] for frame in frames])),
        "kernel": [n for frame, n in frames.items() if frame in kernel or frame.endswith("_[k]")],
        "waiting": sorted(frames[frame] for frame in waiting_frames(frames, parts, in_mpi)),
    }
