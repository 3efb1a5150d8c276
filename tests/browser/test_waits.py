"""Where the time went: the bars, the timeline of causes, and the flame graphs of waits."""

import pytest

from fleetprof.analysis.account.totals import totals_of
from fleetprof.analysis.compare import compare_runs
from fleetprof.analysis.findings import Finding
from fleetprof.model.run import Window
from fleetprof.model.wall_time import TIME_CAUSES, Activity, Party, Stretch, Thread, WallTime
from fleetprof.report.page import write_comparison
from fleetprof.report.page.account import part_of
from fleetprof.report.page.numbers import amount
from tests.browser.reading import PHONE, STICKING_OUT, caption, drag, keyed, rows, tip
from tests.synthetic import START
from tests.synthetic_waits import add, blocked, empty_run, queued, runs

TOP = "#top-functions"
LOG = "/data/<img src=x onerror=alert(1)>"
WORK = runs("main;serve;encode")
LOCK = blocked("lock", "main;serve;append_row", target=LOG, holder=Party("<b>rsync", 4410))


def locked_run(hosts=3, slow="node2"):
    """6 s of work, a sleeper with one long row, and on one host 2 s at a lock in the middle."""
    run = empty_run(hosts)
    for host in run.hosts:
        usual = {WORK: 2, queued("quota"): 0.5, blocked("disk", "main;save", target="/db"): 0.5}
        plans = [usual, {LOCK: 2}, usual] if host == slow else [usual, usual]
        execution = add(run, host, "db", {"<i>main": plans})
        reading, wall = execution.captures[-1].reading, execution.captures[-1].reading.wall_time
        waiting = Activity("blocked", "lock", is_idle=True)
        sleeper = Stretch(START, START + 6, Thread(100, 7, "db", "pool-1"), waiting, 6, ["park"])
        reading.wall_time = WallTime.of(run.stacks, [sleeper, *stretches(wall)])
    return run


def stretches(wall):
    for n, path in enumerate(wall.table.paths(wall.stack)):
        who, doing = wall.threads[wall.thread[n]], wall.activities[wall.activity[n]]
        frames = [wall.table.frames[frame] for frame in path[1:]]
        yield Stretch(wall.start[n], wall.end[n], who, doing, wall.seconds[n], frames)


def bars(page):
    """For each host, its total and its idle time."""
    cells = "all => all.map(row => [...row.querySelectorAll('span')].map(one => one.textContent))"
    return {name: rest for name, *rest in page.locator(".bars .place").evaluate_all(cells)}


def figures(page):
    names, values = (page.locator(f"#tip {tag}").all_text_contents() for tag in ("span", "b"))
    return {name: " ".join(value.split()[:2]) for name, value in zip(names, values, strict=True)}


def test_bars_timeline_and_graphs_agree_with_the_totals_in_any_selection(show):
    run = locked_run()
    run.windows = [Window("q", "q", START + 2.6, START + 3.9)]
    page = show(run, [])
    assert bars(page)["node1"] == ["6.00 s", "6.00 s"]
    page.click(".bars .place >> text=node2")
    lock = ["blocked: lock", "2.00 s", "append_row", LOG, "<b>rsync (pid 4410)", "<i>main"]
    assert rows(page, ".waits")[0] == lock

    for window in (run.windows[0], None):
        page.select_option("#time [data-choice=window]", window.id if window else "")
        totals = totals_of([run.executions[1]], window)
        idle, waits = totals.idle["lock"], totals.seconds - totals.running - totals.idle["lock"]
        expected = {
            "running": totals.running,
            "queued: quota": totals.queued["quota"],
            "blocked: disk": totals.blocked["disk"],
            "blocked: lock": totals.blocked["lock"] - idle,
            "idle": idle,
            "All threads": totals.seconds,
        }
        page.locator(".bars .place").nth(1).dispatch_event("mousemove")
        assert figures(page) == {name: amount(value, "s") for name, value in expected.items()}
        page.locator("button[data-kind]", has_text="Waits").dispatch_event("click")
        assert caption(page).startswith(f"{amount(waits, 's')} of waits")
        page.locator("button[data-kind]", has_text="Wall time").dispatch_event("click")
        assert caption(page).startswith(f"{amount(totals.seconds - idle, 's')} of wall time")

    # No sample fell between the window's start and the next step.
    assert [keyed(page, TOP)[name][0] for name in ("encode", "[running]")] == ["3.90 s", "0.100 s"]
    assert "park" not in keyed(page, TOP)
    page.click("#time [data-idle]")
    assert keyed(page, TOP)["park"][1] == "6.00 s" and bars(page)["node2"][0] == "14.0 s"
    page.click("#time [data-idle]")

    page.focus(".strips > svg")
    for key in ["ArrowDown", *["ArrowRight"] * 13]:
        page.keyboard.press(key)
    assert tip(page) == ["node2, 3.25 s to 3.50 s", "1.00 threads", "1.00 threads"]
    assert list(figures(page)) == ["blocked: lock", "idle"]
    page.keyboard.press("Enter")
    assert bars(page)["node2"] == ["0.250 s", "0.250 s"]
    page.dblclick(".strips > svg")
    drag(page, page.locator(".strips > svg"), 0.1, 0.3)
    assert "blocked: lock" not in keyed(page, ".waits")

    parts = page.evaluate("PARTS.map(({ key, colour, hatch }) => [key, colour, hatch])")
    assert all(len(set(column)) == len(parts) for column in zip(*parts, strict=True))
    states = dict.fromkeys(["cpu", "gc"], "running")
    states |= dict.fromkeys(["quota", "affinity", "contention"], "queued")
    known = {part_of(states.get(cause, "blocked"), cause) for cause in TIME_CAUSES}
    assert known <= {key for key, *_ in parts}
    assert page.locator("img, #accounts :is(b, i)").count() == 0


