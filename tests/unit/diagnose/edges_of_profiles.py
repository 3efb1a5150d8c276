"""For each threshold of CPU profiles, spin loops and pools: a scenario in which it decides.

A row is a function of the quantity that the threshold bounds, and its result below and above.
"""

import math
from statistics import NormalDist

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.diagnose import functions, weights
from fleetprof.analysis.diagnose.spins import _gave_way, own_busy_waits
from fleetprof.analysis.diagnose.tally import Callers, FunctionCost, tallies
from fleetprof.analysis.peers import app_groups
from fleetprof.analysis.stats import t_tail, z_threshold
from tests.unit.diagnose.fleets import RATE, findings, measured, profiled, timed, times

HALVES, THIRDS = {"f": 0.5, "g": 0.5}, {"f": 0.4, "g": 0.3, "h": 0.3}
MORE_F = {"f": 1.0, "g": 0.5}
SLOW, DIFFERS, SLOW_TASK = ["slow-host"], ["hosts-differ"], ["slow-task"]
NO_LOOP, LOOP = set(), {"loop"}


def kinds(run):
    return [one.kind for one in findings(run, *SLOW, *DIFFERS, *SLOW_TASK)]


def trio(odd, usual=HALVES, **options):
    """Unless `walls` is given, all run equally long and have time to spare."""
    return profiled(usual, odd, usual, **options)


def named(odd, usual=HALVES, **options):
    """The function in each finding."""
    return [one.function for one in findings(trio(odd, usual, **options), *SLOW, *DIFFERS)]


def members(run):
    return next(app_groups(run)).members


def sides(run):
    first, odd, *others = tallies(members(run))
    return odd, functions.Peers([first, *others])


def is_found(how, run, *arguments):
    return how(*sides(run), *arguments) is not None


def by_share(odd):
    return is_found(functions.by_share_alone, trio(odd, THIRDS), 3.0)


def by_chance(risk):
    """Fifty samples a host, and as much more CPU time as sampling gives with this risk."""
    z, more = z_threshold(risk, 12), 1.0
    for _ in range(30):
        more = (1 + z * math.sqrt((more + 0.5) / 50) / 2) ** 2
    return kinds(trio({"f": more}, {"f": 1.0}, samples=50))


def with_a_share_of(share):
    extra = (limits.LEAST_EXTRA + limits.LEAST_EXTRA_UNSHARED) / 2
    return named({"f": share + extra, "g": 1 - share}, {"f": share, "g": 1 - share})


def with_a_small_extra(extra):
    share = 1.01 * limits.SHARED
    return named({"f": share + extra, "g": 1 - share}, {"f": share, "g": 1 - share})


def against_the_rest(odds):
    f = 0.505 * limits.SLOW_FUNCTION
    return named({"f": f, "g": f / odds})


def borne_out(share):
    """So few samples that only the laxer test is passed."""
    rest = 0.3 - 0.1 * (1 - share)
    run = profiled(THIRDS, {"f": 0.6, "g": rest, "h": rest}, THIRDS, THIRDS, samples=100)
    return is_found(functions.in_one_function, run, 4.4, True)


def like_one_of_two(more):
    share = 0.83 * more
    odd = times({"f": share, "g": 1 - share}, 1.1)
    return named(odd, {"f": 0.83, "g": 0.17}, awake=1.0)


def caller_or_callee(strength):
    usual = functions.PeerStats.of([0.5, 0.5])
    caller, callee = (
        functions.Excess(cost, 1.0, usual) for cost in (FunctionCost("step", 0), FunctionCost("f"))
    )
    scored = [(10.0, caller), (10.0 * strength, callee)]
    return functions._innermost(scored, *sides(trio(MORE_F))).cost.function


