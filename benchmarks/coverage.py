"""How often `compare`'s 95% interval holds the true ratio, and how often its verdict is right.

python benchmarks/coverage.py [--trials 1000]
"""

import argparse
import random

from fleetprof.analysis.compare.changes import Pair, change_of
from fleetprof.analysis.compare.samples import Quantity

RUNTIME = Quantity("runtime", "runtime", None, "s", "lower")
# The factor on one round's time, on the base's side and on the run's. Both have the same
# geometric mean, so the planted ratio is the true one.
NOISES = {
    "log-normal, 3%": [lambda rng: rng.lognormvariate(0, 0.03)] * 2,
    "1% against 6%": [
        lambda rng: rng.lognormvariate(0, 0.01),
        lambda rng: rng.lognormvariate(0, 0.06),
    ],
    "skewed": [lambda rng: 1 + rng.expovariate(1 / 0.03)] * 2,
    "1 in 10 is 30% late": [lambda rng: rng.gauss(1, 0.02) + 0.3 * (rng.random() < 0.1)] * 2,
}


def trial(noise, rounds, ratio, rng):
    base = [noise[0](rng) for _ in range(rounds)]
    run = [ratio * noise[1](rng) for _ in range(rounds)]
    return change_of(Pair(RUNTIME, base, run))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    rng = random.Random(1)
    print(f"{'noise':20} rounds  covered  false change  finds +10%")
    for name, noise in NOISES.items():
        for rounds in (3, 5, 10, 30):
            equal = [trial(noise, rounds, 1.0, rng) for _ in range(trials)]
            slower = [trial(noise, rounds, 1.1, rng) for _ in range(trials)]
            covered = sum(c.interval[0] <= 1.1 <= c.interval[1] for c in slower) / trials
            false = sum(c.verdict in ("slower", "faster") for c in equal) / trials
            found = sum(c.verdict == "slower" for c in slower) / trials
            print(f"{name:20} {rounds:6} {covered:8.1%} {false:13.1%} {found:11.1%}", flush=True)


if __name__ == "__main__":
    main()
