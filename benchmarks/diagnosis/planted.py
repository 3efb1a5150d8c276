"""The main part: records the cases that `--out` lacks, judges them all, and prints the figures."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.diagnosis.case import SETS, Case
from benchmarks.diagnosis.cases import CASES
from benchmarks.diagnosis.record import Recorder
from benchmarks.diagnosis.score import LEAST_SLOWDOWN, Known, Score, judge
from fleetprof.analysis.rules import find
from fleetprof.store.load import load_run
from tests import warm
from tests.bed import Unavailable

_MEASURES = {
    "host": ("the right host", "95%"),
    "kind": ("the right kind of finding", ""),
    "cause": ("the right cause", "90%"),
    "culprit": ("the right function, process, file or peer", "80%"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, help="keep the runs here, and reuse those kept")
    parser.add_argument("--only", action="append", metavar="GLOB", help="of cases; repeatable")
    parser.add_argument("--set", choices=SETS)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--faults-only", action="store_true")
    which.add_argument("--healthy-only", action="store_true")
    parser.add_argument("--trials", type=int, default=1, help="runs of each case")
    parser.add_argument("--seed", default="1", help="chooses the slow hosts")
    parser.add_argument("--kept", action="store_true", help="judge all in --out; record nothing")
    parser.add_argument("--verbose", action="store_true", help="print each wrong answer")


def main(arguments: argparse.Namespace) -> int:
    cases = [case for case in CASES.values() if _is_chosen(case, arguments)]
    if not cases:
        sys.exit(f"No case is chosen. They are: {', '.join(CASES)}")
    if arguments.kept and not arguments.out:
        sys.exit("--kept needs --out")
    warm.USUAL_ENV.update(os.environ)
    scores, failed = [], []
    with tempfile.TemporaryDirectory() as scratch, Recorder() as recorder:
        for case, folder in _runs(cases, arguments.out or Path(scratch), arguments):
            name, start = f"{case.name}/{folder.name}", time.monotonic()
            try:
                known = Known.load(folder) or recorder.record(case, folder.name, folder)
                scores.append(judge(known, find(load_run(folder / "latest"))))
            except Unavailable as error:
                sys.exit(f"{name}: {error}")
            except Exception as error:
                failed.append(name)
                print(f"{name} FAILED: {type(error).__name__}: {error}", flush=True)
            else:
                _print_run(name, scores[-1], time.monotonic() - start, arguments.verbose)
    _print_figures(scores)
    if failed:
        print(f"Failed, and not scored: {', '.join(failed)}")
    return 1 if failed else 0


def _is_chosen(case: Case, arguments: argparse.Namespace) -> bool:
    return (
        any(fnmatch(case.name, glob) for glob in arguments.only or ["*"])
        and arguments.set in (None, case.set)
        and not (arguments.healthy_only if case.truth else arguments.faults_only)
    )


def _runs(cases: list[Case], out: Path, arguments: argparse.Namespace) -> list[tuple[Case, Path]]:
    # The healthy go first, since some faults are measured against them.
    cases = sorted(cases, key=lambda case: case.truth is not None)
    if arguments.kept:
        folders = ((case, at) for case in cases for at in sorted(out.glob(f"{case.name}/*")))
        return [(case, at) for case, at in folders if Known.load(at)]
    trials = [f"{arguments.seed}.{number}" for number in range(arguments.trials)]
    return [(case, out / case.name / trial) for trial in trials for case in cases]


def _print_run(name: str, score: Score, seconds: float, verbose: bool) -> None:
    known = score.known
    slowdown = f"{known.slowdown:.1f}x" if known.slowdown else ""
    verdict = f"WRONG {' '.join(score.wrong)}".replace("WRONG quiet", "FALSE ALARM")
    verdict = "did not bite" if known.is_weak else verdict if score.wrong else "right"
    useless = f", {len(score.useless)} of no use" if score.useless else ""
    print(f"{name:40} {seconds:4.1f} s {known.host or '':5} {slowdown:>5}  {verdict}{useless}")
    if verbose and (score.wrong or score.useless):
        if known.kind:
            print(f"    truth: {known.kind}, {' or '.join(known.causes)}, naming {known.names}")
        for each in score.findings:
            mark = "-" if each in score.useless else "+"
            print(f"    {mark} {each.kind} [{each.cause}, {each.function}, {each.culprit}]")
            print(f"        {each.text}")
    sys.stdout.flush()


def _print_figures(scores: Sequence[Score]) -> None:
    scored = [each for each in scores if not each.known.is_weak]
    columns = [[each for each in scored if each.known.set == name] for name in SETS] + [scored]

    def row(title: str, cells: Sequence[str], goal: str) -> None:
        print(f"{title:42}{''.join(f'{cell:>15}' for cell in cells)}{goal:>12}")

    print()
    row("", [*SETS, "all"], "must reach")
    for measure, (title, goal) in _MEASURES.items():
        row(title, [_share(some, measure, True) for some in columns], goal)
    row("healthy runs with an alarm", [_share(some, "quiet", False) for some in columns], "1%")
    means = [
        sum(len(each.useless) for each in some) / len(some) if some else None for some in columns
    ]
    row("findings of no use, in a run", ["" if n is None else f"{n:.2f}" for n in means], "1")
    weak = [f"{one.known.case} ({one.known.slowdown:.2f}x)" for one in scores if one.known.is_weak]
    if weak:
        print(f"Under {LEAST_SLOWDOWN}x, and not scored: {', '.join(weak)}")


def _share(scores: Sequence[Score], measure: str, counted: bool) -> str:
    marks = [each.right[measure] == counted for each in scores if measure in each.right]
    return f"{sum(marks)}/{len(marks)} {sum(marks) / len(marks):4.0%}" if marks else ""
