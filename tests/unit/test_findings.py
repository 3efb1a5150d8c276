import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from fleetprof import debug
from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.findings import Finding
from fleetprof.analysis.rules import RULES, find
from fleetprof.model.readings import Note, Reading, Scalar
from fleetprof.model.run import Capture, StoredRun
from tests.synthetic import set_gauge, synthetic_pool, synthetic_run, unit_of

DOCS = (Path(__file__).parents[2] / "docs/findings.md").read_text()


def only(run):
    (finding,) = find(run)
    return finding


def count(run, host, **events):
    scalars = [Scalar(name.replace("_", "-"), value, "") for name, value in events.items()]
    unit_of(run, host).captures.append(Capture("perf-stat", Reading(scalars=scalars)))


def test_a_sound_run_has_no_findings():
    assert find(synthetic_run()) == []


def test_a_run_with_nothing_in_it_has_no_findings(tmp_path):
    assert find(StoredRun("empty", tmp_path, 0)) == []


@pytest.mark.parametrize(
    ("metric", "harmless", "level", "kind", "words"),
    [
        ("cpu.steal", 3, 25, "cpu-steal", "mean 25%"),
        ("cpu.others", 0.3, 3, "other-processes", "3.0 cores"),
        ("cpu.iowait", 4, 30, "io-wait", "I/O wait was 10% or more"),
        ("pressure.io", 5, 60, "io-wait", "I/O pressure"),
        ("disk.busy", 50, 100, "io-wait", "disk"),
        ("pressure.memory", 1, 20, "memory-pressure", "short of memory"),
        ("mem.percent", 80, 98, "memory-pressure", "memory use"),
        ("swap.out", 4096, 50 << 20, "swap", "MiB out"),
        ("throttle.cgroup", 1, 40, "throttling", "quota"),
        ("throttle.thermal", 0, 3, "throttling", "too hot"),
        ("tcp.retransmits", 30, 500, "retransmits", "5.0% of those sent"),
    ],
)
def test_a_shortage_is_named_only_where_it_matters(metric, harmless, level, kind, words):
    run = synthetic_run()
    for host, value in (("node1", harmless), ("node3", level)):
        set_gauge(run, host, "tcp.sent", 10_000)
        set_gauge(run, host, metric, value)
    finding = only(run)
    assert (finding.kind, finding.host, finding.metric) == (kind, "node3", metric)
    assert words in finding.text


def kinds_at(**levels):
    run = synthetic_run(1, profiled=False)
    run.apps["solver"].kind = "attach"  # a benchmark is expected to keep the CPU busy
    for metric, level in levels.items():
        set_gauge(run, "node1", metric, level)
    return [finding.kind for finding in find(run)]


def test_the_documented_levels_are_the_rules_own():
    rows = re.findall(r"^\| `([\w-]+)` \| (.*)", DOCS, re.M)
    limits = [(k, *one) for k, text in rows for one in re.findall(r"`(\S+)` reaches (\d+)%", text)]
    assert len(limits) == 8
    for kind, metric, limit in limits:
        assert kinds_at(**{metric: int(limit)}) == [kind]
        assert kinds_at(**{metric: int(limit) - 0.1}) == []


def test_the_documented_amounts_are_the_rules_own():
    per_second = int(re.search(r"(\d+) MiB or more", DOCS)[1]) * 2**20 / 2
    assert [kinds_at(**{"swap.in": per_second * f}) for f in (0.8, 1.2)] == [[], ["swap"]]
    percent, fewest = map(int, re.search(r"(\d+)% of TCP.* at least (\d+)", DOCS).groups())
    for factor, kinds in ((0.8, []), (1.2, ["retransmits"])):
        assert kinds_at(**{"tcp.retransmits": fewest / 2 * factor, "tcp.sent": 100}) == kinds
        assert kinds_at(**{"tcp.retransmits": 100 * percent * factor, "tcp.sent": 1e4}) == kinds
    for words in (
        f"CPU time is {limits.ACROSS_THE_BOARD} times the median",
        f"{limits.EXPLAINED_GAP} times worse",
        f"{limits.SLOW_TASKS} times as long there, with at least {limits.FEWEST_TASKS} tasks",
        f"under {limits.LOW_IPC} instructions per cycle",
        f"{limits.MISS_RATE:g}% of references miss",
        f"under {limits.FEW_SAMPLES} samples",
    ):
        assert words in DOCS


def test_a_busy_cpu_is_no_news_in_a_benchmark():
    run = synthetic_run()
    set_gauge(run, "node1", "cpu.busy", 100)
    assert find(run) == []


def test_hosts_with_one_shortage_share_a_finding_led_by_the_worst():
    run = synthetic_run()
    for host, level in (("node1", 20), ("node2", 60), ("node3", 30)):
        set_gauge(run, host, "cpu.iowait", level)
    finding = only(run)
    assert finding.text.startswith("node[1-3] waited for I/O: on node2,")
    assert len(finding.evidence) == 2


def test_a_long_bad_phase_is_not_lost_in_the_mean():
    run = synthetic_run(2, seconds=600, profiled=False)
    series = {s.metric: s for s in unit_of(run, "node1", None).captures[0].reading.series}
    series["cpu.iowait"].values[100:140] = [50.0] * 40
    series["cpu.iowait"].values[5] = None
    assert "for 40.0 s" in only(run).text


def test_low_ipc_comes_from_summed_counts():
    run = synthetic_run()
    count(run, "node1", cycles=4e9, instructions=8e9)
    count(run, "node2", **{"cycles:u": 4e9, "instructions:u": 1.6e9})
    count(run, "node3", cycles=1e6, instructions=1e5)  # a process that only started
    finding = only(run)
    assert (finding.kind, finding.host) == ("low-ipc", "node2")
    assert "0.40 instructions per cycle" in finding.text


