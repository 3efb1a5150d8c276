"""The page's figures, as the browser shows them, are those of summary.json."""

import json
import re
from dataclasses import replace

import pytest

from fleetprof.analysis.compare import compare_variants
from fleetprof.analysis.rules import find
from fleetprof.model.run import AppMetric
from fleetprof.report.page.numbers import amount
from fleetprof.report.summary import summarise
from tests.browser.reading import caption, keyed, rows, search, tiles
from tests.browser.runs import crash, lose, profiled_pool
from tests.synthetic import synthetic_run

TOP = "#top-functions"
FLUX = {"node2": {"compute_flux": 3}}
SWEEP = {"n=1": 1, "n=2": 1.5, "n=3": 0.5}


def seconds(text):
    figure, unit = text.replace("\N{MINUS SIGN}", "-").split()
    return float(figure) * {"s": 1, "ms": 1e-3}[unit]


def as_shown(value):
    """Three digits, of weights that the page stores to seven."""
    return pytest.approx(value, rel=0.0051, abs=1e-6)


def check_tables(page, summary):
    """Each app over its hosts, and on each of them."""
    for part in summary["variants"] or [summary]:
        name = part.get("name")
        if name and page.is_visible("#choose-scope"):
            page.select_option("#choose-scope", label=name)
        [(app, figures)] = part["apps"].items()
        if name or any(figures["metrics"].values()):
            [row] = [r for r in rows(page, ".variants") if r[0].startswith(name or "All hosts")]
            metrics = [amount(v, figures["units"][m]) for m, v in figures["metrics"].items()]
            assert row[2:] == [amount(figures["seconds"], "s"), *metrics]
            assert not name or int(row[1]) == part["rounds"]
            assert ("failed" in row[0]) == bool(part.get("failed_rounds"))
        table = page.locator(".scope:not([hidden]) .counters").first
        columns = table.locator("thead th").all_text_contents()
        walls = table.locator("tr", has_text="wall time").locator("th, td").all_text_contents()
        for host, wall in zip(columns, walls, strict=True):
            if host in part["hosts"]:  # a marked column has more than the name
                assert wall == amount(part["hosts"][host]["apps"][app]["seconds"], "s")


def check_hottest(page, summary):
    assert summary["hottest"]
    for hot in summary["hottest"]:
        if hot["variant"]:
            page.select_option("#choose-variant", hot["variant"])
        assert seconds(keyed(page, TOP)[hot["function"]][0]) == as_shown(hot["seconds_per_round"])


def check_findings(page, summary):
    """Returns the hosts whose links were followed."""
    slow = [one for one in summary["findings"] if one["kind"] == "slow-host"]
    slow = [one for one in slow if one["unit"] == "s" and one["function"]]
    for finding in slow:
        view = f"[data-view*='\"host:{finding['host']}\"']"
        page.click(f".findings a{view}:has-text('against its peers')")
        page.wait_for_function("() => byId('flame-caption').textContent.includes('search matches')")
        if any("includes what it calls" in line for line in finding["evidence"]):
            matched = re.search(r"search matches (\S+ m?s)", caption(page))[1]
            assert seconds(matched) == as_shown(finding["value"])
        else:
            _, own, base = keyed(page, TOP)[finding["function"]]
            assert seconds(own) == as_shown(finding["value"])
            assert seconds(base) == as_shown(finding["peers_value"])
            assert own in keyed(page, ".matrix")[finding["function"]]
    return [finding["host"] for finding in slow]


def check_comparisons(page, summary):
    for number, comparison in enumerate(summary["comparisons"], 1):
        own = f".comparison:nth-of-type({number})"
        deciding = [change for change in comparison["changes"] if change["decides"]]
        assert [[*row[1:3], row[-1]] for row in rows(page, f"{own} .deciding")] == [
            [amount(c["base"], c["unit"]), amount(c["run"], c["unit"]), c["verdict"]]
            for c in deciding
        ]
        assert [int(row[2]) for row in rows(page, f"{own} .sides")] == [
            comparison[side]["rounds"] for side in ("base", "run")
        ]
        page.click(f"{own} >> text=Differential flame graph")
        search(page, "")
        assert comparison["functions"]
        for function in comparison["functions"][:5]:
            _, run, base = map(seconds, keyed(page, TOP)[function["function"]])
            assert run == as_shown(function["run_seconds"])
            assert base == as_shown(function["base_seconds"])


def check(page, summary):
    check_tables(page, summary)
    check_hottest(page, summary)
    check_comparisons(page, summary)
    return check_findings(page, summary)


def with_rate(run):
    run.apps["solver"].metrics = [AppMetric("rate", "higher", "req/s", over_hosts="sum")]
    for one in run.executions:
        one.metrics = {"rate": 1000 / one.seconds} if one.app and one.seconds else {}
    return run


