"""The view is in the URL and the history, and can be changed by keyboard."""

import pytest

from fleetprof.analysis.compare import compare_runs
from fleetprof.report.page import write_comparison
from tests.browser.reading import caption, click_frame, drag, frame_at, rows, tip
from tests.synthetic import synthetic_run

SLOW = {"node2": {"compute_flux": 2}}


def seen(page):
    """All that a reader could tell two views apart by."""
    return page.evaluate("""() => ({
      caption: byId("flame-caption").textContent,
      graph: hashOf(byId("flame").toDataURL()),
      tables: all("#top-functions, .matrix").map((table) => table.textContent),
      controls: all("#profile :is(select, input)").map((control) => control.value),
      charts: all(".chart b").map((title) => title.textContent),
      theme: document.documentElement.dataset.theme,
    })""")


def test_a_new_tab_a_reload_back_and_forward_give_the_same_views(show, open_page):
    page = show(synthetic_run(slow=SLOW, rounds=2, variants={"n=1": 1, "n=a&b #2%": 2}))
    steps = [
        lambda: page.select_option("#choose-variant", "n=a&b #2%"),
        lambda: page.select_option("#choose-place", label="node2"),
        lambda: page.select_option("#choose-against", "peers"),
        lambda: drag(page, page.locator("#activity"), 0.2, 0.9),
        lambda: page.click("#invert"),
        lambda: click_frame(page, 1, 0.1),
        lambda: page.locator("#search").press_sequentially("flux"),
        lambda: page.click("#top-functions th >> text=Base"),
        lambda: page.click(".chart .close"),
        lambda: page.select_option("#add-metric", label="cpu.steal"),
        lambda: page.click("#theme"),
    ]
    views = [seen(page)]
    for step in steps:
        step()
        views.append(seen(page))
    assert seen(open_page(page.url)) == views[-1]
    page.reload()
    page.wait_for_selector("body[data-ready]")
    assert seen(page) == views[-1]
    for view in reversed(views[:-1]):
        page.go_back()
        assert seen(page) == view
    for view in views[1:]:
        page.go_forward()
        assert seen(page) == view


def test_a_findings_link_gives_one_view_whatever_came_before(show, open_page):
    page = show(synthetic_run(slow=SLOW))
    link = page.get_by_text("Flame graph against its peers")
    fresh = open_page(link.evaluate("link => link.href"))
    assert caption(fresh).startswith("node2: ")
    assert 0 < fresh.locator("#profile").bounding_box()["y"] < 100

    drag(page, page.locator("#activity"), 0.2, 0.4)
    page.click("#invert")
    click_frame(page, 1, 0.7)
    before = seen(page)
    page.click("#contents >> text=Findings")
    assert seen(page) == before
    link.click()
    assert seen(page) == seen(fresh)
    page.go_back()
    assert seen(page) == before


def test_a_stale_or_garbled_url_gives_the_opening_view(show):
    page = show(synthetic_run(2))
    opening, bare = seen(page), page.url
    markup = "<img src=x onerror=alert(1)>"
    keys = "range window kind app place variant against finding zoom sort chart hide theme"
    hashes = [
        "%E0%A4%A?%",
        "?range=5,1",
        "?range=900,990",
        "?range=1,2,3",
        "?kind=-1&against=peers",
    ]
    for text in (markup, "__proto__", "7"):
        hashes.append(f"{text}?" + "&".join(f"{key}={text}" for key in [*keys.split(), text]))
    for each in hashes:
        page.goto(f"{bare}#{each}")
        assert seen(page) == opening, each
    page.goto(f"{bare}#profile?search={markup}")
    page.reload()
    page.wait_for_selector("body[data-ready]")
    assert page.input_value("#search") == markup
    assert page.locator("img").count() == 0


def test_a_comparisons_view_is_in_its_url_too(open_page, tmp_path):
    sides = (synthetic_run(2, rounds=2, seed=n, run_id=f"run{n}") for n in (0, 1))
    write_comparison([compare_runs(*sides)], tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    opening = seen(page)
    page.select_option("#choose-against", label="Nothing")
    assert seen(open_page(page.url)) == seen(page) != opening
    page.go_back()
    assert seen(page) == opening


def test_the_keyboard_works_the_graph_and_the_strip(show):
    page = show(synthetic_run(1))
    whole, keys = caption(page), page.keyboard
    page.focus("#invert")
    keys.press("Tab")
    for key in ["ArrowRight"] * 10 + ["Shift+ArrowLeft"] * 10:
        keys.press(key)
    start, end = page.evaluate("DATA.extent")
    expected = [start + (end - start) * share for share in (0.2, 0.8)]
    assert page.evaluate("state.range") == pytest.approx(expected, abs=1e-3)
    page.go_back()
    assert caption(page) == whole

    page.focus("#flame")
    for _ in range(9):
        keys.press("ArrowDown")
    hottest = rows(page, "#top-functions")[0][0]
    assert tip(page)[0] == hottest
    keys.press("ArrowRight")
    neighbour = tip(page)[0]
    assert neighbour != hottest
    keys.press("Enter")
    depth = len(page.evaluate("state.zoom"))
    assert frame_at(page, depth, 0.01)[0] == frame_at(page, depth, 0.99)[0] == neighbour

    page.fill("#search", "flux")
    keys.press("Escape")
    assert page.input_value("#search") == ""
    assert page.is_enabled("#flame-reset")
    page.focus("#flame")
    keys.press("Escape")
    assert page.is_disabled("#flame-reset")
