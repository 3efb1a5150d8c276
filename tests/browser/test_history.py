"""The plot of a history."""

import pytest

from fleetprof.report.history.plot import write_plot
from fleetprof.report.history.reading import read_history
from tests.histories import plant, record


def test_each_run_is_a_point_and_the_step_lies_between_two(open_page, tmp_path):
    rates = [1000, 1010, 990, 1005, 995, 800, 805, 795, 802]
    runs = plant(record(tmp_path), tmp_path / "kept #1", rates, tag="<b>{}</b>")
    write_plot(read_history(tmp_path / "kept #1", None, None), tmp_path / "history.html")
    page = open_page(tmp_path / "history.html")
    page.set_viewport_size({"width": 390, "height": 800})

    assert page.inner_text("h1") == "1 step in 9 runs"
    points = page.locator(".history circle")
    boxes = [point.bounding_box() for point in points.all()]
    assert sorted(range(9), key=lambda n: -boxes[n]["y"]) == sorted(range(9), key=rates.__getitem__)
    step = page.locator(".step.slower line").bounding_box()["x"]
    assert step == pytest.approx((boxes[4]["x"] + boxes[5]["x"]) / 2, abs=5)
    assert "800 req/s" in points.nth(5).text_content()
    assert "<b>5</b>" in points.nth(5).text_content()
    link = "a => new URL(a.href.baseVal, location).href"
    assert page.locator(".history a").nth(5).evaluate(link) == (runs[5] / "report.html").as_uri()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
