"""On simulated noise: how often an interval holds the true ratio, and how often a 5% gate is right.

python benchmarks/coverage.py [--trials 1000]
"""

import argparse
import math
import random
from collections.abc import Callable

from fleetprof.analysis.compare.pairs import Pair
from fleetprof.analysis.compare.samples import Quantity
from fleetprof.analysis.compare.verdicts import change_of, changes_of

RUNTIME = Quantity("runtime", "runtime", None, "s", "lower")
# As a load tool's preset has them, each with the noise that it has beyond the round's.
METRICS = {
    Quantity("rate", "metric", "load", "req/s", "higher"): 0.0,
    Quantity("p50", "metric", "load", "ms", "lower"): 0.02,
    Quantity("p99", "metric", "load", "ms", "lower"): 0.15,
}
ROUNDS, LIMIT = 7, 0.05
# The factors on the times of so many rounds, in the order in which they ran.
Noise = Callable[[random.Random, int], list[float]]


def side_of(round: int) -> int:
    """1 is the candidate. Every other turn of a sweep runs backwards."""
    return (round + 1) // 2 % 2


def by_side(values: list[float]) -> list[list[float]]:
    return [[value for n, value in enumerate(values) if side_of(n) == side] for side in (0, 1)]


def steady(*spreads: float) -> Noise:
    """Of both sides, or of the base and of the candidate."""
    return lambda rng, n: [rng.lognormvariate(0, spreads[-side_of(i)]) for i in range(n)]


def skewed(rng: random.Random, n: int) -> list[float]:
    return [1 + rng.expovariate(1 / 0.03) for _ in range(n)]


def late(rng: random.Random, n: int) -> list[float]:
    return [rng.gauss(1, 0.02) + 0.3 * (rng.random() < 0.1) for _ in range(n)]


def ramp(rng: random.Random, n: int) -> list[float]:
    return [(1 + 0.5 * i / n) * own for i, own in enumerate(steady(0.03)(rng, n))]


def wander(rng: random.Random, n: int) -> list[float]:
    level = 0.0
    return [math.exp(level := level + rng.gauss(0, 0.05)) * own for own in steady(0.03)(rng, n)]


def burst(rng: random.Random, n: int) -> list[float]:
    begin, end = sorted(rng.sample(range(n + 1), 2))
    return [(1.6 if begin <= i < end else 1) * own for i, own in enumerate(steady(0.03)(rng, n))]


# Both sides have the same geometric mean, so the planted ratio is the true one.
STEADY = {
    "log-normal, 3%": steady(0.03),
    "1% against 6%": steady(0.01, 0.06),
    "skewed": skewed,
    "1 in 10 is 30% late": late,
}
NOISES = STEADY | {
    "log-normal, 8%": steady(0.08),
    "log-normal, 12%": steady(0.12),
    "load ramps up 50%": ramp,
    "load wanders, 5% a round": wander,
    "a burst of load, 60%": burst,
}


def gate_fails(noise: Noise, rate: float, rng: random.Random) -> bool:
    """Of an interleaved sweep, in which the candidate keeps this share of the base's rate."""
    times = [own / (rate if side_of(n) else 1) for n, own in enumerate(noise(rng, 2 * ROUNDS))]
    pairs = []
    for quantity, spread in METRICS.items():
        power = -1 if quantity.better == "higher" else 1
        values = [time**power * rng.lognormvariate(0, spread) for time in times]
        pairs.append([Pair(quantity, *by_side(values), paired=True)])
    return any(change.regressed(LIMIT) for change in changes_of(pairs))


def _intervals(trials: int, rng: random.Random) -> None:
    def change(noise, rounds, ratio):
        base, run = by_side(noise(rng, 2 * rounds))
        return change_of(Pair(RUNTIME, base, [ratio * time for time in run]))

    print(f"{'two runs, one quantity':26} rounds  covered  false change  finds +10%")
    for name, noise in STEADY.items():
        for rounds in (3, 5, 10, 30):
            equal = [change(noise, rounds, 1.0) for _ in range(trials)]
            slower = [change(noise, rounds, 1.1) for _ in range(trials)]
            covered = sum(c.interval[0] <= 1.1 <= c.interval[1] for c in slower) / trials
            false = sum(c.verdict in ("slower", "faster") for c in equal) / trials
            found = sum(c.verdict == "slower" for c in slower) / trials
            print(f"{name:26} {rounds:6} {covered:8.1%} {false:13.1%} {found:11.1%}", flush=True)


def _gates(trials: int, rng: random.Random) -> None:
    print(f"{'a sweep, three metrics':26} fails unchanged  fails 20% less rate")
    for name, noise in NOISES.items():
        false, found = (sum(gate_fails(noise, r, rng) for _ in range(trials)) for r in (1, 0.8))
        print(f"{name:26} {false / trials:15.1%} {found / trials:20.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    _gates(trials, random.Random(1))
    print()
    _intervals(trials, random.Random(1))


if __name__ == "__main__":
    main()
