"""The rate of a pool of trivial tasks on four hosts, against multiplexed ssh in the same run.

python -m benchmarks.pool [--tasks 4000] [--trials 3]
python -m benchmarks.pool --scale 100000     # each task once, in linear time and bounded memory
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tests.bed import Bed

HOSTS, SLOTS = 4, 8


@dataclass(frozen=True)
class Trial:
    command: float  # seconds, from typing it to the finished report
    pool: float  # seconds, from the first launch to the last end
    megabytes: float
    run: Path


def run_pool(bed: Bed, folder: Path, count: int, command: str) -> Trial:
    app = {"run": command, "pool": {"count": count, "slots": SLOTS}}
    (folder / "pool.yml").write_text(json.dumps({"hosts": bed.names, "apps": {"many": app}}))
    began = time.monotonic()
    argv = ("run", "--hosts", "pool.yml", "--collect", "none")
    with bed.start_fleetprof(*argv, cwd=folder) as controller:
        _, status, usage = os.wait4(controller.pid, 0)
        seconds = time.monotonic() - began
        if status:
            raise SystemExit(f"the pool failed: {controller.communicate()}")
    sql = "SELECT max(time) - min(time) AS span FROM events WHERE name LIKE 'task.%'"
    (row,) = json.loads(bed.fleetprof("query", "--json", "--sql", sql, cwd=folder).stdout)
    return Trial(seconds, row["span"], usage.ru_maxrss / 1024, (folder / "runs/latest").resolve())


def run_ssh(bed: Bed, folder: Path, count: int) -> float:
    """Tasks a second, over connections that are already open."""
    shared = ["-o", f"ControlPath={folder}/%n"]
    masters = [bed.start(["ssh", *shared, "-MN", host]) for host in bed.names]
    try:
        while not all((folder / host).exists() for host in bed.names):
            if any(master.poll() is not None for master in masters):
                raise SystemExit("ssh could not connect")
            time.sleep(0.05)
        each = ["xargs", "-a", "/dev/stdin", f"-P{SLOTS}", "-n1", "ssh", "-n", *shared]
        began = time.monotonic()
        feeders = [bed.start([*each, host, "true"], stdin=subprocess.PIPE) for host in bed.names]
        for feeder in feeders:
            feeder.stdin.write("x\n" * (count // HOSTS))
            feeder.stdin.close()
        if any(feeder.wait() for feeder in feeders):
            raise SystemExit("an ssh task failed")
        return count // HOSTS * HOSTS / (time.monotonic() - began)
    finally:
        for master in masters:
            master.terminate()
            master.wait()


def race(bed: Bed, folder: Path, count: int, trials: int) -> None:
    ssh, pools = [], []
    for _ in range(trials):
        ssh.append(run_ssh(bed, folder, max(count // 4, HOSTS)))
        pools.append(run_pool(bed, folder, count, "true"))
    base = statistics.median(ssh)
    print(f"multiplexed ssh            {base:7.0f} tasks/s")
    for name, field in (("pool, sustained", "pool"), ("pool, the whole command", "command")):
        rate = count / statistics.median(getattr(trial, field) for trial in pools)
        print(f"{name:26} {rate:7.0f} tasks/s  {rate / base:.1f} times ssh")


def scale(bed: Bed, folder: Path, largest: int) -> None:
    for count in (largest // 10, largest):
        for host in bed.names:
            bed.path(host, "/tmp/ran").write_text("")
        trial = run_pool(bed, folder, count, "echo {{ item }} >> /tmp/ran")
        ran = Counter(n for h in bed.names for n in bed.path(h, "/tmp/ran").read_text().split())
        if ran != Counter(map(str, range(count))):
            raise SystemExit(f"of {count} tasks, some did not run exactly once")
        print(
            f"{count:7} tasks, each once: {1e3 * trial.pool / count:.2f} ms a task in the pool, "
            f"{1e3 * trial.command / count:.2f} in all; controller {trial.megabytes:.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=4000)
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--scale", type=int)
    given = parser.parse_args()
    with Bed(HOSTS) as bed, tempfile.TemporaryDirectory() as name:
        if given.scale:
            scale(bed, Path(name), given.scale)
        else:
            race(bed, Path(name), given.tasks, given.trials)


if __name__ == "__main__":
    main()
