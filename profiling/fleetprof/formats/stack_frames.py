"""The frames that a `.stacks` file's header lists, checked, and with their symbols demangled."""

import re
from collections.abc import Mapping
from types import NoneType
from typing import Any

from fleetprof.formats.stack_notes import Header
from fleetprof.model.native_names import is_offset_in
from fleetprof.model.profiles import JIT_MAP, Frame
from fleetprof.symbols.demangling import demangler

_TYPES: dict[str, set[type]] = {
    "function": {str},
    "file": {str, NoneType},
    "line": {int, NoneType},
    "build_id": {str, NoneType},
    "offset": {int, NoneType},
}
_BUILD_ID = re.compile(r"[0-9a-f]{1,128}")


def has_raw_symbols(header: Header) -> bool:
    return header.get("raw_symbols") is True


def is_stripped(frame: Frame) -> bool:
    """`postgres+0x54130` or `[postgres]`."""
    module = (frame.module or "").replace(";", ":")
    return frame.function == f"[{module}]" or is_offset_in(module, frame.plain_name)


def module_of(binary: str) -> str:
    return binary.rpartition("/")[2][:255]


def frames_of(header: Header, build_ids: Mapping[str, str]) -> list[Frame]:
    """`build_ids`, by binary, are for a header that has none."""
    functions, binaries = header["frames"]["function"], header["frames"]["binary"]
    absent: dict[str, list[Any]] = {
        "build_id": list(map(build_ids.get, binaries)),
        "offset": [None] * len(functions),
    }
    absent["inlined"] = [False] * len(functions)
    columns = absent | header["frames"]
    for name, kinds in _TYPES.items():
        if not set(map(type, columns[name])) <= kinds:
            raise TypeError(name)
    modules = {binary: module_of(binary) or None for binary in set(binaries)}
    sound = {one: one for one in set(columns["build_id"]) if one and _BUILD_ID.fullmatch(one)}
    places = map(modules.get, binaries), map(sound.get, columns["build_id"]), columns["offset"]
    rest = columns["file"], columns["line"], map(bool, columns["kernel"])
    frames = [Frame(*fields) for fields in zip(functions, *places, *rest, strict=True)]
    frames = [
        f._replace(inlined=True) if i else f
        for f, i in zip(frames, columns["inlined"], strict=True)
    ]
    return demangled(frames) if has_raw_symbols(header) else frames


def demangled(frames: list[Frame]) -> list[Frame]:
    native = {one for one in {f.module for f in frames} if one and not JIT_MAP.fullmatch(one)}
    # The others are `[module]`, `[unknown]` and `module+0x54130`.
    places = [
        place
        for place, frame in enumerate(frames)
        if frame.module in native and frame.function[:1] != "[" and "+0x" not in frame.function
    ]
    names = demangler.names(frames[place].function for place in places)
    for place in places:
        frame = frames[place]
        short, signature = names[frame.function]
        frames[place] = frame._replace(function=short, signature=signature, symbol=frame.function)
    return frames
