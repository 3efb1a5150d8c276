"""pprof's profile.proto, gzipped. Samples carry the labels `host` and `app`."""

import gzip
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from fleetprof.exports.protobuf import integer, message, string, varint
from fleetprof.exports.stacks import Exported, exported
from fleetprof.model.profiles import Frame
from fleetprof.model.selection import Selection
from fleetprof.store.gaps import caveats

# The fields of Profile.
_SAMPLE_TYPE, _SAMPLE, _MAPPING, _LOCATION, _FUNCTION, _STRING, _TIME = 1, 2, 3, 4, 5, 6, 9
_COMMENT, _DEFAULT_TYPE = 13, 14
_LARGEST = (1 << 63) - 1
_LIKE_CPP = re.compile(r"[<>\[\]]|::")


def write_pprof(selection: Selection, path: Path) -> list[str]:
    found = exported(selection)
    body = b"".join(_profile(found, selection.run.created, caveats(selection)))
    path.write_bytes(gzip.compress(body, compresslevel=6, mtime=0))
    return found.on_variants("is a sample type of its own, for -sample_index")


def _system_name(frame: Frame) -> str:
    """pprof cuts the brackets out of a name that looks like C++, if it equals its system name."""
    is_at_risk = frame.symbol == frame.function and _LIKE_CPP.search(frame.function)
    return "" if is_at_risk else frame.symbol or ""


def _profile(found: Exported, created: float, comments: list[str]) -> Iterator[bytes]:
    strings = {"": 0}
    frames: dict[int, int] = {}

    def text(field: int, value: str) -> bytes:
        return integer(field, strings.setdefault(value, len(strings)))

    @cache
    def location(frame: int) -> bytes:
        return varint(frames.setdefault(frame, len(frames) + 1))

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
        rows = found.table.paths(part.stacks), part.weights.tolist(), part.samples.tolist()
        for path, weight, samples in zip(*rows, strict=True):
            values = [samples] * counted + [min(round(weight), _LARGEST)]
            values = [values[0] * (name == part.variant) for name in variants] or values
            leaf_first = message(1, *map(location, reversed(path)))
            yield message(_SAMPLE, leaf_first, message(2, *map(varint, values)), *labels)
    binaries: dict[tuple[str, str], int] = {}
    for frame_id, number in frames.items():
        frame = found.table.frames[frame_id]
        binary = binaries.setdefault((frame.module or "", frame.build_id or ""), len(binaries) + 1)
        line = message(4, integer(1, number), integer(2, frame.line or 0))
        yield message(_LOCATION, integer(1, number), integer(2, binary), line)
        names = text(2, frame.function), text(3, _system_name(frame)), text(4, frame.file or "")
        yield message(_FUNCTION, integer(1, number), *names)
    for (name, build_id), number in binaries.items():
        has_functions = integer(7, 1)  # or pprof would look for the binary to name them
        yield message(_MAPPING, integer(1, number), text(5, name), text(6, build_id), has_functions)
    yield from (text(_COMMENT, comment) for comment in comments)
    yield integer(_TIME, round(created * 1e9))
    yield from (string(_STRING, value) for value in strings)
