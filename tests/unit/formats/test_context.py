"""Context files: damaged ones, and the causes that they give to queued time."""

import json
from collections import Counter

import pytest

from fleetprof.analysis.context_differences import context_differences
from fleetprof.formats import context_causes
from fleetprof.formats.context import read_context
from fleetprof.formats.context_causes import OWN_THREADS, with_causes
from fleetprof.model.context import Neighbour
from fleetprof.model.profiles import StackTable
from fleetprof.model.wall_time import RUNNING, Activity, Party, Stretch, Thread, WallTime
from fleetprof.store.masks import Mask, mask_run
from tests import synthetic_waits

QUEUED, SETTING = Activity("queued", "unknown"), "cpu.max of /db"
QUOTA = Activity("queued", "quota", target=SETTING)
CROWDED = Activity("queued", "contention", target=OWN_THREADS)
UNNAMED = Activity("queued", "contention")
PINNED = Activity("queued", "affinity", target="CPUs 0")
HOG = Activity("queued", "contention", holder=Party("hog", 7))


@pytest.fixture
def read(tmp_path):
    def read(*lines):
        text = "".join((one if isinstance(one, str) else json.dumps(one)) + "\n" for one in lines)
        (tmp_path / "waits.context").write_text(text)
        return read_context(tmp_path / "waits.context")

    return read


@pytest.fixture
def explained(read):
    """Seconds by activity, of threads that each follow a plan for one second, on 4 CPUs."""

    def explained(plans, cpus="0-3", uses=(), pinned=None, **look):
        placement = {"cpus": cpus, "nice": 0} | ({"pinned": pinned} if pinned else {})
        others = [{"start": 10, "end": 11, "uses": uses}]
        surveyed = read(
            {"t": 10, "host": {"cpus": 4, "addresses": []}},
            {"t": 11, "placement": placement, "neighbours": others, **look},
        )
        assert surveyed.notes == []
        found = Counter()
        for (_, activity), seconds in spent([(10, plans)], surveyed).items():
            found[activity] += seconds
        del found[RUNNING]
        return pytest.approx(dict(found))

    return explained


def spent(slices, surveyed):
    rows = [
        Stretch(start, start + 1, Thread(1, tid, "app", "app"), activity, seconds)
        for start, plans in slices
        for tid, plan in enumerate(plans)
        for activity, seconds in plan.items()
    ]
    before = WallTime.of(StackTable(), rows)
    wall, found = with_causes(before, surveyed), Counter()
    for start, place, seconds in zip(wall.start, wall.activity, wall.seconds, strict=True):
        found[start, wall.activities[place]] += seconds
    for thread in range(len(wall.threads)):
        kept = wall.seconds[wall.thread == thread].sum()
        assert kept == pytest.approx(before.seconds[before.thread == thread].sum())
    assert list(wall.start) == sorted(wall.start)
    return found


def busy(count, running):
    return [{RUNNING: running, QUEUED: 1 - running}] * count


def use(name="hog", pid=7, cpu=1.0, cpus="0-3"):
    return [pid, name, cpu, None, cpus, False]


def test_a_quota_has_the_time_for_which_it_throttled(explained):
    assert explained(busy(1, 0.2), throttled=[0.8, SETTING], uses=[use()]) == {QUOTA: 0.8}
    assert explained(busy(1, 0.2), throttled=[0.3, SETTING], uses=[use()]) == {QUOTA: 0.3, HOG: 0.5}
    # Throttled time is by CPU, and here two threads wait on each.
    assert explained(busy(8, 0.125), throttled=[3, SETTING]) == {QUOTA: 6, CROWDED: 1}


def test_threads_that_outnumber_their_cpus(explained):
    assert explained(busy(4, 0.25), cpus="0") == {PINNED: 3}
    assert explained(busy(8, 0.5), uses=[use(cpu=0.2)]) == {CROWDED: 4}
    assert explained(busy(1, 0.5), cpus="0", uses=[use()]) == {HOG: 0.5}
    # A neighbour halves their speed, and leaves their wait for each second of work as it was.
    assert explained(busy(2, 0.25), cpus="0", uses=[use()]) == {PINNED: 0.5, HOG: 1}


def test_threads_with_cpus_of_their_own_do_not_crowd_each_other(explained):
    assert explained(busy(4, 0.5), cpus="0-1", pinned=[[0, "0"], [1, "1"]]) == {UNNAMED: 2}
    pinned = [[0, "0"], [1, "0"], [2, "0-3"]]
    assert explained([*busy(2, 0.5), {RUNNING: 1}], pinned=pinned) == {PINNED: 1}


