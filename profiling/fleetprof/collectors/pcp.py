"""`pcp`: any metrics of Performance Co-Pilot, through pmrep, with or without pmcd."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from fleetprof.collectors import base
from fleetprof.collectors.base import Decoder, Probe, Recorded, Render, Settings, Unavailable, Use
from fleetprof.errors import UsageError
from fleetprof.formats.lines import Lines
from fleetprof.formats.pcp import Parser, read_pcp_hosts, read_units
from fleetprof.formats.pcp_rapl import PERFEVENT_POWER, power_of
from fleetprof.formats.stamps import Clock
from fleetprof.model.readings import ENERGY, POWER, Measured, Note, Reading, Row
from fleetprof.protocol.workloads import CollectorSpec
from fleetprof.spec import fields
from fleetprof.spec.files import read_text

_DEFAULT = (
    "kernel.all.load",
    "kernel.all.cpu.user",
    "kernel.all.cpu.sys",
    "mem.util.used",
    "disk.all.total_bytes",
)
# As pmdumptext takes it: [host:]metric[[instances]] [divisor]
_METRIC = re.compile(
    r"(?:[^\s\[]+:)?(?P<name>[A-Za-z]\w*(?:\.\w+)*)\s*(?:\[(?P<instances>.*)\])?"
    r"(?:\s+(?P<divisor>(?=[\d.]*[1-9])\d*\.?\d+(?:[eE][-+]?\d+)?))?"
)
_SOCKETS = (
    "cd /sys/devices/system/cpu && grep -H . cpu*/topology/physical_package_id | sed 's,/.*:,:,'"
)
_INSTANCE = re.compile(r'"([^"]*)"|\'([^\']*)\'|([^,\s]+)')


def _metric(text: str) -> str:
    if not _METRIC.fullmatch(text.strip()):
        raise ValueError(f'"{text}" is not a metric. Write it like kernel.all.load["1 minute"].')
    return text.strip()


def _lines_of(config: Path) -> list[str]:
    found = []
    for number, line in enumerate(read_text(config).splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                found.append(_metric(line))
            except ValueError as error:
                raise ValueError(f"{config}:{number}: {error}") from None
    return found


def _config(path: Path) -> Path:
    try:
        if not _lines_of(path):
            raise ValueError(f"{path} names no metric. Write one on each line.")
    except UsageError as error:
        raise ValueError(str(error)) from None
    return path


class Options(base.Periodic):
    metrics: Annotated[fields.Names, AfterValidator(lambda names: list(map(_metric, names)))] = []
    config: Annotated[fields.LocalFile, AfterValidator(_config)] | None = None


class Pcp(base.Collector):
    name = "pcp"
    options = Options
    metrics = (ENERGY, POWER)
    stop = "TERM"
    live_file = "pcp.csv"
    host_wide = gives_watts = True

    def for_watts(self, options: Any) -> dict[str, Any]:
        return {"metrics": [*options.metrics, *PERFEVENT_POWER]}

    def check(self, use: Use, host: Probe) -> Settings:
        options = use.options
        pmrep = host.which(host.tools.get("pmrep", "pmrep"))
        if not pmrep:
            raise Unavailable("pmrep is not installed. Install pcp (and pcp-system-tools on RHEL).")
        wanted: dict[str, list[str] | None] = {}
        divisors = {}
        lines = options.metrics + (_lines_of(options.config) if options.config else [])
        # A config file names a metric once for each host; here each host records its own.
        for match in filter(None, map(_METRIC.fullmatch, lines or _DEFAULT)):
            instances = ["".join(one) for one in _INSTANCE.findall(match["instances"] or "")]
            so_far = wanted.get(match["name"], [])
            wanted[match["name"]] = so_far + instances if instances and so_far is not None else None
            if match["divisor"]:
                divisors[match["name"]] = float(match["divisor"])
        settings = dict(options.model_dump(mode="json"), pmrep=pmrep, metrics=wanted)
        # Live watts need the sockets before any file has come home.
        is_rapl = any(name.startswith("perfevent") for name in wanted)
        sockets = _sockets(host.run("/bin/sh", "-c", _SOCKETS)[1].split()) if is_rapl else {}
        return settings | {"divisors": divisors, "sockets": list(sockets.items())}

    def describe(self, settings: Settings, render: Render) -> CollectorSpec:
        return {**self.tool(settings), "armed": {"by": "file", "text": "pcp.csv"}}

    def decoder(self, recorded: Recorded) -> Decoder:
        parser, most_zones = Parser({}, Clock(), None), 0
        sockets = dict(recorded.settings.get("sockets", ()))
        before, then = dict[tuple[str, str], float | None](), 0.0  # for running totals

        def decode(lines: Lines) -> Iterator[Row]:
            nonlocal most_zones, before, then
            for time, values, _ in parser.rows(lines):
                found: Measured = {}
                rates = {}
                for metric, value in values.items():
                    key = (metric.name, metric.labelled().get("instance", ""))
                    rates[key] = [before.get(key), value]
                    if divisor := _divisor(recorded.settings, *key):
                        found[metric] = value and value / divisor
                powers = power_of(rates, [then, time or 0], sockets)
                watts = {power: pair[1] for power, pair in powers.items()}
                before, then = {key: pair[1] for key, pair in rates.items()}, time or 0
                # With a zone missing, the host's total would pass for a smaller one.
                most_zones = max(most_zones, len(watts))
                found |= watts if len(watts) == most_zones else {POWER: None}
                yield Row(time and time - recorded.wall, found)

        return decode

    def read(self, recorded: Recorded) -> Reading:
        folder = recorded.folder
        sockets = _sockets(Lines(folder / "pcp.sockets"))
        units = read_units(folder / "pcp.units")
        reading, *_ = read_pcp_hosts(folder / "pcp.csv", None, units, sockets).values()
        every, reading.series = reading.series, []
        for one in every:
            if divisor := _divisor(recorded.settings, one.metric, one.labels.get("instance", "")):
                one.values = [value and value / divisor for value in one.values]
                one.unit = one.unit if divisor == 1 else f"{divisor:g} {one.unit}".strip()
                reading.series.append(one)
        reading.notes += [
            Note(f"PCP has no metric {name} here", "see pminfo.", "missing metric " + name)
            for name in recorded.settings["metrics"]
            if units and not any(f"{known}.".startswith(f"{name}.") for known in units)
        ]
        return recorded.from_wall(reading)


def _sockets(lines: Iterable[str]) -> dict[int, int]:
    cpus = (re.search(r"cpu(\d+)\S*:(\d+)$", line) for line in lines)
    return {int(match[1]): int(match[2]) for match in cpus if match}


def _divisor(settings: Settings, metric: str, instance: str) -> float | None:
    """None for an instance that is not wanted: pmrep cannot be given one with a space or comma."""
    wanted = settings["metrics"].get(metric)
    is_wanted = not wanted or instance in wanted or instance.partition(" ")[0] in wanted
    return settings["divisors"].get(metric, 1) if is_wanted else None
