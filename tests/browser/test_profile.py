"""The flame graph and the tables of functions."""

import pytest

from fleetprof.analysis.compare import compare_runs, compare_variants
from fleetprof.model.readings import Reading
from fleetprof.model.run import Capture, Execution, Window
from fleetprof.report.page import stacks as packing
from fleetprof.report.page import write_comparison
from tests.browser.reading import caption, click_frame, drag, frame_at, keyed, rows, search
from tests.browser.runs import lose, run_of, stacks
from tests.synthetic import START, add_waits, moved_to, synthetic_run

TOP = "#top-functions"


def solver(flux):
    """Reads for 1 s, then computes from second 5."""
    weights = [("app;main;read", 1), ("app;main;step;flux", flux), ("app;main;step;update", 2)]
    return stacks(weights, times=[1, 5, 6])


@pytest.fixture
def run(tmp_path):
    return run_of(tmp_path, {"a": solver(3), "b": solver(6), "c": solver(3)}, seconds=10)


def test_all_hosts_add_up_and_one_can_be_chosen(show, run):
    page = show(run)
    assert rows(page, TOP)[0] == ["flux", "12.0 s", "12.0 s"]
    assert keyed(page, TOP)["step"] == ["0 s", "18.0 s"]
    page.select_option("#choose-place", label="b")
    assert frame_at(page, 4, 0.1) == ["flux", "6.00 s (66.7%)", "6.00 s (66.7%)"]


def test_zoom_invert_and_search(show, run):
    page = show(run)
    assert frame_at(page, 3, 0.95)[0] == "read"
    click_frame(page, 3, 0.1)
    assert frame_at(page, 4, 0.95)[0] == "update"
    page.keyboard.press("Escape")
    assert frame_at(page, 3, 0.95)[0] == "read"

    page.click("#invert")
    assert [frame_at(page, depth, 0.1)[0] for depth in (1, 2, 3)] == ["flux", "step", "main"]

    search(page, "^(read|upd)")
    assert list(keyed(page, TOP)) == ["update", "read"]
    assert "search matches 9.00 s (42.9%)" in caption(page)
    search(page, "flux[")
    assert rows(page, TOP) == []


def test_dragging_narrows_the_profile_to_a_time(show, run):
    page = show(run)
    drag(page, page.locator("#activity"), 0.01, 0.45)
    assert keyed(page, TOP).keys() == {"app", "main", "read"}
    assert list(keyed(page, ".matrix")) == ["read"]
    page.click(".range")
    assert caption(page) == "21.0 s in perf-record"


def test_a_window_is_cut_where_each_host_stamped_it(show, run):
    spans = {"c": (START + 5.5, START + 8)}
    run.windows = [Window("query", "query", START + 4, START + 8, spans=spans)]
    page = show(run)
    page.click("#lanes .window")
    assert page.input_value("#choose-window") == "query"
    assert keyed(page, ".matrix")["flux"] == ["3.00 s", "3.00 s", "6.00 s", "0 s"]


def test_a_slow_host_finding_leads_to_its_differential(show):
    page = show(synthetic_run(slow={"node2": {"compute_flux": 2}}))
    assert page.inner_text("h1").startswith("node2 is slow: compute_flux")
    page.click("text=Flame graph against its peers")
    assert page.input_value("#choose-place") == "host:node2"
    assert "median of 3 peers" in caption(page)
    name, change, *_ = rows(page, TOP)[0]
    assert name == "compute_flux"
    assert float(change.removesuffix(" s")) == pytest.approx(0.8, abs=0.15)


def test_a_lost_host_is_marked_and_in_no_average(show, tmp_path):
    profiles = {"a": solver(3), "b": solver(6), "c": solver(4), "gone": solver(0.5)}
    run = run_of(tmp_path, profiles, seconds=10)
    lose(run, "gone")
    page = show(run)
    assert "left out: gone (lost)" in caption(page)
    assert page.locator(".matrix thead th").all_inner_texts()[-1] == "gone (lost)"
    assert keyed(page, ".matrix")["flux"][0] == "4.00 s"
    page.click(".matrix td:text-is('6.00 s')")
    assert rows(page, TOP) == [["flux", "+2.50 s", "6.00 s", "3.50 s"]]