def test_the_neighbour_is_the_busiest_by_name_on_those_cpus(explained):
    uses = [use("far", 5, 1, "2-3"), use("one", 6, 0.4), use(cpu=0.3), use(pid=8, cpu=0.2)]
    assert explained(busy(1, 0.5), cpus="0-1", uses=uses) == {HOG: 0.5}


@pytest.mark.parametrize("side", [0.9, 1.1])
def test_thresholds(explained, side):
    uses = [use(cpu=context_causes.LEAST_NEIGHBOUR_CORES * side)]
    assert explained(busy(1, 0.5), uses=uses) == {HOG if side > 1 else UNNAMED: 0.5}
    part = 0.5 * context_causes.LEAST_PART * side
    wanted = {QUOTA: part, UNNAMED: 0.5 - part} if side > 1 else {UNNAMED: 0.5}
    assert explained(busy(1, 0.5), throttled=[part, SETTING]) == wanted
    read, sync = (Activity("blocked", "disk", call, "/db") for call in ("pread64", "fsync"))
    memory = {
        "hits": 9,
        "evicted": 1000,
        "refaults": int(1000 * context_causes.REFAULT_SHARE * side),
    }
    blamed = read._replace(cause="memory") if side > 1 else read
    assert explained([{read: 0.7, sync: 0.3}], memory=memory) == {blamed: 0.7, sync: 0.3}


def test_each_slice_has_its_own_cause_and_one_with_no_look_has_none(read):
    looks = [{"t": t} | ({"throttled": [0.5, SETTING]} if t > 13 else {}) for t in range(10, 17)]
    found = spent([(t, busy(1, 0.5)) for t in range(10, 18)], read(*looks))
    assert [found[t, QUOTA] for t in (10, 11, 14, 15)] == pytest.approx([0, 0, 0.5, 0.5])
    assert (found[10, UNNAMED], found[17, QUEUED]) == (0.5, 0.5)


def test_wall_time_with_nothing_queued_or_no_context_is_unchanged(read, tmp_path):
    asleep = Activity("blocked", "sleep")
    assert spent([(10, [{asleep: 1}])], read({"t": 10}, {"t": 11})) == {(10, asleep): 1}
    missing = read_context(tmp_path / "missing")
    assert spent([(10, busy(1, 0.5))], missing)[10, QUEUED] == 0.5
    assert missing.notes == []


@pytest.mark.parametrize(
    "line",
    [
        "[" * 5000,
        '{"t": NaN}',
        {"t": 9, "major_faults": 5},
        {"t": 11, "major_faults": -1},
        {"t": 11, "throttled": ["1", SETTING]},
        {"t": 11, "placement": {"cpus": "0-99999999999", "nice": 0}},
        {"t": 11, "connections": [{"local": ["a", 1], "remote": ["b", 70000]}]},
        {"t": 11, "neighbours": [{"start": 10, "end": 11, "uses": [[1, "short"]]}]},
    ],
    ids=range(8),
)
def test_a_damaged_line_is_left_out_with_a_note(read, line):
    surveyed = read({"t": 10, "major_faults": 1}, line, {"t": 12, "major_faults": 2})
    assert surveyed.notes == ["waits.context has 1 unreadable line, the first at line 2."]
    assert (surveyed.context.major_faults, len(surveyed.looks), surveyed.series) == (3, 2, [])


def test_series_are_of_the_peers_and_neighbours_that_matter(read):
    def traffic(number, **counts):
        ends = {"local": ["10.0.0.1", 0], "remote": [f"10.0.1.{number}", 80], "outgoing": True}
        return {**ends, "new": 0, "rtt": 2000, "segments_sent": 100 + number, **counts}

    rows = [traffic(0, retransmits=3), *map(traffic, range(1, 9))]
    others = [{"start": 10, "end": 11, "uses": [use(), use("cron", 8, 0.02)]}]
    surveyed = read({"t": 10}, {"t": 11, "connections": rows, "neighbours": others})
    assert {one.name: one.values for one in surveyed.series} == {
        **{f"round_trip[10.0.1.{number}:80]": [0.002] for number in (0, 8, 7, 6)},
        "retransmits[10.0.1.0:80]": [3],
        "neighbour_cpu.hog": [1.0],
    }
    assert len(surveyed.context.connections) == 9


