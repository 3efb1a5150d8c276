"""A harness's windows by name: on the run's page, and on the comparison's."""

import pytest

from fleetprof.analysis.compare import compare_by, compare_runs
from fleetprof.model.run import AppMetric, Recorded
from fleetprof.report.page import counters, iterations, stacks, write_comparison
from tests.browser.reading import caption, keyed, rows
from tests.synthetic import restart_in, synthetic_harness

Q2, Q5 = "query,query=q2", "query,query=q5"
BEFORE = {"query=q2": {"detoast": 2.0}, "query=q5": {"index_scan": 0.02}}
AFTER = {"query=q2": {"detoast": 2.5}, "query=q5": {"seq_scan": 0.2}}


@pytest.fixture
def compared(open_page, tmp_path):
    def compared_(*comparisons):
        write_comparison(comparisons, tmp_path / "compare.html")
        return open_page(tmp_path / "compare.html")

    return compared_


def own_times(page):
    return {name: row[0] for name, row in keyed(page, "#top-functions").items() if row[0] != "0 s"}


def menu(page):
    return page.locator("#choose-window option").all_text_contents()


def test_the_comparison_opens_on_the_window_that_decided(compared):
    page = compared(
        compare_runs(synthetic_harness("old", BEFORE, 3), synthetic_harness("new", AFTER, 6))
    )
    assert (menu(page), page.input_value("#choose-window")) == (["Whole run", Q2, Q5], Q5)
    changes = {"seq_scan": "+0.200 s", "index_scan": "\N{MINUS SIGN}20.0 ms"}
    assert own_times(page) == changes == {row[0]: row[-1] for row in rows(page, ".accounts")}
    assert Q5 in page.text_content(".accounts thead")
    assert f"window {Q5}, mean of 6 and 3 iterations" in caption(page)
    page.select_option("#choose-window", Q2)
    assert own_times(page) == {"detoast": "+0.500 s"}
    page.select_option("#choose-window", "")
    assert own_times(page)["detoast"] == "+9.00 s"
    page.click("text=Differential flame graph")
    assert own_times(page) == changes


def test_by_a_label_each_side_is_its_own_windows(compared):
    sides = {"a": BEFORE, "b": AFTER, "c": BEFORE}
    queries = {f"config={c},{q}": spent for c, own in sides.items() for q, spent in own.items()}
    page = compared(*compare_by(synthetic_harness("run", queries), "config"))
    assert menu(page) == [Q2, Q5] and own_times(page)["seq_scan"] == "+0.200 s"
    page.select_option("#choose-variant", "config=c")
    assert own_times(page) == {}


@pytest.mark.parametrize("room", [stacks.ROWS_IN_PAGE, 10])
def test_a_window_with_few_samples_or_none_says_so(compared, monkeypatch, room):
    monkeypatch.setattr(stacks, "ROWS_IN_PAGE", room)
    base = synthetic_harness("old", BEFORE | {"query=q5": {None: 0.01}})
    run = synthetic_harness("new", BEFORE | {"query=q5": {None: 0.1, "parse": 0.001}})
    page = compared(compare_runs(base, run))
    assert "too few samples (5 and 0)" in caption(page) and own_times(page) == {"parse": "+1.00 ms"}
    page.select_option("#choose-window", Q2)
    assert "too few" not in caption(page)


@pytest.mark.parametrize("more", [0, 1])
def test_of_too_many_windows_those_that_changed_are_kept(more):
    queries = {f"query=x{n}": {"scan": 0.01} for n in range(iterations.MOST_NAMES - 2 + more)}
    runs = (
        synthetic_harness("old", queries | BEFORE, 3),
        synthetic_harness("new", queries | AFTER, 3),
    )
    names = iterations.names_of([compare_runs(*runs)])
    assert (len(names), names[-2:]) == (iterations.MOST_NAMES, [Q2, Q5])


@pytest.mark.parametrize("more", [0, 1])
def test_so_many_iterations_get_counters_of_their_mean(more):
    run = synthetic_harness("run", {"query=q5": {"scan": 0.01}}, counters.MOST_ITERATIONS + more)
    run.apps["db"].metrics = [AppMetric("hits")]
    hits = {window.id: {"hits": 2.0 if n % 2 else 8.0} for n, window in enumerate(run.windows)}
    run.executions[0].window_metrics = hits
    merged = [scope for scope in counters.scopes(run) if scope.window == f"all:{Q5}"]
    assert [scope.tables[0].rows[0].median for scope in merged] == pytest.approx([4] * (not more))


def test_the_runs_page_takes_all_iterations_as_one_choice(show, open_page):
    run = synthetic_harness("run", AFTER | {"query=q55": {"sort": 0.1}})
    for window in run.windows[1::3]:
        window.recorded["<b>rows"] = Recorded(1200, "rows/s", "higher")
    run.windows[1].error = "it raised KeyError"
    page = show(run)
    assert rows(page, ".windows")[1] == [f"{Q5} 1 left out", "4", "0.200 s", "<b>rows 1.20k rows/s"]
    page.click(f".windows a:text-is('{Q5}')")
    assert page.locator("#choose-window option:checked").text_content() == f"{Q5} · 4 iterations"
    assert own_times(page) == {"seq_scan": "0.200 s"} and "mean of 4 windows" in caption(page)
    assert page.locator(".lane .chosen").count() == 4
    assert own_times(open_page(page.url)) == {"seq_scan": "0.200 s"}

    page.fill("#window-glob", "*q5*")
    page.press("#window-glob", "Enter")
    assert own_times(page).keys() == {"seq_scan", "sort"} and "mean of 9 windows" in caption(page)
    page.fill("#window-glob", "*nothing*")
    page.press("#window-glob", "Enter")
    assert "No window" in page.eval_on_selector("#window-glob", "box => box.validationMessage")
    assert "mean of 9 windows" in caption(page)


def test_an_iteration_with_a_restart_is_in_no_mean(show):
    run = synthetic_harness("run", AFTER)
    restart_in(run, run.windows[1])
    page = show(run)
    assert "partial data: node1 (restarted)" in caption(page)
    page.click(f".windows a:text-is('{Q5}')")
    assert own_times(page) == {"seq_scan": "0.200 s"} and "partial" not in caption(page)
    assert "mean of 4 windows" in caption(page) and "1 window with a restart" in caption(page)


@pytest.mark.parametrize("hit", [1, 5])
def test_a_restart_draws_no_saving(compared, hit):
    run = synthetic_harness("new", AFTER)
    restart_in(run, *run.windows[1::2][:hit])
    page = compared(compare_runs(synthetic_harness("old", BEFORE), run))
    words = "mean of 4 and 5 iterations" if hit == 1 else "not compared, as new was not recorded"
    assert words in caption(page)
