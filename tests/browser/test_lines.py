"""A function's hottest lines, and their source."""

import random

import pytest

from fleetprof.analysis.compare import compare_runs
from fleetprof.model.profiles import Frame, Profile, StackTable
from fleetprof.report.page import lines as packing
from fleetprof.report.page import write_comparison
from fleetprof.store.masks import Mask
from tests.browser.reading import click_frame, drag, frame_at, keyed, rows, search
from tests.browser.runs import run_of, stacks
from tests.lined import BUILD, MARKUP, at, lined_run, ship
from tests.synthetic import START, moved_to, synthetic_run

TOP = "#top-functions"


def figures(page):
    """Of the lines that have any."""
    found = {label: cells[:-1] for label, cells in keyed(page, "#lines").items()}
    return {label: cells for label, cells in found.items() if any(cells)}


def profile_of(paths, weights, **more):
    return Profile.of(StackTable(), paths, weights, kind="cpu", unit="seconds", **more)


def test_a_function_is_one_and_its_lines_follow_the_selection(show, tmp_path):
    Mask.of(["s3cr3t-value"]).write(tmp_path)
    run = lined_run(tmp_path)
    secrets = {22: "password = 'hunter2-x'", 24: "log('s3cr3t-value');", 25: "sort(key=len);"}
    run.sources[BUILD, "src/solver.c"] |= {line: f"    {text}" for line, text in secrets.items()}
    page = show(run, [])
    page.select_option("#choose-place", label="a")
    assert rows(page, TOP)[0] == ["flux", "10.0 s", "20.0 s"]
    assert list(keyed(page, ".matrix")) == ["flux", "memcpy", "dot"]
    assert {tuple(frame_at(page, 3, across)) for across in (0.05, 0.9)} == {
        ("flux", "20.0 s (95.2%)", "10.0 s (47.6%)", "app")
    }
    assert frame_at(page, 4, 0.4)[::4] == ["dot", "into its caller"]
    assert frame_at(page, 3, 0.98) == ["dot", "1.00 s (4.8%)", "1.00 s (4.8%)", "app"]

    assert page.text_content("#lines-function") == "flux"
    assert figures(page) == {
        "solver.c:21": ["7.00 s", "70.0%", "7.00 s"],
        "solver.c:23": ["2.00 s", "20.0%", "6.00 s"],
        "solver.c:40": ["", "", "6.00 s"],
        "no line": ["1.00 s", "10.0%", "1.00 s"],
    }
    source = {label: cells[-1] for label, cells in keyed(page, "#lines").items() if cells}
    assert [label[-2:] for label in source][:-1] == [*map(str, [*range(19, 26), *range(38, 43)])]
    assert (source["19"], source["solver.c:21"]) == ("step(19);", MARKUP)
    assert [source[f"{n}"] for n in secrets] == ["password = '***'", "log('***');", secrets[25]]

    search(page, "flux")
    drag(page, page.locator("#activity"), 0.4, 0.9)
    assert list(figures(page)) == ["solver.c:23", "solver.c:40"]
    page.click(".range")
    page.select_option("#choose-place", label="b")
    page.select_option("#choose-against", "peers")
    assert figures(page)["solver.c:21"] == ["+14.0 s", "21.0 s", "7.00 s", "21.0 s", "7.00 s"]
    page.select_option("#choose-against", "")
    search(page, "")

    page.locator(TOP).get_by_role("button", name="dot").press("Enter")
    assert figures(page) == {"vec.h:5": ["5.00 s", "100.0%", "5.00 s"]}
    page.reload()
    page.wait_for_selector("body[data-ready]")
    assert page.text_content("#lines-function") == "dot"
    search(page, "")
    click_frame(page, 2, 0.5)
    assert figures(page) == {"solver.c:50": ["", "", "21.0 s"], "solver.c:52": ["", "", "14.0 s"]}
    search(page, "memcpy")
    assert page.is_hidden("#lines")
    assert "libc.so.6. fleetprof report --symbols" in page.inner_text("#no-lines")


def test_a_run_without_lines_has_no_panel(show, tmp_path):
    page = show(run_of(tmp_path, {"a": stacks([("app;main", 1)])}), [])
    search(page, "main")
    assert page.is_hidden("#lines")
    assert page.is_hidden("#no-lines")