def besides_its_callee(own, callee):
    """Who is named, where a caller's own half second and its callee's have become these."""
    outer = functions.Excess(FunctionCost("step", 0), own + callee, functions.PeerStats.of([1, 1]))
    inner = functions.Excess(FunctionCost("f"), callee, functions.PeerStats.of([0.5, 0.5]))
    run = trio(HALVES, samples=1000)
    return functions._innermost([(10.0, outer), (9.0, inner)], *sides(run)).cost.function


def caller_by_chance(z):
    error = math.sqrt(1.5 / 1000) / 2
    return besides_its_callee((math.sqrt(0.5) + z * error) ** 2, 0.5)


def among_exact_peers(variance, laxer=None):
    """A score that just passes with this share of Poisson's variance, or so many times the risk."""
    (tally, peers), cost, t = sides(trio(THIRDS, THIRDS)), FunctionCost("f"), 4.0
    _, freedom = functions.scatter(tally, peers.tallies, cost)
    z = -NormalDist().inv_cdf(t_tail(t, freedom) / (laxer or 1))
    excess = functions.Excess(cost, tally.of(cost), peers.seconds_and_odds(cost)[0])
    score = t * math.sqrt(variance)
    return functions._clear_of_the_scatter(excess, score, tally, peers, z, bool(laxer))


def is_a_large_caller(share):
    (time,) = members(trio(*[{"step;f": share, "g": 1 - share}] * 2))[0].profiles
    return "step" in {cost.function for cost in Callers([time]).seconds(time)}


def in_the_kernel(share):
    usual = {"sys_send": 0.2, "sys_poll": 1.2 * share - 0.4, "f": 1.2 * (1 - share)}
    return kinds(trio(usual | {"sys_send": 0.4}, usual))


def spins(*spent, awake=None):
    return own_busy_waits(members(profiled(*spent, walls=100.0, awake=awake)))


def loops(odd, hosts=3, usual=None):
    return spins(odd, *[usual or {"f": 1, "loop": 1}] * (hosts - 1)).functions


def squeezed(share):
    odd = {"loop": 0.99 * limits.SKIPPED_LOOP, "g": share, "f": 3}
    return loops(odd, usual=dict.fromkeys(odd, 1))


def spinning_for(*seconds):
    return spins(*({"f": 1, "loop": own} for own in seconds), awake=1.0)


def uneven(ratio):
    floor = 2 * limits.LARGE
    return spinning_for(1, 1, ratio * (1 + floor) - floor).hidden


def erratic(ratio):
    large = limits.LARGE
    return spinning_for(1, (ratio * (1 + large) - large) / (1 + large - ratio * large), 2).functions


def ending_apart(share):
    spent = ({"f": 1, "loop": own} for own in (1, 1.5, 2))
    run = profiled(*spent, walls=(1000, 1000, 1000 * (1 + share)), awake=1.0)
    return own_busy_waits(members(run)).functions


def with_highest(share):
    high = round(100 * share)
    return spinning_for(*[1] * (100 - high), *[2] * high).functions


def with_uneven_functions(count):
    usual = dict.fromkeys("fghi", 1)
    return spins(usual, usual, usual | dict.fromkeys("fghi"[:count], 1.5), awake=1.0).hidden


def tasks(odd, usual=1.0, count=20):
    return kinds(timed([usual] * count, [odd] * count, [usual] * count, kind="pool"))


def one_task(odd, usual):
    return kinds(timed([usual] * 20, [usual] * 20 + [odd], kind="pool"))


def among_scattered_tasks(spreads):
    usual = [math.exp(n) for n in (-1, -1, 0, 1, 1)] * 5
    return kinds(timed([*usual, math.exp(1.4826 * spreads)], kind="pool"))


def tasks_by_chance(risk):
    """Of all pairs of two hosts' tasks, node2's is the slower as often as has this risk."""
    slower = round(5000 + z_threshold(risk, 2) * math.sqrt(100 * 100 * 201 / 12))
    long, rank = divmod(slower, 100)
    odd = [2.0] * long + [1 + (rank - 0.5) / 1000] + [0.9] * (99 - long)
    return kinds(timed([1 + n / 1000 for n in range(100)], odd, kind="pool"))


