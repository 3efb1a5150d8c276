"""Hosts that ran short of something: CPU, disk, memory, or a clean network.

Where waits were recorded, a shortage is a finding only if an app lost time to it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.entries import account_of
from fleetprof.analysis.diagnose.sentences import DOINGS
from fleetprof.analysis.differences import busiest_stranger
from fleetprof.analysis.findings import Finding, Severity
from fleetprof.analysis.series_stats import SeriesStats, stats_of
from fleetprof.analysis.wording import amount, seconds
from fleetprof.model.run import Execution, StoredRun, Window
from fleetprof.model.selection import Selection, grouped, measured_rounds
from fleetprof.model.wall_profiles import wall_times
from fleetprof.model.wall_time import TimeCause
from fleetprof.text import fold_hosts

_MOST_LINES = 6


class _Host(NamedTuple):
    """A whole host during one variant's rounds."""

    execution: Execution
    variant: str | None
    stretches: Sequence[Window | None]
    # Its apps then, or itself in a run that has none. None if waits cannot tell what they lost.
    work: Sequence[Execution] | None

    @property
    def name(self) -> str:
        return self.execution.host

    def stats(self, metric: str) -> SeriesStats | None:
        return stats_of([self.execution], metric, self.stretches)


class _Sign(NamedTuple):
    metric: str
    size: float  # 1 is just enough to mention
    text: str


class _Loss(NamedTuple):
    app: str | None
    cause: TimeCause
    seconds: float


def cpu_saturated(run: StoredRun) -> Iterator[Finding]:
    """Only for hosts that were just observed. An attached app's waits say it better."""
    if any(app.kind not in ("attach", "imported") for app in run.apps.values()):
        return iter(())  # using every core is what most benchmarks set out to do

    def sign(host: _Host) -> _Sign | None:
        if host.work is not None and run.apps:
            return None
        busy = _spell(host, "cpu.busy", "CPU use", limits.CPU_BUSY, limits.BUSY_SPELL)
        pressure = _mean(host, "pressure.cpu")
        if busy is None or pressure is None:
            return busy
        text = f"{busy.text}, and tasks waited for a core {amount(pressure, '%')} of the time"
        return _Sign(busy.metric, busy.size, text)

    step = "More threads will not help there: shorten the hottest functions, or add cores."
    return _finding(run, "cpu-saturated", "info", "ran out of CPU", sign, step, "contention")


def cpu_stolen(run: StoredRun) -> Iterator[Finding]:
    sign = partial(_spell, metric="cpu.steal", name="steal", limit=limits.STEAL)
    step = "Times from there are inflated. Use dedicated cores, or compare more rounds."
    return _finding(run, "cpu-steal", "warning", "lost CPU time to the hypervisor", sign, step)


def other_processes(run: StoredRun) -> Iterator[Finding]:
    def sign(host: _Host) -> _Sign | None:
        cores = _mean(host, "cpu.others")
        cpus = run.hosts[host.name].facts.get("cpus")
        limit = max(limits.OTHERS_CORES, limits.OTHERS_SHARE * cpus if isinstance(cpus, int) else 0)
        # With no app, other processes are the very thing that is profiled.
        if not run.apps or cores is None or cores < limit:
            return None
        stranger = busiest_stranger([host.execution])
        who = f", most of all {stranger}" if stranger else ""
        return _Sign("cpu.others", cores / limit, f"they used {cores:.1f} cores{who}")

    step = "Stop them, or keep the app apart from them with cpus:."
    what = "also ran other processes"
    return _finding(run, "other-processes", "warning", what, sign, step, "contention")


def io_wait(run: StoredRun) -> Iterator[Finding]:
    def sign(host: _Host) -> _Sign | None:
        # One blocked thread on 64 cores is 1.6% of I/O wait, so the other two signs are needed.
        return (
            _spell(host, "cpu.iowait", "I/O wait", limits.IO_WAIT)
            or _spell(host, "pressure.io", "I/O pressure", limits.IO_PRESSURE)
            or _spell(host, "disk.busy", "the busiest disk's use", limits.DISK_BUSY)
        )

    step = "Look at disk.read and disk.write; strace: true shows which calls block."
    return _finding(run, "io-wait", "warning", "waited for I/O", sign, step, "disk")


