"""For each threshold of differences, shortages, counters and doubts: a scenario that it decides.

A row is a function of the quantity that the threshold bounds, and its result below and above.
"""

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.differences import differences, fact_differences
from fleetprof.analysis.rules import counters, doubts, find, resources
from fleetprof.model.readings import Note, Reading, Scalar, Series
from fleetprof.model.run import Capture, Execution
from tests.synthetic import START
from tests.synthetic_waits import add, empty_run
from tests.unit.diagnose.fleets import NAPS, PARSE, fleet, profiled, timed

DOUBT = ["data"]


def kinds(run, rules):
    return [one.kind for one in find(run, rules.RULES)]


def with_levels(run, host, levels, held=1.0, length=1.0):
    """Each metric is at its level for `held` seconds, and then at 0."""
    times = sorted({START + held, START + length})
    series = [
        Series(metric, "%", "gauge", times, [level, 0.0][: len(times)], START)
        for metric, level in levels.items()
    ]
    whole = Execution(host, None, run.folder, start=START, end=START + length)
    whole.captures.append(Capture("system", Reading(series=series)))
    run.executions.append(whole)
    return run


def differs(metric, level, usual=0.0):
    run = timed(1.0, 1.0)
    own, other = run.executions
    with_levels(with_levels(run, "node1", {metric: level}), "node2", {metric: usual})
    return bool(differences(run, [own], [other]))


def memory_differs(share):
    return any(fact_differences({"memory_bytes": 1e9 * (1 + share)}, [{"memory_bytes": 1e9}]))


def short_of(metric, level, *spell, cpus=1, sent=100):
    run = timed(1.0, kind="attach")
    run.hosts["node1"].facts["cpus"] = cpus
    return kinds(with_levels(run, "node1", {metric: level, "tcp.sent": sent}, *spell), resources)


def level_of(metric, kind):
    return lambda level: short_of(metric, level), [], [kind]


def counted(**events):
    run = timed(1.0)
    scalars = [Scalar(name.replace("_", "-"), value, "") for name, value in events.items()]
    run.executions[0].captures.append(Capture("perf-stat", Reading(scalars=scalars)))
    return kinds(run, counters)


def missing(misses, percent=50, per_thousand=10):
    references, instructions = 100 * misses / percent, 1000 * misses / per_thousand
    cache = {"cache_misses": misses, "cache_references": references}
    return counted(cycles=instructions, instructions=instructions, **cache)


def with_lost_samples(share):
    run = empty_run(1)
    reading = add(run, "node1", "load", {"load": {PARSE: 2.0}}).captures[0].reading
    reading.profiles[0].weight[:] *= 1 - share
    reading.notes.append(Note("Samples were lost", topic="lost samples"))
    return kinds(run, doubts)


def started_apart(seconds, length):
    run = timed(length, length)
    run.start_skew_ms = 1000 * seconds
    return kinds(run, doubts)


def with_a_clock_error(seconds):
    run = timed(1.0)
    run.hosts["node1"].clock_error_ms = 1000 * seconds
    return kinds(run, doubts)


# fmt: off
EDGES = {
    "SAME_MEMORY": (memory_differs, False, True),
    "MORE_LOAD": (lambda x: differs("cpu.steal", 20 * x + limits.MORE_STEAL, 20), False, True),
    "MORE_STEAL": (lambda x: differs("cpu.steal", x), False, True),
    "MORE_IO_WAIT": (lambda x: differs("cpu.iowait", x), False, True),
    "MORE_THROTTLING": (lambda x: differs("throttle.cgroup", x), False, True),
    "MORE_MEMORY_PRESSURE": (lambda x: differs("pressure.memory", x), False, True),
    "MORE_OTHERS": (lambda x: differs("cpu.others", x), False, True),

    "CPU_BUSY": level_of("cpu.busy", "cpu-saturated"),
    "STEAL": level_of("cpu.steal", "cpu-steal"),
    "IO_WAIT": level_of("cpu.iowait", "io-wait"),
    "IO_PRESSURE": level_of("pressure.io", "io-wait"),
    "DISK_BUSY": level_of("disk.busy", "io-wait"),
    "MEMORY_PRESSURE": level_of("pressure.memory", "memory-pressure"),
    "MEMORY_USE": level_of("mem.percent", "memory-pressure"),
    "THROTTLING": level_of("throttle.cgroup", "throttling"),
    "SPELL": (lambda x: short_of("cpu.steal", 50, 20 * x, 20), [], ["cpu-steal"]),
    "BUSY_SPELL": (lambda x: short_of("cpu.busy", 100, 20 * x, 20), [], ["cpu-saturated"]),
    "BRIEF_SPELL": (lambda x: short_of("throttle.cgroup", 50, 20 * x, 20), [], ["throttling"]),
    "SHORTEST_SPELL": (lambda x: short_of("cpu.steal", 50, x), [], ["cpu-steal"]),
    "LONG_SPELL": (lambda x: short_of("cpu.steal", 50, x, 1000), [], ["cpu-steal"]),
    "OTHERS_CORES": level_of("cpu.others", "other-processes"),
    "OTHERS_SHARE": (lambda x: short_of("cpu.others", 64 * x, cpus=64), [], ["other-processes"]),
    "SWAPPED_BYTES": level_of("swap.out", "swap"),
    "RETRANSMITS": level_of("tcp.retransmits", "retransmits"),
    "RETRANSMITTED": (
        lambda x: short_of("tcp.retransmits", 1e6 * x, sent=1e6), [], ["retransmits"]),

    "LOW_IPC": (lambda x: counted(cycles=1e9, instructions=1e9 * x), ["low-ipc"], []),
    "MISS_RATE": (lambda x: missing(1e8, percent=x), [], ["cache-misses"]),
    "MISSES_PER_THOUSAND": (lambda x: missing(1e8, per_thousand=x), [], ["cache-misses"]),
    "FEWEST_CYCLES": (lambda x: counted(cycles=x, instructions=x / 10), [], ["low-ipc"]),
    "FEWEST_MISSES": (missing, [], ["cache-misses"]),

    "FEW_SAMPLES": (lambda x: kinds(profiled({"f": 1}, samples=x), doubts), DOUBT, []),
    "ON_CPU": (
        lambda x: kinds(fleet(*[{PARSE: 0.2 * x, NAPS: 0.2 * (1 - x)}] * 2), doubts), [], DOUBT),
    "MISSED": (with_lost_samples, [], DOUBT),
    "START_SKEW": (lambda x: started_apart(100 * x, 100), [], DOUBT),
    "START_SKEW_SECONDS": (lambda x: started_apart(x, 0.5), [], DOUBT),
    "VAGUE_CLOCK": (with_a_clock_error, [], DOUBT),
}
# fmt: on
