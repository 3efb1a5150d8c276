import ast
import io
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetprof.agent.stacks import fold
from fleetprof.formats.folded import read_folded
from fleetprof.formats.stacks import read_stacks
from fleetprof.model.profiles import Frame, StackTable
from tests.synthetic import frames_of, names_of


def sample(*frames, comm="app", time=1.0, period=1000, event="cpu-clock"):
    """Frames are leaf first, each a symbol or `symbol (binary)`."""
    lines = [f"{comm} 41/42 [001] {time:.6f}: {period} {event}: "]
    for frame in frames:
        lines.append(f"\t    4005d0 {frame}" + ("" if frame.endswith(")") else "+0x1f (/bin/app)"))
    return "\n".join(lines) + "\n\n"


def folded(folder, text, edges=(), limit=1 << 26):
    fold.fold_to_files(io.BytesIO(text.encode()), str(folder / "perf"), edges, limit)
    return read_stacks(folder / "perf", StackTable())


def weights(reading, event=0):
    summed = Counter()
    profile = reading.profiles[event]
    for name, weight in zip(names_of(profile), profile.weight, strict=True):
        summed[name] += weight
    return summed


@pytest.mark.parametrize(
    ("frame", "name"),
    [
        ("ns::f(int, char const*) const+0x4 (/opt/a (1)/lib.so)", "ns::f"),
        (
            "(anonymous namespace)::g<void (*)(int)>(int) (/a)",
            "(anonymous namespace)::g<void (*)(int)>",
        ),
        ("Grid::operator()(int) (/a)", "Grid::operator()"),
        ("Ptr::operator->() (/a)", "Ptr::operator->"),
        ("net/http.(*conn).serve (/a)", "net/http.(*conn).serve"),
        ("Lorg/a/B;::run (/tmp/perf-9.map)", "org/a/B:::run"),
        ("outer->inner (/tmp/perf-9.map)", "outer;inner_[i]"),
        ("[unknown] (/usr/lib/libz.so.1)", "[libz.so.1]"),
        ("[unknown] ([unknown])", "[unknown]"),
        ("helper+0x2 (inlined)", "helper"),
        ("_$LT$T$u20$as$u20$a..B$GT$::f::h0123456789abcdef (/a)", "<T as a::B>::f"),
    ],
)
def test_frames_lose_offsets_and_arguments(tmp_path, frame, name):
    assert weights(folded(tmp_path, sample(frame, "main") * 2)) == {f"app;main;{name}": 2000}


@pytest.mark.parametrize("comm", ["GC Thread 7", "a: b", "12 34", "#1 worker", "x;y", "wörker"])
def test_odd_thread_names(tmp_path, comm):
    name = comm.replace(" ", "_").replace(";", ":")
    assert weights(folded(tmp_path, sample("main", comm=comm) * 3)) == {f"{name};main": 3000}


def test_samples_without_call_chains(tmp_path):
    text = "         my app  7  1.500000:  10 cycles:u:  4005d0 work+0x1 (/bin/app)\n"
    assert weights(folded(tmp_path, text * 2)) == {"my_app;work": 20}
    for extra in ("", "  work.c:12\n"):
        other = text.replace("cycles", "faults").replace("work", "touch")
        reading = folded(tmp_path, (text + extra + other) * 5000)
        assert weights(reading) == {"my_app;work": 50_000}
        assert not any("unreadable" in note for note in reading.notes)


def test_each_event_is_a_profile_and_both_kinds_of_core_are_one(tmp_path):
    events = ["cpu_core/cycles/P", "page-faults", "cpu_atom/cycles/P"]
    reading = folded(tmp_path, "".join(sample("main", event=event) for event in events))
    assert weights(reading) == {"app;main": 2000}
    assert weights(reading, 1) == {"app;main": 1000}
    described = [(one.event, one.kind, one.unit) for one in reading.profiles]
    assert described == [("cycles", "cpu", "cycles"), ("page-faults", "other", "count")]
    assert (tmp_path / "perf.folded").read_text() == "app;main 2\n"
    assert reading.profiles[0].seconds_per_weight is None