def memory_pressure(run: StoredRun) -> Iterator[Finding]:
    def sign(host: _Host) -> _Sign | None:
        stalled = _spell(
            host, "pressure.memory", "memory pressure", limits.MEMORY_PRESSURE, limits.BRIEF_SPELL
        )
        return stalled or _spell(host, "mem.percent", "memory use", limits.MEMORY_USE, share=0)

    step = "Look at app.rss over time; shrink the working set, or run fewer processes there."
    return _finding(run, "memory-pressure", "warning", "ran short of memory", sign, step, "memory")


def swapping(run: StoredRun) -> Iterator[Finding]:
    def sign(host: _Host) -> _Sign | None:
        into, out = (_amount(host, metric) for metric in ("swap.in", "swap.out"))
        moved = [f"{amount(n, 'B')} {way}" for n, way in ((out, "out"), (into, "in")) if n]
        size = ((into or 0) + (out or 0)) / limits.SWAPPED_BYTES
        metric = "swap.in" if (into or 0) > (out or 0) else "swap.out"
        return _Sign(metric, size, " and ".join(moved)) if size >= 1 else None

    step = "Free some memory, or turn swap off while you measure."
    return _finding(run, "swap", "warning", "swapped", sign, step, "memory")


def quota_throttling(run: StoredRun) -> Iterator[Finding]:
    sign = partial(
        _spell,
        metric="throttle.cgroup",
        name="throttling",
        limit=limits.THROTTLING,
        share=limits.BRIEF_SPELL,
    )
    step = "Raise the cgroup's cpu.max, or run no more threads than it allows."
    return _finding(run, "throttling", "warning", "hit a cgroup's CPU quota", sign, step, "quota")


def thermal_throttling(run: StoredRun) -> Iterator[Finding]:
    def sign(host: _Host) -> _Sign | None:
        level = host.stats("throttle.thermal")
        if level is None or level.peak <= 0:
            return None
        hot = level.seconds_above(1e-9)
        text = f"the CPU was throttled during {seconds(hot)} of {seconds(level.seconds)}"
        return _Sign("throttle.thermal", 1 + 10 * hot / level.seconds, text)

    step = "Check the cooling; until then, speed there depends on what ran before."
    return _finding(run, "throttling", "warning", "ran too hot", sign, step)


def retransmits(run: StoredRun) -> Iterator[Finding]:
    def sign(host: _Host) -> _Sign | None:
        again, sent = _amount(host, "tcp.retransmits"), _amount(host, "tcp.sent")
        if (
            not again
            or not sent
            or again < limits.RETRANSMITS
            or again < limits.RETRANSMITTED * sent
        ):
            return None
        text = f"{again:,.0f}, or {amount(100 * again / sent, '%')} of those sent"
        return _Sign("tcp.retransmits", 100 * again / sent, text)

    step = "Look for drops with `ip -s link` and `ss -ti`, and for a full listen queue."
    what = "retransmitted TCP segments"
    return _finding(run, "retransmits", "warning", what, sign, step, "network", "peer")


def shortages(run: StoredRun) -> dict[str, list[str]]:
    """By host, what it is short of, in a word or two."""
    found = defaultdict(list)
    for rule, what in _SHORTAGES.items():
        for host in (host for finding in rule(run) for host in finding.hosts):
            found[host].append(what)
    return found


