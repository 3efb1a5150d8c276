import csv
import json
import math
import re
import subprocess
from collections import Counter

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from fleetprof.errors import UsageError
from fleetprof.exports import export, select
from fleetprof.model.profiles import Frame
from fleetprof.model.readings import Reading, Scalar, Series
from fleetprof.model.run import Capture, Execution, Window
from tests.lined import lined_run
from tests.synthetic import START, names_of, profile_from, profile_in, synthetic_run, unit_of

FLUX = "solver;main;step;compute_flux"


@pytest.fixture
def run(tmp_path):
    run = synthetic_run(2, seconds=1, slow={"node2": {"compute_flux": 2}})
    run.folder = tmp_path / "run"
    run.windows.append(Window("q", "q", START + 0.25, START + 0.55, {"db": "tpch"}))
    return run


def exported(run, format, name="out", **only):
    path = run.folder.parent / name
    assert export(select(run, **only), format, path) == []
    return path


def recorded(run, *hosts, column="weight", span=(0, float("inf"))):
    summed = Counter()
    for host in hosts:
        stacks = profile_in(run, host)
        for name, time, amount in zip(
            names_of(stacks), stacks.time, getattr(stacks, column), strict=True
        ):
            if span[0] <= time < span[1]:
                summed[name] += amount
    return summed


def folded(path):
    lines = [line.rsplit(" ", 1) for line in path.read_text().splitlines()]
    return {stack: int(weight) for stack, weight in lines}


def replace_stacks(run, host, weights, event, seconds):
    unit_of(run, host).captures[0].reading.profiles = [
        profile_from(run.stacks, weights, event, seconds)
    ]


def test_folded_has_the_recorded_weights(run):
    assert folded(exported(run, "folded")) == recorded(run, "node1", "node2")
    assert folded(exported(run, "folded", host="node2")) == recorded(run, "node2")
    within = recorded(run, "node1", "node2", span=run.windows[0].span("node1"))
    assert folded(exported(run, "folded", window="q")) == within


def test_different_profilers_are_added_in_nanoseconds(run):
    replace_stacks(run, "node1", {"py;f": 3}, "samples", 0.01)
    assert folded(exported(run, "folded")) == {"py;f": 30_000_000, **recorded(run, "node2")}


def test_what_cannot_be_added_is_left_out_and_named(run, tmp_path):
    replace_stacks(run, "node1", {"a;b": 3}, "page-faults", None)
    (note,) = export(select(run), "folded", tmp_path / "out")
    assert note.startswith("node1: a profile of page-faults")
    assert folded(tmp_path / "out") == recorded(run, "node2")


def test_warm_ups_are_left_out(tmp_path):
    run = synthetic_run(1, rounds=1, warmups=1, seconds=0.1)
    run.folder = tmp_path / "run"
    measured = run.executions[1].captures[0].reading.profiles[0]
    assert sum(folded(exported(run, "folded")).values()) == sum(measured.weight)


def test_pprof_reads_times_samples_labels_and_odd_names(run, need):
    odd = 'Grid<float, "é">::operator()'
    stacks = profile_in(run, "node2")
    rows = zip(names_of(stacks), stacks.weight, strict=True)
    columns = {
        "times": stacks.time,
        "samples": stacks.samples,
        "frames": {"compute_flux": Frame(odd)},
    }
    renamed = profile_from(run.stacks, rows, "cpu-clock", 1e-9, **columns)
    unit_of(run, "node2").captures[0].reading.profiles = [renamed]
    path = exported(run, "pprof", "cpu.pb.gz")

    def top(*flags):
        command = [need("go"), "tool", "pprof", "-top", *flags, path]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
        rows = re.findall(r"^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)\S* +\S+% +(.*)", result.stdout, re.M)
        return {name: (int(own), int(whole)) for own, whole, name in rows}

    both = recorded(run, "node1", "node2")
    times = top("-unit=ns")
    assert (times["compute_flux"][0], times["main"]) == (both[FLUX], (0, both.total()))
    samples = top("-sample_index=samples", "-tagfocus=host=node2")
    assert samples[odd][0] == recorded(run, "node2", column="samples").most_common(1)[0][1]
    assert "compute_flux" not in samples


def test_pprof_has_lines_and_inlined_frames_and_one_function_for_them(tmp_path, need):
    path = exported(lined_run(tmp_path / "run"), "pprof", "cpu.pb.gz", host="a")
    (tmp_path / "solver.c").write_text("".join(f"text {n}\n" for n in range(1, 60)))

    def pprof(*flags):
        command = [need("go"), "tool", "pprof", "-unit=s", *flags, path]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def top(*flags):
        rows = re.findall(
            r"^ *(\d+)s? +\S+% +\S+% +(\d+)s +\S+% +(.*)", pprof("-top", *flags), re.M
        )
        return {name: (int(own), int(whole)) for own, whole, name in rows}

    assert top() == {
        "app": (0, 21),
        "main": (0, 21),
        "flux": (10, 20),
        "dot (partial-inline)": (5, 5),
        "memcpy": (6, 6),
    }
    lines = top("-lines")
    assert (lines["flux src/solver.c:21"], lines["flux src/solver.c:23"]) == ((7, 7), (2, 6))
    assert lines["dot src/vec.h:5 (partial-inline)"] == (5, 5)
    assert re.search(
        r"7s +7s +21:text 21", pprof("-list=flux", f"-source_path={tmp_path}", "-trim_path=src")
    )
    inlined = r"dot src/vec.h:5\S* .*\n +flux src/solver.c:23"
    assert re.search(inlined, pprof("-raw").partition("Locations")[2])


