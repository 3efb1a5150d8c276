"""A failure leads the page, and failed or partial data is marked and in no mean."""

import pytest

from fleetprof.analysis.compare import compare_runs, compare_variants
from fleetprof.analysis.compare.gate import gate
from fleetprof.model.readings import Reading
from fleetprof.report.page import write_comparison
from tests.browser.reading import caption, keyed, rows
from tests.browser.runs import crash, profiled_pool, run_of, stacks
from tests.synthetic import synthetic_run


def test_a_failed_host_leads_and_is_in_no_median(show):
    run = synthetic_run(4, noise=0, slow={"node2": {"compute_flux": 5}})
    crash(run, "node4")
    page = show(run)
    assert page.inner_text("h1").startswith("solver failed on node4")
    sections = page.locator("main > section").evaluate_all("all => all.map(one => one.id)")
    assert sections[:3] == ["verdict", "logs", "findings"]
    assert "left out: node4 (failed)" in caption(page)
    for table in (".matrix", ".counters >> nth=0"):
        assert page.locator(table).locator("thead th").last.text_content() == "node4 (failed)"
    assert keyed(page, ".counters")["task-clock"][0] == "2.00 s"
    assert page.locator(".counters").first.locator("td.partial").count() > 1


def test_a_host_without_samples_has_dashes(show, tmp_path):
    run = run_of(tmp_path, {host: stacks([("app;f", 2)]) for host in "abc"}, seconds=3)
    run.executions[1].captures[0].reading = Reading(status="empty")
    run.executions[1].status = "timeout"
    page = show(run)
    assert keyed(page, ".matrix")["f"] == ["2.00 s", "2.00 s", "\N{EN DASH}", "2.00 s"]
    assert page.locator(".matrix .place").all_text_contents() == ["a", "b (timed out)", "c"]


def test_a_candidate_that_always_crashed_is_not_drawn_as_faster(open_page, tmp_path):
    base, run = (synthetic_run(1, rounds=3, run_id=name) for name in ("good", "crashed"))
    for window in run.windows:
        crash(run, "node1", window.id)
    comparisons = [compare_runs(base, run)]
    write_comparison(comparisons, tmp_path / "page.html", gate(comparisons, 0.05))
    page = open_page(tmp_path / "page.html")
    assert page.inner_text("h1").startswith("The gate failed: crashed failed")
    assert "not compared, as crashed has no round that ended well" in caption(page)
    assert page.get_by_text("Differential flame graph").count() == 0


@pytest.mark.parametrize(("limit", "outcome"), [(0.05, "failed"), (0.5, "passed")])
def test_the_gate_s_result_leads_a_comparison(open_page, tmp_path, limit, outcome):
    run = synthetic_run(1, rounds=5, variants={"v=old": 1, "v=same": 1, "v=new": 1.2}, noise=0.002)
    comparisons = compare_variants(run)
    write_comparison(comparisons, tmp_path / "page.html", gate(comparisons, limit))
    page = open_page(tmp_path / "page.html")
    assert page.inner_text("h1").startswith(f"The gate {outcome}")
    checks = {candidate: (result, of) for result, candidate, of, _ in rows(page, ".checks")}
    assert checks == {"v=new": (outcome, f"{limit:.0%}"), "v=same": ("passed", f"{limit:.0%}")}
    assert caption(page).startswith("v=new: ")


def test_a_pool_says_how_few_tasks_were_profiled(show):
    page = show(profiled_pool(60, profiled=6))
    for section in ("#flame-caption", "#functions", "#counters", "#tasks"):
        assert "6 of 60 tasks were profiled" in page.inner_text(section)
    assert rows(page, ".slowest")[0][:2] == ["7", "case-7.dat"]
    page.click(".slowest >> text=log")
    assert "task 7" in page.inner_text("#logs .executions > details[open] >> nth=-1")


BROKEN = """
    hosts: node[1-3]
    apps:
      work:
        setup: {setup}
        run: {run}
        teardown: {teardown}
        collect: []
"""


@pytest.mark.parametrize("step", ["setup", "run", "teardown"])
def test_the_log_of_the_step_that_failed_is_open(project, open_page, step):
    steps = {"setup": "'true'", "run": "sleep 60" if step == "run" else "'true'"}
    steps["teardown"] = "'true'"
    fails = "if [ {{ host.name }} = node2 ]; then printf 'no %s.h\\nstopped\\n' foo; exit 1; fi"
    steps[step] = f"|\n          {fails}\n          {steps[step].strip(chr(39))}"
    project.run(BROKEN.format(**steps), exit=None)
    page = open_page(project.latest / "report.html")
    [log] = page.locator("#logs details[open]").all()
    assert "node2" in log.locator("summary").first.inner_text()
    assert log.locator("pre").first.inner_text().startswith("no foo.h")
    assert log.locator("pre").first.bounding_box()["y"] < page.viewport_size["height"]
    assert "node2" in page.inner_text("h1")
    assert step == "teardown" or "too little CPU time" not in page.inner_text("main")


COLOURED = r"""
    hosts: node1
    apps:
      work:
        env: {LICENCE: opensesame}
        run: |
          printf '10%%\r50%%\r\033[31mfailed\033[0m\r\n'
          echo $LICENCE | grep --color=always sesame >&2
          exit 1
        collect: []
"""


def test_a_log_reads_as_in_a_terminal_and_a_colour_bares_no_secret(project, open_page):
    project.run(COLOURED, exit=3)
    page = open_page(project.latest / "report.html")
    assert page.locator("#logs details[open] pre").all_inner_texts()[:2] == ["***", "failed"]
    assert page.inner_text("#logs .reason") == "exited 1: ***"
    assert "opensesame" not in (project.latest / "summary.json").read_text()
    printed = project.fleetprof("logs", "--stream", "stderr").stdout
    assert "***" in printed and "sesame" not in printed