def test_recursion_counts_once_and_a_first_line_is_given_no_time(show, tmp_path):
    call, own, script = (
        at("fib", 4),
        at("fib", 2),
        Frame("tick", "perf-9.map", file="app.js", line=7),
    )
    paths = [["app", call, call, own], ["app", call, call], ["app", script]]
    paths += [["app", at("long", line)] for line in range(1, 14)]
    page = show(run_of(tmp_path, {"a": profile_of(paths, [3, 1, 2, *[0.25] * 13])}), [])
    assert figures(page) == {
        "solver.c:2": ["3.00 s", "75.0%", "3.00 s"],
        "solver.c:4": ["1.00 s", "25.0%", "4.00 s"],
    }
    search(page, "tick")
    assert figures(page) == {"no line": ["2.00 s", "100.0%", "2.00 s"]}
    assert "begins at line 7" in page.inner_text("#lines")
    search(page, "long")
    assert figures(page)["3 more"] == ["0.750 s", "23.1%", ""]


def test_the_lines_of_two_builds_are_kept_apart(open_page, tmp_path):
    base, run = lined_run(tmp_path / "base"), lined_run(tmp_path / "run", "ef" * 20, hot=2)
    run.id = "later"
    write_comparison([compare_runs(base, run)], tmp_path / "compare.html")
    page = open_page(tmp_path / "compare.html")
    assert keyed(page, TOP)["flux"] == ["+35.0 s", "79.0 s", "44.0 s"]
    found = rows(page, "#lines")
    assert [row for row in found if len(row) == 1] == [
        ["src/solver.c · build efefefefefef"],
        ["src/solver.c · build abababababab"],
    ]
    assert [row[2:4] for row in found if row[0] == "solver.c:21"] == [
        ["70.0 s", ""],
        ["", "35.0 s"],
    ]


def test_too_many_stacks_are_resampled_by_line_and_leave_the_graph_whole(
    show, tmp_path, monkeypatch
):
    rng, count = random.Random(0), 6000
    leaves = rng.choices([1, 2, 3], [6, 3, 1], k=count)
    paths = [["app", at("main", rng.randrange(1, 2000)), at("hot", line)] for line in leaves]
    times = sorted(START + rng.randrange(10) for _ in paths)
    run = run_of(tmp_path, {"a": profile_of(paths, [0.01] * count, times=times)}, seconds=10)
    monkeypatch.setattr(packing, "ROWS_IN_PAGE", 800)
    monkeypatch.setattr("fleetprof.report.page.stacks.ROWS_IN_PAGE", 10)
    page = show(run, [])
    assert "more coarsely" not in page.inner_text("#profile")
    assert "estimated" in page.inner_text("#lines-note")
    for line in (1, 2, 3):
        own = figures(page)[f"solver.c:{line}"][0]
        assert own[0] == "≈"
        assert float(own[1:-2]) == pytest.approx(leaves.count(line) / 100, abs=0.3)


def test_shipped_files_give_source_and_those_of_two_variants_are_kept_apart(show, tmp_path):
    run = synthetic_run(1, seconds=0.2, rounds=2, variants={"v=1": 1, "v=2": 1})
    run.folder = tmp_path
    texts = {"v1/app.py": "def work(): 1", "v2/app.py": "def work(): 2", "lib.py": "def util(): 3"}
    ship(tmp_path, {f"solver/{name}": text for name, text in texts.items()})
    files = {"work": "app.py", "util": "lib.py"}
    paths = [["python", Frame(f, file=file, line=1)] for f, file in files.items()]
    for execution in (one for one in run.executions if one.app):
        profile = moved_to(profile_of(paths, [2, 1]), run.stacks)
        execution.captures[0].reading.profiles = [profile]
    page = show(run, [])
    page.select_option("#choose-against", "variant:v=2")
    search(page, "util")
    same = ["lib.py:1", "", *["1.00 s"] * 4, "def util(): 3"]
    assert rows(page, "#lines") == [["lib.py"], same]
    search(page, "work")
    titles = [row[0] for row in rows(page, "#lines") if len(row) == 1]
    assert titles == [f"app.py · solver · v={n} · {run.id}" for n in (1, 2)]
    assert "def work" not in page.inner_text("#lines")
