"""Thread-seconds in a mean round, as `summary.json` has them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from fleetprof.analysis.account.totals import totals_of
from fleetprof.analysis.findings import rounded
from fleetprof.model.run import Execution, Window


def typical_time(rounds: Iterable[tuple[list[Execution], Window | None]]) -> dict[str, Any] | None:
    """Over the rounds that were recorded. The mean is arithmetic, so that the parts add up."""
    found = [totals for executions, cut in rounds if (totals := totals_of(executions, cut))]
    if not found:
        return None
    blocked = Counter[str]()
    for totals in found:
        blocked.update(dict(totals.blocked.items()))
    return {
        "running": rounded(sum(one.running for one in found) / len(found)),
        "queued": rounded(sum(sum(one.queued.values()) for one in found) / len(found)),
        "blocked": {cause: rounded(own / len(found)) for cause, own in blocked.most_common()},
    }
