"""`pcp`: any metrics of Performance Co-Pilot, through pmrep, with or without pmcd."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from fleetprof.collectors.base import Collector, Probe, Recorded, Settings, Unavailable, Use
from fleetprof.errors import UsageError
from fleetprof.formats.lines import Lines
from fleetprof.formats.pcp import read_pcp, read_units
from fleetprof.model.readings import Reading
from fleetprof.protocol.workloads import CollectorSpec
from fleetprof.spec import fields
from fleetprof.spec.files import read_text
from fleetprof.spec.model import CollectorOptions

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


class Options(CollectorOptions):
    metrics: Annotated[fields.Names, AfterValidator(lambda names: list(map(_metric, names)))] = []
    config: Annotated[fields.LocalFile, AfterValidator(_config)] | None = None
    interval: fields.Period = 1


class Pcp(Collector):
    name = "pcp"
    options = Options
    host_wide = True
    stop = "TERM"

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
        return {
            "pmrep": pmrep,
            "interval": options.interval,
            "metrics": wanted,
            "divisors": divisors,
        }

    def describe(self, settings: Settings, render: Callable[..., str]) -> CollectorSpec:
        return {
            **self.tool(),
            "stdout": "pcp.csv",
            "tail": "pcp.csv",
            "armed": {"by": "file", "text": "pcp.csv"},
            "interval": settings["interval"],
        }

    def read(self, recorded: Recorded) -> Reading:
        folder, settings = recorded.folder, recorded.settings
        reading = read_pcp(
            folder / "pcp.csv", units=read_units(folder / "pcp.units"), packages=packages(folder)
        )
        kept = []
        for series in reading.series:
            name, instance = series.metric, series.labels.get("instance", "")
            # pmrep takes a list of instances too, but not one that holds a space or a comma.
            instances = settings["metrics"].get(name)
            if instances and not {instance, instance.partition(" ")[0]} & set(instances):
                continue
            if divisor := settings["divisors"].get(name):
                series.values = [
                    None if value is None else value / divisor for value in series.values
                ]
                series.unit = f"{divisor:g} {series.unit}".strip()
            kept.append(series)
        reading.series = kept
        reading.notes += [
            line for line in Lines(folder / "pcp.log") if line.startswith("PCP has no")
        ]
        return recorded.from_wall(reading)


def packages(folder: Path) -> dict[int, int] | None:
    found = (re.search(r"cpu(\d+)/\S*:(\d+)$", line) for line in Lines(folder / "pcp.sockets"))
    return {int(match[1]): int(match[2]) for match in found if match} or None


COLLECTORS = [Pcp()]
