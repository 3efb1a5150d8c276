"""How long `fleetprof report` takes on a large stored run, and what its page weighs.

    python -m benchmarks.report [--hosts 64] [--seconds 600] [--lines] [--out DIR] [--against DIR]

It first records a real run of that length on two hosts, which needs root, sshd and perf; `--out`
keeps it for the next time. The hosts are copied, and their profiles replaced by simulated ones.
`--lines` gives their frames source lines, which makes up to 16 stacks of each.
`--against` does all that with another checkout too, in its `.venv`, and the two take turns.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.report_runs import with_hosts

_COLUMNS = ("page s", "all s", "CPU s", "peak MB", "page MB", "ready s", "chart s")
_CALL = """
import json, pathlib, sys, benchmarks.report_runs as runs
name, *values = json.loads(sys.argv[1])
getattr(runs, name)(*(pathlib.Path(one) if isinstance(one, str) else one for one in values))
"""


class Checkout:
    """Each makes its runs with its own code, so that it reads its own format."""

    def __init__(self, root: Path, python: Path, out: Path) -> None:
        self.root, self.python, self.out = root, python, out
        out.mkdir(parents=True, exist_ok=True)
        # Both get compiled modules, and neither is written to.
        self.env = os.environ | {"PYTHONPYCACHEPREFIX": str(out / "pycache")}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)

    def call(self, *call: object) -> subprocess.Popen:
        argv = [self.python, "-c", _CALL, json.dumps(call, default=str)]
        return subprocess.Popen(argv, cwd=self.root, env=self.env)

    def stored_run(self, hosts: int, frequency: int, args: argparse.Namespace) -> Path:
        folder = self.out / f"{hosts}-{args.stacks}-{frequency}{'-lines' * args.lines}"
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=self.out) as scratch:
                plain, whole = Path(scratch, "plain"), Path(scratch, "whole")
                with_hosts(self.out / "2/latest", plain, hosts)
                sizes = [args.seconds, args.stacks, frequency, *[True] * args.lines]
                finish([self.call("with_profiles", plain, whole, *sizes)])
                whole.rename(folder)
            self.build(folder)  # compiles the modules
        return folder

    def build(self, folder: Path) -> list[float]:
        """Seconds until the page is written, until the tables are too, and of CPU; megabytes."""
        start = time.time()
        argv = [self.python.with_name("fleetprof"), "report", "--run", folder]
        with subprocess.Popen(argv, stdout=subprocess.DEVNULL, env=self.env) as process:
            _, status, usage = os.wait4(process.pid, 0)
        end, page = time.time(), (folder / "report.html").stat()
        first = json.loads((folder / "summary.json").read_text())["findings"][0]
        if status or (first["host"], first["function"]) != ("node2", "compute_flux"):
            sys.exit(f"{folder}: status {status}, and the first finding is {first}")
        seconds = [page.st_mtime - start, end - start, usage.ru_utime + usage.ru_stime]
        return [*seconds, usage.ru_maxrss * 1024 / 1e6, page.st_size / 1e6]


def finish(processes: list[subprocess.Popen]) -> None:
    if any([process.wait() for process in processes]):  # noqa: C419 - wait for every one
        sys.exit("The runs could not be made.")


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


def measure(
    sides: dict[str, Checkout], hosts: int, frequency: int, args: argparse.Namespace
) -> None:
    folders = {name: side.stored_run(hosts, frequency, args) for name, side in sides.items()}
    rounds = {name: [] for name in sides}
    for _ in range(args.rounds):
        for name, folder in folders.items():
            rounds[name].append(sides[name].build(folder) + open_in_browser(folder / "report.html"))
    for name, rows in rounds.items():
        figures = "".join(f"{median(column):9.2f}" for column in zip(*rows, strict=True))
        print(f"{name:6}{hosts:4} hosts, {frequency:3} Hz{figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hosts", type=int, nargs="+", default=[6, 64])
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--stacks", type=int, default=200_000)
    parser.add_argument("--frequencies", type=int, nargs="+", default=[99, 499])
    parser.add_argument("--lines", action="store_true")
    parser.add_argument("--out", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--against", type=lambda text: Path(text).absolute())
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = (args.out or Path(scratch)).absolute() / f"{args.seconds}s"
        sides = {"this": Checkout(Path(__file__).parents[1], Path(sys.executable), out / "this")}
        if args.against:
            sides["other"] = Checkout(
                args.against, args.against / ".venv/bin/python", out / "other"
            )
        finish([side.call("record", side.out, [2], args.seconds) for side in sides.values()])
        print(" " * 24 + "".join(f"{name:>9}" for name in _COLUMNS))
        for frequency in args.frequencies:
            for hosts in args.hosts:
                measure(sides, hosts, frequency, args)


if __name__ == "__main__":
    main()
