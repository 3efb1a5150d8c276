"""The timeline, counters, hosts, pools, ranks and power."""

from fleetprof.analysis.findings import Finding
from fleetprof.analysis.rules.doubts import missing_hosts
from fleetprof.model.readings import Series
from fleetprof.report.page.numbers import amount
from tests.browser.reading import caption, chart, drag, keyed, rows, tiles
from tests.browser.runs import capped_run, lose, pool_run
from tests.synthetic import START, set_gauge, synthetic_run, unit_of


def test_dragging_on_one_chart_narrows_the_page(show, plotly):
    page = show(synthetic_run())
    before = caption(page)
    plot = chart(page, "cpu.busy")
    names = plot.evaluate("plot => plot.data.map(line => line.name)")
    assert names == ["node1", "node2", "node3", "node4"]
    drag(page, plot, 0.3, 0.5)
    page.wait_for_selector(".range")
    assert caption(page) != before
    start, end = chart(page, "mem.used").evaluate("plot => plot.layout.xaxis.range")
    assert 0 < start < end < 1.2


def test_a_finding_opens_the_chart_of_its_metric(show, plotly):
    run = synthetic_run()
    set_gauge(run, "node3", "cpu.steal", 40)
    page = show(run, [Finding("steal", "warning", "Stolen.", "Try `a<b`.", metric="cpu.steal")])
    assert page.inner_text(".next code") == "a<b"
    page.click("text=cpu.steal over time")
    assert chart(page, "cpu.steal").evaluate("plot => plot.data[2].y[0]") == 40


def test_a_dip_in_the_user_s_metric_opens_the_timeline(show, plotly):
    run, rates = synthetic_run(1), [900, 910, 40, 905]
    times = [START + 0.4 * n for n in range(1, 5)]
    unit_of(run, "node1").metric_series = [Series("rate", "req/s", "gauge", times, rates)]
    page = show(run)
    assert "rate" in page.locator("#timeline-charts .chart").first.inner_text()
    assert chart(page, "rate").evaluate("plot => [...plot.data[0].y]") == rates


def test_many_hosts_make_a_heat_map_that_keeps_a_spike(show, plotly):
    run = synthetic_run(20, profiled=False, interval=0.002)
    unit_of(run, "node5", None).captures[0].reading.series[0].values[500] = 99
    page = show(run, [])
    peaks = chart(page, "cpu.busy").evaluate("p => p.data[0].z.map(row => Math.max(...row))")
    assert len(peaks) == 20
    assert [n for n, peak in enumerate(peaks) if peak == 99] == [4]


def test_hosts_show_what_differs_and_who_was_lost(show):
    run = synthetic_run()
    run.hosts["node3"].facts["governor"] = "powersave"
    for host, level in zip(run.hosts, (10, 20, 30, 99), strict=True):
        set_gauge(run, host, "cpu.busy", level)
    lose(run, "node4")
    page = show(run, list(missing_hosts(run)))
    assert page.inner_text("h1") == "The run's data is partial."
    assert page.inner_text(".findings .claim") == "node4 was lost, and left out of comparisons"
    assert page.inner_text(".findings .evidence") == "node4: no heartbeat for 15 s"
    assert tiles(page, "#verdict")["Hosts"] == "3 of 4 ok"
    assert rows(page, ".hosts")[0][:2] == ["node4", "lost"]
    assert rows(page, ".differs, .facts")[0] == [
        "governor differs",
        "performance node[1-2,4]powersave node3",
    ]
    assert keyed(page, ".counters")["cpu.busy"] == ["20.0%", "10.0%", "20.0%", "30.0%", "99.0%"]


def test_counters_follow_the_chosen_window(show):
    page = show(synthetic_run(1, noise=0, rounds=1, variants={"n=1": 1, "n=2": 2}))
    visible = ".scope:not([hidden]) .counters"
    assert keyed(page, visible)["wall time"] == ["2.00 s"]
    page.select_option("#choose-window", "round-2")
    assert keyed(page, visible)["wall time"] == ["4.00 s"]
    page.select_option("#choose-scope", label="n=1")
    assert keyed(page, visible)["wall time"] == ["2.00 s"]
    page.select_option("#choose-variant", "n=2")
    assert keyed(page, visible)["wall time"] == ["4.00 s"]


def test_ranks_set_waiting_apart(show):
    page = show(synthetic_run(2, ranks=2, wait="mpi", slow={3: {"compute_flux": 2}}))
    waiting = {row[1]: row[6] for row in rows(page, "#ranks")}
    assert [rank for rank, time in waiting.items() if time.endswith("ms")] == ["3"]
    page.click("text=Flame graph against its peers")
    assert caption(page).startswith("rank 3: ")


def test_a_pool_shows_its_tasks(show, plotly):
    page = show(pool_run(60))
    figures = tiles(page, "#tasks")
    assert (figures["Tasks"], figures["Failed"]) == ("60", "1")
    assert keyed(page, ".stages")["launch latency"] == ["2.00 ms"] * 3
    assert rows(page, ".slowest")[0] == ["7", "node2", "ok", "1.00 s", "log"]
    assert chart(page, "tasks by slot").evaluate("plot => plot.data[0].x.length") == 60
    assert "task 3" in page.inner_text("#logs details[open] summary")


def test_a_pool_of_100_000_tasks_stays_small(show, plotly, tmp_path):
    page = show(pool_run(100_000), [])
    assert tiles(page, "#tasks")["Tasks"] == "100,000"
    assert chart(page, "tasks finished").evaluate("plot => plot.data[0].y.at(-1)") == 100_000
    left_out = 100_000 - page.locator("#logs .executions > details").count()
    assert f"{left_out:,} more executions" in page.inner_text("#logs")
    assert (tmp_path / "report.html").stat().st_size < 6e6


def test_power_balance_energy_and_top_down(show, plotly):
    page = show(capped_run())
    assert tiles(page, "#power")["95th percentile"] == "745 W"
    assert [row[3] for row in rows(page, ".actions")] == [
        "not capped to 50%: locked",
        "capped to 50%",
        "released",
    ]
    plot = chart(page, "power")
    assert plot.locator(".annotation").all_text_contents() == ["high 700 W", "low 400 W"]
    assert page.locator("#balance .chart").count() == 4
    assert chart(page, "balance.cpu").evaluate("plot => plot.data[0].y[0]") == 6
    assert keyed(page, ".counters")["energy"] == ["12 kJ", "6 kJ", "12 kJ", "18 kJ"]
    assert page.locator(".shares [title=backend]").all_inner_texts() == ["30.0%", "40.0%", "50.0%"]


def test_the_theme_follows_the_system_and_the_button(show, plotly):
    page = show(synthetic_run(1))
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("html[data-theme=dark]")
    assert page.evaluate(background) != light
    page.click("#theme")
    assert page.evaluate(background) == light

    page.set_viewport_size({"width": 420, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 420


def test_python_and_the_page_write_numbers_alike(show):
    page = show(synthetic_run(1))
    values = (0, 0.00002, 0.0421, 0.7, 3, 99.96, 999.7, 1536, 2.4e9, -7.3)
    cases = [(value, unit) for value in values for unit in ("", "s", "%", "B", "W", "1/s", "cores")]
    written = page.evaluate("cases => cases.map((each) => formatAmount(...each))", cases)
    assert written == [amount(*case) for case in cases]
