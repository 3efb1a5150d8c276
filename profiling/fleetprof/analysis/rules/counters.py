"""What hardware counters say about an app: whether its cores stall, and on what."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.findings import Finding
from fleetprof.analysis.wording import amount
from fleetprof.formats.counters import DERIVED, derive
from fleetprof.model.run import StoredRun
from fleetprof.model.selection import Selection, captures_of
from fleetprof.store.totals import totals
from fleetprof.text import fold_hosts

_FEWEST = {"cycles": limits.FEWEST_CYCLES, "cache-misses": limits.FEWEST_MISSES}

Counts = dict[str, float]


def stalls(run: StoredRun) -> Iterator[Finding]:
    for variant, part in Selection(run).by_variant().items():
        for app, hosts in _counts(part).items():
            for found in (*_low_ipc(app, hosts), *_cache_misses(app, hosts)):
                text = f"{found.text}, with {variant}" if variant else found.text
                yield replace(found, text=text, variant=variant)


def _low_ipc(app: str | None, hosts: dict[str, Counts]) -> Iterator[Finding]:
    low = {
        host: counts["ipc"]
        for host, counts in hosts.items()
        if counts.get("ipc", math.inf) < limits.LOW_IPC and _enough(counts, "cycles")
    }
    if not low:
        return
    worst = min(low, key=low.__getitem__)
    shares = [
        f"{name.removeprefix('topdown.').replace('_', ' ')} {amount(value, '%')}"
        for name, value in hosts[worst].items()
        if name.startswith("topdown.") and name in DERIVED
    ]
    yield Finding(
        kind="low-ipc",
        severity="info",
        text=f"{_who(app, low)} stalls: {low[worst]:.2f} instructions per cycle{_at(worst, low)}",
        evidence=(f"Top-down on {worst}: {', '.join(shares)}.",) if shares else (),
        next_step="Look at how the hottest functions use memory, and at NUMA placement.",
        hosts=tuple(low),
        app=app,
        metric="ipc",
        weight=1 - low[worst],
    )


def _cache_misses(app: str | None, hosts: dict[str, Counts]) -> Iterator[Finding]:
    high = {
        host: counts["cache.miss_rate"]
        for host, counts in hosts.items()
        if counts.get("cache.miss_rate", 0) >= limits.MISS_RATE
        and _enough(counts, "cache-misses")
        and ((each := _per_thousand(counts)) is None or each >= limits.MISSES_PER_THOUSAND)
    }
    if not high:
        return
    worst = max(high, key=high.__getitem__)
    each, rate = _per_thousand(hosts[worst]), amount(high[worst], "%")
    yield Finding(
        kind="cache-misses",
        severity="info",
        text=f"{_who(app, high)} misses the cache in {rate} of references{_at(worst, high)}",
        evidence=(f"That is {each:.1f} misses per 1,000 instructions.",) if each else (),
        next_step="Sample cache-misses with perf-record to see where; then improve locality there.",
        hosts=tuple(high),
        app=app,
        metric="cache.miss_rate",
        weight=high[worst] / 100,
    )


def _counts(selection: Selection) -> dict[str | None, dict[str, Counts]]:
    """By app and host: counts summed over ranks, rounds and tasks, and the ratios of the sums."""
    sums: defaultdict[str | None, dict[str, Counts]] = defaultdict(dict)
    of_apps = (one for one in selection.shown if one.app)
    for execution, capture in captures_of([*of_apps, *selection.whole_hosts]):
        reading = capture.reading
        names = {one.name for one in reading.series} | {one.name for one in reading.scalars}
        if reading.status != "ok" or not any(name in DERIVED or "cycles" in name for name in names):
            continue
        cuts = [None] if execution.app else selection.stretches
        for total in (one for cut in cuts for one in totals(execution, capture, cut)):
            if total.value is not None and math.isfinite(total.value):
                counts = sums[execution.app].setdefault(execution.host, {})
                before = 0 if total.name in DERIVED else counts.get(total.name, 0)
                counts[total.name] = before + total.value
    for hosts in sums.values():
        for counts in hosts.values():
            # Where the reader gave no top-down, the slots were not this app's own.
            ratios = derive(counts, has_core_slots="topdown.retiring" in counts)
            counts.update({one.name: one.value for one in ratios if one.value is not None})
    if len(sums) > 1:
        sums.pop(None, None)  # a whole host would say again what its apps said
    return sums


def _event(counts: Counts, event: str) -> float | None:
    """However perf spelled it: `cycles:u`, `cpu_core/cycles/`."""
    found = [
        value
        for name, value in counts.items()
        if event in name.replace(":", "/").replace("cpu-cycles", "cycles").split("/")
        and not set(name) & set("#[")  # a repeat, a cgroup or a later recording
    ]
    return sum(found) if found else None


def _enough(counts: Counts, event: str) -> bool:
    count = _event(counts, event)
    return count is None or count >= _FEWEST[event]


def _per_thousand(counts: Counts) -> float | None:
    misses, instructions = _event(counts, "cache-misses"), _event(counts, "instructions")
    return 1000 * misses / instructions if misses is not None and instructions else None


def _who(app: str | None, hosts: Counts) -> str:
    return f"{app or 'The work'} on {fold_hosts(hosts)}"


def _at(worst: str, hosts: Counts) -> str:
    return f" on {worst}, the worst" if len(hosts) > 1 else ""


RULES = (stalls,)
