"""An app's account in a line, and what `compare` makes of two accounts."""

import json
from xml.etree.ElementTree import fromstring

import pytest
from pytest import approx

from fleetprof.analysis.account import shares
from fleetprof.analysis.account.shares import shares_of
from fleetprof.analysis.compare import compare_by, compare_runs, compare_variants
from fleetprof.model.context import Cgroup, Connection
from fleetprof.model.run import AppMetric, GateSettings, Window
from fleetprof.model.wall_time import Endpoint, Party, Thread
from fleetprof.report.comparison.junit import junit
from fleetprof.report.comparison.markdown import markdown
from fleetprof.report.comparison.result import Result
from fleetprof.report.comparison.terminal import show
from fleetprof.report.summary import summarise
from fleetprof.report.terminal import show_summary
from tests.synthetic import START
from tests.synthetic_waits import add, address_of, blocked, empty_run, queued, runs

WORK = runs("main;parse")
LOCK = blocked("lock", "main;append_row", target="/data/log", holder=Party("rsync", 4410))
IDLE = blocked("lock", "park", is_idle=True)
SERVER = Endpoint(address_of("node2"), 6379)
ASKS = blocked("peer", "main;ask", target=str(SERVER), peer=SERVER)
HELD = "append_row waits 2.6 s for the lock on /data/log, held by rsync (pid 4410)"


def line(threads):
    run = empty_run(1)
    add(run, "node1", "load", threads)
    return shares_of(run)[0].text


def test_idle_threads_and_shells_do_not_drown_the_line():
    threads = {f"pool-{n}": {IDLE: 4} for n in range(20)}
    threads["main"] = {WORK: 1.08, queued(): 0.08, LOCK: 2.44, blocked("sleep"): 0.4}
    threads[Thread(99, 99, "sh", "sh")] = {blocked("child", holder=Party("load", 100)): 4}
    assert line(threads) == (
        "load: 27% running, 2% queued, 61% lock on /data/log, 10% sleep (of 4.00 s; 84.0 s idle)"
    )
    assert line({"main": {IDLE: 4}}) == "load: idle throughout (4.00 s)"


@pytest.mark.parametrize("step", [-0.002, 0.002])
def test_a_line_names_only_what_holds_enough(step):
    def has(words, key, share, rest=WORK):
        return words in line({"main": {key: share + step, rest: 1 - share - step}})

    assert has("queued (quota)", queued("quota"), shares.NAMED_QUEUE) == (step > 0)
    assert has("lock", LOCK, shares.LEAST_SHARE) == (step > 0)
    assert has("on /data/log", LOCK, shares.NAMED_TARGET, blocked("lock")) == (step > 0)


def test_the_smaller_waits_are_one_part():
    waits = {blocked(cause): 2 for cause in ("disk", "memory", "stopped")}
    text = line({"main": waits | {blocked("sleep"): 1, blocked("unknown"): 1}})
    assert (
        text == "load: 0% running, 25% disk, 25% memory, 25% stopped, 25% other waits (of 8.00 s)"
    )


@pytest.mark.parametrize("more", [0, 1])
def test_whole_hosts_have_a_line_each_while_they_are_few(more):
    run = empty_run(shares.MOST_HOSTS_APART + more)
    for host in run.hosts:
        add(run, host, "any", {"main": {WORK: 1}, "sh": {blocked("pipe"): 1}}).app = None
    run.apps.clear()
    name, each = ("node[1-9]", "9.00 s") if more else ("node1", "1.00 s")
    assert shares_of(run)[0].text == f"{name}: 100% running (of {each}; {each} idle)"


def test_a_healthy_run_says_so_in_one_line(capsys):
    run = empty_run(1)
    add(run, "node1", "load", {"main": {WORK: 1}})
    show_summary(summarise(run, (), (), None))
    said = capsys.readouterr().out
    assert "  load: 100% running (of 1.00 s)\n\nNothing stands out in what was recorded.\n" in said
    run.status = "partial"
    show_summary(summarise(run, (), (), None))
    assert "Nothing stands out" not in capsys.readouterr().out


