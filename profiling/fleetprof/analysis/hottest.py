"""The functions in which a run spent most of its CPU time."""

from collections import defaultdict
from dataclasses import dataclass

from fleetprof.analysis.cpu_time import cpu_time
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import Selection, without_repeats


@dataclass(frozen=True, slots=True)
class HotFunction:
    function: str
    app: str | None  # None: from whole-host profiles
    seconds: float  # its own, over all hosts
    share: float  # of its app's sampled CPU time, spinning included; 0 to 1
    spinning: bool = False


def hottest(run: StoredRun, n: int = 5) -> list[HotFunction]:
    """Over the measured rounds. All of an app's spinning is one entry."""
    by_app: defaultdict[str | None, list[Execution]] = defaultdict(list)
    for execution in without_repeats(Selection(run).executions):
        by_app[execution.app].append(execution)
    hot = []
    for app, executions in by_app.items():
        time = cpu_time(executions)
        hot += [HotFunction(name, app, own, own / time.seconds) for name, own in time.own.items()]
        # A whole host that spins is idle, which is no hot spot.
        if app is not None and (spun := time.spinning_seconds):
            in_mpi = executions[0].rank is not None
            where = "MPI" if in_mpi else max(time.spinning, key=time.spinning.__getitem__)
            hot.append(HotFunction(f"waiting in {where}", app, spun, spun / time.seconds, True))
    return sorted(hot, key=lambda entry: (-entry.seconds, entry.function))[:n]
