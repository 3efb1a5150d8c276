"""Pools' tasks as charts, and MPI ranks as a table."""

from collections import defaultdict
from typing import NamedTuple

from fleetprof.analysis.cpu_time import cpu_time
from fleetprof.analysis.peers import sound
from fleetprof.analysis.pools import Pool, finished, held, lanes, slots_in_use
from fleetprof.analysis.stats import mean_of_known
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import Selection, captures_of, grouped, over_rounds
from fleetprof.report.page.charts import Panel, panel
from fleetprof.report.page.marks import unrecorded
from fleetprof.report.page.numbers import amount
from fleetprof.text import printable

MOST_BARS = 2000  # beyond this a task is thinner than a pixel, and the counts say more


class Rank(NamedTuple):
    """Seconds are those of a mean round."""

    worst: Execution  # of the rounds that count; of the others only where none does
    variant: str | None
    mark: str | None
    seconds: float | None
    working: float | None  # None: not profiled
    spinning: float | None

    @property
    def sampled(self) -> float:
        return (self.working or 0.0) + (self.spinning or 0.0)


def tiles(pool: Pool) -> list[tuple[str, str]]:
    outcomes = pool.outcomes()
    tasks = sum(outcomes.values())
    shown = [("Tasks", f"{tasks:,}")]
    shown += [(name.capitalize(), f"{n:,}") for name, n in outcomes.items() if name != "ok"]
    if again := len(pool.attempts) - tasks:
        shown.append(("Tried again", f"{again:,}"))
    start, end = pool.span
    if end > start:
        ended = tasks - outcomes.get("lost", 0)
        shown.append(("Took", amount(end - start, "s")))
        shown.append(("Tasks a second", amount(ended / (end - start))))
    if latency := pool.spread("launch latency"):
        shown.append(("Median launch latency", amount(latency[0], "s")))
    return shown


def notes(pool: Pool) -> list[str]:
    return unrecorded(capture for _, capture in captures_of(pool.attempts))


def panels(pool: Pool, origin: float) -> list[Panel]:
    by_host = {host: attempts for host, attempts in pool.by_host.items() if attempts}
    span = pool.span
    if span[0] == span[1]:
        return []
    in_use = {host: [slots_in_use(on, span)] for host, on in by_host.items()}
    shown = [panel(pool.app, in_use, origin)]
    if (ends := finished(pool.attempts)).times:
        shown.append(panel(pool.app, {"all hosts": [ends]}, origin) | {"keyless": True})
    if len(pool.attempts) <= MOST_BARS:
        shown.insert(0, _bars(pool.app, by_host, origin))
    return shown


def _bars(app: str, by_host: dict[str, list[Execution]], origin: float) -> Panel:
    bars: defaultdict[str, list[object]] = defaultdict(list)
    first_lane = 0
    for host, attempts in by_host.items():
        slots = lanes(map(held, attempts))
        for attempt, slot in zip(attempts, slots, strict=True):
            start, end = held(attempt)
            bars["names"].append(printable(f"task {attempt.task} on {host}: {attempt.status}"))
            bars["start"].append(round(start - origin, 6))
            bars["seconds"].append(round(end - start, 6))
            bars["lane"].append(first_lane + slot)
            bars["ok"].append(attempt.status == "ok")
        bars["hosts"].append((first_lane, printable(host)))
        first_lane += max(slots) + 1
    return {
        "metric": "tasks by slot",
        "source": printable(app),
        "lines": [],
        "bars": {**bars, "lanes": first_lane},
    }


def ranks(run: StoredRun) -> list[Rank]:
    found = []
    for variant, selection in Selection(run).by_variant().items():
        of_ranks = (one for one in selection.executions if one.app_rank is not None)
        by_rank = grouped(of_ranks, lambda one: (one.app, one.rank, one.host))
        found += [_rank(selection, variant, by_rank[key]) for key in sorted(by_rank)]
    return found


def _rank(selection: Selection, variant: str | None, executions: list[Execution]) -> Rank:
    # A round that was cut short would make the rank look quick.
    executions = list(filter(selection.counts, executions)) or executions
    worst = next((one for one in executions if one.status != "ok"), executions[0])
    times = [time for one in executions if (time := cpu_time([sound(one)])).seconds]
    seconds = [one.seconds for one in executions if one.seconds is not None]
    return Rank(
        worst,
        variant,
        selection.why_not(worst),
        seconds=over_rounds(seconds) if seconds else None,
        working=mean_of_known(time.working_seconds for time in times),
        spinning=mean_of_known(time.spinning_seconds for time in times),
    )
