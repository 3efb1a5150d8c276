"""The files of the agent's own samplers: a line of JSON, with raw counters, for each sample."""

import json
from collections.abc import Iterator
from statistics import median_high
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter

from fleetprof.collectors.base import Collector, Decoder, Probe, Recorded, Render, Settings, Use
from fleetprof.formats.lines import Lines
from fleetprof.model.readings import Measured, Row
from fleetprof.protocol.workloads import CollectorSpec

Sample = dict[str, Any]
# Beyond these lies damage: no clock has run that long, and no 64-bit counter gives such a value.
_LATEST, _LARGEST = 1e11, 1e30
_AHEAD = 5  # how many later samples a time is compared with
_UNUSABLE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)
_IN_ORDER = Field(union_mode="left_to_right")
_Whole = Annotated[int, Field(gt=-(2**63), lt=2**63 - 1)]
_Number = Annotated[_Whole | Annotated[float, Field(gt=-_LARGEST, lt=_LARGEST)] | None, _IN_ORDER]
_Counters = Annotated[_Number | list[_Number] | dict[Any, _Number | dict[Any, _Number]], _IN_ORDER]
# A bad counter must fail on its own line, since later ones are measured against it.
_SAMPLE = TypeAdapter(dict[str, _Counters], config=ConfigDict(strict=True, defer_build=True))


class Sampler(Collector):
    def check(self, use: Use, host: Probe) -> Settings:
        host.feature(self.name)
        return {"interval": use.options.interval}

    def describe(self, settings: Settings, render: Render) -> CollectorSpec:
        return {
            "kind": "sampler",
            "name": self.name,
            "required": False,
            "sampler": settings.get("sampler", self.name),
            "interval": settings["interval"],
        }

    def values(self, before: Sample, sample: Sample) -> Measured:
        """The metrics of the interval between two samples."""
        raise NotImplementedError

    def totals(self, whole: Sample) -> Measured:
        """The metrics of a sample that has no time, and is about the whole recording."""
        return {}

    def decoder(self, recorded: Recorded) -> Decoder:
        before: Sample = {}

        def decode(lines: Lines) -> Iterator[Row]:
            nonlocal before
            numbered, wholes = self._parsed(lines)
            times, last = [sample["t"] for _, sample in numbered], before.get("t", -_LATEST)
            for after, (number, sample) in enumerate(numbered, 1):
                time, ahead = sample["t"], times[after : after + _AHEAD]
                # The agent's clock only rises. A time that jumps forward must go too, or every
                # sound one after it would seem to go back.
                coming = ahead and min(ahead) < time and [one for one in ahead if one > last]
                if time < last or (coming and time > median_high(coming)):
                    lines.reject(number)
                elif time > last:
                    last = time
                    try:
                        if before:
                            yield Row(float(time), _sound(self.values(before, sample)), before["t"])
                        before = sample
                    except _UNUSABLE:  # the next interval then covers this one too
                        lines.reject(number)
            yield from wholes

        return decode

    def _parsed(self, lines: Lines) -> tuple[list[tuple[int, Sample]], list[Row]]:
        """The samples that have a time, with their line numbers, and the rows of the others."""
        numbered, wholes = [], []
        for line in lines:
            try:
                # pydantic's parser is the faster, but refuses a name that is not valid Unicode.
                sample: Sample = (
                    _SAMPLE.validate_python(json.loads(line))
                    if "\\u" in line
                    else _SAMPLE.validator.validate_json(line)
                )
                if "t" not in sample:
                    wholes.append(Row(None, self.totals(sample)))
                elif abs(sample["t"]) < _LATEST:
                    numbered.append((lines.number, sample))
                else:
                    lines.reject()
            except _UNUSABLE:
                lines.reject()
        return numbered, wholes


def _sound(values: Measured) -> Measured:
    if not sum(map(abs, filter(None, values.values()))) < _LARGEST:
        raise ValueError(values)
    return values


def grown(before: Sample, sample: Sample, key: str) -> float | None:
    """How much a counter grew; None if a reading is missing, or the counter was reset."""
    first, last = before.get(key), sample.get(key)
    return None if first is None or last is None or last < first else float(last - first)


def ratio(part: float | None, whole: float | None, scale: float = 1) -> float | None:
    return None if part is None or not whole else scale * part / whole
