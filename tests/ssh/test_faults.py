"""A quick set of the fault rounds; benchmarks/faults.py runs hundreds."""

import pytest

from tests import faults


@pytest.mark.parametrize(
    ("phase", "fault", "exits"),
    [
        ("measure", "SIGINT", {130}),
        ("ready", "SIGTERM", {130}),
        ("setup", "SIGHUP", {130}),
        ("stage", "SIGKILL", {-9}),
        ("measure", "SIGKILL", {-9}),
        ("measure", "relay", {0}),
        ("measure", "supervisor", {0, 4}),
        ("teardown", "agent", {0, 4}),
        ("measure", "collector", {0, 4}),
        ("finish", "drop", {0}),
        ("measure", "unplug", {4}),
        ("measure", "host-disk", {4}),
        ("finish", "controller-disk", {0, 4}),
    ],
)
def test_the_promise_holds(project, need, phase, fault, exits):
    need("root", "perf")
    try:
        assert faults.Round(project, 1, phase, fault).play() in exits
    finally:
        project.bed.reset()