def test_kernel_frames_binaries_and_seconds(tmp_path):
    stacks = folded(tmp_path, sample("schedule ([kernel.kallsyms])", "main")).profiles[0]
    kernel = {frame.function for frame in stacks.table.frames if frame.kernel}
    assert (kernel, frames_of(stacks)["main"].module) == ({"schedule"}, "app")
    assert stacks.seconds_per_weight == 1e-9


def test_samples_beyond_the_most_events_are_counted(tmp_path):
    reading = folded(tmp_path, "".join(sample("main", event=f"e{n}") for n in range(65)))
    assert len(reading.profiles) == 64 and "1 sample of further events" in reading.notes[0]


def leaves(profile):
    return [profile.table.frames[leaf] for leaf in profile.table.leaf[profile.stack]]


def test_equal_names_in_two_binaries_are_two_frames_and_one_folded_line(tmp_path):
    (tmp_path / "perf.buildids").write_text("aaaaaaaa /a/lib.so\nbbbbbbbb /b/lib.so\n")
    text = sample("init (/a/lib.so)") + sample("init (/b/lib.so)") + sample("init (/c/z.so)")
    assert leaves(folded(tmp_path, text).profiles[0]) == [
        Frame("init", "lib.so", "aaaaaaaa"),
        Frame("init", "lib.so", "bbbbbbbb"),
        Frame("init", "z.so"),
    ]
    assert (tmp_path / "perf.folded").read_text() == "app;init 3\n"


def test_source_lines_are_kept(tmp_path):
    places = ["work.c:12", "work.c:14", "work.c:12", "??:0", "app[4005d0]"]
    text = "".join(sample("work", "main").replace(")\n", f")\n  {at}\n", 1) for at in places)
    reading = folded(tmp_path, text)
    found = [(frame.file, frame.line) for frame in leaves(reading.profiles[0])]
    assert (found, reading.notes) == ([("work.c", 12), ("work.c", 14), (None, None)], [])
    assert weights(reading) == {"app;main;work": 5000}


def test_no_bucket_straddles_a_windows_edge(tmp_path):
    text = "".join(sample("main", time=1.001 + n / 1000) for n in range(8))
    stacks = folded(tmp_path, text, edges=[1.0035]).profiles[0]
    assert (list(stacks.time), list(stacks.samples)) == ([1.001, 1.004], [3, 5])


def test_unreadable_lines_lost_samples_and_cuts_are_reported(tmp_path):
    lost = "app 42 1.000000: PERF_RECORD_LOST lost 3\n"
    reading = folded(tmp_path, sample("main") + "noise\n" + lost + sample("main")[:-12])
    assert (reading.status, weights(reading)) == ("damaged", {"app;main": 1000})
    for text, note in zip(("cut short", "1 unreadable", "lost 3"), reading.notes, strict=True):
        assert text in note


def test_no_samples_is_empty(tmp_path):
    assert folded(tmp_path, "# only a header\n").status == "empty"


def test_a_damaged_table_falls_back_to_the_folded_text(tmp_path):
    folded(tmp_path, sample("main") * 4)
    table = tmp_path / "perf.stacks"
    table.write_bytes(table.read_bytes()[:-9])
    reading = read_stacks(tmp_path / "perf", StackTable(), frequency=100)
    assert (reading.status, weights(reading)) == ("damaged", {"app;main": 4})


@pytest.mark.parametrize(
    ("frames", "remedy"),
    [
        (["_PyEval_EvalFrameDefault (/usr/bin/python3.11)", "main"], "py-spy"),
        (["[unknown] (/tmp/perf-9.map)", "main (/usr/bin/node)"], "runtime: node"),
        (["[unknown] (/bin/app)", "main"], "debug symbols"),
        (["work"], "dwarf"),
    ],
)
def test_a_poor_profile_names_its_remedy(tmp_path, frames, remedy):
    (note,) = folded(tmp_path, sample(*frames) * 30).notes
    assert remedy in note


