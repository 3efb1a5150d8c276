"""JIT code has the name that it had when it was sampled, and asking for that harms nobody."""

import os
import signal
import struct
import subprocess
from collections import Counter

import pytest

from fleetprof.agent.jit import history, hotspot, leftovers, map_file
from fleetprof.agent.jit.home import Home
from fleetprof.agent.jit.map_file import EVER, Tail
from fleetprof.agent.jit.names import function_of
from fleetprof.agent.stacks import merge
from fleetprof.agent.stacks.slices import Slice
from fleetprof.agent.stacks.table import SAMPLE_BITS, frame_of, packed
from tests.agent.sampler.test_maps_and_slices import mangled
from tests.agent.sampler.test_merging import EVENTS, finished, weights

MAP, RUN = "/tmp/perf-7.map", "/tmp/fleetprof-20260101-ab/work"


@pytest.fixture
def stem(tmp_path):
    (tmp_path / "p.slices").mkdir()
    return str(tmp_path / "p")


@pytest.mark.parametrize(
    ("symbol", "name", "file", "line"),
    [
        *(
            (f"{tier}f {RUN}/a/lib/m.js:7:20", "f (lib/m.js)", "lib/m.js", 7)
            for tier in ("JS:*", "JS:~", "JS:^", "JS:+", "JS:*'", "JS:o+", "LazyCompile:*")
        ),
        (f"Function:^f file://{RUN}/a@2/task-3.2/m.mjs:7", "f (m.mjs)", "m.mjs", 7),
        ("JS:*get size /srv/my app/m.js:1:2", "get size (m.js)", "/srv/my app/m.js", 1),
        ("JS:*of /srv/x/index.js:1:2", "of (x/index.js)", "/srv/x/index.js", 1),
        (
            "JS:* /s/node_modules/x/a.js:1:90",
            "(anonymous) (x/a.js:1:90)",
            "/s/node_modules/x/a.js",
            1,
        ),
        ("JS:~emit node:events:4:9", "emit (node:events)", "node:events", 4),
        ("LazyCompile:*emit events.js:4", "emit (events.js)", "events.js", 4),
        ("JS:wasm-function[3]-3-turbofan", "wasm-function[3]", None, None),
        ("long a.B$C.run(long, int[])", "a.B$C.run", None, None),
        ("a.B.<init>()", "a.B.<init>", None, None),
        ("a.B$$Lambda$14/0x0000000800c03000.run()", "a.B$$Lambda.run", None, None),
        ("a.B$$Lambda/0x00007f00c03000.run()", "a.B$$Lambda.run", None, None),
    ],
)
def test_a_function_has_one_name_in_all_tiers_and_runs(symbol, name, file, line):
    assert function_of(symbol) == (name, file, line)


@pytest.mark.parametrize(
    "symbol", ["Interpreter", "StubRoutines (2)", "py::f:/a.py", "RegExp:a.b()"]
)
def test_other_names_stay_as_they_are(symbol):
    assert function_of(symbol) is None


def write(stem, samples, changes, **news):
    """A sample is its time, and its frames: names, or addresses of JIT code."""
    part = Slice()
    for time, *frames in samples:
        ids = [
            part.frame(one) if isinstance(one, str) else part.id_of(frame_of("", MAP, address=one))
            for one in ["app", *frames]
        ]
        part.add(time, {part.number(packed(0) + b"".join(ids)): 1 << SAMPLE_BITS | 1})
    news = {"start": 1, "place": None, "has_skipped": False, "changes": changes, **news}
    part.facts = {"events": EVENTS, "jit_maps": {MAP: news}}
    part.write(stem + ".slices")


def stacks(stem):
    return weights(finished(stem).profiles[0])