def _finding(
    run: StoredRun,
    kind: str,
    severity: Severity,
    what: str,
    sign_of: Callable[[_Host], _Sign | None],
    next_step: str,
    *causes: TimeCause,
) -> Iterator[Finding]:
    """One finding for all hosts that show the sign, led by the worst of them.

    `causes` are those under which an app's account would show the shortage.
    """
    signs = [(host, sign) for host in _hosts(run) if (sign := sign_of(host))]
    losses = {
        id(host): _loss(host, causes) for host, _ in signs if causes and host.work is not None
    }
    signs = [(host, sign) for host, sign in signs if losses.get(id(host), True)]
    if not signs:
        return
    names = tuple(dict.fromkeys(host.name for host, _ in signs))
    (worst, sign), *others = sorted(signs, key=lambda pair: -pair[1].size)
    lines = [f"On {host.name}, {_with(host)}{own.text}." for host, own in others[:_MOST_LINES]]
    if loss := losses.get(id(worst)):
        who = f"{loss.app} on {worst.name}" if loss.app else worst.name
        lines.insert(0, f"The threads of {who} spent {seconds(loss.seconds)} {DOINGS[loss.cause]}.")
    where = f"on {worst.name}, " if len(names) > 1 else ""
    yield Finding(
        kind=kind,
        severity=severity,
        text=f"{fold_hosts(names)} {what}: {where}{_with(worst)}{sign.text}",
        next_step=next_step,
        evidence=tuple(lines),
        hosts=names,
        metric=sign.metric,
        variant=worst.variant,
        cause=causes[0] if loss else None,
        weight=1 - 0.5 / max(sign.size, 1),
    )


def _hosts(run: StoredRun) -> Iterator[_Host]:
    """Failed rounds are taken too, since a shortage may be why they failed."""
    selection, variants = Selection(run), run.variants
    hosts = selection.whole_hosts
    work = [one for one in selection.executions if one.app] if run.apps else hosts
    places = grouped(work, lambda one: (one.host, variants.get(one.round)))
    has_waits = any(wall_times(work))
    by_variant = grouped(measured_rounds(run), lambda window: window.variant)
    for variant in list(by_variant) or [None]:
        for one in hosts:
            own = places[one.host, variant]
            is_told = any(wall_times(own)) if own else has_waits
            yield _Host(one, variant, by_variant[variant] or [None], own if is_told else None)


def _loss(host: _Host, causes: Sequence[TimeCause]) -> _Loss | None:
    """Of the first app there that lost a fair part of its time."""
    for app, executions in grouped(host.work or (), lambda one: one.app).items():
        if account := account_of(executions):
            spent = account.sums(lambda entry: entry.activity.cause if entry.is_active else None)
            cause = max(causes, key=lambda one: spent.get(one, 0.0))
            # A whole host's daemons sleep and wait in their hundreds.
            at_work = sum(spent.values()) if app else 0.0
            if spent.get(cause, 0.0) >= limits.SHORTAGE_LOSS * max(account.length, at_work):
                return _Loss(app, cause, spent[cause])
    return None


def _with(host: _Host) -> str:
    return f"with {host.variant}, " if host.variant else ""


def _spell(
    host: _Host, metric: str, name: str, limit: float, share: float = limits.SPELL
) -> _Sign | None:
    """A percentage held for a share of the run, or for long. A mean would hide a bad phase."""
    level = _level(host, metric)
    if level is None:
        return None
    held = level.seconds_above(limit)
    if held < max(limits.SHORTEST_SPELL, min(share * level.seconds, limits.LONG_SPELL)):
        return None
    text = (
        f"{name} was {limit:g}% or more for {seconds(held)} of {seconds(level.seconds)}"
        f" (mean {amount(level.mean, '%')}, peak {amount(level.peak, '%')})"
    )
    return _Sign(metric, 1 + level.mean / limit, text)


def _level(host: _Host, metric: str) -> SeriesStats | None:
    level = host.stats(metric)
    return level if level and level.seconds >= limits.SHORTEST_SPELL else None


def _mean(host: _Host, metric: str) -> float | None:
    level = _level(host, metric)
    return level.mean if level else None


def _amount(host: _Host, rate: str) -> float | None:
    level = host.stats(rate)
    return level.mean * level.seconds if level else None


_SHORTAGES = {
    cpu_saturated: "CPU",
    cpu_stolen: "CPU from its hypervisor",
    io_wait: "disk I/O",
    memory_pressure: "memory",
    swapping: "memory",
    quota_throttling: "CPU quota",
    thermal_throttling: "cooling",
    retransmits: "a link without losses",
}
RULES = (*_SHORTAGES, other_processes)
