"""The reports of fio 3, as JSON or text. With --status-interval there are many, each cumulative."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from fleetprof.formats.presets.figures import NUMBER, Figures, json_objects
from fleetprof.model.run import AppMetric

_KINDS = ("read", "write", "trim", "mixed", "sync")
_MILLISECONDS = {"nsec": 1e-6, "usec": 1e-3, "msec": 1}
_JOB = re.compile(r"(?m)^(.+): \(groupid=(\d+), jobs=\d+\): err= *(\d+)")
_KIND = re.compile(r"(?m)^ +(read|write|trim|mixed|fsync)(?: ?: IOPS=|/fdatasync)")
_RATES = re.compile(
    rf"({NUMBER})([kMG]?), BW=({NUMBER})([kKMGT]?)(i?)(B|bit)/s \([^()]*\)\([^()/]*/(\d+)msec\)"
)
_MEAN = re.compile(rf"(?m)^ +(?:lat|sync) \((\wsec)\): min=.*avg= *({NUMBER})")
_PERCENTILES = re.compile(r"(?m)^ +(?:c?lat|sync) percentiles \((\wsec)\):((?:\n +\|.*)+)")
_FAILURE = re.compile(r"(?m)^fio: (?:pid=\d+, (?:err=[1-9]|got signal)|io_u error).*")


@dataclass
class _Io:
    """One job's reads, writes, trims or syncs. Times are in milliseconds."""

    count: int = 0
    runtime: float = 0
    iops: float = 0
    bandwidth: float = 0
    latency: float | None = None
    p99: float | None = None


@dataclass
class _Job:
    name: str
    group: int
    error: int  # an errno
    errors: int  # those that continue_on_error went past
    kinds: dict[str, _Io] = field(default_factory=dict)


Report = list[_Job]


def read(text: str) -> Figures:
    documents = (one for one in json_objects(text) if "fio version" in one)
    reports = [list(map(_from_json, one["jobs"])) for one in documents] or _from_text(text)
    figures = Figures()
    final = reports[-1] if reports else []
    prefixes = _prefixes(final)
    for prefix, ios in _by_prefix(final, prefixes).items():
        if any(io.runtime for io in ios):
            figures.add(_iops(prefix), sum(io.iops for io in ios))
            bandwidth = AppMetric(f"{prefix}bandwidth", "higher", "B/s")
            figures.add(bandwidth, sum(io.bandwidth for io in ios))
        timed = [(io.latency, io.count or 1) for io in ios if io.latency]
        mean = sum(ms * n for ms, n in timed) / sum(n for _, n in timed) if timed else None
        # Percentiles cannot be merged, so of a job's clones the worst stands.
        p99 = max((io.p99 for io in ios if io.p99), default=None)
        figures.add_latencies(prefix, latency=mean, p99=p99)
    # A later report repeats the errors of an earlier one.
    errors = max(map(_errors, reports), key=lambda found: sum(n for n, _ in found), default=[])
    errors = errors or [(1, line) for line in _FAILURE.findall(text)]
    if figures.values or errors:
        figures.add_errors(errors)
    runs = 1 + sum(_clock(b) < _clock(a) for a, b in itertools.pairwise(reports))
    figures.note_repeats("fio", runs)
    if runs == 1 and len(reports) > 1:
        _add_progress(figures, reports, prefixes)
    return figures


def _iops(prefix: str) -> AppMetric:
    return AppMetric(f"{prefix}iops", "higher", "IO/s")


def _errors(report: Report) -> list[tuple[int, str]]:
    return [
        (job.errors or 1, f"job {job.name}: {os.strerror(job.error)}")
        for job in report
        if job.error or job.errors
    ]


def _prefixes(report: Report) -> dict[tuple[str, int], str]:
    """Jobs stay apart, since they may run one after another. The clones of `numjobs` are one."""
    jobs = list(dict.fromkeys((job.name, job.group) for job in report))
    names = [re.sub(r"\W+", "_", name).strip("_") for name, _ in jobs]
    if len(set(names)) < len(names):
        names = [f"{name}_{number}" for number, name in enumerate(names, 1)]
    return {job: f"{name}_" if len(jobs) > 1 else "" for job, name in zip(jobs, names, strict=True)}


