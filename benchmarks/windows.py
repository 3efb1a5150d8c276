"""How long opening and closing a window take, with the default collectors on a service.

python -m benchmarks.windows [--hosts 16] [--windows 20] [--collect system,perf-stat]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import fleetprof
from tests.bed import Bed

CLUSTER = "hosts: node[1-%d]\napps: {db: {run: echo up; exec sleep 9999, ready: {log: up}}}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=16)
    parser.add_argument("--windows", type=int, default=20)
    parser.add_argument("--collect")
    given = parser.parse_args()
    opening, closing = [], []
    with Bed(given.hosts) as bed, tempfile.TemporaryDirectory() as folder, bed.inside():
        (cluster := Path(folder, "cluster.yml")).write_text(CLUSTER % given.hosts)
        with fleetprof.start(cluster, out=Path(folder, "runs"), collect=given.collect) as run:
            for number in range(given.windows):
                asked = time.perf_counter()
                with run.window("query", number=number):
                    opening.append(time.perf_counter() - asked)
                    time.sleep(0.1)
                    asked = time.perf_counter()
                closing.append(time.perf_counter() - asked)
    collectors = run.summary["hosts"]["node1"]["apps"]["db"]["collectors"]
    used = [name for name, one in collectors.items() if one["status"] != "skipped"]
    print(
        f"{given.hosts} hosts, {given.windows} windows, {', '.join(used)}: {run.summary['status']}"
    )
    for name, seconds in (("open", opening), ("close", closing)):
        median, worst = 1e3 * statistics.median(seconds), 1e3 * max(seconds)
        print(f"{name:6} median {median:6.1f} ms   worst {worst:6.1f} ms")


if __name__ == "__main__":
    main()
