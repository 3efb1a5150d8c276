"""From a host's counts and samples to rows: what adds up, and what is never made up."""

import json
from collections import Counter

import pytest

from fleetprof.agent.context.wait import waiting
from fleetprof.agent.stacks.table import frame_of
from fleetprof.agent.stacks.walk import Site
from fleetprof.agent.waits import log
from fleetprof.agent.waits.log import GONE, OURS, READY, Log
from fleetprof.formats.waits import read_waits
from fleetprof.formats.waits_rows import in_one
from fleetprof.model.context import Connection, Context, Neighbour
from fleetprof.model.names import Names
from fleetprof.model.profiles import StackTable
from fleetprof.model.wall_time import Endpoint, Party
from fleetprof.store.captures import HostClock

ORIGIN = 1000.0


class Written:
    """A file as a recorder writes it, with slices of a second."""

    def __init__(self, path, origin=ORIGIN):
        self.path, self.now, self.log = path, origin, Log(str(path), origin)
        self.sleep, self.lock = (self.log.wait(waiting(cause)) for cause in ("sleep", "lock"))
        self.one, self.two = (self.log.thread(7, tid, "app", f"t{tid}") for tid in (7, 8))

    def row(self, running=0.0, queued=0.0, samples=(), then=READY, slept=True, thread=0):
        span = self.now, self.now + 1
        self.log.row(thread, span, (running, queued), slept, then, dict(samples))
        return self

    def cut(self, seconds=1):
        self.now += seconds
        self.log.looks = 10
        self.log.write(self.now, None)
        return self

    def read(self):
        """As it would be if the recorder ended now."""
        (copy := self.path.with_suffix(".ended")).write_bytes(
            self.path.read_bytes() + self.log.ending()
        )
        return read_waits(copy, StackTable(), Names())

    def damage(self, change):
        """`change` gets the lines, of which the first is the header."""
        self.read()
        lines = list(map(json.loads, self.path.with_suffix(".ended").read_text().splitlines()))
        change(lines)
        self.path.write_text("".join(json.dumps(one) + "\n" for one in lines))
        self.log.ending = bytes

    def parts(self, start=0.0, end=99.0, tid=7):
        wall, found = self.read().wall_time.within((ORIGIN + start, ORIGIN + end)), Counter()
        for thread, activity, seconds in zip(wall.thread, wall.activity, wall.seconds, strict=True):
            state, cause = wall.activities[activity][:2]
            if wall.threads[thread].tid == tid:
                found[cause if state == "blocked" else state] += float(seconds)
        return {name: round(seconds, 4) for name, seconds in found.items() if seconds > 1e-4}


@pytest.fixture
def file(tmp_path):
    written = Written(tmp_path / "waits.jsonl")
    yield written
    written.log.close()


def test_only_what_the_kernel_did_not_count_is_split_by_samples(file):
    file.row(0.1, 0.1, {file.sleep: 0.03, file.lock: 0.01}).cut()
    assert file.parts() == {"running": 0.1, "queued": 0.1, "sleep": 0.6, "lock": 0.2}
    assert file.read().wall_time.period == pytest.approx(0.1)


def test_a_thread_that_never_wakes_has_one_row_until_it_does(file):
    file.row(0.5, samples={file.sleep: 1}, then=file.lock).cut()
    for _ in range(50):
        file.cut()
    assert len(file.read().wall_time.seconds) == 3
    assert file.parts() == {"running": 0.5, "sleep": 0.5, "lock": 50}
    file.row(1.0, then=GONE).cut().cut(5)
    assert file.parts(51) == {"running": 1}


def test_a_spell_in_the_queue_goes_back_to_when_it_was(file):
    """The kernel counts it when it ends. Until then, the thread seemed to sleep on."""
    file.row(samples={file.sleep: 1}, then=file.sleep).cut().cut().cut()
    file.row(0.5, 2.5).row(samples={file.lock: 1}, then=file.lock, thread=file.two).cut()
    assert file.parts() == {"sleep": 1, "queued": 2.5, "running": 0.5}
    assert file.parts(0, 1) == {"sleep": 1}
    assert file.parts(tid=8) == {"lock": 1}


