"""Addresses cost a profile no callers, and mean the same whichever way perf prints them."""

import os
import random

import pytest

from fleetprof.agent.stacks.mapped import MappedFiles
from fleetprof.agent.stacks.table import SAMPLE_BITS, Table, frame_of, packed
from fleetprof.formats.folded import folded
from fleetprof.formats.stacks import read_stacks
from fleetprof.model.names import Described, Names, Place
from fleetprof.model.profiles import StackTable

FACTS = {
    **{"events": [{"name": "cpu-clock", "has_periods": True}], "dropped_events": {}},
    **{"raw_symbols": True, "has_times": True, "unreadable": 0, "lost": 0},
    **dict.fromkeys(("frequency", "cut_short", "unfinished")),
}


def by_address(start, step):
    return frame_of(f"a+{start:#x}", "/a", build_id="ab", offset=start, address=start + step)


def by_line(start, step):
    return frame_of(f"f{start >> 8}", "/a", file="a.go", line=step + 1, build_id="ab")


@pytest.mark.parametrize("site", [by_address, by_line])
@pytest.mark.parametrize(("limit", "is_coarse"), [(1 << 30, False), (60_000, True)])
def test_a_table_that_fills_up_gives_up_lines_first(tmp_path, site, limit, is_coarse):
    rng, table, starts = random.Random(1), Table((), limit), (0x100, 0x200, 0x300)
    for _ in range(3000):
        sites = (site(start, rng.randrange(50)) for start in starts)
        stack = packed(0) + table.frame("a") + b"".join(map(table.id_of, sites))
        table.add(1.0, {table.number(stack): 1000 << SAMPLE_BITS | 1})
    table.write_stacks(stem := str(tmp_path / "p"), FACTS)
    assert os.path.getsize(stem + ".stacks") < limit
    chains = {at + n: (Place(f"f{at >> 8}", "a.c", n + 1),) for at in starts for n in range(50)}
    names = Names({"ab": Described(chains)})
    reading = read_stacks(stem, StackTable(), names=names)
    (profile,) = reading.profiles
    assert set(folded(profile.table, profile.stack)) == {"a;f1;f2;f3"}
    assert profile.sample_count == 3000
    lines = {profile.table.frames[leaf].line for leaf in profile.table.leaf[profile.stack]}
    assert lines - {None} == set(range(1, 51))
    assert any("lines" in note for note in reading.notes) == is_coarse


@pytest.mark.parametrize("prints_offsets", [True, False])
def test_what_perf_prints_becomes_an_address_in_the_binary(prints_offsets):
    mapped, path = MappedFiles(), os.path.realpath("/bin/sh")
    line = " PERF_RECORD_MMAP2 1/1: [{:#x}(0x1000) @ 0x1000 08:01 {} 0]: r-xp {}"
    for start in (0x7F0000000000, 0x1800):
        mapped.note(line.format(start, os.stat(path).st_ino, path).encode())
    file = mapped.at(path)
    clear, doubtful = (0x1010, 0x1900) if prints_offsets else (0x7F0000000010, 0x1900)
    assert mapped.address(file, doubtful) is None
    assert mapped.address(file, clear) == file.elf.address_of(0x1010)
    assert mapped.address(file, doubtful) == file.elf.address_of(
        0x1900 if prints_offsets else 0x1100
    )
    assert mapped.address(file, 0x99999) is None
