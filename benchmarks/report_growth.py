"""Whether ten times the windows, rounds, tasks, hosts or samples cost `report` at most ten times.

    python -m benchmarks.report_growth [--out DIR] [windows rounds variants tasks hosts samples]

The runs are real, on this machine, but for the copied hosts. `--out` keeps them for the next time.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import fleetprof
from benchmarks.report_runs import with_hosts

SIZES = {"windows": 1000, "rounds": 30, "variants": 20, "tasks": 200, "hosts": 50, "samples": 300}
COMMAND = Path(sys.executable).with_name("fleetprof")


def record(kind: str, size: int, out: Path) -> None:
    app = {"run": "echo 5 ops/s", "metrics": {"rate": {"pattern": r"([\d.]+) ops/s"}}}
    cluster = {"hosts": [{"name": "node1", "transport": "local"}], "apps": {"solver": app}}
    flags = {
        "rounds": ["--repeat", str(size)],
        "variants": ["--sweep", "n=" + ",".join(map(str, range(size)))],
    }.get(kind, [])
    cluster["collect"] = [{"system": {"interval": "10ms" if kind == "samples" else "1s"}}]
    app["collect"] = cluster["collect"]
    if kind == "tasks":
        app["pool"] = {"count": size}
    elif kind == "variants":
        app["run"] += "; : {{ n }}"
    elif kind == "samples":
        app["run"] += f"; sleep {size / 100}"
    elif kind == "windows":
        app |= {"run": "echo 5 ops/s; exec sleep 9999", "ready": {"log": "ops"}}
    out.mkdir(parents=True, exist_ok=True)
    (file := out / "cluster.yml").write_text(json.dumps(cluster))
    if kind == "windows":
        with fleetprof.start(file, out=out) as run:
            for number in range(size):
                with run.window("query", number=number):
                    pass
        return
    runs = out / "one" if kind == "hosts" else out
    argv = [COMMAND, "run", "--hosts", file, "--out", runs, *flags]
    if (done := subprocess.run(argv, capture_output=True, text=True)).returncode:
        sys.exit(done.stderr + done.stdout)
    if kind == "hosts":
        with_hosts(runs / "latest", out / "latest", size)


def report(folder: Path) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak megabytes."""
    start = time.monotonic()
    with subprocess.Popen([COMMAND, "report", "--run", folder], stdout=subprocess.DEVNULL) as one:
        _, status, usage = os.wait4(one.pid, 0)
    if status:
        sys.exit(f"{folder}: status {status}")
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(SIZES))
    parser.add_argument("--out", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for kind in given.kinds:
            for size in (SIZES[kind], 10 * SIZES[kind]):
                out = (given.out or Path(scratch)) / f"{kind}-{size}"
                if not (out / "latest").exists():
                    # A child's peak memory counts its parent's, so we must stay small.
                    with ProcessPoolExecutor(1) as apart:
                        apart.submit(record, kind, size, out).result()
                seconds, cpu, peak = report(out / "latest")
                figures = f"{seconds:6.1f} s {cpu:6.1f} s of CPU {peak:6.0f} MB"
                print(f"{size:7,} {kind:9}{figures}", flush=True)


if __name__ == "__main__":
    main()