def test_a_spell_that_began_before_the_recording_is_left_out(file):
    file.row(queued=3.0).cut().row(1.0).cut()
    assert file.parts() == {"queued": 1, "running": 1}


def test_a_thread_that_never_slept_was_never_blocked(file):
    file.row(samples={file.sleep: 1}).cut()
    for running, queued in ((0.996, 0), (1.004, 0), (0.2, 0.7), (0.2, 0.8)):
        file.row(running, queued, slept=False).cut()
    assert file.parts(1) == {"running": 2.4, "queued": 1.6}


def test_blocked_time_with_no_sample_goes_to_the_threads_nearest_or_is_unknown(file):
    file.row(0.5, samples={file.sleep: 1}).row(0.5, thread=file.two).cut()
    for _ in range(4):
        file.row(0.5).cut()
    file.row(0.5, samples={file.lock: 1}).cut()
    assert file.parts() == {"running": 3, "sleep": 1.5, "lock": 1.5}
    assert file.parts(tid=8) == {"running": 0.5, "unknown": 0.5}


def test_our_own_shells_wait_for_the_app_is_left_out(file):
    file.row(0.1, samples={OURS: 1}, then=OURS).cut().cut(9)
    assert file.parts() == {"running": 0.1}


def test_a_recorder_that_takes_over_goes_on_in_the_same_file(file):
    file.row(samples={file.sleep: 1}, then=file.sleep).cut()
    with file.path.open("a") as text:
        text.write('{"t":2000000,"looks":1,"rows":[0,10')
    later = Written(file.path, ORIGIN + 5)
    later.row(samples={later.lock: 1}).cut().log.close()
    file.log.ending = bytes
    assert file.parts() == {"sleep": 1, "lock": 1}
    reading = file.read()
    assert reading.status == "damaged"
    assert len(reading.wall_time.threads) == 2


@pytest.mark.parametrize(
    "damage",
    [
        {"rows": [0, 0]},
        {"rows": [9, 1000000, 2000000, 0, 0, 1, -1]},
        {"rows": [0, 0, 2000000, 0, 0, 1, -1]},  # it overlaps the last
        {"rows": [0, 1000000, 2000000, -5, 0, 1, -1]},
        {"rows": [0, 1000000, 2000000, 1e99, 0, 1, -1]},
        {"rows": [0, 1000000, 9000000, 0, 0, 1, -1]},
        {"rows": [0, 1000000, 2000000, "x", 0, 1, 77]},
        {"samples": [5, 0, 1]},
        {"samples": [-1, -1, 1]},
        {"waits": [99, 0]},
        {"threads": [[1, 2, None, 4]]},
        {"activities": [["<b>", None, None, None, None, False]]},
        {"frames": [[1, 2]]},
        {"stacks": [[3]]},
        {"named": [5]},
        {"t": 5},
    ],
    ids=str,
)
def test_damage_gives_a_note_and_no_more_time_than_there_was(file, damage):
    file.row(0.5, samples={file.sleep: 1}).cut()
    file.cut().damage(lambda lines: lines[2].update(damage))
    reading = file.read()
    assert reading.status == "damaged"
    assert "damaged" in reading.notes[0]
    assert "t" in damage or file.parts() == {"running": 0.5, "sleep": 0.5}
    assert not reading.wall_time or reading.wall_time.seconds.sum() <= 1


