import json
import struct
from binascii import crc32

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetprof.agent.stacks.table import Table, packed
from fleetprof.formats import stacks as reader
from fleetprof.formats.folded import folded, read_folded
from fleetprof.model.profiles import Frame, Profile, StackTable
from tests.synthetic import moved_to, names_of

FRAMES = st.sampled_from(["app", "main", "f", "g", "wörk", "a b"])
STACKS = st.lists(st.lists(FRAMES, min_size=1, max_size=9).map(tuple), min_size=1, unique=True)
FACTS = {"frequency": None, "has_times": True, "lost": 0, "unreadable": 0, "truncated": 0}
FACTS |= {"cut_short": False, "unfinished": None}


def write_v1(stem, stacks):
    """Each host numbered the frames in the order that it met them."""
    frames = list(dict.fromkeys(frame for stack in stacks for frame in stack))
    text = "".join("".join(chr(frames.index(f) + 1) for f in s[::-1]) + "\0" for s in stacks)
    header = FACTS | {"event": "cpu-clock", "has_periods": True, "other_events": {}}
    header |= {"frames": [[name, "", 0] for name in frames], "buckets": 1, "rows": len(stacks)}
    ones = [1] * len(stacks)
    columns = struct.pack(
        "<dI{0}I{0}I{0}d".format(len(ones)), 0, len(ones), *range(len(ones)), *ones, *ones
    )
    data = b"fleetprof-stacks 1\n%s\n%s%s" % (json.dumps(header).encode(), text.encode(), columns)
    stem.with_suffix(".stacks").write_bytes(data + crc32(data).to_bytes(4, "little"))


def write_v2(stem, stacks):
    table = Table([], 1 << 30)
    ids = [table.add_stack(packed(0) + b"".join(map(table.frame, stack))) for stack in stacks]
    table.add(0, dict.fromkeys(ids, 1))
    events = {"events": [{"name": "cpu-clock", "has_periods": True}], "dropped_events": {}}
    table.write_stacks(str(stem), FACTS | events)


def read(folder, stacks, table, write=write_v2):
    write(folder / "perf", stacks)
    (profile,) = reader.read_stacks(folder / "perf", table=table).profiles
    return profile


@settings(deadline=None)
@given(st.lists(st.tuples(STACKS, st.sampled_from([write_v1, write_v2])), max_size=5))
def test_a_stack_has_one_id_in_all_files(tmp_path_factory, files):
    table, ids = StackTable(), {}
    for stacks, write in files:
        profile = read(tmp_path_factory.getbasetemp(), stacks, table, write)
        assert names_of(profile) == [";".join(stack) for stack in stacks]
        for stack, id in zip(stacks, profile.stack.tolist(), strict=True):
            assert ids.setdefault(stack, id) == id
    assert all(table.frames[table.root[id]].function == stack[0] for stack, id in ids.items())
    callers = {stack[:depth] for stack in ids for depth in range(len(stack) + 1)}
    assert len(table) == len(callers | {()})


def test_many_stacks_keep_their_ids_in_another_order(tmp_path):
    stacks, table = [("app", f"f{n % 90}", *["g"] * (n // 90)) for n in range(9000)], StackTable()
    first, second = read(tmp_path, stacks, table), read(tmp_path, stacks[::-1], table)
    assert first.stack.tolist() == second.stack.tolist()[::-1]
    assert len(set(first.stack.tolist())) == 9000


def test_profiles_from_other_formats_share_the_ids(tmp_path):
    table = StackTable()
    (tmp_path / "text").write_text("app;g 1\napp;f 2\n")
    (text,) = read_folded(tmp_path / "text", table=table).profiles
    coded = read(tmp_path, [("app", "f"), ("app", "h")], table)
    assert (names_of(text), names_of(coded)) == (["app;g", "app;f"], ["app;f", "app;h"])
    assert text.stack[1] == coded.stack[0]


@pytest.mark.parametrize("write", [write_v1, write_v2])
def test_stacks_that_would_fill_the_memory_are_refused(tmp_path, monkeypatch, write):
    monkeypatch.setattr(reader, "MOST_TEXT_BYTES", 5000)
    write(tmp_path / "perf", [["x" * 100] * 100])
    assert reader.read_stacks(tmp_path / "perf", StackTable()).status == "damaged"
    write(tmp_path / "perf", [["x" * 100, *"y" * 99]])
    assert reader.read_stacks(tmp_path / "perf", StackTable()).status == "ok"


@given(STACKS)
def test_an_outline_and_a_copy_hold_the_same_stacks(stacks):
    profile = Profile.of(StackTable(), stacks, [1] * len(stacks), kind="cpu", unit="seconds")
    frames, depths, positions = profile.table.outline()
    again = StackTable()
    ids = again.add_outline(again.add_frames(profile.table.frames)[frames], depths)
    assert list(folded(again, ids[positions[profile.stack]])) == names_of(profile)
    assert names_of(moved_to(profile, again)) == list(map(";".join, stacks))
    assert len(again) == len(profile.table)


def test_a_semicolon_in_a_name_splits_nothing():
    profile = Profile.of(StackTable(), [["app", Frame("a;b")]], [1], kind="cpu", unit="seconds")
    assert [len(path) for path in profile.table.paths(profile.stack)] == [2]
    assert names_of(profile) == ["app;a:b"]


def test_rows_are_put_in_order_of_time():
    stacks = [["late"], ["early"]]
    profile = Profile.of(StackTable(), stacks, [1, 2], kind="wall", unit="seconds", times=[9, 3])
    assert (names_of(profile.within((0, 5))), profile.weight.tolist()) == (["early"], [2, 1])


@pytest.mark.parametrize(
    ("stack", "weights", "kind"),
    [
        ("a;b", [1], "cpu"),
        ([], [1], "cpu"),
        (["a"], [], "cpu"),
        (["a"], [np.nan], "cpu"),
        (["a"], [1], "gpu"),
    ],
)
def test_a_profile_that_makes_no_sense_is_refused(stack, weights, kind):
    with pytest.raises(ValueError):
        Profile.of(StackTable(), [stack], weights, kind=kind, unit="seconds")
