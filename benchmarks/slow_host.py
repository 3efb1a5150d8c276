"""How often the slow host and its function are named, and how often an equal host is blamed.

    python benchmarks/slow_host.py [--trials 200]
    python benchmarks/slow_host.py --real [--trials 20] [--hosts 3,4,8]   # needs cc and perf

A planted case makes one function, with 20% or more of the time, 1.5 to 3 times as slow on one
host. A hit names that host (and rank) and that function, and no other host.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from fleetprof.analysis.findings import find  # noqa: E402
from tests.synthetic import synthetic_run  # noqa: E402

FUNCTIONS = ["compute_flux", "update_cells", "apply_boundary"]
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


@dataclass(frozen=True)
class Trial:
    hosts: int
    slow: int  # the index of the slow host, or rank
    function: str
    factor: float  # 1: nothing is planted


def simulate(options, trial, rng):
    share = rng.uniform(0.2, 0.6)
    rest = {f"solver;main;step;other_{n}": rng.random() for n in range(rng.randint(2, 12))}
    work = {stack: (1 - share) * part / sum(rest.values()) for stack, part in rest.items()}
    work[f"solver;main;step;{trial.function}"] = share
    ranks = options.get("ranks")
    host = f"node{trial.slow + 1}"
    rank = trial.slow * ranks if ranks else None
    slow = {host if rank is None else rank: {trial.function: trial.factor}}
    run = synthetic_run(trial.hosts, seed=rng.random(), work=work, slow=slow, **options)
    return [finding.as_json() for finding in find(run)], host, rank


def measure(options, trial, rng):
    folder, mode = options["folder"], options["mode"]
    percent, function = round(trial.factor * 100), FUNCTIONS.index(trial.function)
    names = [f"node{n + 1}" for n in range(1 if mode == "mpi" else trial.hosts)]
    work = f"{options['steps']} {function}"
    app = {"run": f"{folder}/workload {work} {{{{ percent }}}}", "collect": ["perf-record"]}
    if mode == "spin":
        (folder / "barrier").write_bytes(bytes(8))
        app["run"] += f" {folder}/barrier {trial.hosts}"
    if mode == "mpi":
        app["run"] = f"{folder}/workload-mpi {work} {percent} {trial.slow}"
        app["mpi"] = {"ranks_per_host": trial.hosts}
    hosts = [
        {"name": name, "vars": {"percent": percent if n == trial.slow else 100}}
        for n, name in enumerate(names)
    ]
    cluster = folder / "cluster.yml"
    cluster.write_text(json.dumps({"hosts": hosts, "transport": "local", "apps": {"solver": app}}))
    tag = f"{mode}-{trial.hosts}-{trial.slow}-{trial.function}-{percent}"
    command = [Path(sys.executable).with_name("fleetprof"), "run", "--json", "--hosts", cluster]
    command += ["--out", options["out"], "--tag", tag]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{tag}: exit {done.returncode}\n{done.stderr}")
    findings = json.loads(done.stdout)["findings"]
    return (
        (findings, names[0], trial.slow) if mode == "mpi" else (findings, names[trial.slow], None)
    )


def score(name, attempt, options, arguments):
    rng = random.Random(f"{arguments.seed} {name}")
    hits = alarms = 0
    for planted in [True, False] * arguments.trials:
        hosts = rng.choice(arguments.hosts)
        factor = rng.choice(FACTORS) if planted else 1.0
        trial = Trial(hosts, rng.randrange(hosts), rng.choice(FUNCTIONS), factor)
        findings, host, rank = attempt(options, trial, rng)
        if errors := [finding for finding in findings if finding["kind"] == "rule-error"]:
            sys.exit(f"{trial}: {errors}")
        slow = [finding for finding in findings if finding["kind"] == "slow-host"]
        named = [(finding["host"], finding["rank"], finding["function"]) for finding in slow]
        right = named == ([(host, rank, trial.function)] if planted else [])
        hits += planted and right
        alarms += not planted and not right
        if arguments.verbose and not right:
            print(" ", trial, [finding["text"] for finding in findings], file=sys.stderr)
    trials = arguments.trials
    print(f"{name:22} {f'{hits}/{trials}':>10} {f'{alarms}/{trials}':>13}", flush=True)
    return hits, alarms


def real_settings(folder, out, steps):
    flags = ["-O1", "-fno-omit-frame-pointer", HERE / "slow_host.c", "-o"]
    subprocess.run(["cc", *flags, folder / "workload"], check=True)
    modes = {"independent": "free", "own spin loop": "spin"}
    if shutil.which("mpicc"):
        subprocess.run(["mpicc", "-DWITH_MPI", *flags, folder / "workload-mpi"], check=True)
        modes["MPI"] = "mpi"
    return {
        name: {"folder": folder, "out": out, "mode": mode, "steps": steps}
        for name, mode in modes.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--real", action="store_true", help="run a C program on local hosts")
    parser.add_argument("--trials", type=int, help="planted cases, and equal ones, of each setting")
    parser.add_argument("--hosts", type=lambda text: [int(n) for n in text.split(",")])
    parser.add_argument("--only", default="", help="the settings whose names hold this")
    parser.add_argument("--out", type=Path, help="keep the real runs in this folder")
    parser.add_argument("--steps", type=int, default=12, help="the length of the real workload")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--verbose", action="store_true", help="print each wrong answer")
    arguments = parser.parse_args()
    arguments.trials = arguments.trials or (20 if arguments.real else 200)
    arguments.hosts = arguments.hosts or ([3, 4, 8] if arguments.real else [3, 4, 5, 8, 16, 32])
    with tempfile.TemporaryDirectory() as scratch:
        attempt, settings = simulate, SIMULATED
        if arguments.real:
            out = arguments.out or Path(scratch, "runs")
            attempt, settings = measure, real_settings(Path(scratch), out, arguments.steps)
        print(f"{'':22} {'hits':>10} {'false alarms':>13}")
        scores = [
            score(name, attempt, options, arguments)
            for name, options in settings.items()
            if arguments.only in name
        ]
    if not scores:
        parser.error(f"--only: the settings are {'; '.join(settings)}")
    hits, alarms = (
        sum(column) / len(scores) / arguments.trials for column in zip(*scores, strict=True)
    )
    print(f"{'all':22} {hits:10.1%} {alarms:13.1%}")
    print(f"{'goal':22} {'95% or more':>10} {'1% or less':>12}")


if __name__ == "__main__":
    main()
