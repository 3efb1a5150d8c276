"""The curves of a sweep, on the page and saved as SVG."""

import re
from xml.etree import ElementTree

import pytest

from fleetprof.analysis.compare import compare_by, compare_variants
from fleetprof.model.run import AppMetric
from fleetprof.report.page import write_comparison
from tests.browser.reading import caption
from tests.synthetic import synthetic_sweep

RATE, P99 = AppMetric("rate", "higher", "req/s"), AppMetric("p99", "lower", "ms")
LOADS = {"load=4k": (3000, 40), "load=500": (500, 10), "load=2000": (2000, 20)}


@pytest.fixture
def swept(show):
    def swept_(variants, *metrics, **options):
        run = synthetic_sweep(variants, *(metrics or (RATE, P99)), **options)
        return show(run, comparisons=compare_variants(run))

    return swept_


def points(page, line=0):
    """Where each is drawn, by its variant."""
    found = page.locator(f"#curve [data-line='{line}'] [data-role=point]").evaluate_all(
        "all => all.map(one => [one.textContent, one.lastChild.getAttribute('transform')])"
    )
    return {tip.split("\n")[0]: [*map(float, re.findall(r"[\d.]+", at))] for tip, at in found}


def share(first, middle, last, axis):
    return (middle[axis] - first[axis]) / (last[axis] - first[axis])


def test_points_lie_where_their_figures_say(swept, open_page):
    page = swept(LOADS)
    drawn = points(page)
    assert list(drawn) == ["load=500", "load=2000", "load=4k"]
    assert [share(*drawn.values(), axis) for axis in (0, 1)] == pytest.approx([3 / 7, 1 / 3], 0.01)
    assert page.locator("#curve [data-role=interval]").count() == 3
    page.select_option("#curve-x", label="solver: rate")
    page.select_option("#curve-log", label="Up")
    drawn = points(open_page(page.url))
    assert [share(*drawn.values(), axis) for axis in (0, 1)] == pytest.approx([3 / 5, 1 / 2], 0.01)
    assert "solver: runtime" in page.locator("#curve-y option").all_text_contents()


def test_the_page_gives_no_verdict_on_the_load_and_folds_its_tables(swept):
    page = swept(LOADS)
    assert "keeps up with the offered load up to load=2000" in page.text_content("h1")
    assert not re.search("slower|faster", page.text_content("main"))
    assert page.locator("table.changes:visible").count() == 0


@pytest.mark.parametrize(("variants", "folded"), [(3, 0), (4, 3)])
def test_many_comparisons_are_folded_but_for_the_worst(swept, variants, folded):
    page = swept({f"threads={n + 1}": (100 - 10 * n, 5) for n in range(variants)})
    assert f"threads={variants} is slower than threads=1" in page.text_content("h1")
    assert page.locator("details.folded").count() == folded
    assert page.locator("table.deciding:visible").count() == (1 if folded else 2)


def test_a_failed_variant_is_a_marked_gap_in_its_own_line(swept):
    variants = {f"load={n}00,sched={s}": (n * 100, n) for n in (1, 2, 3) for s in ("idle", "other")}
    page = swept(variants | {"load=200,sched=other": None}, rounds=2)
    assert [len(points(page, line)) for line in (0, 1)] == [3, 2]
    paths = page.locator("#curve [data-role=line]").evaluate_all(
        "all => all.map(one => one.getAttribute('d'))"
    )
    assert [re.sub("[^ML]", "", path) for path in paths] == ["MLL", "MM"]
    assert page.locator("#curve [data-role=failed]").count() == 1
    assert page.locator("#curve [data-role=interval]").count() == 0
    assert "load=200,sched=other" in " ".join(page.locator("#curve svg > text").all_text_contents())


@pytest.mark.parametrize(("highest", "scale"), [(29, "none"), (30, "x")])
def test_a_wide_range_opens_on_a_logarithmic_axis(swept, highest, scale):
    assert swept({"n=1": (5, 0), f"n={highest}": (5, 0)}).input_value("#curve-log") == scale


def test_a_sweep_of_names_has_no_curve(swept):
    assert swept({"build=old": (1, 1), "build=new": (1, 1)}).locator("#curves").count() == 0


def test_the_saved_chart_stands_alone_and_users_text_stays_text(swept, tmp_path):
    odd = "<script>&\x01\uffff"
    variants = {f"{name},who={odd}": values for name, values in LOADS.items()}
    page = swept(variants, RATE, AppMetric("</text>p99", "lower", "ms"))
    page.click("#theme")
    with page.expect_download() as download:
        page.click("#curve-save")
    assert download.value.suggested_filename == "solver-text-p99-against-load.svg"
    download.value.save_as(tmp_path / "curve.svg")
    root = ElementTree.parse(tmp_path / "curve.svg").getroot()
    tags = {node.tag.removeprefix("{http://www.w3.org/2000/svg}") for node in root.iter()}
    assert tags == {"svg", "desc", "rect", "g", "path", "text", "title"}
    assert {"solver: </text>p99 (ms)", "who=<script>&\\x01\ufffd", "4k"} <= set(root.itertext())
    assert not re.search(r"var\(|class=|NaN|Infinity", (tmp_path / "curve.svg").read_text())
    assert root.find("{*}rect").get("fill") == "#ffffff"


def test_a_sweep_by_one_variable_has_a_flame_graph_at_each_value_of_the_other(open_page, tmp_path):
    variants = {f"load={n}00,sched={s}": (n * 100, n) for n in (1, 2) for s in ("idle", "other")}
    run = synthetic_sweep(variants, RATE, P99)
    write_comparison(compare_variants(run), tmp_path / "c.html")
    assert "2 candidates against the first at each load" in open_page(tmp_path / "c.html").title()
    write_comparison(compare_by(run, "sched"), tmp_path / "c.html")
    page = open_page(tmp_path / "c.html")
    page.click("text=Differential flame graph of sched=other · load=200")
    assert re.match(r"sched=other · load=200: .* sched=idle · load=200: ", caption(page))


def test_variants_on_other_hosts_are_each_summed_over_their_own(show):
    run = synthetic_sweep({"clients=1": (5,), "clients=3": (5,)}, RATE, hosts=3, seconds=1.0)
    alone = {window.id for window in run.windows if window.variant == "clients=1"}
    run.executions = [
        one for one in run.executions if one.round not in alone or one.host == "node1"
    ]
    page = show(run, comparisons=compare_variants(run))
    page.click("text=Differential flame graph")
    seconds = [*map(float, re.findall(r": ([\d.]+) s", caption(page)))]
    assert seconds == pytest.approx([3, 1], rel=0.02)
