"""Where waits were recorded, a shortage or a doubt is a finding only if it bears on the answer."""

import pytest

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.rules import doubts, find, resources
from fleetprof.model.readings import Note, Reading
from fleetprof.model.run import Capture, Execution
from tests.kinds_of_runs import ASLEEP, FSYNC, WORK, mix
from tests.synthetic import gauge
from tests.synthetic_waits import add, blocked, empty_run, queued


def short_of(metric, level, plan):
    run = empty_run(2)
    add(run, "node1", "job", {"job": plan})
    for host in run.hosts:
        series = [gauge(metric, level, seconds=4), gauge("tcp.sent", 1000, seconds=4)]
        capture = Capture("system", Reading(series=series))
        run.executions.append(Execution(host, None, run.folder, captures=[capture]))
    return find(run, resources.RULES)


@pytest.mark.parametrize(
    ("metric", "wait", "kind"),
    [
        ("cpu.others", queued(), "other-processes"),
        ("cpu.iowait", FSYNC, "io-wait"),
        ("pressure.memory", blocked("memory"), "memory-pressure"),
        ("throttle.cgroup", queued("quota"), "throttling"),
        ("tcp.retransmits", blocked("network"), "retransmits"),
    ],
)
def test_a_shortage_needs_an_app_that_lost_time_to_it(metric, wait, kind):
    assert short_of(metric, 50, mix(4, 1 - 0.9 * limits.SHORTAGE_LOSS, wait)) == []
    (found,) = short_of(metric, 50, mix(4, 1 - 1.1 * limits.SHORTAGE_LOSS, wait))
    assert (found.kind, found.host, found.cause) == (kind, "node1", wait[0].cause)
    assert found.evidence[0].startswith("The threads of job on node1 spent 0.44 s ")


def test_a_busy_cpu_is_no_news_but_steal_is():
    assert short_of("cpu.busy", 100, {WORK: 4}) == []
    assert [one.kind for one in short_of("cpu.steal", 50, {WORK: 4})] == ["cpu-steal"]


def doubted(hosts, plan, *captures):
    run = empty_run(hosts)
    for host in run.hosts:
        add(run, host, "job", {"job": plan}).captures += captures
    return [one.text for one in find(run, doubts.RULES)]


def test_an_account_says_that_an_app_was_idle():
    idle = Reading("empty", [Note.quiet("No samples.")], silent_when_idle=True)
    assert doubted(2, {ASLEEP: 1}, Capture("perf-record", idle)) == []


def test_few_samples_matter_only_where_functions_are_compared():
    assert doubted(1, {WORK: 0.1}) == doubted(2, mix(2, 0.05, ASLEEP)) == []
    assert "too thin" in doubted(2, {WORK: 0.1})[0]


@pytest.mark.parametrize(("is_asked_for", "findings"), [(False, 0), (True, 1)])
def test_a_tool_that_the_host_lacks_matters_if_it_was_asked_for(is_asked_for, findings):
    skipped = Capture(
        "perf-stat", Reading("skipped", [Note.quiet("no perf")]), required=is_asked_for
    )
    assert len(doubted(1, {WORK: 1}, skipped)) == findings


@pytest.mark.parametrize(
    ("tone", "is_asked_for", "findings"),
    [("hint", True, 0), ("warning", False, 0), ("warning", True, 1)],
)
def test_hints_and_the_notes_of_extras_stay_in_the_notes(tone, is_asked_for, findings):
    reading = Reading(notes=[Note("Only user mode was counted", tone=tone)])
    noted = Capture("perf-stat", reading, required=is_asked_for)
    assert len(doubted(1, {WORK: 1}, noted)) == findings
