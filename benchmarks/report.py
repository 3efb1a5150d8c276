"""How long `fleetprof report` takes on a large stored run, and what its page weighs.

    python -m benchmarks.report [--hosts 64] [--seconds 600] [--stacks 200000] [--out DIR]

It first records real runs of that length, which needs root, sshd and perf; `--out` keeps them for
the next time. Their profiles are then replaced by simulated ones with that many distinct stacks.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks.report_runs import record, with_profiles

_COLUMNS = ("page s", "all s", "peak MB", "page MB", "ready s", "chart s")


def build(folder: Path) -> list[float]:
    """Seconds until the page is written, and until the Parquet tables are too; then megabytes."""
    start = time.time()
    argv = [Path(sys.executable).with_name("fleetprof"), "report", "--run", folder]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    end, page = time.time(), (folder / "report.html").stat()
    first = json.loads((folder / "summary.json").read_text())["findings"][0]
    if status or (first["host"], first["function"]) != ("node2", "compute_flux"):
        sys.exit(f"{folder}: status {status}, and the first finding is {first}")
    return [page.st_mtime - start, end - start, usage.ru_maxrss * 1024 / 1e6, page.st_size / 1e6]


def open_in_browser(path: Path) -> list[float]:
    """Seconds until the flame graph answers, and until the first chart is drawn too."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 900}, offline=True)
        start = time.perf_counter()
        page.goto(path.as_uri(), wait_until="commit")
        page.wait_for_function("() => 'ready' in (document.body?.dataset ?? {})")
        ready = time.perf_counter() - start
        page.evaluate("document.querySelector('.chart').scrollIntoView()")
        page.wait_for_function("() => document.querySelector('.chart[data-drawn]')")
        return [ready, time.perf_counter() - start]


def measure(out: Path, hosts: int, frequency: int, args: argparse.Namespace) -> list[float]:
    folder = out / f"{hosts}-{args.stacks}-{frequency}"
    if not folder.exists():
        with ProcessPoolExecutor(1) as apart:  # or its memory would count as the report's peak
            shape = args.seconds, args.stacks, frequency
            apart.submit(with_profiles, out / str(hosts) / "latest", folder, *shape).result()
    rounds = [build(folder) + open_in_browser(folder / "report.html") for _ in range(3)]
    return [median(column) for column in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hosts", type=int, default=64)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--stacks", type=int, default=200_000)
    parser.add_argument("--frequencies", type=int, nargs="+", default=[99, 499])
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    sizes = [max(3, args.hosts // 10), args.hosts]
    with tempfile.TemporaryDirectory() as scratch:
        out = (args.out or Path(scratch)).absolute() / f"{args.seconds}s"
        out.mkdir(parents=True, exist_ok=True)
        record(out, sizes, args.seconds)
        print(" " * 18 + "".join(f"{name:>9}" for name in _COLUMNS))
        for frequency in args.frequencies:
            few, many = rows = [measure(out, hosts, frequency, args) for hosts in sizes]
            for hosts, row in zip(sizes, rows, strict=True):
                print(f"{hosts:4} hosts, {frequency:3} Hz" + "".join(f"{n:9.2f}" for n in row))
            growth = many[1] / few[1]
            print(f"{sizes[1] / sizes[0]:.1f} times the hosts took {growth:.1f} times as long.")


if __name__ == "__main__":
    main()
