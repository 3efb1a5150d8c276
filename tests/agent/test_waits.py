"""The recorder of waits, on real processes. The bounds hold however busy the machine is."""

import json
import subprocess
from collections import Counter

import pytest

from fleetprof.agent.waits import frame_pointer
from fleetprof.agent.waits.budget import USUAL_FREQUENCY, Budget
from fleetprof.formats.waits import read_waits
from fleetprof.model.names import Names
from fleetprof.model.profiles import StackTable
from fleetprof.plan.units import GATE
from tests.project import PROGRAMS
from tests.waits import seconds_by, stacks_of

WAITS = {"kind": "waits", "name": "waits", "required": True, "frequency": 200, "salt": "s"}


def record(agent, tmp_path, **scripts):
    """Each app's reading, stdout and seconds."""
    for name, script in scripts.items():
        agent.prepare(name, f"{GATE}\n{script}", [WAITS], {"gated": True})
    done = {one["unit"]: one for one in (agent.expect("done") for _ in scripts)}
    agent.finish()
    for name in scripts:
        (folder,) = tmp_path.glob(f"fleetprof-*/data/{name}")
        reading = read_waits(folder / "waits.jsonl", StackTable(), Names())
        yield reading, (folder / "stdout").read_text(), done[name]["end"] - done[name]["start"]


def test_planted_waits_have_their_seconds_and_their_stacks(supervised, tmp_path, need):
    """libc saves no bp on the way to `read`, so that of its caller has to be found."""
    builds = {"with_bp": "-fno-omit-frame-pointer", "without": "-fomit-frame-pointer"}
    for name, flag in builds.items():
        argv = [need("cc"), "-O2", flag, "-pthread", "-o", tmp_path / name, PROGRAMS / "waiter.c"]
        subprocess.run(argv, check=True)
    scripts = {name: f"{tmp_path / name} 1.5 3000 40" for name in builds}
    for name, (reading, output, _) in zip(
        builds, record(supervised, tmp_path, **scripts), strict=True
    ):
        truth, wall = json.loads(output), reading.wall_time
        assert (reading.status, reading.notes) == ("ok", [])
        main = seconds_by(wall, name)
        assert main["running"] <= truth["running"] + 0.02
        blocked = truth["sleep"] + truth["pipe"]
        assert main["sleep"] + main["pipe"] == pytest.approx(blocked, abs=0.5)
        assert min(main["sleep"], main["pipe"]) > 0
        assert not seconds_by(wall, "bash").keys() & {"child", "pipe", "peer"}
        for number, thread in enumerate(wall.threads):
            own = wall.rows((wall.thread == number).nonzero()[0])
            if thread.process == name:
                assert own.seconds.sum() == pytest.approx(own.span[1] - own.span[0], abs=1e-3)
        stacks = stacks_of(wall, name)
        assert any(";main;await_answer;" in one for one in stacks)
        assert any(";main;take_nap;" in one for one in stacks)
        idle = stacks_of(wall, "idler")
        assert sum(s for one, s in idle.items() if ";stay_idle;" in one) > 40 * 0.5


def test_brief_tasks_keep_their_cpu_time_and_a_program_its_name(supervised, tmp_path):
    brief, nested, renamed, orphan = record(
        supervised,
        tmp_path,
        brief="for n in $(seq 400); do /bin/true; done; times",
        nested="timeout 0.7 sha1sum /dev/zero; times",
        renamed="exec sleep 0.7",
        orphan="(setsid sleep 5 &); exec tail -f /dev/null --pid=$(sleep 0.7 >&- & echo $!)",
    )
    for reading, output, _ in (brief, nested):
        used = sum(float(word[2:-1]) for word in output.split())
        assert seconds_by(reading.wall_time)["running"] == pytest.approx(used, abs=0.07)
    assert seconds_by(brief[0].wall_time, "[brief tasks]")["running"] > 0
    assert seconds_by(renamed[0].wall_time, "sleep")["sleep"] == pytest.approx(0.7, abs=0.4)
    sleepers = Counter(one.name for one in orphan[0].wall_time.threads)
    assert sleepers["sleep"] == 2


def test_it_stops_at_its_share_of_max_bytes(agent, tmp_path):
    agent.start_run(tmp_path, max_bytes=400)
    agent.prepare("a", f"{GATE}\nsleep 0.9", [WAITS], {"gated": True})
    recorded, done = agent.expect("recorded"), agent.expect("done")
    agent.finish()
    agent.ask("remove", seconds=60)
    assert (recorded["status"], done["status"]) == ("died", "ok")
    assert "Raise max_bytes" in recorded["words"]


@pytest.mark.parametrize(
    ("threads", "look", "cut", "most"), [(10, 1e-3, 2e-3, 0.0075), (2000, 3e-3, 0.02, 0.021)]
)
def test_the_rate_falls_until_the_budget_holds(threads, look, cut, most):
    budget, now, cpu, next_cut = Budget(0.0, 0.0), 0.0, 0.0, 0.25
    budget.allow(threads, USUAL_FREQUENCY)
    while now < 300:
        now = min(now + budget.pause(USUAL_FREQUENCY), next_cut)
        cpu += cut if now == next_cut else look
        budget.charge(now, cpu, now == next_cut)
        if now == next_cut:
            next_cut = now + budget.slice_seconds(now, 0, 0.0)
    assert 0.8 * most < cpu / now < most


def test_cheap_looks_come_at_the_rate_asked_for_but_not_evenly():
    budget = Budget(0.0, 0.0)
    pauses = [budget.pause(100) for _ in range(5000)]
    assert sum(pauses) / len(pauses) == pytest.approx(0.01, rel=0.05)
    assert min(pauses) < 0.006 < 0.014 < max(pauses)


@pytest.mark.parametrize(
    ("code", "is_call"),
    [
        ("9090e812345678", True),
        ("9090909090ffd0", True),  # call *%rax
        ("90ff1512345678", True),  # call *0x78563412(%rip)
        ("909090ff542408", True),  # call *8(%rsp)
        ("9090e912345678", False),  # jmp
        ("9090909090ffe0", False),  # jmp *%rax
        ("e8123456789090", False),
    ],
)
def test_a_return_address_follows_a_call(code, is_call):
    assert frame_pointer.ends_in_call(bytes.fromhex(code)) == is_call
