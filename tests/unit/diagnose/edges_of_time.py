"""For each threshold of equal times, lulls, tails and steps: a scenario in which it decides.

A row is a function of the quantity that the threshold bounds, and its result below and above.
"""

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.diagnose.imbalance import _end_together, imbalances
from fleetprof.analysis.diagnose.pace import Pace
from fleetprof.analysis.diagnose.standings import standing_of
from fleetprof.analysis.peers import app_groups, nearly_equal
from fleetprof.model.arrays import np
from fleetprof.model.run import Window
from fleetprof.model.wall_profiles import wall_times
from tests.synthetic import START
from tests.synthetic_waits import add, empty_run
from tests.unit.diagnose.fleets import NAPS, PARSE, timed


def execution(**threads):
    return add(empty_run(1), "node1", "load", threads)


def with_equal_times(share):
    equal = round(1000 * share)
    return nearly_equal([1.0] * equal + [2.0] * (1000 - equal))


def compared_if_stopped(later):
    run = timed(100, 100, 100 * (1 + later))
    for one in run.executions:
        one.status, one.exit = "killed", 137
    return len(next(app_groups(run)).members)


def splits_slices(share):
    """Whether a helper, whose slices begin in the middle of the main thread's, adds an edge."""
    (wall,) = wall_times([execution(main={PARSE: 2}, helper=[{NAPS: 0.125}, {PARSE: 2 * share}])])
    return START + 0.125 in Pace.of(wall).edges


def lull(*slices):
    """Of slices that are each a length and the cores used in it."""
    lengths, cores = np.array(slices, float).T
    return next(Pace(np.append(0, lengths.cumsum()), cores).lulls())


def is_compared_with_work(earlier):
    found = lull(*[(0.01, 1)] * 1000, (1, 0))
    return found.before[0] <= found.span[0] - earlier


def standing(*plans):
    one = execution(main=list(plans))
    return standing_of(one, one.end)


def is_seen_to_run(*plans):
    return standing(*plans).account.total(lambda entry: entry.activity.state == "running") > 0


def taking_turns(rounds, longest):
    run = empty_run(3)
    for number in range(rounds):
        name = f"round-{number}"
        run.windows.append(Window(name, name, START, START + longest, is_round=True))
        for place, host in enumerate(run.hosts):
            plan = {PARSE: longest if place == number % 3 else longest / 2}
            add(run, host, "load", {"load": plan}, round=name)
    return len([*imbalances(run)])


# fmt: off
EDGES = {
    "SAME_TIME": (lambda x: nearly_equal([100, 100, 100 * (1 + x)]), True, False),
    "SAME_TIME_SECONDS": (lambda x: nearly_equal([0.001, 0.001, 0.001 + x]), True, False),
    "SAME_TIME_MEMBERS": (with_equal_times, False, True),
    "STOPPED_TOGETHER": (compared_if_stopped, 3, 2),

    "MINOR_THREAD": (splits_slices, False, True),
    "AROUND": (is_compared_with_work, True, False),
    "LEAST_AROUND": (lambda x: lull((x, 1), (0.25, 1), (1, 0)).before[1] > x, True, False),
    "LULL_QUANTILE": (lambda x: lull((5, 1), (x, 0), (1 - x, 0.2), (5, 1)).depth > 0, True, False),

    "SHORTEST_TAIL": (lambda x: standing({NAPS: x + limits.DYING}) is None, True, False),
    "LONGEST_TAIL": (lambda x: is_seen_to_run({PARSE: 90}, {NAPS: x + limits.DYING}), True, False),
    "DYING": (lambda x: is_seen_to_run({NAPS: 4}, {PARSE: x}), False, True),

    "ENDED_TOGETHER": (lambda x: _end_together(timed(100, 100 * (1 - x)).executions), True, False),
    "SHORTEST_STEP": (lambda x: taking_turns(6, x), 0, 1),
    "FEWEST_STEPS": (lambda x: taking_turns(x, 2), 0, 1),
}
# fmt: on
