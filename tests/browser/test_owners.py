"""Narrowing the page to a process or a thread, and the list of what whole hosts are doing."""

from dataclasses import replace

import pytest

from fleetprof.model.profiles import Owner
from fleetprof.model.wall_time import Thread
from fleetprof.report.page import stacks, write_report
from fleetprof.report.publish import judge
from tests.browser.reading import PHONE, STICKING_OUT, caption, keyed
from tests.synthetic import START, profile_from
from tests.synthetic_waits import add, blocked, empty_run, runs

ODD = "<img src=x onerror=alert(1)>"
LOCK = blocked("lock", "main;save", target="/data/log")
# For each thread, its function and the seconds in that.
WEB = {Thread(10 + n, 10 + n, "nginx", "nginx"): ("gzip", 1.5 - n) for n in range(2)}
ZIP = {
    Thread(20, 21, ODD, "zip-1"): ("deflate", 3),
    Thread(20, 22, ODD, "zip-2"): ("checksum", 2),
    Thread(20, 23, ODD, "flusher"): ("flush", 1),
}


def with_threads(run, host, threads, app=None):
    """Each works for its seconds out of 4. Then it sleeps, or as the flusher waits for a lock."""
    plans = {
        who: {runs(f"main;{name}"): s, LOCK if name == "flush" else blocked("sleep"): 4 - s}
        for who, (name, s) in threads.items()
    }
    execution = add(run, host, app or "whole", plans)
    rows = [(step / 4, who, *own) for step in range(16) for who, own in threads.items()]
    execution.captures[0].reading.profiles = [
        profile_from(
            run.stacks,
            [(f"{who.name};main;{name}", seconds / 16) for _, who, name, seconds in rows],
            times=[START + time for time, *_ in rows],
            owners=[Owner(who.process, who.pid, who.name) for _, who, *_ in rows],
        )
    ]
    if not app:
        run.apps.clear()
        run.executions[-1] = replace(execution, app=None)
    return run


@pytest.fixture
def look(open_page, tmp_path):
    run = empty_run(4)
    for host in run.hosts:
        with_threads(run, host, {"node3": WEB | ZIP, "node4": ZIP}.get(host, WEB))
    summary, _, findings, _ = judge(run)
    write_report(run, findings, tmp_path / "report.html", pictures=summary["pictures"])
    return open_page(tmp_path / "report.html")


def menu(page, key):
    found = page.locator(f"#profile [data-owner={key}]")
    return found.locator("option").all_text_contents() if found.is_visible() else None


def choose(page, key, label):
    page.select_option(f"#profile [data-owner={key}]", index=menu(page, key).index(label))


def own_times(page):
    return {name: own for name, (own, _) in keyed(page, "#top-functions").items() if own != "0 s"}


def bars(page):
    return page.locator(".bars .place > span:first-child").all_text_contents()


def test_a_look_opens_on_the_oddest_host_and_lists_every_fold(look):
    assert look.locator("#processes .where b").all_text_contents() == [
        "node3",
        "node4",
        "node[1-2]",
    ]
    assert look.inner_text("h1").startswith(f"node3: {ODD} (pid 20)")
    assert look.input_value("#choose-place") == "host:node3"
    assert menu(look, "process") == [
        *("All processes", f"{ODD} · 75%", "nginx · 25%"),
        *("\u2003nginx (pid 10) · 19%", "\u2003nginx (pid 11) · 6%"),
    ]
    assert menu(look, "thread") is None
    assert "Choose a process" in look.inner_text("#matrices")
    look.set_viewport_size(PHONE)
    look.wait_for_function(f"() => !({STICKING_OUT})().length")


def test_every_view_follows_the_process_and_thread_and_so_does_the_address(look, open_page):
    look.locator("#processes a", has_text=ODD).first.click()
    assert own_times(look) == {"deflate": "3.00 s", "checksum": "2.00 s", "flush": "1.00 s"}
    assert bars(look) == ["node3", "node4"]
    threads = ["zip* · 83%", "\u2003zip-1 · 50%", "\u2003zip-2 · 33%", "flusher · 17%"]
    assert menu(look, "thread") == ["All threads", *threads]
    choose(look, "thread", threads[0])
    assert own_times(look) == {"deflate": "3.00 s", "checksum": "2.00 s"}
    choose(look, "thread", threads[2])
    assert own_times(look) == {"checksum": "2.00 s"}
    choose(look, "thread", threads[3])
    assert "/data/log" in look.inner_text("table.waits")
    look.click("[data-kind]:text('Waits')")
    assert own_times(look) == {"[lock /data/log]": "3.00 s"}
    look.click("[data-kind]:text('Wall time')")
    again = open_page(look.url)
    assert own_times(again) == {"[lock /data/log]": "3.00 s", "flush": "1.00 s"}
    assert f"{ODD}, thread flusher" in caption(again)
    assert again.inner_text(".bars .place .number") == "4.00 s"


def test_a_finding_opens_the_graph_of_its_program_alone(look):
    finding = look.locator(".findings li", has_text="kept busy by nginx").first
    finding.locator("a[href^='#profile']").first.click()
    assert own_times(look).keys() == {"gzip"}


def test_a_pid_is_of_one_host_and_peers_are_those_with_the_process(look):
    choose(look, "process", "\u2003nginx (pid 11) · 6%")
    assert (own_times(look), bars(look)) == ({"gzip": "0.500 s"}, ["node3"])
    look.select_option("#choose-against", "peers")
    assert "node3: 2.00 s  ·  median of 2 peers: 2.00 s  ·  nginx" in caption(look)
    look.select_option("#choose-against", "")
    look.select_option("#choose-place", "")
    assert own_times(look) == {"gzip": "6.00 s"}
    look.select_option("#choose-place", "host:node4")  # which has no nginx
    assert "process" not in look.url and "deflate" in own_times(look)


@pytest.mark.parametrize(("threads", "menus"), [(1, [False, False]), (3, [False, True])])
def test_an_app_has_only_the_menus_that_offer_a_choice(show, open_page, threads, menus):
    page = show(with_threads(empty_run(1), "node1", dict([*ZIP.items()][:threads]), "zip"), [])
    page = open_page(f"{page.url}#profile?process=gone&pid=1&thread=gone")
    assert [menu(page, key) is not None for key in ("process", "thread")] == menus
    assert own_times(page)["deflate"] == "3.00 s"


def test_a_thinned_page_keeps_its_owners(show, monkeypatch):
    monkeypatch.setattr(stacks, "ROWS_IN_PAGE", 30)
    page = show(with_threads(empty_run(1), "node1", WEB | ZIP, "both"), [])
    choose(page, "process", "nginx · 25%")
    assert page.is_visible("#thinned") and own_times(page) == {"gzip": "2.00 s"}
