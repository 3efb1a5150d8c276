"""The rules, each a function from a run to its findings; and all of them applied to a run."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from fleetprof import debug
from fleetprof.analysis.diagnose import (
    bottlenecks,
    hangs,
    imbalance,
    outages,
    pools,
    slow_hosts,
    stalls,
    weights,
)
from fleetprof.analysis.diagnose.merging import merged
from fleetprof.analysis.findings import SEVERITIES, Finding
from fleetprof.analysis.rules import counters, doubts, failures, resources
from fleetprof.model.run import StoredRun

Rule = Callable[[StoredRun], Iterable[Finding]]

RULES: tuple[Rule, ...] = (
    failures.failed_apps,
    hangs.hangs,
    slow_hosts.slow_hosts,
    pools.slow_pool_hosts,
    weights.hosts_by_weight,
    stalls.stalls,
    outages.outages,
    imbalance.imbalances,
    bottlenecks.bottlenecks,
    *resources.RULES,
    *counters.RULES,
    *doubts.RULES,
)


def find(run: StoredRun, rules: Sequence[Rule] = RULES) -> list[Finding]:
    """The most important come first."""
    found = [finding for rule in rules for finding in _guarded(rule, run)]
    return sorted(merged(found), key=lambda f: (SEVERITIES.index(f.severity), -f.weight))


def _guarded(rule: Rule, run: StoredRun) -> Iterator[Finding]:
    """A rule that fails must cost neither the other findings nor the report, nor go unnoticed."""
    try:
        yield from rule(run)
    except Exception as error:
        yield Finding(
            kind="rule-error",
            severity="warning",
            text=f"The rule {rule.__name__} stopped early, since {debug.our_bug(error)}",
            evidence=(debug.scrubbed(f"{type(error).__name__}: {error}"),),
            next_step="Some findings may be missing. Once that is mended, `report` redoes them.",
        )