def test_rounding_is_no_difference(show, tmp_path):
    profiles = {"a": stacks([("app;f", 0.3)]), "b": stacks([("app;f", 0.1)] * 3)}
    page = show(run_of(tmp_path, profiles))
    page.select_option("#choose-against", "peers")
    assert keyed(page, TOP)["f"] == ["0 s", "0.300 s", "0.300 s"]


def test_a_whole_host_profile_is_not_added_to_its_apps(show, run):
    whole = Capture("perf-record", Reading(profiles=[moved_to(solver(30), run.stacks)]))
    run.executions.append(Execution("a", None, run.folder, captures=[whole]))
    page = show(run)
    assert caption(page) == "21.0 s in perf-record"
    page.select_option("#choose-app", label="Whole hosts")
    assert caption(page) == "33.0 s in perf-record"


@pytest.mark.parametrize("first", [True, False])
def test_blocked_time_has_a_label_of_its_own(show, run, first):
    add_waits(run, first)
    page = show(run)
    assert caption(page) == "21.0 s in perf-record"
    page.select_option("#choose-kind", label="offcpu: waits")
    assert caption(page) == "90.0 s in offcpu: waits"
    assert rows(page, TOP)[0] == ["read_socket", "90.0 s", "90.0 s"]


def test_an_import_without_times_or_seconds_has_a_flame_graph(show, tmp_path):
    faults = stacks([("a;walk;walk;leaf", 30), ("a;walk", 10)], None, None, "page-faults")
    page = show(run_of(tmp_path, {"imported": faults}))
    assert keyed(page, TOP)["walk"] == ["10", "40"]
    assert caption(page) == "40 in perf-record: page-faults"
    assert not page.is_visible("#activity")
    assert page.locator("#timeline").count() == 0


def test_a_run_against_a_base_shows_mean_rounds(open_page, tmp_path):
    base = synthetic_run(2, rounds=6, run_id="old")
    run = synthetic_run(2, rounds=4, seed=1, slow={"*": {"update_cells": 2}}, run_id="new")
    comparison = compare_runs(base, run)
    write_comparison([comparison], tmp_path / "comparison.html")
    page = open_page(tmp_path / "comparison.html")
    assert page.inner_text("h1") == comparison.text
    assert rows(page, ".changes")[0][-1] == "slower"
    name, before, after, change = rows(page, ".accounts")[0]
    assert name == "update_cells"
    assert rows(page, TOP)[0] == [name, change, after, before]


def test_a_sweep_links_to_the_difference_between_variants(show):
    run = synthetic_run(2, seconds=1, rounds=3, warmups=1, variants={"n=1": 1, "n=2": 0.5})
    page = show(run, comparisons=compare_variants(run))
    assert page.inner_text("h1").startswith("n=2 is faster")
    page.click("text=Differential flame graph")
    name, before, after, change = rows(page, ".accounts")[0]
    assert rows(page, TOP)[0] == [name, change, after, before]
    page.select_option("#choose-window", "round-1")
    assert float(caption(page).split()[0]) == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("rounds", [2, 4])
def test_a_range_is_a_mean_of_the_rounds_that_it_covers(show, rounds):
    run = synthetic_run(2, seconds=1, noise=0, rounds=4, variants={"f=1": 1, "f=3": 1.5})
    page = show(run, comparisons=compare_variants(run))
    span = f"0,{run.windows[rounds - 1].end - START}"
    page.goto(f"{page.url}#profile?variant=f%3D3&against=variant:f%3D1&range={span}")
    page.wait_for_selector(".range")
    sides = [float(side.split()[1]) for side in caption(page).split("·")[:2]]
    assert sides == pytest.approx([3, 2], rel=0.05)
    assert page.is_visible("#counters-unmoved")


def test_a_thinned_profile_keeps_its_totals_and_says_so(show, monkeypatch):
    run = synthetic_run(2, seconds=20, distinct_stacks=3000)
    whole = show(run, [])
    monkeypatch.setattr(packing, "ROWS_IN_PAGE", 2000)
    thinned = show(run, [])
    assert caption(thinned) == caption(whole)
    assert rows(thinned, TOP)[0][:2] == rows(whole, TOP)[0][:2]
    assert "resampled" in thinned.inner_text("#thinned")
    assert whole.locator("#thinned").count() == 0
