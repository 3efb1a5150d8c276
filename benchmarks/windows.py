"""What a window costs, and how well it times its block, with the default collectors on a service.

python -m benchmarks.windows [--hosts 16] [--windows 100] [--block 0.002] [--pause 0]
                             [--collect system,perf-stat]

The windows follow each other at once, unless there is a pause, and all lie within one more.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import fleetprof
from tests.bed import Bed

CLUSTER = "hosts: node[1-%d]\napps: {db: {run: echo up; exec sleep 9999, ready: {log: up}}}"


def measure(run, given):
    """For each window the seconds to open it, of its block, and to close it; and the pauses'."""
    timings, paused = [], 0.0
    with run.window("suite"):
        for number in range(given.windows):
            asked = time.perf_counter()
            with run.window("query", number=number):
                began = time.perf_counter()
                time.sleep(given.block)
                ended = time.perf_counter()
            closed = time.perf_counter()
            timings.append((began - asked, ended - began, closed - ended))
            if given.pause:
                time.sleep(given.pause)
                paused += time.perf_counter() - closed
    return timings, paused


def show(name, values, unit, digits):
    high = statistics.quantiles(values, n=20, method="inclusive")[-1]
    figures = statistics.median(values), high, max(values)
    named = zip(("median", "95th", "worst"), figures, strict=True)
    print(f"{name:14}", *(f"{word} {value:7.{digits}f} {unit:2}  " for word, value in named))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=16)
    parser.add_argument("--windows", type=int, default=100)
    parser.add_argument("--block", type=float, default=0.002, metavar="SECONDS")
    parser.add_argument("--pause", type=float, default=0, metavar="SECONDS")
    parser.add_argument("--collect")
    given = parser.parse_args()
    with Bed(given.hosts) as bed, tempfile.TemporaryDirectory() as folder, bed.inside():
        (cluster := Path(folder, "cluster.yml")).write_text(CLUSTER % given.hosts)
        with fleetprof.start(cluster, out=Path(folder, "runs"), collect=given.collect) as run:
            timings, paused = measure(run, given)
    collectors = run.summary["hosts"]["node1"]["apps"]["db"]["collectors"]
    used = [name for name, one in collectors.items() if one["status"] != "skipped"]
    print(
        f"{given.hosts} hosts, {given.windows} windows, {', '.join(used)}: {run.summary['status']}"
    )
    opening, blocks, closing = zip(*timings, strict=True)
    both = map(sum, zip(opening, closing, strict=True))
    for name, seconds in (("open", opening), ("close", closing), ("open + close", both)):
        show(name, [1e3 * one for one in seconds], "ms", 1)
    suite, *stored = (window["seconds"] for window in run.summary["windows"])
    show("stored / block", [a / b for a, b in zip(stored, blocks, strict=True)], "", 4)
    show("block / asked", [one / given.block for one in blocks], "", 4)
    print(f"the outer window / what it held: {suite / (sum(blocks) + paused):.4f}")


if __name__ == "__main__":
    main()
