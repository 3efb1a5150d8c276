"""How often `history` is right about a step among 50 simulated runs, and how long 1,000 take.

python -m benchmarks.history [--trials 1000] [--runs 1000]
"""

import argparse
import json
import math
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fleetprof.analysis.history import tracks_of

FLEETPROF = Path(sys.executable).with_name("fleetprof")
RUNS = 50
QUANTITIES = ("rate", "p99", "runtime")
CLUSTER = """
hosts: node[1-2]
transport: local
apps:
  load:
    run: sleep 0.2; echo rate $((1000 + RANDOM % 40)) p99 $((100 + RANDOM % 9))
    metrics:
      rate: {pattern: 'rate (\\d+)', unit: req/s, better: higher, over_hosts: sum}
      p99: {pattern: 'p99 (\\d+)', unit: ms, better: lower}
"""


def spells(rng):
    """Each run is half like the one before, as on a machine that is slow for days."""
    level = rng.gauss(0, 0.02)
    return [level := level / 2 + rng.gauss(0, 0.02 * math.sqrt(0.75)) for _ in range(RUNS)]


def each(draw):
    return lambda rng: [draw(rng) for _ in range(RUNS)]


# The logarithm of the factor on each run's figure.
NOISES = {
    "normal, 1%": each(lambda rng: rng.gauss(0, 0.01)),
    "normal, 2%": each(lambda rng: rng.gauss(0, 0.02)),
    "normal, 3%": each(lambda rng: rng.gauss(0, 0.03)),
    "normal, 5%": each(lambda rng: rng.gauss(0, 0.05)),
    "skewed, 2%": each(lambda rng: rng.expovariate(1 / 0.02)),
    "2%, 1 in 20 is 30% off": each(lambda rng: rng.gauss(0, 0.02) + 0.26 * (rng.random() < 0.05)),
    "2%, in spells": spells,
}


def steps(noise, rng, at=RUNS):
    """Where steps are marked, by quantity. The first gets 10% slower at run `at`."""
    usual = {"app": "a", "variant": None, "host": None, "unit": "", "better": "lower", "rounds": 1}
    usual |= {"window": None, "padding": None}
    runs = [[] for _ in range(RUNS)]
    for name in QUANTITIES:
        for place, error in enumerate(noise(rng)):
            factor = 1.1 if name == QUANTITIES[0] and place >= at else 1.0
            runs[place].append(usual | {"name": name, "value": factor * math.exp(error)})
    return [[step.first for step in track.steps] for track in tracks_of(runs)]


def accuracy(trials):
    rng = random.Random(50)
    print(f"{'noise':24}  found  at its run  false, in any of {len(QUANTITIES)} quantities")
    for name, noise in NOISES.items():
        places = [rng.randint(5, RUNS - 5) for _ in range(trials)]
        misses = [
            min((abs(s - at) for s in steps(noise, rng, at)[0]), default=RUNS) for at in places
        ]
        found, exact = (sum(miss <= most for miss in misses) / trials for most in (2, 0))
        false = sum(any(steps(noise, rng)) for _ in range(trials)) / trials
        print(f"{name:24} {found:6.1%} {exact:11.1%} {false:6.1%}", flush=True)


def speed(size, folder):
    """Copies of 10 real runs, under ids of their own."""
    (folder / "cluster.yml").write_text(CLUSTER)
    for _ in range(10):
        command = [FLEETPROF, "run", "--hosts", "cluster.yml", "--repeat", "3", "--out", "real"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    real, rng = sorted(folder.glob("real/2*")), random.Random(1)
    for number in range(size):
        source, name = rng.choice(real), f"{real[0].name[:-6]}{number:06x}"
        copy = folder / "runs" / name
        shutil.copytree(source, copy, ignore=shutil.ignore_patterns("report.html", "tables"))
        manifest = json.loads((copy / "manifest.json").read_text())
        manifest |= {
            "id": name,
            "created": 1.7e9 + 3600 * number,
            "commit": rng.randbytes(20).hex(),
        }
        (copy / "manifest.json").write_text(json.dumps(manifest))
    for flags in [], ["--json"], ["--html", "history.html"]:
        median = statistics.median(timed(folder, flags) for _ in range(5))
        print(f"{size} runs, history {' '.join(flags)}: {median:.2f} s", flush=True)
    for kept in folder.glob("runs/*/figures.json"):
        kept.unlink()
    print(f"{size} runs without figures.json, the first time: {timed(folder, []):.1f} s")


def timed(folder, flags):
    start = time.perf_counter()
    subprocess.run([FLEETPROF, "history", *flags], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=1000)
    given = parser.parse_args()
    if given.trials:
        accuracy(given.trials)
    if given.runs:
        with tempfile.TemporaryDirectory() as folder:
            speed(given.runs, Path(folder))


if __name__ == "__main__":
    main()