@pytest.mark.parametrize(
    ("change", "seconds"),
    [
        (lambda lines: lines[2]["rows"].__setitem__(0, 99), (3, 1)),
        (lambda lines: lines[2]["rows"].__setitem__(3, 9 * 10**9), (3, 1)),
        (lambda lines: lines[2]["rows"].__setitem__(1, -9 * 10**12), (3, 1)),
        (lambda lines: lines[2].update(brief=[0, 10**6, 2 * 10**6, 9 * 10**13]), (3, 1)),
        (lambda lines: lines[2].update(t=9 * 10**13), (1, 1)),
        (lambda lines: lines[4].update(t=9 * 10**13), (3, 3)),
        (lambda lines: lines[2].update(looks=10**400), (1, 1)),
        (lambda lines: lines.pop(3), (2, 2)),
        (lambda lines: lines.pop(4), (3, 3)),
        (lambda lines: lines.pop(), (4, 4)),
        (lambda lines: lines[0].update(origin=1e300), None),
    ],
)
def test_sound_lines_are_kept_and_no_sleep_is_taken_across_the_others(file, change, seconds):
    file.row(samples={file.lock: 1}, then=file.lock, thread=file.two)
    for _ in range(4):
        file.row(1.0).cut()
    assert file.read().status == "ok"
    file.damage(change)
    assert file.read().status == "damaged"
    found = file.read().wall_time and (file.parts()["running"], file.parts(tid=8)["lock"])
    assert found == seconds


def test_a_full_log_drops_pids_first_and_says_what_it_dropped(file, monkeypatch):
    monkeypatch.setattr(log, "_MOST_WITH_PIDS", 4)
    monkeypatch.setattr(log, "_MOST_ACTIVITIES", 6)
    waits = [file.log.wait(waiting("child", "cc", ("cc", pid))) for pid in range(1, 99)]
    reading = file.row(samples=dict.fromkeys(waits, 1)).cut().read()
    holders = [str(one.holder) for one in reading.wall_time.activities if one.target == "cc"]
    assert holders == ["cc (pid 1)", "cc (pid 2)", "cc"]
    assert ["no pid" in note for note in reading.notes] == [True]
    for name in "abc":
        file.log.wait(waiting("disk", name))
    assert "no target" in file.cut().read().notes[1]


def test_a_stack_counts_once_however_often_its_sites_are_made(file, monkeypatch):
    def wait_at(address):
        site = Site(None)
        site.frame, site.address = frame_of("", "/tmp/perf-7.map"), address
        return file.log.wait(waiting("sleep"), ((site,), True), 7)

    monkeypatch.setattr(log, "_MOST_STACKS", 1)
    assert len({wait_at(16) for _ in range(5)} - {file.sleep}) == 1
    assert file.row(0.5).cut().read().notes == []
    assert wait_at(32) == file.sleep
    assert "no stack" in file.cut().read().notes[0]


def test_a_denied_file_has_its_remedy(file):
    file.log.denied.add("syscall")
    (note,) = file.row(0.5).cut().read().notes
    assert (note.remedy, note.tone) == ("set sudo: true.", "hint")
    (note,) = read_waits(
        file.path.with_suffix(".ended"), StackTable(), Names(), is_of_app=False
    ).notes
    assert note.tone == "quiet"


def test_rows_neighbours_and_silences_move_to_the_controllers_clock(file):
    reading = file.row(0.5).cut().read()
    reading.context = Context(neighbours=[Neighbour(Party("rsync", 9), 1.0, ORIGIN, ORIGIN + 1)])
    ends = Endpoint("10.0.0.1", 0), Endpoint("10.0.0.2", 80)
    reading.context.connections = [Connection(*ends, True, silences=[(1.0, 2.0)])]
    before = reading.wall_time
    HostClock([{"t": 0.0, "shift": 50.0}]).move(reading)
    (neighbour,) = reading.context.neighbours
    assert reading.wall_time.span == (neighbour.start, neighbour.end) == (ORIGIN + 50, ORIGIN + 51)
    assert reading.context.connections[0].silences == [(51.0, 52.0)]
    both = in_one([reading.wall_time, before])
    assert (both.span, both.seconds.sum()) == ((ORIGIN, ORIGIN + 51), 2)
