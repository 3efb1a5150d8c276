"""How often the slow host and its function are named, and how often an equal host is blamed.

    python -m benchmarks.diagnosis functions [--trials 200]
    python -m benchmarks.diagnosis functions --real [--trials 15]   # needs root, cc and mpicc

A planted case makes one function, with 20% or more of the time, 1.5 to 3 times as slow on one
host. A hit names that host (and rank) and that function, and no other host.
"""

import random
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from benchmarks.diagnosis.functions_real import FUNCTIONS, REAL, Recorder
from fleetprof.analysis.rules import find
from tests.synthetic import synthetic_run

FACTORS = [1.5, 1.5, 2.0, 3.0]
SIMULATED = {
    "independent": {},
    "MPI": {"ranks": 1, "wait": "mpi"},
    "MPI, 2 ranks a host": {"ranks": 2, "wait": "mpi"},
    "yielding barrier": {"wait": "kernel"},
    "own spin loop": {"wait": "spin"},
    "fixed duration": {"bounded": True},
    "5% noise": {"noise": 0.05},
    "250 samples a host": {"seconds": 1.0, "frequency": 250},
}
# Few hosts are the hardest to judge, and the quickest to run.
REAL_HOSTS = [3, 3, 3, 3, 3, 3, 4, 4, 4, 4, 5, 5, 8, 8, 16, 32]


@dataclass(frozen=True)
class Trial:
    seed: str
    hosts: int
    slow: int  # the index of the slow host
    function: str
    factor: float  # 1: nothing is planted

    @property
    def name(self):
        return f"{self.seed}-{self.hosts}-node{self.slow + 1}-{self.function}-{self.factor}"


def simulate(options, trial):
    rng = random.Random(f"{options} {trial}")
    share = rng.uniform(0.2, 0.6)
    rest = {f"solver;main;step;other_{n}": rng.random() for n in range(rng.randint(2, 12))}
    work = {stack: (1 - share) * part / sum(rest.values()) for stack, part in rest.items()}
    work[f"solver;main;step;{trial.function}"] = share
    ranks = options.get("ranks")
    host = f"node{trial.slow + 1}"
    rank = trial.slow * ranks if ranks else None
    slow = {host if rank is None else rank: {trial.function: trial.factor}}
    run = synthetic_run(trial.hosts, seed=rng.random(), work=work, slow=slow, **options)
    return find(run), host, rank


def draw(setting, seed, planted, sizes):
    rng = random.Random(f"{setting} {seed}")
    hosts = rng.choice(sizes)
    # Beside a function that waits for memory, the third has less than 20% of the time.
    function = rng.choice(FUNCTIONS[:2] if setting == "uneven steps" else FUNCTIONS)
    return Trial(seed, hosts, rng.randrange(hosts), function, rng.choice(FACTORS) if planted else 1)


def is_right(trial, findings, host, rank):
    if errors := [finding for finding in findings if finding.kind == "rule-error"]:
        sys.exit(f"{trial}: {errors}")
    named = [(f.host, f.rank, f.function) for f in findings if f.kind == "slow-host"]
    return named == ([(host, rank, trial.function)] if trial.factor > 1 else [])


def score(settings, attempt, arguments):
    hits, alarms = Counter(), Counter()
    for number in range(2 * arguments.trials):
        planted = number % 2 == 0
        for name, options in settings.items():
            trial = draw(name, f"{arguments.seed}.{number}", planted, arguments.hosts)
            findings, host, rank = attempt(options, trial)
            right = is_right(trial, findings, host, rank)
            for row in (name, f"{trial.hosts} hosts", "all"):
                (hits if planted else alarms).update({(row, "of"): 1, row: int(right == planted)})
            if arguments.verbose and not right:
                texts = [f.text for f in findings if f.kind in ("slow-host", "hosts-differ")]
                print(f"{name}, {trial.name}: {texts}", file=sys.stderr)
    print(f"{'':22} {'hits':>12} {'false alarms':>13}")
    for row in [*settings, *(f"{n} hosts" for n in sorted(set(arguments.hosts))), "all"]:
        hit, alarm = (f"{counts[row]}/{counts[row, 'of']}" for counts in (hits, alarms))
        print(f"{row:22} {hit:>12} {alarm:>13}")
    print(f"{'goal':22} {'95% or more':>12} {'1% or less':>13}")


def add_arguments(parser):
    parser.add_argument("--real", action="store_true", help="profile a C program on SSH hosts")
    parser.add_argument("--trials", type=int, help="planted cases, and equal ones, of each setting")
    parser.add_argument("--hosts", type=lambda text: [int(n) for n in text.split(",")])
    parser.add_argument("--only", default="", help="the settings whose names hold this")
    parser.add_argument("--out", type=Path, help="keep the real runs here, and reuse those kept")
    parser.add_argument("--steps", type=int, default=48, help="each is about 17 samples")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--verbose", action="store_true", help="print each wrong answer")


def main(arguments):
    arguments.trials = arguments.trials or (15 if arguments.real else 200)
    arguments.hosts = arguments.hosts or (REAL_HOSTS if arguments.real else [3, 4, 5, 8, 16, 32])
    known = REAL if arguments.real else SIMULATED
    settings = {name: options for name, options in known.items() if arguments.only in name}
    if not settings:
        sys.exit(f"--only: the settings are {'; '.join(known)}")
    with Recorder(arguments.out, max(arguments.hosts), arguments.steps) as recorder:
        score(settings, recorder.measure if arguments.real else simulate, arguments)
    return 0
