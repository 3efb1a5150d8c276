"""Slices lose nothing as they are merged, and perf's text nothing as it is sliced."""

import os
import random
import threading
from collections import Counter

import pytest

from fleetprof.agent.jit.runtime import Reader
from fleetprof.agent.stacks import merge, slices
from fleetprof.agent.stacks.slices import Slice
from fleetprof.agent.stacks.streaming import fold_to_slices
from fleetprof.agent.stacks.table import SAMPLE_BITS, packed
from fleetprof.formats.folded import folded
from fleetprof.formats.stacks import read_stacks
from fleetprof.model.profiles import StackTable

EVENTS = [{"name": "cpu-clock", "modes": "", "has_periods": True}]
EDGE = 105.0042


@pytest.fixture
def stem(tmp_path):
    (tmp_path / "p.slices").mkdir()
    return str(tmp_path / "p")


def write_slice(stem, samples, **facts):
    part = Slice()
    for time, names, period in samples:
        stack = packed(0) + b"".join(map(part.frame, names))
        part.add(time, {part.number(stack): period << SAMPLE_BITS | 1})
    part.facts = {"events": EVENTS, **facts}
    part.write(stem + ".slices")


def finished(stem, limit=1 << 30):
    merge.finish(stem, [EDGE], limit)
    assert not os.path.exists(stem + ".slices")
    return read_stacks(stem, StackTable())


def weights(profile):
    found = Counter()
    for stack, weight in zip(folded(profile.table, profile.stack), profile.weight, strict=True):
        found[stack] += weight
    return found


@pytest.mark.parametrize("limit", [1 << 30, 20_000])
def test_merging_on_the_way_keeps_every_weight_on_its_side_of_an_edge(stem, limit):
    dice, before, everything = random.Random(limit), Counter(), Counter()
    for second in range(100, 112):
        samples = [
            (second + n / 300, ["app", *dice.choices("abcde", k=5)], dice.choice([2, 8]) * 10**6)
            for n in range(300)
        ]
        for time, names, period in samples:
            everything[";".join(names)] += period
            before[";".join(names)] += period if time < EDGE else 0
        write_slice(stem, samples, lost=1)
        if second % 4 == 0:
            merge.compact(stem, [EDGE], limit, False)
            assert len(os.listdir(stem + ".slices")) <= 2
    reading = finished(stem, limit)
    (profile,) = reading.profiles
    early, said = weights(profile.within((0, EDGE))), " ".join(reading.notes)
    assert (early.total(), weights(profile).total()) == (before.total(), everything.total())
    assert "12 samples" in said
    if limit > 1 << 20:
        assert (early, weights(profile)) == (+before, everything)
    else:
        assert "lost their callers" in said
        assert os.path.getsize(stem + ".stacks") < limit


def test_a_merge_that_was_cut_short_counts_nothing_twice(stem, monkeypatch):
    for second in range(4):
        write_slice(stem, [(second, ["app", "f"], 1000)])
    monkeypatch.setattr(slices, "drop_superseded", lambda folder: None)
    merge.compact(stem, [], 1 << 20, False)
    assert finished(stem).profiles[0].sample_count == 4


def test_a_damaged_slice_costs_only_itself_and_is_named(stem):
    for second in range(3):
        write_slice(stem, [(second, ["app", "f"], 1000)])
    os.truncate(slices.current(stem + ".slices")[1], 30)
    reading = finished(stem)
    assert (reading.status, reading.profiles[0].sample_count) == ("damaged", 2)
    assert "1 slice" in reading.notes[0]


@pytest.mark.parametrize("chain", ["\n\t  1f f{n} (/a)\n\t  2f main (/a)\n", "  1f f{n} (/a)"])
def test_perf_s_text_may_be_sliced_anywhere(stem, monkeypatch, chain):
    lines = (
        f"app 7/7 {100 + n / 100:.6f}: 1000 cpu-clock: {chain.format(n=n % 3)}\n"
        for n in range(300)
    )
    text, dice, (source, sink) = "".join(lines).encode(), random.Random(1), os.pipe()
    monkeypatch.setattr(slices, "SECONDS", 0.001)
    monkeypatch.setattr("time.sleep", lambda seconds: None)

    def feed(at=0):
        while at < len(text):
            at += os.write(sink, text[at : at + dice.randint(1, 300)])
            threading.Event().wait(0.001)
        os.close(sink)

    threading.Thread(target=feed).start()
    fold_to_slices(source, Reader(stem + ".slices"))
    os.close(source)
    reading = finished(stem)
    callers = "app;main;" if "main" in chain else "app;"
    assert weights(reading.profiles[0]) == {f"{callers}f{n}": 100_000 for n in range(3)}
    assert reading.status == "ok"
