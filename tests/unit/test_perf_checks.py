"""What perf's collectors and py-spy ask for, on hosts that the bed cannot play."""

import pytest

from fleetprof import collectors
from fleetprof.collectors import Use
from fleetprof.collectors.jit_flags import ASKED
from fleetprof.spec.model import App
from tests.unit.test_collectors import Host, check

SLOTS = ("total-slots", "slots-issued", "slots-retired", "fetch-bubbles", "recovery-bubbles")


def skylake(**facts):
    host = Host({"perf": (0, "6.1")}, facts)
    host.pmu_events = ["cpu/cpu-cycles", "cpu/instructions", *(f"cpu/topdown-{s}" for s in SLOTS)]
    return host


@pytest.mark.parametrize(
    ("options", "event"),
    [
        ({}, "cpu-clock"),
        ({"args": ["--sample-cpu"]}, "cpu-clock"),
        ({"event": "cycles"}, "cycles"),
        ({"call_graph": "lbr"}, None),
        ({"args": ["-e", "branch-misses"]}, None),
    ],
)
def test_cpu_time_is_sampled_unless_the_user_asks_for_more(options, event):
    settings = check("perf-record", skylake(), **options)
    assert settings["event"] == event
    assert collectors.named("perf-record").uses_counters(settings) == (event != "cpu-clock")


@pytest.mark.parametrize(
    ("smt", "app", "is_asked"),
    [("on", App(run="x"), False), ("off", App(run="x"), True), ("on", None, True)],
)
def test_a_cores_slots_are_counted_only_where_they_are_the_subjects(smt, app, is_asked):
    collector = collectors.named("perf-stat")
    events = collector.check(Use(collector.options(), app), skylake(smt=smt))["events"]
    assert sum("topdown" in event for event in events) == 5 * is_asked


def test_an_old_jvm_is_first_told_to_pass_over_new_flags():
    flags = ASKED["jvm"]["JAVA_TOOL_OPTIONS"]
    assert flags.split()[0] == "-XX:+IgnoreUnrecognizedVMOptions"