@pytest.mark.parametrize("compacts", [False, True])
def test_code_that_takes_other_codes_place(stem, rng, compacts):
    """Against a table of what lay at each address."""
    memory, expected = {}, Counter()
    for second in range(100, 112):
        samples, changes = [], []
        for step in range(10):
            now, start, name = second + step / 10, 16 * rng.randrange(8), f"f{second}_{step}"
            changes.append((now - 0.01, now, "", f"{start:x} 10 JS:*{name} /a.js:1:1\n"))
            memory[start] = f"{name} (a.js)"
            for start in rng.choices(sorted(memory), k=5):
                samples.append((now + 0.05, start + rng.randrange(16)))
                expected[f"app;{memory[start]}"] += 1
        write(stem, samples, changes)
        if compacts and second % 3 == 0:
            merge.compact(stem, [], 1 << 20, False)
    assert stacks(stem) == expected


def test_between_two_snapshots_a_jvms_code_is_unnamed_rather_than_wrong(stem):
    samples = [(time, address) for time in (1, 3, 5) for address in (0x10, 0x20, 0x30, 0x40)]
    write(stem, samples, [(EVER, 2, "", "10 1 A.old()\n20 1 A.freed()\n40 1 A.same()\n")], jvm="")
    gone = "10 1 A.old()\n20 1 A.freed()\n40 1 A.same()\n"
    write(stem, [], [(2, 4, gone, "10 1 A.new()\n30 1 A.late()\n3f 9 A.same()\n")], jvm="")
    named = {"old": 1, "new": 1, "freed": 2, "late": 2, "same": 3}
    assert stacks(stem) == {"app;[perf-7.map]": 3} | {f"app;A.{k}": n for k, n in named.items()}


def test_another_process_with_the_pid_inherits_no_names(stem):
    write(stem, [(1, 0x10), (1.5, "f")], [(EVER, 0, "", "10 1 JS:*f /a.js:1\n")])
    write(stem, [(9, 0x10)], [], start=2)
    assert stacks(stem) == {"app;f (a.js)": 1, "app;f": 1, "app;[perf-7.map]": 1}


@pytest.mark.parametrize("has_callers", [False, True])
def test_without_frame_pointers_a_method_has_no_callers(stem, has_callers):
    changes = [(EVER, 2, "", "10 1 A.far()\n20 1 A.leaf()\n")]
    write(stem, [(1, "main", 0x10, 0x20, "memcpy")], changes, jvm="", has_callers=has_callers)
    callers = "main;A.far" if has_callers else "[incomplete]"
    assert stacks(stem) == {f"app;{callers};A.leaf;memcpy": 1}


def test_a_map_that_covers_everything_again_and_again_costs_its_names(stem, monkeypatch):
    monkeypatch.setattr(history, "_MOST_STEPS", 1000)
    write(
        stem, [(1, "main", n) for n in range(99)], [(EVER, 0, "", "0 ff all\nx\n-1 -1 \0\n" * 99)]
    )
    assert stacks(stem) == {"app;main;[perf-7.map]": 99}


def test_a_map_is_read_in_whole_lines_however_it_grows(tmp_path, rng, no_leaks):
    text = b"".join(b"%x 1 JS:f%d\n" % (n, n) for n in range(200))
    tail, at = Tail((str(tmp_path / "map"), [], 0)), 0
    with open(tmp_path / "map", "wb", buffering=0) as file:
        while at < len(text):
            at += file.write(text[at : at + rng.randrange(40)])
            tail.look(at)
        changes = tail.take()
        assert "".join(change[3] for change in changes) == text.decode()
        assert all(
            text[:at].endswith(new.encode(), 0, text.rfind(b"\n", 0, at) + 1)
            for _, at, _, new in changes
        )
    (tmp_path / "map").write_text("1 1 anew\n")
    tail.look(9999)
    assert [change[3] for change in tail.take()] == ["1 1 anew\n"]
    tail.close()


