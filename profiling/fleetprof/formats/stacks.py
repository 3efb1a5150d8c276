"""Call stacks: the `.stacks` files that hosts fold, and FlameGraph's folded text."""

import json
import math
import re
import sys
from array import array
from binascii import crc32
from collections.abc import Iterable, Mapping
from itertools import compress
from pathlib import Path
from typing import Any

from fleetprof.agent.stacks.table import COLUMNS, MAGIC
from fleetprof.formats.lines import Lines, count, number
from fleetprof.formats.stack_quality import doubts, share
from fleetprof.model.readings import Reading, Stacks
from fleetprof.model.stacks import StackTable

_LARGEST_FILE = 256 << 20
_LARGEST_HEADER = 64 << 20
_MOST_STACKS = 2_000_000
_MOST_NAME_BYTES = 2 << 30
_CLOCKS = ("cpu-clock", "task-clock")
_CYCLES = ("cycles", "cpu-cycles", "ref-cycles")
_BUILD_ID = re.compile(r"([0-9a-f]{8,128}) +(\S.*)")
_MARK = re.compile(r"_\[[kj]\](?=;|$)")


def read_stacks(
    stem: Path, frequency: float | None = None, table: StackTable | None = None
) -> Reading:
    """Read `<stem>.stacks`, or failing that `<stem>.folded`, and judge what it holds.

    The sampling `frequency` lets a profile of cycles be told in seconds.
    """
    path = Path(f"{stem}.stacks")
    try:
        facts, stacks = _decode(path)
        reading = _judge(facts, stacks)
        stacks.seconds_per_weight = _seconds_per_weight(facts, stacks, frequency)
    except OSError as error:
        return _salvage(stem, f"{path.name} cannot be read: {error.strerror}", frequency)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return _salvage(stem, f"{path.name} is cut short or damaged", frequency)
    for line in Lines(Path(f"{stem}.buildids")):
        if (match := _BUILD_ID.match(line)) and len(stacks.build_ids) < 10_000:
            stacks.build_ids[match[2].rpartition("/")[2][:255]] = match[1]
    return reading


def _salvage(stem: Path, problem: str, frequency: float | None) -> Reading:
    stacks = read_folded(Path(f"{stem}.folded"), 1 / frequency if frequency else None).stacks
    if stacks:
        problem += f"; the stacks come from {stem.name}.folded, which has no times"
    return Reading("damaged", [problem + "."], stacks=stacks)


def _decode(path: Path) -> tuple[dict[str, Any], Stacks]:
    import numpy as np  # here, so that a run can start without waiting for it

    from fleetprof.formats.stack_decoder import decoded

    with path.open("rb") as file:
        data = file.read(min(path.stat().st_size, _LARGEST_FILE))
    view = memoryview(data)
    if not data.startswith(MAGIC) or crc32(view[:-4]).to_bytes(4, "little") != data[-4:]:
        raise ValueError("checksum")
    start = data.index(b"\n", len(MAGIC), _LARGEST_HEADER) + 1
    facts = json.loads(data[len(MAGIC) : start])
    end = len(data) - 4
    columns: dict[str, array[Any]] = {}
    for name, code, length in reversed(COLUMNS):
        column = columns[name] = array(code)
        size = facts[length] * column.itemsize
        if not 0 <= size <= end - start:
            raise ValueError("column size")
        column.frombytes(view[end - size : end])
        if sys.byteorder == "big":
            column.byteswap()
        end -= size
    if np.count_nonzero(np.asarray(view[start:end]) == 0) > _MOST_STACKS:
        raise ValueError("too many stacks")
    frames, modules, in_kernel = zip(*facts["frames"], strict=True)
    frames, modules = _texts(frames), _texts(modules)
    coded = str(view[start:end], "utf-8", "surrogatepass")
    names = decoded(coded, list(frames), _MOST_NAME_BYTES)
    weight = columns["weight"]
    if (
        sum(columns["bucket_rows"]) != len(weight)
        or (len(weight) and np.max(columns["stack"]) >= len(names))
        or not 0 <= np.min(weight, initial=0) <= np.max(weight, initial=0) < 1e100
        or not math.isfinite(sum(columns["bucket_time"]))
    ):
        raise ValueError("rows")
    time = array("d")
    if facts["has_times"]:
        time.frombytes(np.repeat(columns["bucket_time"], columns["bucket_rows"]).tobytes())
    stacks = Stacks(
        _text(facts["event"]), None, names, columns["stack"], time, columns["samples"], weight
    )
    stacks.modules = dict(compress(zip(frames, modules, strict=True), modules))
    stacks.kernel = set(compress(frames, in_kernel))
    return facts, stacks


def _text(value: str) -> str:
    """Refuses what is no string; JSON can also spell half a character, which UTF-8 cannot."""
    return value.encode(errors="replace").decode().replace("\n", " ")


def _texts(values: tuple[str, ...]) -> tuple[str, ...]:
    """As `_text`, for thousands of frames or their modules at once."""
    if len(texts := _text(";".join(values)).split(";")) != len(values):
        texts = [_text(value).replace(";", ":") for value in values]
    return tuple(map(sys.intern, texts))