SAMPLES = st.lists(
    st.tuples(
        st.lists(st.text("abcXYZ_:<>*é;() ", max_size=12).map("f{}x".format), max_size=6),
        st.sampled_from(["app", "pool 1", "k/0:1"]),
        st.floats(0, 5000),
        st.integers(1, 10**10),
    ),
    min_size=1,
    max_size=60,
)


@settings(deadline=None, max_examples=60)
@given(
    SAMPLES,
    st.sampled_from([4096, 1 << 26]),
    st.sampled_from([1024, 1 << 18]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_folding_conserves_weight_and_samples(tmp_path_factory, samples, limit, chunk, newline):
    folder = tmp_path_factory.getbasetemp()
    text = "".join(sample(*fs, comm=comm, time=t, period=n) for fs, comm, t, n in samples)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fold, "CHUNK_BYTES", chunk)
        stacks = folded(folder, text.replace("\n", newline) + "\n", [2500], limit).profiles[0]
    assert sum(stacks.weight) == sum(period for *_, period in samples)
    assert sum(stacks.samples) == len(samples)
    assert sum(read_folded(folder / "perf.folded", StackTable()).profiles[0].weight) == len(samples)


def test_the_size_limit_costs_callers_and_not_samples(tmp_path):
    text = "".join(sample("leaf", f"caller_{n}", "main") for n in range(5000))
    reading = folded(tmp_path, text, limit=50_000)
    assert sum(reading.profiles[0].samples) == 5000
    assert "lost their callers" in reading.notes[0]
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 50_000


class Unannotated(ast.NodeTransformer):
    def visit_ImportFrom(self, node):
        return None if node.module == "__future__" else node

    def visit_AnnAssign(self, node):
        return node.value and ast.copy_location(ast.Assign([node.target], node.value), node)

    def generic_visit(self, node):
        for field in {"annotation", "returns"} & set(node._fields):
            setattr(node, field, None)
        return super().generic_visit(node)


def test_python_36_folds_to_the_same_bytes(tmp_path, python36):
    (tmp_path / "agent").mkdir()
    for source in Path(fold.__file__).parent.glob("*.py"):
        tree = Unannotated().visit(ast.parse(source.read_text()))
        (tmp_path / "agent" / source.name).write_text(ast.unparse(tree))
    text = (
        sample("wörk(int) (/a)", "main") * 3 + sample("[unknown] ([unknown])", time=2) + "noise\n"
    )
    program = (
        "import sys, agent.fold; agent.fold.fold_to_files(sys.stdin.buffer, 'old', [], 1 << 26)"
    )
    subprocess.run([python36, "-S", "-c", program], input=text.encode(), cwd=tmp_path, check=True)
    assert weights(folded(tmp_path, text)) == {"app;main;wörk": 3000, "app;[unknown]": 1000}
    for suffix in (".stacks", ".folded"):
        assert (tmp_path / f"old{suffix}").read_bytes() == (tmp_path / f"perf{suffix}").read_bytes()


def test_real_perf_script(tmp_path, need):
    perf, data = need("root", "perf"), tmp_path / "perf.data"
    busy = ["sh", "-c", "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done"]
    options = ["-q", "-g", "-N", "--no-bpf-event", "-e", "cpu-clock", "-c", "1000000"]
    subprocess.run([perf, "record", *options, "-o", data, *busy], check=True)

    def script(*flags):
        return subprocess.check_output([perf, "script", "-i", data, *flags], text=True)

    listed = subprocess.check_output([perf, "buildid-list", "-i", data], text=True)
    (tmp_path / "perf.buildids").write_text(listed)
    frames = folded(tmp_path, script()).profiles[0].table.frames
    shell = Path("/bin/sh").resolve()
    (build_id,) = {frame.build_id for frame in frames if frame.module == shell.name}
    assert f"{build_id} {shell}" in listed

    periods = list(map(int, script("-F", "period").split()))
    for flags in ([], ["--header"], ["-G"], ["-F", "comm,pid,tid,time,period,event,ip,sym,dso"]):
        reading = folded(tmp_path, script(*flags))
        assert (sum(reading.profiles[0].samples), sum(reading.profiles[0].weight)) == (
            len(periods),
            sum(periods),
        )
        assert not any("unreadable" in note for note in reading.notes)