def test_each_finding_opens_its_evidence_and_the_odd_hosts_come_first(show):
    def finding(kind, cause, **fields):
        return Finding(kind, "critical", f"{kind} {cause}", "", app="db", cause=cause, **fields)

    findings = [
        finding("slow-host", "lock", host="node17", function="append_row"),
        finding("slow-host", "cpu", hosts=("node3", "node4"), function="encode"),
        finding("stall", "lock", host="node17", start=3.0, end=5.0),
        finding("bottleneck", "quota", hosts=("node1", "node2")),
    ]
    page = show(locked_run(20, "node17"), findings)
    assert list(bars(page))[:2] == ["median of 20", "node17"] and len(bars(page)) == 13
    page.click("text=Show 8 more")
    assert len(bars(page)) == 21

    def follow(number, text):
        page.locator(".findings li").nth(number).get_by_text(text).dispatch_event("click")

    follow(0, "Flame graph of waits against its peers")
    assert caption(page).startswith("node17: 4.00 s  ·  median of 19 peers: 2.00 s  ·  waits")
    assert "search matches 2.00 s" in caption(page) and list(keyed(page, TOP)) == ["append_row"]
    follow(0, "Time by cause")
    assert page.text_content(".bars [aria-pressed=true] span") == "node17"
    follow(1, "Flame graph of node3 against its peers")
    assert keyed(page, TOP) == {"encode": ["0 s", "4.00 s", "4.00 s"]}
    follow(2, "Flame graph of waits")
    assert caption(page).startswith("2.00 s of waits") and list(keyed(page, TOP)) == [
        f"[lock {LOG}]"
    ]
    follow(2, "Timeline")
    assert page.text_content(".range").startswith("2.00 s to 6.00 s")
    mark, ground = (page.locator(f".strip.chosen .{c}").bounding_box() for c in ("stall", "ground"))
    assert (mark["x"] - ground["x"]) / ground["width"] == pytest.approx(0.25, abs=0.01)
    assert page.locator(".strip .stall").count() == 1
    follow(3, "Flame graph of waits")
    assert keyed(page, TOP) == {"[queued: quota]": ["20.0 s", "20.0 s"]}

    page.set_viewport_size(PHONE)
    page.wait_for_function(f"() => !({STICKING_OUT})().length")


def test_a_regression_in_waits_opens_on_their_differential_graph(open_page, tmp_path):
    def side(name, wait):
        run = empty_run(1)
        run.id = name
        for n in range(4):
            run.windows.append(Window(f"r{n}", "round", START, START + 4, is_round=True))
            plan = {WORK: 1, LOCK: wait}
            add(run, "node1", "db", {"db": plan}, round=f"r{n}", noise=0.001, seed=n)
        return run

    comparison = compare_runs(side("old", 0.5), side("new", 2.5))
    write_comparison([comparison], tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    assert comparison.why.text in page.text_content(".why")
    [[_, function, target, before, after, change]] = rows(page, ".waits")
    assert (function, target, change) == ("append_row", LOG, "+2.00 s")
    assert rows(page, TOP)[0] == [f"[lock {LOG}]", change, after, before]
    page.get_by_text("Differential flame graph", exact=True).click()
    assert "encode" in keyed(page, TOP) and "waits" not in caption(page)
