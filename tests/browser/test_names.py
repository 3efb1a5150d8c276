"""Long names stay distinct, and a search finds the names that it spells."""

import random

from tests.browser.reading import caption, chart, click_frame, frame_at, rows, search
from tests.browser.shapes import FIND, cpp_run, long_hosts_run

TOP = "#top-functions"


def found(page, text):
    search(page, text)
    return sorted(name for name, *_ in rows(page, TOP))


def test_search_is_by_text_unless_it_is_plainly_a_pattern(show, tmp_path):
    page = show(cpp_run(tmp_path))
    for name in ("M::operator()", "M::operator||", "V::operator+", "V::operator*", "V::operator[]"):
        assert found(page, name[3:].upper()) == [name]
        assert caption(page).endswith("search matches 3.00 s (2.0%)")
    assert found(page, "a.b(int)") == ["a.b(int)"]
    assert found(page, " parse ") == found(page, "pars") == ["parse", "parse_header"]
    assert found(page, '"parse"') == found(page, "/e.?r?se$|rse$/")[:1] == ["parse"]
    assert found(page, "^parse$|header") == ["parse", "parse_header"]
    assert caption(page).endswith("search matches 6.00 s (4.0%) as a regular expression")
    assert not page.is_visible("#no-match")
    for absent in ("operator++", "X::operator||", "main()"):
        assert found(page, absent) == []
        assert page.is_visible("#no-match")
    search(page, "/parse(/")
    assert caption(page).endswith("not a regular expression: unterminated group")

    search(page, "")
    page.click(f"{TOP} button[title=parse]")
    assert [name for name, *_ in rows(page, TOP)] == ["parse"]


def test_a_chain_of_wildcards_is_answered_and_means_what_it_did(show, tmp_path):
    page = show(cpp_run(tmp_path))
    # With backtracking, each name that lacks the last word would take years.
    assert found(page, ".*std.*char" * 8 + ".*erase") == ["std::_Hashtable<…>::erase"]

    rng = random.Random(0)
    parts = ["a", "B", "ab", ".", ".*", ".*", ".*?", "^", "$", "|", "b+", "(a|b)", "[a.*]"]
    parts += [r"\.", r"\.*", r"\b", r"\w", "\\\\"]
    patterns = ["".join(rng.choices(parts, k=rng.randint(2, 6))) for _ in range(400)]
    names = ["".join(rng.choices("ab.\\", k=rng.randint(0, 7))) for _ in range(60)]
    differing = """([patterns, names]) => patterns.filter((source) => names.some((name) =>
      RegExp(source, "i").test(name) !== RegExp(withoutBacktracking(source), "i").test(name)))"""
    assert page.evaluate(differing, [patterns, names]) == []


def test_a_pattern_that_never_ends_does_not_hold_the_page(show, tmp_path, own_context):
    page = show(cpp_run(tmp_path))
    page.clock.install()
    page.fill("#search", "/(.*)*!/")
    assert caption(page).endswith("searching…")
    page.clock.fast_forward(11_000)
    assert caption(page).endswith("the regular expression was stopped after 10 s")
    page.fill("#search", "/(.*)*!!/")
    assert found(page, "/^parse_/") == ["parse_header"]


def test_a_cpp_name_keeps_its_method_and_can_be_had_whole(show, tmp_path):
    page = show(cpp_run(tmp_path))
    page.set_viewport_size({"width": 390, "height": 800})
    short = [name for name, *_ in rows(page, TOP)[:3]]
    assert short == [f"std::_Hashtable<…>::{end}" for end in ("find #2", "erase", "find #1")]
    is_cut = "spans => spans.some(span => span.scrollWidth > span.clientWidth)"
    assert not page.locator(f"{TOP} tr:nth-child(-n+3) span:last-child").evaluate_all(is_cut)
    assert page.locator(".matrix .median").first.bounding_box()["x"] < 250
    assert frame_at(page, 3, 0.1)[0] == short[0]
    click_frame(page, 3, 0.1)
    assert page.inner_text("#whole-name") == FIND

    headline = page.locator("h1")
    assert headline.bounding_box()["height"] < 200
    headline.select_text()
    assert FIND in page.evaluate("getSelection().toString()")
    page.click("h1 .fold")
    assert headline.bounding_box()["height"] > 400


def test_every_row_and_column_names_its_host(show, plotly):
    page = show(long_hosts_run(), [])
    labels = [f"rack{rack}-node0{n}" for rack in (1, 2) for n in range(1, 8)]
    plot = chart(page, "cpu.busy")
    assert plot.locator(".ytick").all_text_contents() == labels
    boxes = [tick.bounding_box() for tick in plot.locator(".ytick").all()]
    assert min(box["x"] for box in boxes) >= plot.bounding_box()["x"]
    assert boxes[1]["y"] - boxes[0]["y"] >= 13
    assert page.locator(".matrix .place").all_text_contents() == labels
    assert all(cell.endswith("s") for cell in rows(page, ".matrix")[0][1:])

    cases = {
        "10.0.0.1 10.0.0.2": "10.0.0.1 10.0.0.2",
        "db.east.example.org db.west.example.org": "db.east… db.west…",
        "production-web-pool-01 production-web-pool-02": "…01 …02",
        "a-frontend-production-eu b-frontend-production-eu": "a… b…",
    }
    for names, short in cases.items():
        assert page.evaluate("names => shortLabels(names)", names.split()) == short.split()
