"""Ten times the run is at most ten times the work. Calls are counted, since times vary."""

import cProfile
import pstats
from dataclasses import replace

import pytest

from fleetprof.analysis.compare import compare_variants
from fleetprof.analysis.rules import find
from fleetprof.model.run import Window
from fleetprof.report.page import write_report
from fleetprof.report.summary import summarise
from fleetprof.store.extracts import write_extracts
from fleetprof.store.table_rows import Rows
from tests.synthetic import START, synthetic_pool, synthetic_run


def with_windows(count):
    run = synthetic_run(2, seconds=count / 10, interval=0.1, frequency=50)
    for n in range(count):
        start = START + n / 10
        run.windows.append(Window(f"q,n={n}", "q", start, start + 0.05, {"n": str(n)}))
    return run


BRIEF = {"seconds": 0.1, "interval": 0.1}
RUNS = {
    "windows": with_windows,
    "rounds": lambda n: synthetic_run(1, rounds=n, **BRIEF),
    "variants": lambda n: synthetic_run(
        1, rounds=1, variants={f"v={v}": 1 for v in range(n)}, **BRIEF
    ),
    "hosts": lambda n: synthetic_run(n, **BRIEF),
    "tasks": lambda n: synthetic_pool(2, 10 * n),
}


def report(run):
    findings, variants = find(run), compare_variants(run)
    summarise(run, findings, variants, None)
    write_extracts(run)
    write_report(run, findings, run.folder / "report.html", variants)
    rows = Rows(run)
    return [*rows.series(), *rows.scalars(), *rows.events()]


def calls(run, folder):
    folder.mkdir()
    run.folder = folder
    run.executions = [
        replace(one, folder=folder / "hosts" / one.host / (one.app or "_host"))
        for one in run.executions
    ]
    with cProfile.Profile() as profile:
        report(run)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("kind", RUNS)
def test_the_work_grows_no_faster_than_the_run(kind, tmp_path):
    _, small, large = (
        calls(RUNS[kind](size), tmp_path / str(size))
        for size in (2, 20, 200)  # the first compiles
    )
    assert large <= 10.5 * small, (small, large)
