"""The page fits a phone, and prints."""

import pytest

from fleetprof.analysis.compare import compare_variants
from tests.browser.reading import FLAME_ROW, PHONE, STICKING_OUT, drag
from tests.browser.runs import capped_run, lose, pool_run, run_of, stacks
from tests.browser.shapes import cpp_run, long_hosts_run
from tests.synthetic import synthetic_run


def swept_run():
    return synthetic_run(2, rounds=3, variants={"buffer=small": 1, f"buffer={'large' * 12}": 2})


def failed_run():
    run = long_hosts_run()
    lose(run, "rack1-node02.hpc.example")
    return run


@pytest.mark.parametrize("kind", ["swept", "pooled", "failed", "capped", "cpp"])
def test_nothing_is_wider_than_a_phone(show, plotly, tmp_path, kind):
    run = {
        "swept": swept_run,
        "pooled": lambda: pool_run(40),
        "failed": failed_run,
        "capped": capped_run,
        "cpp": lambda: cpp_run(tmp_path),
    }[kind]()
    page = show(run, comparisons=compare_variants(run))
    page.set_viewport_size(PHONE)
    page.evaluate("all('details').forEach((details) => (details.open = true))")
    assert page.evaluate(STICKING_OUT) == []
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_a_range_leaves_a_phone_its_menu_and_headings(show):
    page = show(synthetic_run(2))
    page.set_viewport_size(PHONE)
    menu = page.locator("#contents").bounding_box()
    drag(page, page.locator("#activity"), 0.2, 0.8)
    assert page.is_visible(".range")
    assert page.locator("#contents").bounding_box() == menu
    assert menu["width"] > 250
    assert page.locator("#profile h2").bounding_box()["height"] < 30


def test_printing_draws_every_chart_in_light_colours_and_then_restores_the_page(show, plotly):
    page = show(capped_run())
    page.set_viewport_size(PHONE)
    page.click("#theme")
    # After the page's own listener, and so what goes onto the paper.
    page.evaluate("""addEventListener("beforeprint", () => (window.printed = {
      theme: document.documentElement.dataset.theme,
      lines: all(".plot").map((plot) => all(".trace", plot).length),
      misfits: all(".plot").map((plot) => plot.clientWidth - plot.querySelector("svg").clientWidth),
      flame: byId("flame").width,
      graphFirst: byId("flame").offsetTop < byId("top-functions").offsetTop,
    }))""")
    assert page.pdf().startswith(b"%PDF")
    printed = page.evaluate("printed")
    assert len(printed["lines"]) > 5
    assert all(printed["lines"])
    assert not any(printed["misfits"])
    assert printed["theme"] == "light"
    assert printed["flame"] > 900
    assert printed["graphFirst"]
    assert page.get_attribute("html", "data-theme") == "dark"
    assert page.evaluate("byId('flame').width") < PHONE["width"]


@pytest.mark.parametrize(("weight", "height"), [(1, 2 * FLAME_ROW), (500, 1200)])
def test_a_deep_stack_takes_at_most_a_sheet_and_a_rare_one_none(show, tmp_path, weight, height):
    deep = ";".join(f"call{depth}" for depth in range(150))
    page = show(run_of(tmp_path, {"a": stacks([("main", 500), (deep, weight)])}))
    assert page.locator("#flame").bounding_box()["height"] == 151 * FLAME_ROW
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("#flame").bounding_box()["height"] == height