def _seconds_per_weight(
    facts: dict[str, Any], stacks: Stacks, frequency: float | None
) -> float | None:
    if stacks.event in _CLOCKS and facts["has_periods"]:
        return 1e-9
    frequency = frequency or facts["frequency"]
    total = sum(stacks.weight)
    if stacks.event in _CLOCKS + _CYCLES and frequency and 0 < frequency < 1e9 and total:
        # perf adjusts the period so that each sample stands for 1/frequency seconds of CPU.
        return stacks.sample_count / frequency / total
    return None


def _judge(facts: dict[str, Any], stacks: Stacks) -> Reading:
    samples = stacks.sample_count
    reading = Reading(stacks=stacks if samples else None)
    notes = reading.notes
    if facts["cut_short"]:
        reading.status = "damaged"
        notes.append("The profile is cut short in the middle of a line; later samples are missing.")
    elif facts["unfinished"]:
        fate = "kept" if facts["unfinished"] == "kept" else "left out"
        notes.append(f"The profile may be cut short: its last sample has no end, and is {fate}.")
    if facts["unreadable"]:
        notes.append(f"The profile has {count(int(facts['unreadable']), 'unreadable line')}.")
    if (lost := int(facts["lost"])) > 0:
        notes.append(
            f"perf lost {count(lost, 'sample')} ({share(lost / (lost + samples))}); "
            "lower `frequency`."
        )
    if not samples:
        if notes:
            reading.status = "damaged"
            return reading
        return Reading("empty", ["No samples: the app used too little CPU to be sampled."])
    if others := facts["other_events"]:
        notes.append(
            f"Only {stacks.event} is folded, not {count(int(sum(others.values())), 'sample')} of "
            f"{_text(', '.join(others))[:200]}; give each event a file of its own."
        )
    if facts["truncated"]:
        notes.append(
            f"{share(facts['truncated'] / samples)} of samples lost their callers, because there "
            "were too many distinct stacks; record for less time or lower `frequency`."
        )
    notes += doubts(stacks)
    return reading


def read_folded(
    path: Path, seconds_per_weight: float | None = None, table: StackTable | None = None
) -> Reading:
    """Read `root;caller;leaf WEIGHT` lines. Kernel and JIT marks are taken off the names."""
    lines = Lines(path)
    weights: dict[str, float] = {}
    kernel: set[str] = set()
    room = _MOST_NAME_BYTES
    for line in lines:
        parts = line.strip().rsplit(None, 1)
        weight = number(parts[-1], decimal_comma=False)
        if len(parts) < 2 or weight is None or not 0 <= weight < 1e30:
            # py-spy writes a bare count for the samples in which no Python code ran.
            if weight is not None and 0 <= weight < 1e30 and line.startswith(" "):
                weights["[unknown]"] = weights.get("[unknown]", 0) + weight
            elif not line.startswith("#"):
                lines.reject()
            continue
        name = parts[0]
        if "_[" in name:
            kernel.update(frame[:-4] for frame in name.split(";") if frame.endswith("_[k]"))
            name = _MARK.sub("", name)
        if name not in weights:
            room -= len(name)
            if room < 0 or len(weights) >= _MOST_STACKS:
                name = "[truncated]"
        weights[name] = weights.get(name, 0) + weight
    reading = Reading()
    if any(weights.values()):
        reading.stacks = stacks_from(weights, "samples", seconds_per_weight)
        reading.stacks.kernel = kernel
        # A sampler that gives each sample's worth has written counts; others write any weight.
        whole = all(weight == int(weight) and weight < 2**32 for weight in weights.values())
        if seconds_per_weight and whole:
            reading.stacks.samples = array("I", map(int, weights.values()))
    if room < 0 or len(weights) > _MOST_STACKS:
        reading.notes.append(f"{path.name} has too many stacks; the last count as [truncated].")
    return lines.judge(reading)


def stacks_from(
    weights: Mapping[str, float], event: str, seconds_per_weight: float | None
) -> Stacks:
    """Stacks that have neither times nor sample counts."""
    names = list(map(sys.intern, weights))
    return Stacks(
        event,
        seconds_per_weight,
        names,
        array("I", range(len(names))),
        array("d"),
        array("I"),
        array("d", weights.values()),
    )


def write_folded(path: Path, weights: Mapping[str, float] | Iterable[tuple[str, float]]) -> None:
    """Write stacks as FlameGraph's tools do: sorted, each once, whole weights without a point."""
    summed: dict[str, float] = {}
    for name, weight in weights.items() if isinstance(weights, Mapping) else weights:
        summed[name] = summed.get(name, 0) + weight
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        for name in sorted(summed):
            # flamegraph.pl reads no exponents.
            amount = f"{summed[name]:.9f}".rstrip("0").rstrip(".")
            one_line = name.replace("\n", " ").replace("\r", " ")
            file.write(f"{one_line} {amount}\n")
