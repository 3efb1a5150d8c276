"""An app's `metrics`, as users write and miswrite them."""

import pytest

APP = "hosts: a\napps:\n  x:\n    run: r\n    metrics: "
OWN = APP + "{m: {pattern: 'm (\\d+)', %s}}"


def test_a_preset_and_rules_may_be_typed_in_any_case_and_spacing(load):
    text = APP + "[Redis_Benchmark, {p99: {fail_above: 20 %, over_hosts: MAX, max: 1.5 s}}]"
    metrics = load(text).apps["x"].metrics
    rule = metrics.rules["p99"]
    assert (metrics.preset, metrics.has_patterns) == ("redis-benchmark", False)
    assert (rule.fail_above, rule.over_hosts, rule.max) == (0.2, "max", "1.5 s")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (APP + "wrk2", 'Did you mean "wrk"?'),
        (APP + "[wrk, fio]", "an app of its own"),
        (APP + "{m: {max: 0}}", "pattern: is missing"),
        (APP + "{m: '(a)(b)'}", "has 2 groups"),
        (APP + "[wrk, {rate: {over_matches: sum}}]", "only to a metric with a pattern"),
        (OWN % "over_matches: avg", "mean"),
        (OWN % "fail_above: 5%", "Add better"),
        (OWN % "better: lower, fail_above: 0.05", "like 5% or 0.5%"),
        (OWN % "max: '1,5'", "is not a number"),
        (OWN % "max: .nan", "is not a number"),
        (OWN % "max: 3 furlongs", "no known unit"),
        (OWN % "unit: ms, max: 3MB", "Write it in ms."),
        (OWN % "unit: ms, min: 1s, max: 20", "Swap them."),
    ],
)
def test_a_mistake_is_named_with_its_fix(problems, text, words):
    (problem,) = problems(text)
    assert problem.startswith("c.yml:5: ") and words in problem