@pytest.mark.parametrize(
    ("second", "silences"),
    [
        ({"retransmits": 2}, ((11, 13),)),
        ({}, ()),
        ({"retransmits": 2, "bytes_sent": 1}, ()),
        ({"retransmits": 2, "sending": 500_000}, ()),
        ({"retransmits": 2, "receiver_limited": 1_000_000}, ()),
    ],
    ids=["silent", "nothing sent again", "acknowledged", "with a rest", "a full receiver"],
)
def test_a_silence_is_where_nothing_that_is_sent_again_is_acknowledged(read, second, silences):
    def look(time, **counts):
        ends = {"local": ["10.0.0.1", 0], "remote": ["10.0.0.2", 80], "outgoing": True, "new": 0}
        return {"t": time, "connections": [ends | {"bytes_sent": 0, "sending": 1_000_000} | counts]}

    looks = look(11, bytes_sent=9), {"t": 11.5}, look(12, **second), {"t": 12.5}, look(13)
    (connection,) = read({"t": 10}, *looks, look(14, bytes_sent=9)).context.connections
    assert connection.silences == silences


def test_the_slice_in_which_an_app_moves_under_a_quota_is_judged_by_the_next(read):
    looks = {"t": 10}, {"t": 11, "moved": True}, {"t": 12, "throttled": [0.5, SETTING]}
    assert spent([(10, busy(1, 0.5)), (11, busy(1, 0.5))], read(*looks))[10, QUOTA] == 0.5


def test_a_secret_of_the_run_is_masked_in_tuning_and_in_targets(tmp_path):
    run = synthetic_waits.empty_run(1)
    plan = {synthetic_waits.blocked("disk", target="/data/hunter2/log"): 1}
    context = {"tuning": {"LD_LIBRARY_PATH": "/opt/hunter2"}}
    reading = (
        synthetic_waits.add(run, "node1", "db", {"db": plan}, context=context).captures[0].reading
    )
    run.folder = tmp_path
    Mask.of(["hunter2"]).write(tmp_path)
    mask_run(run)
    assert reading.context.tuning == {"LD_LIBRARY_PATH": "/opt/***"}
    assert [one.target for one in reading.wall_time.activities] == ["/data/***/log"]


def test_a_secret_of_the_run_is_masked_in_names(tmp_path):
    run, party = synthetic_waits.empty_run(1), Party("a-hunter2", 7)
    plans = {
        Thread(1, 1, "b-hunter2", "c-hunter2"): {synthetic_waits.blocked("lock", holder=party): 1}
    }
    context = {"neighbours": [Neighbour(party, 1.0, 0.0, 1.0)]}
    reading = synthetic_waits.add(run, "node1", "db", plans, context=context).captures[0].reading
    run.folder = tmp_path
    Mask.of(["hunter2"]).write(tmp_path)
    mask_run(run)
    wall = reading.wall_time
    assert wall.threads == [Thread(1, 1, "b-***", "c-***")]
    assert wall.activities[0].holder == reading.context.neighbours[0].party == Party("a-***", 7)
    assert "hunter2" not in str(run.stacks.frames)


@pytest.mark.parametrize(("kept", "is_noted"), [("012", False), ("02", True), ("01", True)])
def test_missing_lines_are_noticed(read, kept, is_noted):
    lines = [{"n": int(n), "t": 10 + int(n), "end": n == "2"} for n in kept]
    assert ["lacks some lines" in note for note in read(*lines).notes] == [True] * is_noted


@pytest.mark.parametrize(("programs", "is_told"), [(["bash"], False), (["gzip", "postgres"], True)])
def test_environments_are_compared_only_between_like_programs(read, programs, is_told):
    def execution(host, names, value):
        first = {"t": 0, "environment": {"tuning": {"GOGC": value}, "marks": {}}}
        context = read(*(first | {"t": n, "program": one} for n, one in enumerate(names))).context
        fields = {"tuning": context.tuning, "programs": context.programs}
        plans = {"db": {synthetic_waits.blocked("sleep"): 1}}
        return [synthetic_waits.add(run, host, "db", plans, context=fields)]

    run = synthetic_waits.empty_run(2)
    own, others = execution("node1", programs, "1"), execution("node2", ["postgres"], "2")
    assert context_differences(own, others) == ["GOGC is `1`, against `2`"] * is_told


def test_threads_that_work_in_bursts_crowd_the_one_cpu_that_they_may_use(explained):
    burst = {RUNNING: 0.05, Activity("queued", "unknown"): 0.15, Activity("blocked", "sleep"): 0.8}
    asleep = {Activity("blocked", "sleep"): 3.2}
    assert explained([burst] * 4, cpus="0") == {PINNED: 0.6} | asleep
    assert explained([burst] * 4) == {UNNAMED: 0.6} | asleep
