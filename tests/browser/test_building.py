"""What goes into the page. These need no browser."""

import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetprof.analysis.pools import finished, held, lanes, pools_of, slots_in_use
from fleetprof.errors import UsageError
from fleetprof.model.readings import InInterpreter, Reading
from fleetprof.model.run import Capture, Execution, Stages
from fleetprof.report.page import logs, write_report
from fleetprof.report.page.charts import keep_extremes
from fleetprof.report.page.sources import sources_of
from tests.browser.runs import pool_run, run_of, stacks
from tests.synthetic import START, synthetic_run


@given(st.lists(st.floats(-1e9, 1e9) | st.just(math.nan), min_size=20, max_size=400))
def test_downsampling_keeps_the_extremes_and_the_gaps(values):
    times, kept = map(list, keep_extremes(np.arange(len(values)), np.array(values), 10))
    known, shown = ([v for v in each if not math.isnan(v)] for each in (values, kept))
    for extreme in (min, max):
        assert extreme(shown, default=None) == extreme(known, default=None)
    assert (len(shown) < len(kept)) == (len(known) < len(values))
    assert times == sorted(times)
    assert len(kept) <= 17


def test_a_path_that_cannot_be_written_is_an_error_and_leaves_nothing(tmp_path):
    (tmp_path / "report.html").mkdir()
    with pytest.raises(UsageError, match=r"report\.html: cannot write the report: Is a directory"):
        write_report(synthetic_run(1), [], tmp_path / "report.html")
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_building_a_page_does_not_import_plotly(tmp_path, pytestconfig):
    script = (
        "import sys, pathlib, fleetprof.report.page as page, tests.synthetic as made;"
        "page.write_report(made.synthetic_run(1), [], pathlib.Path(sys.argv[1]));"
        "print('plotly' in sys.modules)"
    )
    argv = [sys.executable, "-c", script, tmp_path / "report.html"]
    assert subprocess.check_output(argv, cwd=pytestconfig.rootpath) == b"False\n"


def test_logs_are_tails_and_links_are_not_followed(tmp_path):
    run = run_of(tmp_path, {"a": stacks([])})
    folder = run.executions[0].folder
    folder.mkdir(parents=True)
    (folder / "stdout").write_text("".join(f"line {n}\n" for n in range(10_000)))
    (tmp_path / "private").write_text("not for the page")
    (folder / "stderr").symlink_to(tmp_path / "private")
    [excerpt] = logs.Logs(run).entries[0].excerpts
    assert excerpt.text.splitlines() == [f"line {n}" for n in range(9960, 10_000)]
    assert excerpt.cut


def attempt(start, end):
    stages = Stages(launched=START + start, done=START + end)
    return Execution("a", "sweep", Path(), task=f"{start}", stages=stages)


def test_slot_use_is_the_mean_over_each_interval():
    attempts = [attempt(0, 4), attempt(0.5, 1.25), attempt(3, 4)]
    assert slots_in_use(attempts, (START, START + 4), 4).values == [1.5, 1.25, 1, 2]
    assert lanes(map(held, attempts)) == [0, 1, 1]
    assert finished(attempts).values[-1] == 3


def again(task, seconds, **changes):
    return replace(task, stages=Stages(*(t and t + seconds for t in task.stages)), **changes)


def test_a_task_counts_once_by_its_last_attempt():
    run = pool_run(5, hosts=1)
    run.executions.append(again(run.executions[3], 1, status="ok", exit=0, attempt=2))
    [pool] = pools_of(run)
    assert [attempt.exit for attempt in pool.attempts if attempt.task == "3"] == [7, 0]
    assert pool.outcomes() == {"ok": 5}
    [use] = pool.slot_use()
    assert (use.slots, use.attempts, use.failed) == (4, 6, 1)


def test_each_round_is_a_pool_of_its_own():
    run = pool_run(5)
    first = [again(unit, 0, round="first") for unit in run.executions]
    run.executions = first + [
        again(unit, 10, round="second", status="ok") for unit in run.executions
    ]
    assert [(pool.round, pool.outcomes()) for pool in pools_of(run)] == [
        ("first", {"ok": 4, "failed": 1}),
        ("second", {"ok": 5}),
    ]


def test_pythons_account_is_shown_with_the_native_profiles_and_what_it_repeats_apart(tmp_path):
    run = run_of(tmp_path, {"a": stacks([("python;eval", 1)]), "b": stacks([("c;main", 1)])})
    native = run.executions[0].captures[0].reading
    native.is_repeat, native.in_interpreter = True, InInterpreter(0, 0, True)
    python = Reading(profiles=native.profiles, interpreted="gil")
    run.executions[0].captures.append(Capture("py-spy", python))
    assert [(origin.host, origin.label.name) for origin, _ in sources_of(run)] == [
        ("a", "perf-record"),
        ("a", "perf-record: without Python"),
        ("b", "perf-record"),
    ]