def rounds(run, variant=None):
    for n in range(4):
        id, start = f"{variant}-{n}", START + 10 * len(run.windows)
        labels = dict([variant.split("=")]) if variant else {}
        run.windows.append(Window(id, "round", start, start + 9, labels, is_round=True))
        run.windows[-1].variant = variant
        yield {"round": id, "seed": id, "noise": 0.001}


def tagged(tag):
    run = empty_run(2)
    run.id = run.tag = tag
    return run


def batch(tag, plan, **metrics):
    """With metrics, it is stopped after a fixed time."""
    run = tagged(tag)
    for how in rounds(run):
        how |= {"metrics": metrics, "exit": None} if metrics else {}
        add(run, "node1", "load", {"main": plan, "pool": {IDLE: sum(plan.values())}}, **how)
    better = {"rate": "higher", "p99": "lower"}
    run.apps["load"].metrics = [AppMetric(name, better[name]) for name in metrics]
    return run


@pytest.fixture(scope="module")
def sides():
    return batch("before", {WORK: 1, LOCK: 0.1}), batch("after", {WORK: 1, LOCK: 2.6})


def test_a_regression_in_waits_has_its_cause_function_target_and_holder(sides):
    found = json.loads(json.dumps(compare_runs(*sides).as_json()))
    assert found["why"] == {
        "text": f"In after (load), {HELD}, against 0.10 s in before",
        "evidence": [],
        "cause": "lock",
        "app": "load",
        "host": None,
        "function": "append_row",
        "target": "/data/log",
        "holder": "rsync (pid 4410)",
        "culprit": "rsync (pid 4410)",
        "base_seconds": approx(0.1, rel=0.01),
        "run_seconds": approx(2.6, rel=0.01),
        "window": None,
    }
    (wait,) = found["waits"]
    assert (wait["function"], wait["seconds_delta"]) == ("append_row", approx(2.5, rel=0.01))


def test_a_gain_is_explained_by_what_the_base_waited_for(sides):
    why = compare_runs(*reversed(sides)).why
    assert why.text == f"In after (load), {HELD}, against 0.10 s in before"
    assert (why.base_seconds, why.run_seconds) == approx((2.6, 0.1), rel=0.01)


def test_a_file_in_the_apps_folder_is_the_same_in_both_runs():
    def side(tag, held):
        log = f"/var/tmp/fleetprof-{tag}-node1/work/load/log"
        return batch(tag, {WORK: 1, blocked("lock", "main;append_row", target=log): held})

    why = compare_runs(side("before", 0.5), side("after", 2)).why
    assert (why.target, why.base_seconds) == ("/.../log", approx(0.5, rel=0.01))


def test_waits_of_the_base_that_have_no_stack_may_have_been_the_same(sides):
    before = batch("before", {WORK: 1, (LOCK[0], ""): 0.1})
    assert compare_runs(before, sides[1]).why.text.endswith("against at most 0.10 s in before")


def test_every_output_tells_it(sides, capsys):
    result = Result.of([compare_runs(*sides)], GateSettings(0.05, False))
    show(result)
    failure = fromstring(junit(result)).find(".//failure").text
    for text in (capsys.readouterr().out, markdown(result).replace("\\", ""), failure):
        assert HELD in text
        assert "Waits in a round" in text or text is failure


def test_there_is_no_explanation_without_a_change(sides):
    found = compare_runs(sides[0], batch("after", {WORK: 0.3, LOCK: 0.8}))
    assert (found.verdict, found.why, found.waits) == ("same", None, ())


@pytest.mark.parametrize("flaw", ["missing", "damaged"])
def test_one_side_without_waits_falls_back_to_cpu_time(sides, flaw):
    old = batch("before", {WORK: 0.5})
    if flaw == "missing":
        del old.executions[0].captures[-1]
    else:
        old.executions[0].captures[-1].reading.status = "damaged"
    found = compare_runs(old, sides[1])
    assert (found.verdict, found.why, found.functions[0].function) == ("slower", None, "parse")
    assert any(note.startswith("Only CPU time is compared, as before") for note in found.notes)


