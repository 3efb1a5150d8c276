"""How long a report takes to build and to open, and how much memory and disk it needs.

    python benchmarks/report.py [--hosts 64] [--seconds 600] [--stacks 200000] [--tasks 100000]

The runs are simulated and start in memory: reading raw files is not measured. Each report is built
in a new process, so that the time includes imports, and the peak is the run and its report alone.
"""

import argparse
import importlib
import multiprocessing
import pickle
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.browser.runs import pool_run
from tests.synthetic import synthetic_run


def in_new_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *args).result()


def simulate(shape: dict, saved: Path) -> None:
    """Simulating stacks takes more memory than reporting them, so it is done apart."""
    if "tasks" not in shape:
        saved.write_bytes(pickle.dumps(synthetic_run(**shape)))


def build(shape: dict, saved: Path, path: Path) -> dict:
    run = pool_run(shape["tasks"]) if "tasks" in shape else pickle.loads(saved.read_bytes())
    find = importlib.import_module("fleetprof.analysis.findings").find
    start = time.perf_counter()
    findings = find(run)
    found = time.perf_counter()
    importlib.import_module("fleetprof.report.page").write_report(run, findings, path)
    written, run.folder = time.perf_counter(), path.parent
    importlib.import_module("fleetprof.store.tables").write_tables(run)
    return {
        "findings": found - start,
        "page": written - found,
        "tables": time.perf_counter() - written,
        "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000,
        "size": path.stat().st_size / 1e6,
    }


def open_in_browser(path: Path) -> tuple[float, float]:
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
        return ready, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hosts", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--stacks", type=int, default=200_000)
    parser.add_argument("--frequency", type=int, default=99, help="samples a second on each host")
    parser.add_argument("--tasks", type=int, default=100_000)
    args = parser.parse_args()
    large = {
        "seconds": args.seconds,
        "distinct_stacks": args.stacks,
        "frequency": args.frequency,
        "slow": {"node2": {"compute_flux": 2}},
    }
    tenth = max(1, args.hosts // 10)
    shapes = {
        "3 hosts, 2 s": {"hosts": 3},
        f"{tenth} hosts, {args.seconds:g} s": {"hosts": tenth, **large},
        f"{args.hosts} hosts, {args.seconds:g} s": {"hosts": args.hosts, **large},
        f"{args.tasks:,} tasks": {"tasks": args.tasks},
    }
    print(f"{'':20}findings s   page s tables s  peak MB  page MB  ready s  chart s")
    seconds = []
    for name, shape in shapes.items():
        with tempfile.TemporaryDirectory() as folder:
            saved, path = Path(folder, "run.pickle"), Path(folder, "report.html")
            in_new_process(simulate, shape, saved)
            built = in_new_process(build, shape, saved, path)
            figures = [*built.values(), *open_in_browser(path)]
        seconds.append(built["findings"] + built["page"] + built["tables"])
        print(f"{name:21}" + "".join(f"{figure:9.2f}" for figure in figures), flush=True)
    growth = seconds[2] / seconds[1]
    print(f"{args.hosts / tenth:.1f} times the hosts took {growth:.1f} times as long.")


if __name__ == "__main__":
    main()
