"""What the agent makes of requests and commands."""


def test_a_command_that_is_sent_twice_is_obeyed_once(supervised, tmp_path):
    script = f"echo ran >> {tmp_path}/log"
    for _ in range(2):
        supervised.prepare("app", script, sender="one", ack=1)
        assert supervised.expect("ack")["ack"] == 1
    assert supervised.finish()["complete"]
    assert [message["e"] for message in supervised.heard].count("unit") == 1


def test_each_sender_has_its_own_numbers(supervised):
    for sender in ("one", "two"):
        supervised.prepare(sender, "echo why >&2; exit 3", sender=sender, ack=1)
        done = supervised.expect("done")
        assert (done["unit"], done["status"]) == (sender, "failed")
        assert done["reason"] == {"cause": "exited", "code": 3, "words": "why"}


def test_a_bug_in_a_request_is_ours_and_the_relay_goes_on(agent):
    refusal = agent.ask("which", names=[7])
    assert refusal["text"].startswith("fleetprof has a bug: ")
    assert "Traceback" in refusal["traceback"]
    assert agent.ask("which", names=["/bin/sh"])["answer"] == "/bin/sh"


def test_a_bug_in_the_supervisor_is_ours_and_ends_the_run_in_order(supervised):
    supervised.send("measure", units=7)
    problem = supervised.expect("problem")
    assert problem["text"].startswith("fleetprof has a bug: ")
    assert "Traceback" in problem["traceback"]
    assert supervised.expect("ending")["reason"] == {"cause": "agent-bug"}
    assert supervised.expect("finished")["complete"]


def test_what_a_host_lacks_is_no_bug(agent, tmp_path):
    assert agent.ask("try_sampler", sampler="system", sysfs=str(tmp_path))["e"] == "answer"
    for sampler, words in {"rapl": "no RAPL zones", "nvidia": "no sampler called"}.items():
        refusal = agent.ask("try_sampler", sampler=sampler, sysfs=str(tmp_path))
        assert words in refusal["text"]
        assert "traceback" not in refusal
    assert agent.ask("may_cap", sysfs=str(tmp_path))["answer"] is False
