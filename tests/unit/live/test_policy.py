"""The two power policies, on traces worked by hand, and the control that carries them out."""

import pytest

from fleetprof.live.policy import Meter, replay
from fleetprof.live.samples import Sample
from fleetprof.run.schedule import power
from fleetprof.spec.model import PowerCap


def rule(policy="extrema", high=300, low=100, **more):
    return PowerCap.model_construct(policy=policy, high=high, low=low, **more)


def played(rows, *args, hosts="abc", **more):
    return [(n, *action) for n, action in replay(list(hosts), rows, rule(*args, **more))]


def test_means_are_over_five_samples_or_fewer_at_the_start():
    # Totals of 200, 400 and 600 give means of 200, 300 and 400. After that come totals of 30:
    # the means are 307.5, 252, 218, 144 and 30.
    rows = [(50, 100, 50), (50, 100, 250), (400, 100, 100), *[(10, 10, 10)] * 7]
    assert played(rows) == [(2, "a", 50), (3, "c", 50), (7, "c", 100), (8, "a", 100)]


def test_the_hottest_is_the_highest_mean_and_not_the_last_sample():
    assert played([(200, 0, 0), (200, 300, 0)]) == [(1, "a", 50)]


def test_only_progressive_acts_at_high_itself_and_neither_at_low():
    level, low = [(100.1, 99.7, 100.2)], [(400, 0, 0), (100, 0, 0)]
    assert played(level, "extrema") == []
    assert played(level, "progressive") == [(0, "c", 50)]
    for policy in ("extrema", "progressive"):
        assert played(low, policy, window=1) == [(0, "a", 50)]


def test_ties_go_to_the_host_declared_first():
    rows = [(200, 200)] * 3 + [(0, 0)] * 3
    assert played(rows, hosts="za", window=1) == [
        (0, "z", 50), (1, "a", 50), (3, "a", 100), (4, "z", 100),
    ]  # fmt: skip


def test_progressive_halves_down_to_the_floor_and_doubles_the_tightest():
    rows = [(200, 300)] * 7 + [(0, 0)] * 7
    assert played(rows, "progressive", hosts="ab", window=1) == [
        (0, "b", 50), (1, "a", 50), (2, "b", 25), (3, "b", 12.5), (4, "a", 25), (5, "a", 12.5),
        (7, "a", 25), (8, "b", 25), (9, "a", 50), (10, "b", 50), (11, "a", 100), (12, "b", 100),
    ]  # fmt: skip


def test_the_first_cap_and_the_floor_can_be_set():
    found = played(
        [(400,)] * 4 + [(0,)] * 3, "progressive", hosts="a", window=1, percent=80, floor=30
    )
    assert [percent for _, _, percent in found] == [80, 40, 30, 60, 100]


def test_a_first_reading_is_no_sample_and_a_missing_host_causes_no_action():
    assert played([(None, None, None), (900, None, 0), (900, 0, 0)]) == [(1, "a", 50)]


def test_short_samples_add_up_to_the_policys_interval_by_their_lengths():
    meter = Meter(1)
    pieces = [(0, 0.25, 400), (0.25, 1, 0), (1, 2.1, 70), (2.1, 3, 80), (3, 4, None)]
    found = [meter.add(Sample(start, end, {"power": watts})) for start, end, watts in pieces]
    watts = [one and one.values["power"] for one in found]
    assert watts == pytest.approx([None, 100, 70, 80, None])


class Rack:
    """Stands in for the run around a PowerControl."""

    def __init__(self, locked="", **more):
        self.time, self.locked, self.tried, self.renewed = 0, locked, [], []
        self.hosts, self.actions = dict.fromkeys("abc"), []
        self.control, self._unanswered = power.PowerControl(self, rule(**more)), []

    def now(self):
        return self.time

    def send(self, host, command):
        if command["op"] == "renew":
            self.renewed.append(host)
        else:
            self.tried.append((host, command["percent"]))
            self._unanswered.append((host, command["action"]))

    def sample(self, *watts, age=0):
        self.time += 1 + age
        for host, value in zip("abc", watts, strict=False):
            end = self.time - age
            self.control.on_sample(host, Sample(end - 1, end, {"power": value}))
        while self._unanswered:
            host, action = self._unanswered.pop()
            error = "locked" if host in self.locked else None
            self.control.on_capped(host, {"e": "cap", "action": action, "error": error})


def test_a_failed_cap_is_not_counted_and_the_next_host_is_tried():
    rack = Rack(locked="b", window=1)
    rack.sample(100, 300, 200)
    assert rack.tried == [("b", 50), ("c", 50)]
    rack.time += 1
    rack.control.tick()
    assert rack.renewed == ["c"]
    for _ in range(3):
        rack.sample(0, 0, 0)
    assert rack.tried[2:] == [("c", 100)]


def test_a_host_that_failed_is_tried_again_later():
    rack = Rack(locked="b")
    for _ in range(31):
        rack.sample(100, 300, 200)
    assert rack.tried == [("b", 50), ("c", 50), ("a", 50), ("b", 50)]


def test_stale_samples_cause_no_action():
    rack = Rack()
    rack.sample(900, 900, 900, age=5)
    for _ in range(5):
        rack.sample(900, 900)  # c has fallen silent
    assert rack.tried == []
    rack.sample(100, 200, 900)
    assert len(rack.tried) == 1


def test_capping_goes_on_without_a_host_that_has_left():
    rack = Rack()
    del rack.hosts["c"]
    rack.control.tick()
    rack.sample(100, 300)
    assert rack.tried == [("b", 50)]
