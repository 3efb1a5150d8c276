"""pprof's profile.proto, gzipped. Samples carry the labels `host` and `app`."""

import gzip
import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path

from fleetprof.exports.protobuf import integer, message, string, varint
from fleetprof.exports.stacks import Exported, exported
from fleetprof.model.arrays import IntArray, np
from fleetprof.model.profiles import Frame, StackTable
from fleetprof.model.selection import Selection
from fleetprof.store.gaps import caveats

# The fields of Profile.
_SAMPLE_TYPE, _SAMPLE, _MAPPING, _LOCATION, _FUNCTION, _STRING, _TIME = 1, 2, 3, 4, 5, 6, 9
_COMMENT, _DEFAULT_TYPE = 13, 14
_LARGEST = (1 << 63) - 1
_LIKE_CPP = re.compile(r"[<>\[\]]|::")


def write_pprof(selection: Selection, path: Path) -> list[str]:
    found = exported(selection, lines=True)
    body = b"".join(_profile(found, selection.run.created, caveats(selection)))
    path.write_bytes(gzip.compress(body, compresslevel=6, mtime=0))
    return found.on_variants("is a sample type of its own, for -sample_index")


def _system_name(frame: Frame) -> str:
    """pprof cuts the brackets out of a name that looks like C++, if it equals its system name."""
    is_at_risk = frame.symbol == frame.function and _LIKE_CPP.search(frame.function)
    return "" if is_at_risk else frame.symbol or ""


def _chains_along(
    table: StackTable, stacks: IntArray, is_inlined: IntArray, chains: StackTable
) -> Iterator[list[int]]:
    """Each stack as ids in `chains`. A chain is a frame, and those that were inlined into it."""
    for row, spans in table.paths_in_rows(stacks):
        roots, begins = [start for start, _ in spans], ~is_inlined[row]
        begins[roots] = True
        starts = np.flatnonzero(begins)
        ids = chains.add_paths(row, np.diff(starts, append=len(row))).tolist()
        cuts = [*starts.searchsorted(roots).tolist(), len(ids)]
        yield from (ids[start:end] for start, end in pairwise(cuts))


def _profile(found: Exported, created: float, comments: list[str]) -> Iterator[bytes]:
    strings = {"": 0}
    chains, locations = StackTable(), dict[int, int]()
    is_inlined = np.array([frame.inlined for frame in found.table.frames])
    # A function has one symbol, though its inlined copies have none and its clones longer ones.
    named = sorted(found.table.frames, key=lambda frame: -len(frame.symbol or ""))
    symbols = {frame.function: _system_name(frame) for frame in named if frame.symbol}

    def text(field: int, value: str) -> bytes:
        return integer(field, strings.setdefault(value, len(strings)))

    @cache
    def location(chain: int) -> bytes:
        return varint(locations.setdefault(chain, len(locations) + 1))

    # pprof shows the last type by default.
    types = [(found.kind, "nanoseconds") if found.unit == "nanoseconds" else (found.unit, "count")]
    counted = found.has_samples and found.unit != "samples"
    # pprof adds up over labels, so each variant of a sweep is a type.
    if variants := list(dict.fromkeys(part.variant for part in found.parts if part.variant)):
        types, counted = [(name, types[0][1]) for name in variants], False
        yield text(_DEFAULT_TYPE, variants[0])
    for kind, unit in [("samples", "count")] * counted + types:
        yield message(_SAMPLE_TYPE, text(1, kind), text(2, unit))
    for part in found.parts:
        pairs = (("host", part.host), ("app", part.app))
        labels = [message(3, text(1, key), text(2, value)) for key, value in pairs if value]
        paths = _chains_along(found.table, part.stacks, is_inlined, chains)
        rows = paths, part.weights.tolist(), part.samples.tolist()
        for path, weight, samples in zip(*rows, strict=True):
            values = [samples] * counted + [min(round(weight), _LARGEST)]
            values = [values[0] * (name == part.variant) for name in variants] or values
            leaf_first = message(1, *map(location, reversed(path)))
            yield message(_SAMPLE, leaf_first, message(2, *map(varint, values)), *labels)
    binaries: dict[tuple[str, str], int] = {}
    functions: dict[tuple[str, str, str], int] = {}
    used = np.array(list(locations), np.int32)
    for number, ids in enumerate(chains.paths(used), 1):
        frames = [found.table.frames[one] for one in ids]
        binary = frames[0].module or "", frames[0].build_id or ""
        mapping, lines = binaries.setdefault(binary, len(binaries) + 1), []
        for frame in reversed(frames):
            key = frame.function, symbols.get(frame.function, ""), frame.file or ""
            function = functions.setdefault(key, len(functions) + 1)
            lines.append(message(4, integer(1, function), integer(2, frame.known_line or 0)))
        yield message(_LOCATION, integer(1, number), integer(2, mapping), *lines)
    for names, number in functions.items():
        yield message(_FUNCTION, integer(1, number), *map(text, (2, 3, 4), names))
    for (name, build_id), number in binaries.items():
        # It has functions, files, lines and inlined frames, or pprof would look for the binary.
        has = (integer(field, 1) for field in (7, 8, 9, 10))
        yield message(_MAPPING, integer(1, number), text(5, name), text(6, build_id), *has)
    yield from (text(_COMMENT, comment) for comment in comments)
    yield integer(_TIME, round(created * 1e9))
    yield from (string(_STRING, value) for value in strings)