def _by_prefix(report: Report, prefixes: dict[tuple[str, int], str]) -> dict[str, list[_Io]]:
    found = defaultdict(list)
    for job in report:
        for kind, io in job.kinds.items():
            found[f"{prefixes.get((job.name, job.group), job.name)}{kind}_"].append(io)
    return found


def _clock(report: Report) -> float:
    """Seconds of I/O so far. Groups are taken to follow each other, as `stonewall` has them."""
    groups: dict[int, float] = defaultdict(float)
    for job in report:
        groups[job.group] = max([groups[job.group], *(io.runtime for io in job.kinds.values())])
    return sum(groups.values()) / 1000


def _add_progress(
    figures: Figures, reports: list[Report], prefixes: dict[tuple[str, int], str]
) -> None:
    totals: dict[str, dict[float, tuple[int, float]]] = defaultdict(dict)
    for report in reports:
        clock = _clock(report)
        for prefix, ios in _by_prefix(report, prefixes).items():
            if runtime := max(io.runtime for io in ios) / 1000:
                totals[prefix].setdefault(runtime, (sum(io.count for io in ios), clock))
    for prefix, seen in totals.items():
        steps = itertools.pairwise([(0.0, (0, 0.0)), *seen.items()])
        points = [(at, (n - m) / (b - a)) for (a, (m, _)), (b, (n, at)) in steps]
        if any(iops for _, iops in points):
            figures.add_series(_iops(prefix), points, start=max(0, points[0][0] - min(seen)))


def _from_json(entry: dict[str, Any]) -> _Job:
    error = entry["error"] or entry.get("first_error", 0)
    job = _Job(entry["jobname"], entry["groupid"], error, entry.get("total_err", 0))
    for kind in _KINDS:
        io = entry.get(kind)
        if io and (io.get("io_bytes") or io["lat_ns"]["mean"]):
            total, completion = (io.get(key, {}).get("percentile") for key in ("lat_ns", "clat_ns"))
            p99 = (total or completion or {}).get("99.000000", 0)
            bandwidth = io.get("bw_bytes", io.get("bw", 0) * 1024)
            rates = io.get("runtime", 0), io.get("iops", 0), bandwidth
            job.kinds[kind] = _Io(io["total_ios"], *rates, io["lat_ns"]["mean"] / 1e6, p99 / 1e6)
    return job


def _from_text(text: str) -> list[Report]:
    # Each report ends with the totals of its groups, so one without them was cut short.
    reports = (list(_text_jobs(part)) for part in text.split("\nRun status group ")[:-1])
    return list(filter(None, reports))


def _text_jobs(text: str) -> Iterator[_Job]:
    parts = _JOB.split(text)[1:]
    for name, group, error, body in zip(*(parts[i::4] for i in range(4)), strict=True):
        passed = re.search(r"errors +: total=(\d+), first_error=(\d+)", body)
        errors, first = map(int, passed.groups()) if passed else (0, 0)
        job = _Job(name, int(group), int(error) or first, errors)
        issued = re.search(r"issued rwts?: total=(\d+),(\d+),(\d+)", body)
        counts = dict(zip(_KINDS, map(int, issued.groups()), strict=False)) if issued else {}
        sections = _KIND.split(body)[1:]
        for kind, section in zip(sections[::2], sections[1::2], strict=True):
            job.kinds[kind.removeprefix("f")] = _text_io(section, counts.get(kind, 0))
        yield job


def _text_io(section: str, count: int) -> _Io:
    io = _Io(count)
    if rates := _RATES.match(section):
        iops, iops_scale, size, scale, binary, unit, runtime = rates.groups()
        io.runtime, io.iops = int(runtime), float(iops) * 1000 ** " kMG".index(iops_scale or " ")
        power = " KMGT".index(scale.upper() or " ")
        io.bandwidth = float(size) * (1024 if binary else 1000) ** power / (1 if unit == "B" else 8)
    if mean := _MEAN.search(section):
        io.latency = float(mean[2]) * _MILLISECONDS[mean[1]]
    for unit, table in _PERCENTILES.findall(section):
        if p99 := re.search(r" 99\.0+th=\[ *(\d+)\]", table):
            io.p99 = int(p99[1]) * _MILLISECONDS[unit]
    return io
