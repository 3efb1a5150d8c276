"""How often a 5% gate is right about nginx, Redis and PostgreSQL: python -m benchmarks.gate

`record FOLDER` runs the gates that the folder still lacks, so it can be stopped and run again.
`judge FOLDER` judges all that it has with the present code, and runs no server.
"""

import argparse
import itertools
import json
import math
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.gate_servers import CPU, SERVERS, Sizes, cluster_file, data_folder

FLEETPROF = Path(sys.executable).with_name("fleetprof")
LIMIT = ("--fail-above", "5%")
ROUNDS = 7
PLANTED = 0.8  # the rate that the slower server is to keep
CASES = {"quiet": "same", "drifting": "same", "regression": "slower"}  # and the candidate of each
OUTCOMES = ("passed", "inconclusive", "failed", "error")
_SLICE = 0.02  # seconds in which the drifting load works once and rests once


def fleetprof(*args: object) -> tuple[int, dict[str, Any]]:
    """Its exit code and JSON. If we are interrupted, it still gets to clean up."""
    argv = [FLEETPROF, *map(str, args), "--json"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    # In a group of its own, so that one Ctrl-C does not reach it twice.
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, process_group=0, **streams) as process:
        try:
            output, _ = process.communicate()
        except KeyboardInterrupt:
            process.terminate()
            process.communicate()
            raise
    return process.returncode, json.loads(output or "{}")


def sweep(cluster: Path, out: Path, side: str, *flags: str) -> tuple[int, dict[str, Any]]:
    rounds = ("--sweep", f"side=base,{side}", "--repeat", ROUNDS)
    return fleetprof("run", "--hosts", cluster, "--out", out, *rounds, *flags)


def comparison(out: Path) -> tuple[int, dict[str, Any]]:
    return fleetprof("compare", "--out", out, "--run", "latest", *LIMIT)


def rate_change(name: str, compared: dict[str, Any]) -> dict[str, Any]:
    changes = {(one["app"], one["name"]): one for one in compared.get("changes", [])}
    return changes.get(("load", SERVERS[name].rate), {})


def _slower_rate(name: str, data: Path, sizes: Sizes) -> dict[str, Any]:
    sweep(cluster_file(name, data, sizes), data / "runs", "slower")
    rate = rate_change(name, comparison(data / "runs")[1])
    if not rate.get("ratio"):
        raise SystemExit(f"{name} gave no rate. Is it installed?")
    return rate


def calibrated(name: str, data: Path, folder: Path, seconds: float) -> Sizes:
    """The requests that fill a round, and the steps that cost a fifth of the rate. Found once."""
    path = folder / name / "sizes.json"
    if not path.exists():
        sizes = Sizes(seconds)
        # The first sweep finds the scale. The cost is linear in steps only near the wanted one.
        for sweeps in (1, 1, 4):
            rates = [_slower_rate(name, data, sizes) for _ in range(sweeps)]
            ratio = statistics.geometric_mean(rate["ratio"] for rate in rates)
            if ratio >= 1:
                raise SystemExit(f"{name} could not be calibrated. Is the machine quiet?")
            steps = round(sizes.steps * (1 / PLANTED - 1) / (1 / ratio - 1))
            sizes = Sizes(seconds, round(rates[-1]["base"] * seconds), steps)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(sizes)))
    sizes = Sizes(**json.loads(path.read_text()))
    if sizes.seconds != seconds:
        raise SystemExit(f"{folder} has rounds of --seconds {sizes.seconds}. Name another folder.")
    return sizes


@contextmanager
def drifting_load(seed: str) -> Iterator[None]:
    """A thread on the server's core, whose duty moves between 0 and 60% in ramps and steps."""
    rng, done = random.Random(seed), threading.Event()

    def work() -> None:
        os.sched_setaffinity(threading.get_native_id(), {CPU})
        goal = rng.uniform(0, 0.6)
        while not done.is_set():
            duty = goal if rng.random() < 0.5 else rng.uniform(0, 0.6)
            goal, slices = rng.uniform(0, 0.6), round(rng.uniform(2, 12) / _SLICE)
            for step in range(slices):
                busy = _SLICE * (duty + (goal - duty) * step / slices)
                until = time.monotonic() + busy
                while time.monotonic() < until:
                    pass
                if done.wait(_SLICE - busy):
                    break

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def record_one(out: Path, data: Path, seconds: float, seed: int) -> None:
    name, case = out.parts[-3:-1]
    sizes = calibrated(name, data, out.parents[2], seconds) if case in CASES else Sizes(seconds)
    shutil.rmtree(out, ignore_errors=True)  # what an interrupted call left
    began = time.monotonic()
    with drifting_load(f"{seed} {name} {out.name}") if case == "drifting" else nullcontext():
        code, summary = sweep(cluster_file(name, data, sizes), out, CASES.get(case, case), *LIMIT)
    # A gate that ran and then went wrong is kept, and counted.
    if not (out / "latest").exists():
        raise SystemExit(f"{out}: run exited {code}: {summary.get('errors') or summary}")
    took = time.monotonic() - began
    (out / "gate.json").write_text(json.dumps({"exit": code, "seconds": took}))
    print(f"{out}: exit {code} in {took:.1f} s", flush=True)