def weighed(f, usual_f, g=9973):
    return kinds(trio({"f": round(f), "g": round(g)}, {"f": usual_f, "g": 9973}, unit=None))


def heavier_by_chance(z):
    extra = (z * z + z * math.sqrt(z * z + 800)) / 2
    return kinds(trio({"f": 100 + round(extra), "g": 101}, {"f": 100, "g": 101}, unit=None))


KERNEL = {"sys_send": 0.11, "sys_poll": 0.89}
# fmt: off
EDGES = {
    "CONFIRMED": (lambda x: kinds(measured(trio(MORE_F), RATE, 1, x)), [], SLOW),
    "DID_MORE": (lambda x: kinds(measured(trio(MORE_F, walls=(10, 12, 10)), RATE, 1, x)), [], SLOW),
    "ENDED_SOONER": (lambda x: kinds(trio(MORE_F, walls=(10, 10 * x, 10))), [], DIFFERS),

    "RISK": (by_chance, DIFFERS, []),
    "LARGE": (
        lambda x: FunctionCost("f") in sides(trio({"f": x, "g": 1 - x}, {"g": 1}))[0].seconds,
        False, True),
    "MAJOR": (lambda x: by_share({"f": (1 - x) / 2, "g": x / 4, "h": x / 4}), False, True),
    "LARGE_CALLER": (is_a_large_caller, False, True),
    "SHARED": (with_a_share_of, [], ["f"]),
    "LEAST_EXTRA": (with_a_small_extra, [], ["f"]),
    "LEAST_EXTRA_UNSHARED": (lambda x: named({"f": x, "g": 1 - x}, {"g": 1}), [], ["f"]),
    "LEAST_EXTRA_INCIDENTAL": (
        lambda x: named({"schedule": x, "g": 0.8}, {"g": 1}), [], ["schedule"]),
    "ACROSS_THE_BOARD": (lambda x: named(times(HALVES, x)), [], [None]),
    "SLOW_FUNCTION": (lambda x: named({"f": 0.5 * x, "g": 0.5}), [], ["f"]),
    "AGAINST_THE_REST": (against_the_rest, [], ["f"]),
    "SECONDS_BY_SHARE": (lambda x: named({"f": 0.5 * x, "g": 0.4}, walls=(10, 8, 10)), [], ["f"]),
    "BORNE_OUT": (borne_out, False, True),
    "ADDED_TIME": (
        lambda x: named({"f": 0.9, "g": 0.1 + 0.4 * x}, walls=(10, 12, 10)), [], ["f"]),
    "CPU_IN_GAP": (
        lambda x: named({"f": 0.1 + 2 * x, "g": 0.1}, times(HALVES, 0.2), walls=(10, 12, 10)),
        [], ["f"]),
    "WARM_UP": (
        lambda x: named({"jit_f": 0.2 + x, "g": 1}, {"jit_f": 0.2, "g": 1}, walls=(2, 2 + x, 2)),
        [], ["jit_f"]),
    "LAXER": (lambda x: among_exact_peers(limits.LEAST_SCATTER, x), True, False),
    "LIKELY": (caller_by_chance, "f", "step"),
    "LEAST_SCATTER": (among_exact_peers, False, True),
    "LESS_OF_A_CORE": (lambda x: by_share(times({"f": 0.6, "g": 0.2, "h": 0.2}, x)), True, False),
    "IN_PROPORTION": (
        lambda x: by_share({"f": 0.3, "g": 0.1 + 0.2 * x, "h": 0.1 - 0.2 * x}), True, False),
    "SAME_SHARE": (like_one_of_two, [], ["f"]),
    "AS_STRONG": (caller_or_callee, "step", "f"),
    "CALLER_GROWTH": (lambda x: besides_its_callee(0.5 + x / 2, 1.5 - x / 2), "f", "step"),
    "NEARLY_ALL": (lambda x: named({"f": 2 * x, "g": 2 - 2 * x}, {"f": x, "g": 1 - x}),
                   [None], ["f"]),
    "MORE_THAN_ONE_PEER": (
        lambda x: kinds(profiled(HALVES, {"f": 0.7, "g": x - 0.7}, walls=x)), DIFFERS, SLOW),
    "AWAITED": (lambda x: kinds(trio(MORE_F, HALVES | {"pthread_spin_lock": x})), DIFFERS, SLOW),
    "NO_SLACK": (lambda x: kinds(trio(MORE_F, walls=1.5 / x)), DIFFERS, SLOW),
    "BUSIER_HOST": (lambda x: kinds(trio({"f": 0.1 + 10 * x}, {"f": 0.1}, app=None)), [], DIFFERS),
    "IN_THE_KERNEL": (in_the_kernel, DIFFERS, []),
    "KERNEL_FUNCTION": (
        lambda x: kinds(trio(KERNEL | {"sys_send": 0.11 * x}, KERNEL)), [], DIFFERS),
    "KERNEL_OVERALL": (lambda x: kinds(trio(times(KERNEL, x), KERNEL)), [], DIFFERS),

    "ASLEEP": (
        lambda x: spins({"f": 2, "loop": 0.1}, *[{"f": 1, "loop": 1}] * 2, awake=x).functions,
        NO_LOOP, LOOP),
    "FLAT_OUT": (lambda x: spins(HALVES, HALVES, awake=x).flat_out, False, True),
    "SKIPPED_LOOP": (lambda x: loops({"f": 2 - x, "loop": x}), LOOP, NO_LOOP),
    "SKIPPED_LOOP_OF_TWO": (lambda x: loops({"f": 1.5, "loop": x / (2 - x)}, 2), LOOP, NO_LOOP),
    "REST_IS_WHOLE": (lambda x: loops({"f": x, "loop": 0.1}), NO_LOOP, LOOP),
    "GAVE_WAY": (squeezed, NO_LOOP, LOOP),
    "SQUEEZED_ALIKE": (
        lambda x: _gave_way({"f": [3, 1, 1], "g": [0.2, 1, 1], "h": [0.2 * x, 1, 1]}, 0),
        True, False),
    "DRIFT": (ending_apart, LOOP, NO_LOOP),
    "HIGHEST_MEMBERS": (with_highest, NO_LOOP, LOOP),
    "UNEVEN_FUNCTIONS": (with_uneven_functions, True, False),
    "UNEVEN_LOOP": (uneven, False, True),
    "ERRATIC_LOOP": (erratic, NO_LOOP, LOOP),

    "FEWEST_TASKS": (lambda x: tasks(3.0, count=x), [], SLOW),
    "SLOW_TASKS": (tasks, [], SLOW),
    "TASKS_TRIFLE": (lambda x: tasks(0.01 + x, 0.01), [], SLOW),
    "POOL_RISK": (tasks_by_chance, SLOW, []),
    "SLOW_TASK": (lambda x: one_task(x, 1.0), [], SLOW_TASK),
    "TASK_SPREADS": (among_scattered_tasks, [], SLOW_TASK),
    "TASK_TRIFLE": (lambda x: one_task(0.01 + x, 0.01), [], SLOW_TASK),

    "HEAVIER": (lambda x: weighed(9001 * x, usual_f=9001), [], SLOW),
    "LEAST_EXTRA_WEIGHT": (lambda x: weighed(1 + 9974 * x, usual_f=1), [], SLOW),
    "WEIGHT_SPREADS": (heavier_by_chance, [], SLOW),
    "LEAST_PERIOD": (lambda x: weights._one_sample({"f": 1.0 * x, "g": x + 1.0}) == 1, True, False),
    "SAME_SCALE": (lambda x: weighed(9001, usual_f=3001, g=9973 * x), SLOW, []),
}
# fmt: on
