"""How long the diagnosis of many simulated hosts takes, of which one waits for a lock."""

import argparse
import time

from fleetprof.analysis.rules import find
from fleetprof.model.run import StoredRun
from fleetprof.model.wall_time import Party
from tests.synthetic_waits import add, blocked, empty_run, queued, runs

_WORKERS = 4
_IDLE = blocked("lock", "main;await_work", call="futex", is_idle=True)
_LOCKED = blocked(
    "lock", "main;work;append_row", call="flock", target="/data/log", holder=Party("rsync", 4410)
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--hosts", type=int, default=2000)


def main(arguments: argparse.Namespace) -> int:
    slow = f"node{arguments.hosts // 2 + 1}"
    run = _simulate(arguments.hosts, slow)
    start, cpu_start = time.perf_counter(), time.process_time()
    findings = find(run)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    print(
        f"{arguments.hosts:,} hosts of {_WORKERS + 2} threads: {seconds:.2f} s, {cpu:.2f} s of CPU"
    )
    print("The goal for 2,000 is 10 s or less.")
    for each in findings[:5]:
        print(f"  {each.kind}: {each.text}")
    answers = [(each.hosts, each.cause) for each in findings if each.kind == "slow-host"]
    if answers == [((slow,), "lock")]:
        return 0
    print(f"WRONG: {slow} waits for a lock.")
    return 1


def _simulate(hosts: int, slow: str) -> StoredRun:
    run = empty_run(hosts)
    for host in run.hosts:
        worker = {
            runs("main;work;parse_rows"): 2.5,
            runs("main;work;append_row"): 1.0,
            queued(): 0.2,
            blocked("disk", "main;work;flush_log", call="fsync", target="/data/log"): 0.8,
            _LOCKED: 5.5 if host == slow else 0.5,
        }
        seconds = sum(worker.values())
        threads = {f"worker-{number}": worker for number in range(_WORKERS)}
        threads["main"] = {_IDLE: seconds}
        threads["timer"] = {blocked("sleep", "main;tick", call="clock_nanosleep"): seconds}
        add(run, host, "store", threads, noise=0.03)
    return run