def test_no_other_format_splits_a_function_by_its_lines(tmp_path):
    run = lined_run(tmp_path / "run")
    seconds = {"app;main;flux": 10, "app;main;flux;dot": 4, "app;main;flux;memcpy": 6}
    seconds["app;main;dot"] = 1
    path = exported(run, "folded", host="a")
    assert (folded(path), len(path.read_text().splitlines())) == (seconds, 4)
    document = json.loads(exported(run, "speedscope", host="a").read_text())
    frames, [profile] = document["shared"]["frames"], document["profiles"]
    stacks = [";".join(frames[one]["name"] for one in ids) for ids in profile["samples"]]
    assert sorted(zip(stacks, profile["weights"], strict=True)) == sorted(
        (stack, own * 1e9) for stack, own in seconds.items()
    )
    assert len(frames) == 5
    assert {"name": "flux", "file": "src/solver.c"} in frames


def trace_of(path):
    """Events by (host, track), through Perfetto's own schema."""
    trace = Trace.FromString(path.read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size
    described, events = {}, {}
    for packet in trace.packet:
        assert packet.trusted_packet_sequence_id
        if packet.HasField("track_descriptor"):
            described[packet.track_descriptor.uuid] = packet.track_descriptor
            continue
        track = described[packet.track_event.track_uuid]
        assert track.HasField("counter") == (packet.track_event.type == TrackEvent.TYPE_COUNTER)
        key = (described[track.parent_uuid].process.process_name, track.name)
        events.setdefault(key, []).append((packet.timestamp / 1e9, packet.track_event))
    return events


def test_perfetto_has_phases_apps_windows_and_counters_for_each_host(run):
    power = Series("power", "W", "gauge", [START + 1, START + 2, START + 3], [50, None, 70], START)
    unit_of(run, "node2", None).captures.append(Capture("rapl", Reading(series=[power])))
    events = trace_of(exported(run, "perfetto"))
    for host in run.hosts:
        phases = [event.name for _, event in events[host, "phases"] if event.name]
        assert phases == ["check", "stage", "measure", "collect"]
        (begins, begin), (ends, end) = events[host, "solver"]
        assert (begin.type, end.type) == (TrackEvent.TYPE_SLICE_BEGIN, TrackEvent.TYPE_SLICE_END)
        assert ends - begins == pytest.approx(unit_of(run, host).seconds, abs=1e-5)
        assert events[host, "windows"][0][1].debug_annotations[0].string_value == "tpch"
    steps = [(time, event.double_counter_value) for time, event in events["node2", "power"]]
    # A viewer holds each value until the next, so a gap and the end each need an event.
    known = [(time, None if math.isnan(value) else value) for time, value in steps]
    assert known == [(0.6, 50), (1.6, None), (2.6, 70), (3.6, None)]


def test_tasks_that_overlap_get_tracks_of_their_own(run):
    for n, (start, end) in enumerate([(0, 2), (1, 3), (2, 4)]):
        unit = Execution(
            "node1", "pool", run.folder, start=START + start, end=START + end, task=str(n)
        )
        run.executions.append(unit)
    events = trace_of(exported(run, "perfetto", host="node1"))
    assert [event.name for _, event in events["node1", "pool"]] == ["pool 0", "", "pool 2", ""]
    assert [event.name for _, event in events["node1", "pool 2"]] == ["pool 1", ""]
    assert {host for host, _ in events} == {"node1"}


def test_a_json_name_gives_chromes_trace_events(run):
    events = json.loads(exported(run, "perfetto", "t.json", window="q").read_text())["traceEvents"]
    hosts = {one["pid"]: one["args"]["name"] for one in events if one["name"] == "process_name"}
    slices = {(hosts[one["pid"]], one["name"]): one["dur"] for one in events if one["ph"] == "X"}
    assert slices["node2", "solver"] == slices["node1", "q"] == 300_000
    assert {hosts[one["pid"]] for one in events if one["name"] == "cpu.busy"} == set(run.hosts)


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_csv_keeps_text_from_being_a_formula_and_numbers_as_numbers(run):
    names = ["=1+1", "+a", "-a", "@a", "\t=a", " =a"]
    scalars = [Scalar(name, -2.5, "") for name in names] + [Scalar('a,"b"\n', None, "")]
    unit_of(run, "node1").captures.append(Capture("own", Reading(scalars=scalars)))
    replace_stacks(run, "node1", {"=cmd;@f": 1}, "samples", None)
    rows = read_csv(exported(run, "csv", "all.csv", host="node1"))
    assert {row["metric"]: row["value"] for row in rows if row["collector"] == "own"} == {
        **{f"'{name}": "-2.5" for name in names},
        'a,"b"\n': "",
    }
    stacks = [(row["stack"], row["function"]) for row in rows if row["table"] == "stacks"]
    assert (stacks, {row["host"] for row in rows} - {""}) == ([("'=cmd;@f", "'@f")], {"node1"})


def test_csv_to_a_folder_is_a_file_for_each_table(run):
    folder = exported(run, "csv", "tables", window="q")
    tables = {"series", "stacks", "waits", "scalars", "events", "windows"}
    assert {path.stem for path in folder.iterdir()} == tables
    (window,) = read_csv(folder / "windows.csv")
    assert (window["window"], json.loads(window["labels"])) == ("q", {"db": "tpch"})
    assert {row["window"] for row in read_csv(folder / "series.csv")} == {"q"}


def test_refusals_name_the_cause(run, tmp_path):
    with pytest.raises(UsageError, match=r'no host "node3"\. It has node1, node2'):
        select(run, host="node3")
    with pytest.raises(UsageError, match="cannot be written"):
        export(select(run), "pprof", tmp_path)
    with pytest.raises(UsageError, match="has no call stacks"):
        export(select(synthetic_run(1, profiled=False)), "speedscope", tmp_path / "out")
    assert not (tmp_path / "out").exists()