def schedule(totals: dict[str, int], broken: int, servers: list[str]) -> list[Path]:
    """The cases take turns, as do the servers, so that all have their share when time is up."""
    gates = []
    for case, total in totals.items():
        for n in range(total):
            number, turn = divmod(n, len(servers))
            gates.append(((n + 1) / total, Path(servers[turn], case, str(number + 1))))
    for name, n in itertools.product(servers, range(broken)):
        cases = ("crash", *SERVERS[name].broken)
        gates += [(n / broken, Path(name, case, str(n + 1))) for case in cases]
    return [path for _, path in sorted(gates)]


def record(options: argparse.Namespace) -> None:
    folder, deadline = options.folder.resolve(), time.monotonic() + 60 * options.minutes
    totals = {case: getattr(options, case) for case in CASES}
    outs = [folder / path for path in schedule(totals, options.broken, options.servers)]
    left = [out for out in outs if not (out / "gate.json").exists()]
    with data_folder("postgresql" in options.servers) as data:
        while left and time.monotonic() < deadline:
            record_one(left.pop(0), data, options.seconds, options.seed)
    print(f"{len(outs) - len(left)} of {len(outs)} gates are recorded.")


def outcome(code: int, verdict: str | None) -> str:
    if code:
        return "failed" if code in (3, 6) else "error"
    return "inconclusive" if verdict == "inconclusive" else "passed"


def judge(folder: Path) -> None:
    outs = sorted(path.parent for path in folder.glob("*/*/*/gate.json"))
    if not outs:
        raise SystemExit(f"{folder} has no gates. Run `record` first.")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(comparison, outs))
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    ratios: dict[tuple[str, str], list[float]] = defaultdict(list)
    for out, (code, compared) in zip(outs, results, strict=True):
        name, case = out.parts[-3:-1]
        result, rate = outcome(code, compared.get("verdict")), rate_change(name, compared)
        recorded = json.loads((out / "gate.json").read_text())
        if (result == "failed") == (CASES.get(case) == "same") or result == "error":
            print(f"wrong: {out} {result}, by {compared.get('decided_by')}")
        if bool(recorded["exit"]) != bool(code):
            print(f"changed: {out} exited {recorded['exit']} when recorded, and {code} now")
        for row in ((case, name), (case if case in CASES else "broken", "all")):
            counts[row].update({result: 1, "gates": 1, "seconds": recorded["seconds"]})
            ratios[row] += [math.log(rate["ratio"])] if case in CASES and rate.get("ratio") else []
    print(f"| Case | Server | Gates | {' | '.join(OUTCOMES)} | Rate, pooled | Seconds a gate |")
    print("|---" * (5 + len(OUTCOMES)) + "|")
    for row, count in sorted(counts.items()):
        cells = [*row, *(count[key] for key in ("gates", *OUTCOMES)), _pooled(ratios[row])]
        print(f"| {' | '.join(map(str, cells))} | {count['seconds'] / count['gates']:.1f} |")


def _pooled(logs: list[float]) -> str:
    """The candidate's change over all gates, and its standard error."""
    if len(logs) < 2:
        return f"{math.expm1(logs[0]):+.1%}" if logs else "-"
    error = statistics.stdev(logs) / math.sqrt(len(logs))
    ratio = math.exp(statistics.mean(logs))
    return f"{ratio - 1:+.1%} ± {ratio * error:.1%}"


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("record", "judge"))
    parser.add_argument("folder", type=Path)
    for case, total in zip(CASES, (51, 51, 60), strict=True):
        parser.add_argument(f"--{case}", type=int, default=total, help="gates, over all servers")
    parser.add_argument("--broken", type=int, default=1, help="gates of each broken server")
    parser.add_argument("--servers", nargs="+", choices=SERVERS, default=list(SERVERS))
    parser.add_argument("--seconds", type=float, default=Sizes.seconds, help="of load in a round")
    parser.add_argument("--minutes", type=float, default=math.inf, help="begin no gate after this")
    parser.add_argument("--seed", type=int, default=0, help="of the drifting load")
    options = parser.parse_args(argv)
    record(options) if options.action == "record" else judge(options.folder)


if __name__ == "__main__":
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
