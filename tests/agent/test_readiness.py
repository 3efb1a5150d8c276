"""No rule of `ready` can stall the supervisor, or pass for a signal to it."""

import pytest


def ready(by, text, timeout):
    return {"ready": {"by": by, "text": text, "timeout": timeout}}


def test_a_backtracking_pattern_is_not_ready_in_time(supervised):
    script = "echo storage storage storage storage storage storage now.; sleep 600"
    supervised.prepare("app", script, spec=ready("log", r"^(\w+\s?)+ready$", 1))
    done = supervised.expect("done")
    assert done["status"] == "failed"
    assert (done["reason"]["cause"], done["reason"]["seconds"]) == ("not-ready", 1)
    assert supervised.finish()["complete"]


def test_a_pattern_that_eats_memory_is_named(supervised):
    script = "head -c 1000000 /dev/zero | tr '\\0' a; sleep 600"
    greedy = "(?:" + "(a|b)?" * 200 + "a)*ready"
    supervised.prepare("app", script, spec=ready("log", greedy, 600))
    reason = supervised.expect("done")["reason"]
    assert reason["cause"] == "not-ready"
    assert "too much time or memory" in reason["words"]


def test_a_match_is_found_behind_much_output(supervised):
    script = "seq 1000000; echo listening >/dev/stderr; sleep 600"
    supervised.prepare("app", script, spec=ready("log", "^listening$", 60))
    assert supervised.expect("ready", "done")["e"] == "ready"


def test_an_apps_timeout_holds_while_it_is_not_ready(supervised):
    supervised.prepare("app", "sleep 600", spec={**ready("log", "never", 600), "timeout": 0.2})
    assert supervised.expect("done")["status"] == "timeout"


@pytest.mark.parametrize("is_task", [False, True])
def test_ending_a_command_just_after_its_fork_ends_nothing_else(supervised, is_task):
    scripts = {"launch.sh": "exec sleep 600", "ready.sh": "false"}
    for number in range(20):
        spec = {**ready("command", "", 1e-6), "scripts": scripts}
        supervised.prepare(f"app{number}", "", spec=spec, task=number if is_task else None)
    causes = {supervised.expect("done")["reason"]["cause"] for _ in range(20)}
    supervised.finish()
    assert causes == {"not-ready"}
    endings = [one["reason"]["cause"] for one in supervised.heard if one["e"] == "ending"]
    assert endings == ["over"]
    assert not [one for one in supervised.heard if one["e"] == "ended" and not one["unit"]]
