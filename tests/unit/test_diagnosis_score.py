"""How benchmarks/diagnosis counts answers."""

from dataclasses import replace

import pytest

from benchmarks.diagnosis.cases import CASES
from benchmarks.diagnosis.score import Known, judge
from fleetprof.analysis.findings import Finding
from fleetprof.model.wall_time import TIME_CAUSES

HEALTHY = Known("case", "tuning", {"app": ["cpu", "lock"]})
LOCKED = replace(HEALTHY, kind="slow-host", host="node2", causes=["lock"], names="rsync")
ANSWER = Finding(
    "slow-host", "critical", "", "", host="node2", cause="lock", culprit="rsync (pid 4)"
)
LIMIT = Finding("bottleneck", "info", "", "", app="app", cause="cpu")


@pytest.mark.parametrize(
    ("known", "findings", "wrong", "useless"),
    [
        (LOCKED, [ANSWER, LIMIT], [], 0),
        (LOCKED, [], ["host", "kind", "cause", "culprit"], 0),
        (LOCKED, [ANSWER, replace(ANSWER, host="node1", hosts=())], ["host"], 1),
        (LOCKED, [replace(ANSWER, kind="stall")], ["kind"], 0),
        (LOCKED, [replace(ANSWER, cause="sleep", culprit=None)], ["cause", "culprit"], 0),
        (LOCKED, [ANSWER, replace(ANSWER), replace(LIMIT, cause="lock")], [], 2),
        (HEALTHY, [LIMIT, replace(LIMIT)], [], 1),
        (HEALTHY, [replace(LIMIT, cause="disk")], [], 1),
        (HEALTHY, [ANSWER], ["quiet"], 1),
    ],
)
def test_what_is_wrong_and_what_is_of_no_use(known, findings, wrong, useless):
    score = judge(known, findings)
    assert (score.wrong, len(score.useless)) == (wrong, useless)


def test_every_cause_is_the_only_truth_of_some_case():
    assert {case.truth.causes for case in CASES.values() if case.truth} >= set(TIME_CAUSES)
