"""A supervisor's own limits: the lease, and the room that a run may take."""

import os
import subprocess
import sys
import time

import pytest

from fleetprof.agent import journal
from fleetprof.agent.processes import pulse
from fleetprof.agent.supervise.room import Room
from tests.bed import wait_for


@pytest.mark.parametrize("is_lease", [True, False])
def test_only_the_users_timeout_ends_a_run_whose_controller_lives(agent, tmp_path, is_lease):
    agent.start_run(tmp_path, timeout=1, is_lease=is_lease)
    agent.prepare("app", "sleep 2.5")
    last = agent.expect("done", "ending")
    assert (last["e"], last["status"]) == (("done", "ok") if is_lease else ("ending", "timeout"))
    agent.finish()
    agent.ask("remove")


def test_the_lease_runs_out_once_the_controller_is_gone(agent, tmp_path):
    agent.start_run(tmp_path, timeout=0.5, is_lease=True)
    agent.prepare("app", "sleep 600")
    agent.expect("started")
    agent.ask("attach", seen=0, role="killer", wait=None)
    assert agent.expect("ending")["reason"] == {"cause": "lease-over", "seconds": 0.5}
    agent.expect("finished")
    assert journal.is_complete(str(next(tmp_path.iterdir())))
    agent.ask("remove")


def test_a_file_that_is_never_sent_does_not_count(tmp_path):
    def reasons():
        room, given = Room(str(tmp_path), 1000), []
        room.admit(str(tmp_path), [{"kind": "tool", "discard": ["perf.data"]}], given.append)
        steps = room.watch(given.append)
        while next(steps)[1] <= time.monotonic():  # until it rests
            pass
        return given

    (tmp_path / "perf.data").write_bytes(bytes(5000))
    assert reasons() == []
    (tmp_path / "windows").mkdir()
    (tmp_path / "windows/counts.csv").write_bytes(bytes(5000))
    assert reasons() == ["the run recorded over 1,000 bytes. Raise max_bytes."]


def test_a_silent_supervisor_is_stuck_only_once_it_spins_or_misses_a_timeout(monkeypatch):
    monkeypatch.setattr(pulse, "_MOST_CPU_SECONDS", 0.05)
    program = "print(flush=True); input()\nwhile True: pass"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as silent:
        try:
            silent.stdout.readline()
            watched = pulse.Pulse()
            watched.beat({"at": 1e18, "unit": "a", "status": "timeout", "reason": {}})
            assert not any(watched.is_stuck(silent.pid) for _ in range(100))
            os.write(silent.stdin.fileno(), b"\n")
            monkeypatch.setattr(pulse, "_MOST_LOOKS", 1e9)
            wait_for(lambda: watched.is_stuck(silent.pid))
            assert watched.missed is None
        finally:
            silent.kill()