def slow_in_one_variant():
    run, other = (
        synthetic_run(3, seconds=1, rounds=3, variants=SWEEP, slow=slow) for slow in (None, FLUX)
    )
    for one, slowed in zip(run.executions, other.executions, strict=True):
        if one.app and run.variants[one.round] == "n=2":
            profile = slowed.captures[0].reading.profiles[0]
            one.end = one.start + slowed.seconds
            one.captures[0].reading.profiles[0] = replace(
                profile, table=run.stacks, time=profile.time - slowed.start + one.start
            )
    return run


def failed_host():
    run = synthetic_run(5, slow=FLUX)
    crash(run, "node4")
    return run


def lost_host():
    run = synthetic_run(5, slow=FLUX, rounds=3)
    lose(run, "node4")
    return run


def failed_round(**how):
    run = synthetic_run(3, seconds=1, rounds=4, slow=FLUX, **how)
    crash(run, "node3", "round-2")
    return run


RUNS = {
    "plain": lambda: synthetic_run(slow=FLUX),
    "repeated": lambda: synthetic_run(slow=FLUX, rounds=3, warmups=1, noise=0.1),
    "two slow hosts": lambda: synthetic_run(14, slow=FLUX | {"node8": {"compute_flux": 3}}),
    "swept": slow_in_one_variant,
    "a failed host": failed_host,
    "a lost host": lost_host,
    "a failed round": failed_round,
    "a failed round of a sweep": lambda: failed_round(variants=SWEEP),
}


@pytest.fixture
def page_and_json(show):
    def made(run):
        findings, comparisons = find(run), compare_variants(run)
        summary = json.loads(json.dumps(summarise(run, findings, comparisons, None)))
        return show(run, findings, comparisons), summary

    return made


@pytest.mark.parametrize("name", RUNS)
def test_the_page_has_the_figures_of_the_json(page_and_json, name):
    assert "node2" in check(*page_and_json(with_rate(RUNS[name]())))


@pytest.mark.parametrize("about", ["wall time", "rate"])
def test_a_finding_without_a_function_leads_to_its_figures(page_and_json, about):
    run = synthetic_run(3, seconds=1, rounds=3, variants={"n=1": 1, "n=2": 1}, profiled=False)
    for one in (with_rate(run) if about == "rate" else run).executions:
        if one.app and one.host == "node2" and run.variants[one.round] == "n=2":
            if about == "rate":
                one.metrics["rate"] /= 3
            else:
                one.end = one.start + 3 * one.seconds
    page, summary = page_and_json(run)
    [finding] = [one for one in summary["findings"] if one["kind"] == "slow-host"]
    page.click(".findings >> text=Counters")
    claim = page.inner_text("#counters-claim")
    assert claim == finding["text"] and claim.endswith("with n=2")
    _, node1, node2, _ = keyed(page, ".scope:not([hidden]) .counters")[about]
    # The table has means of the rounds, and the finding their medians.
    assert float(node2.split()[0]) == pytest.approx(finding["value"], rel=0.03)
    assert float(node1.split()[0]) == pytest.approx(finding["peers_value"], rel=0.03)
    page.select_option("#choose-scope", label="n=1")
    assert page.is_hidden("#counters-finding")


def test_a_pool_has_the_figures_of_the_json(page_and_json):
    page, summary = page_and_json(profiled_pool(40, profiled=40))
    check(page, summary)
    tasks = sum(sum(host["apps"]["sweep"]["tasks"].values()) for host in summary["hosts"].values())
    assert tiles(page, "#tasks")["Tasks"] == str(tasks)


CRASHING = """
    hosts: [node1, {name: node2, vars: {slow: 4}}, node3]
    vars: {f: 1, slow: 1}
    apps:
      work:
        files: [split]
        run: |
          echo >> $FLEETPROF_STAGING/rounds
          if [ {{ host.name }} = node3 -a $(wc -l < $FLEETPROF_STAGING/rounds) = 6 ]; then
            ./split 0.02; echo "out of memory" >&2; exit 7
          fi
          ./split 0.1 {{ f * slow }}
        metrics: {rate: {pattern: '([\\d.]+) ops/s', better: higher, over_hosts: sum}}
        collect: [perf-record]
"""


def test_a_real_sweep_whose_last_round_crashed(need, project, split, open_page):
    need("perf")
    summary = project.run(CRASHING, "--sweep", "f=1,2", "--repeat", "3", exit=3)
    page = open_page(project.latest / "report.html")
    assert page.inner_text("h1").startswith("work failed on node3")
    assert "out of memory" in page.inner_text("#logs details[open]")
    assert sorted(one["rounds"] for one in summary["variants"]) == [2, 3]
    check(page, summary)