def test_a_huge_map_is_bounded_in_memory_and_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(map_file, "_MOST_UNTAKEN", 1 << 12)
    (path := tmp_path / "map").write_bytes(b"10 1 old\n" * 99_999 + b"20 1 newest\n")
    tail = Tail((str(path), [], 0))
    tail.look(1)
    tail.free_disk()
    text = "".join(change[3] for change in tail.take())
    assert set(text.splitlines()) == {"10 1 old", "20 1 newest"} and len(text) <= 1 << 12
    assert tail.has_skipped and path.stat().st_blocks * 512 < 1 << 15
    tail.close()


COUNTERS = {
    "sun.rt.createVmEndTime": b"\1",
    "sun.rt.jvmCapabilities": b"1100",
    "java.property.java.vm.specification.version": b"17",
    "java.rt.vmArgs": b"-Xmx1g",
}


def perf_data(counters):
    entries = []
    for name, value in counters.items():
        key, value = name.encode() + b"\0", value + b"\0\0"
        size = 20 + len(key) + len(value)
        entries.append(struct.pack("5i", size, 20, 0, 0, 20 + len(key)) + key + value)
    head = b"\xca\xfe\xc0\xc0\1\2\0\1".ljust(24, b"\0") + struct.pack("ii", 32, len(entries))
    return head + b"".join(entries)


@pytest.mark.parametrize(
    ("changed", "why"),
    [
        ({}, None),
        ({"sun.rt.createVmEndTime": b""}, "starting"),
        ({"sun.rt.jvmCapabilities": b"0100"}, "disabled"),
        ({"java.property.java.vm.specification.version": b"1.8"}, "old"),
        ({"java.rt.vmArgs": b"-Xrs"}, "unsure"),
        ({"java.rt.vmFlags": b"+ReduceSignalUsage"}, "unsure"),
    ],
)
def test_which_jvm_may_be_signalled(changed, why, rng):
    data = perf_data(COUNTERS | changed)
    assert hotspot.objection(hotspot.perf_data(data)) == why
    for _ in range(200):
        assert len(hotspot.perf_data(mangled(data, rng))) <= 10_000


@pytest.fixture
def sleeper(tmp_path):
    with subprocess.Popen(["sleep", "60"]) as child:
        home = Home(child.pid)
        home.tmp = str(tmp_path)
        yield child, home
        child.kill()


@pytest.mark.parametrize("passes_for_a_jvm", [False, True])
def test_a_process_that_would_die_of_it_is_not_signalled(sleeper, stem, passes_for_a_jvm):
    child, home = sleeper
    link = hotspot.Attachment(home)
    if passes_for_a_jvm:
        link._check = lambda: None
    with pytest.raises(hotspot.NoAnswer):
        link.start_listener(stem + ".slices")
    child.terminate()
    assert child.wait() == -signal.SIGTERM
    assert os.listdir(home.tmp) == ["p.slices"] and not os.listdir(stem + ".slices")


def test_what_we_caused_goes_after_our_death_and_nothing_else(sleeper, stem, tmp_path):
    child, home = sleeper
    log = f"isolate-0x1f-{child.pid}-v8.log"
    texts = {"v8": "1 1 JS:f\n", "python": "1 1 py::f\n", "socket": "", "trigger": "", log: "v8-"}
    kept = {log.replace("1f", "2f"): "v8-\nprofiler,begin", "isolate-0x1f-1-v8.log": ""}
    for name, text in (texts | kept).items():
        (tmp_path / name).write_text(text)
    kinds = {"v8": "v8-map", "python": "v8-map", "socket": "socket", "trigger": "trigger"}
    for name, kind in (kinds | {"": "v8-logs"}).items():
        leftovers.Leftover(stem + ".slices", home, kind, home.place(name))
    child.send_signal(signal.SIGSTOP)
    os.waitpid(child.pid, os.WUNTRACED)
    leftovers.remove_all(stem + ".slices")
    assert set(os.listdir(tmp_path)) == {"p.slices", "python", "socket", "trigger", *kept}
    child.kill()
    child.wait()
    merge.finish(stem, [], 1 << 20)
    assert set(os.listdir(tmp_path)) == {"p.stacks", "python", *kept}