def test_a_high_miss_rate_of_few_references_is_no_finding():
    run = synthetic_run()
    count(run, "node1", cycles=9e9, instructions=9e9, cache_references=4e6, cache_misses=2e6)
    count(run, "node2", cycles=9e9, instructions=9e9, cache_references=4e8, cache_misses=2e8)
    finding = only(run)
    assert (finding.kind, finding.host) == ("cache-misses", "node2")
    assert "50%" in finding.text


def test_a_lost_host_is_said_once_and_sinks_nothing():
    run = synthetic_run(5, slow={"node2": {"compute_flux": 2}, "node4": {"*": 3}})
    run.hosts["node4"].status, run.hosts["node4"].error = "lost", "no heartbeat"
    unit_of(run, "node4").status = "lost"
    unit_of(run, "node4").captures[0].reading.status = "damaged"
    slow, lost = find(run)
    assert (slow.host, slow.function) == ("node2", "compute_flux")
    assert (lost.kind, lost.host, lost.evidence) == ("data", "node4", ("node4: no heartbeat",))


@pytest.mark.parametrize(
    ("status", "words"),
    [("damaged", "is damaged"), ("empty", "nothing"), ("failed", "failed"), ("skipped", "skipped")],
)
def test_unsound_profiles_are_shown_and_make_nobody_look_slow(status, words):
    run = synthetic_run(3)
    for host in ("node1", "node2"):
        reading = unit_of(run, host).captures[0].reading
        reading.status, reading.notes = status, ["It is cut short."]
        reading.profiles[0].weight[:] /= 4
    finding = only(run)
    assert finding.text.startswith("perf-record of solver on node[1-2]") and words in finding.text
    assert finding.evidence == ("node[1-2]: It is cut short.",)


def test_notes_that_differ_only_in_figures_are_one_finding():
    run = synthetic_run(3)
    for host, share in (("node1", 41), ("node2", 43)):
        note = Note(f"{share}% of samples have no function name", "install debug symbols.", "names")
        unit_of(run, host).captures[0].reading.notes.append(note)
    finding = only(run)
    assert finding.hosts == ("node1", "node2")
    assert finding.next_step == "Install debug symbols."


def test_a_plain_note_is_its_own_topic_and_has_no_remedy():
    run = synthetic_run(3)
    for host in ("node1", "node2"):
        unit_of(run, host).captures[0].reading.notes.append(f"GPU {host[-1]} is hot; very hot.")
    first, second = find(run)
    assert first.text.endswith("on node1: GPU 1 is hot; very hot") and second.host == "node2"
    assert first.next_step.startswith("Allow for this")


def test_a_failed_app_is_named_and_not_compared():
    run = synthetic_run(3, slow={"node1": {"*": 0.1}, "node2": {"*": 0.1}})
    for host in ("node1", "node2"):
        unit_of(run, host).status, unit_of(run, host).exit = "failed", 7
    finding = only(run)
    assert (finding.text, finding.evidence) == (
        "solver failed on node[1-2]",
        ("node[1-2]: exit 7",),
    )


def test_a_task_is_mended_by_another_attempt_and_not_by_one_of_its_ranks():
    run = synthetic_pool(tasks=4)
    task = run.executions[0]
    run.executions.append(replace(task, rank=0))
    task.status, task.exit = "failed", 7
    assert only(run).text == "1 task of sweep failed on node1"
    run.executions.append(replace(task, attempt=2, status="ok", exit=0))
    assert find(run) == []


def test_a_thin_profile_is_doubted():
    assert "too thin" in only(synthetic_run(frequency=10)).text


def test_a_ragged_start_and_a_vague_clock_are_doubted():
    run = synthetic_run()
    run.start_skew_ms, run.hosts["node2"].clock_error_ms = 400, 120
    assert [finding.text for finding in find(run)] == [
        "The hosts started 0.40 s apart",
        "The clock of node2 is known only to within 0.12 s",
    ]


def test_findings_are_ranked_and_fit_json():
    run = synthetic_run(6, slow={"node2": {"update_cells": 2}, "node5": {"compute_flux": 4}})
    set_gauge(run, "node1", "cpu.steal", 12)
    set_gauge(run, "node3", "cpu.iowait", 40)
    found = json.loads(json.dumps([f.as_json() for f in find(run)], allow_nan=False))
    assert [finding["host"] for finding in found] == ["node5", "node2", "node3", "node1"]


def test_a_rule_that_raises_is_reported_and_the_others_still_run():
    def broken(run):
        raise ZeroDivisionError("oops")

    slow, error = find(synthetic_run(slow={"node2": {"compute_flux": 2}}), [broken, *RULES])
    assert slow.host == "node2"
    assert "broken" in error.text and error.evidence == ("ZeroDivisionError: oops",)


def test_a_bug_in_a_rule_is_ours_and_costs_no_other_finding(tmp_path):
    def broken(run):
        raise KeyError("amqp://user:hunter2@broker/")

    def sound(run):
        yield Finding("data", "info", "All is well", "Nothing.")

    debug.keep_in(tmp_path)
    try:
        bug, other = find(StoredRun("run", tmp_path, 0), [broken, sound])
    finally:
        debug.keep_in(None)
    log = (tmp_path / "debug.log").read_text()
    assert (bug.kind, other.text) == ("rule-error", "All is well")
    assert "fleetprof has a bug: KeyError" in bug.text
    assert str(tmp_path / "debug.log") in bug.text
    assert "in broken" in log
    assert "hunter2" not in bug.text + log