def test_in_a_fixed_time_a_rate_tells_how_much_work_was_done():
    before = batch("before", {WORK: 3.9, LOCK: 0.1}, rate=1000)
    locked = compare_runs(before, batch("after", {WORK: 1.4, LOCK: 2.6}, rate=360)).why
    assert locked.text.endswith(f"{HELD}, against 0.10 s in before, which did 2.8x the work")
    busy = batch("after", {WORK: 1.95, runs("main;check"): 2, LOCK: 0.05}, rate=500)
    why = compare_runs(before, busy).why
    assert (why.cause, why.function, why.base_seconds) == ("cpu", "check", 0)


def test_a_tail_that_no_account_shows_is_not_put_down_to_anything():
    before, after = (batch(tag, {WORK: 4}, p99=p99) for tag, p99 in (("before", 1), ("after", 9)))
    why = compare_runs(before, after).why
    assert (why.cause, why.run_seconds) == ("unknown", None)
    assert why.evidence[0].startswith("Ruled out: time running")


def test_the_notes_say_what_differs_around_the_app(sides):
    after = tagged("after")
    around = {"cgroup": Cgroup(quota=0.5), "cpus": [0]}
    for how in rounds(after):
        add(after, "node1", "load", {"main": {WORK: 1, queued("quota"): 1}}, context=around, **how)
    found = compare_runs(sides[0], after)
    assert found.why.cause == "quota"
    told = [note for note in found.notes if note.startswith("node1: for load, ")]
    assert len(told) == 2 and any("quota is 0.5" in note for note in told)
    assert not any("for load" in note for note in compare_runs(*sides).notes)


def served(tag, server, waited, round_trip=1e-4):
    run, near = tagged(tag), Endpoint(address_of("node1"), 0)
    for how in rounds(run):
        link = Connection(near, SERVER, True, least_rtt=round_trip)
        asking = {"main": {WORK: 0.5, ASKS: waited}}
        add(run, "node1", "load", asking, context={"connections": [link]}, **how)
        plan = server | {blocked("peer", is_idle=True): 0.5 + waited - sum(server.values())}
        add(
            run, "node2", "db", {"main": plan}, kind="service", context={"listening": [6379]}, **how
        )
    return run


def test_a_clients_wait_is_followed_to_its_server():
    after = served("after", {WORK: 1, LOCK: 2.6}, 3.6)
    why = compare_runs(served("before", {WORK: 1}, 1), after).why
    assert why.text == f"In after (db on node2), {HELD}, against 0.00 s in before"
    assert why.evidence == (
        f"In after (load), ask waits 3.6 s for {SERVER}, against 1.00 s in before.",
    )


def test_a_server_that_lost_no_time_is_not_blamed():
    before = served("before", {WORK: 1}, 1)
    why = compare_runs(before, served("after", {WORK: 1}, 2)).why
    assert (why.app, why.cause) == ("load", "peer")
    why = compare_runs(before, served("after", {WORK: 1}, 2, round_trip=0.02)).why
    assert why.cause == "network" and why.text.endswith("takes 20 ms, against 0.1 ms")


def test_variants_are_explained_in_a_runs_own_summary(capsys):
    run = tagged("sweep")
    for variant, held in {"log=own": 0.1, "log=shared": 2.6}.items():
        for how in rounds(run, variant):
            add(run, "node1", "load", {"main": {WORK: 1, LOCK: held}}, **how)
    show_summary(summarise(run, (), compare_variants(run), None))
    said = capsys.readouterr().out
    assert f"In log=shared (load), {HELD}, against 0.10 s in log=own." in said
    assert "load with log=own: 91% running, 9% lock on /data/log (of 1.10 s)" in said
    assert "Nothing stands out" not in said


def test_a_window_is_explained_by_its_own_iterations():
    run, plans, now = tagged("harness"), [], START
    for n, (config, held) in enumerate([("a", 0.1), ("b", 2.6)] * 4):
        labels = {"config": config, "i": str(n)}
        run.windows.append(Window(f"q{n}", "q", now, now + 1 + held, labels))
        plans += [{WORK: 1, LOCK: held}, {blocked("disk"): 5}]
        now += 6 + held
    add(run, "node1", "db", {"main": plans}, kind="attach")
    (found,) = compare_by(run, "config")
    assert found.why.text == f"In config=b (db), {HELD}, against 0.10 s in config=a"
    assert found.why.window == "q" and found.waits[0].run_seconds == approx(2.6, rel=0.001)
