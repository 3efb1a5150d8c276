"""Go's tables, against what its runtime says of them, and when they are damaged."""

import os
import re
import struct
import subprocess

import pytest

from fleetprof.agent.profiler.binaries import MALFORMED
from fleetprof.agent.unwind.elf import Elf, Section
from fleetprof.agent.unwind.go_module import find_module
from fleetprof.agent.unwind.go_table import GoTable
from tests import go
from tests.agent.sampler.binaries import EXTREMES, SCALE, pinned, sites_at, sites_of
from tests.agent.sampler.test_bad_binaries import random_walk, space_of

pytestmark = pytest.mark.usefixtures("no_leaks")


@pytest.fixture(params=go.TOOLCHAINS)
def tricky(request, need):
    return go.tricky(need("gcc", go.TOOLCHAINS[request.param]))


def elf_of(data):
    return Elf(lambda at, size: bytes(data[at : at + size]))


def place_of_module(data):
    """Where `runtime.moduledata` lies in the file."""
    elf = elf_of(data)
    section = elf.section(b".go.module") or elf.section(b".noptrdata")
    names = elf.address_of(find_module(elf).names.offset)
    return section, data.index(struct.pack("<Q", names), section.offset) - 8


def test_names_and_lines_are_those_of_the_runtime(tricky):
    printed = subprocess.run([tricky], env={"ADDRESSES": ""}, capture_output=True, text=True)
    rows = [line.split(" ", 4) for line in printed.stderr.splitlines()]
    # Padding has no line, and the runtime gives no name to the first in its table.
    rows = [row for row in rows if int(row[2]) > 0 and row[4]]
    sites = sites_at(tricky, [int(row[0]) for row in rows])
    assert len(rows) > 3000 and sum(bool(site.inlined) for site in sites) > 500
    for (_, entry, line, file, name), site in zip(rows, sites, strict=True):
        frames = [one for one in (site.frame, *site.inlined) if one[0] != "[unknown]"]
        innermost = frames[-1]
        assert (innermost[0], *innermost[3:5]) == (name.replace(";", ":"), file, int(line))
        assert (frames[0][6], site.address) == (int(entry), None)
        assert [one[7] for one in frames] == [False] + [True] * (len(frames) - 1)


def test_a_caller_is_at_the_line_of_its_inlined_call(tricky):
    elf = elf_of(tricky.read_bytes())
    table = GoTable(elf, find_module(elf))
    function = table.find(table.module.first)
    while function.name != "main.leaf":
        function = table.find(function.end)
    places = [("leaf", "func leaf"), ("outer", "func outer"), ("inner", "the hot loop")]
    calls = [(f"main.{name}", str(go.TRICKY), go.line_of(mark)) for name, mark in places]
    assert calls in map(function.calls, range(function.start, function.end))


def test_only_what_is_asked_for_is_read(tricky, reads):
    elf = elf_of(tricky.read_bytes())
    offset = elf.offset_of(find_module(elf).first)
    reads.calls = reads.bytes = 0
    with pinned(tricky) as (store, binary):
        assert binary.site("tricky", offset).is_go and not store.loading
    assert reads.calls < 60 and reads.bytes < 150_000


def test_pointers_that_are_only_in_relocations(tricky):
    """As lld leaves those of a PIE."""
    data = bytearray(tricky.read_bytes())
    sound, (section, at) = find_module(elf_of(data)), place_of_module(data)
    address, table = at - section.offset + section.address, bytearray()
    for number, value in enumerate(struct.unpack_from("<44Q", data, at)):
        table += struct.pack("<QQQ", address + 8 * number, 8, value)
    table = struct.pack("<QQQ", 8, 8, 8) * 999 + table + struct.pack("<QQQ", address, 1, 8)
    data[at : at + 8 * 44] = bytes(8 * 44)
    elf = elf_of(data + table)
    assert find_module(elf) is None
    elf.sections.insert(0, Section((0, 4, 0, 0, len(data), len(table), 0), b".rela.dyn"))
    found = find_module(elf)
    assert (found.text, found.data, found.count) == (sound.text, sound.data, sound.count)


@pytest.mark.parametrize("tricky", ["current"], indirect=True)
def test_the_fields_that_go_1_27_adds(tricky):
    data = bytearray(tricky.read_bytes())
    sound, (_, at) = find_module(elf_of(data)), place_of_module(data)
    types = struct.unpack_from("<Q", data, at + 8 * 37)[0]
    struct.pack_into("<6Q", data, at + 8 * 38, 999, types + 9999, 5000, 100, types, sound.data)
    assert find_module(elf_of(data)).data == sound.data


def test_damaged_tables(tricky, rng, reads, tmp_path):
    sound, app = tricky.read_bytes(), tmp_path / "app"
    elf, (_, module_at) = elf_of(sound), place_of_module(sound)
    table = GoTable(elf, find_module(elf))
    first = table.module.first
    offsets = [elf.offset_of(first + rng.randrange(300_000)) for _ in range(12)]
    app.write_bytes(sound)
    with open(app, "r+b", buffering=0) as file:
        # Damage counts only where it is read.
        places, pread = [(module_at, 8 * 44)] * 20, os.pread
        watched = Elf(lambda at, n: places.append((at, min(n, 48))) or pread(file.fileno(), n, at))
        table = GoTable(watched, find_module(watched))
        for address in map(elf.address_of, offsets):
            table.find(address).calls(address)
        for _ in range(300 * SCALE):
            spots = [at + rng.randrange(max(n, 1)) for at, n in rng.choices(places, k=6)]
            for at in spots:
                value = rng.choice([rng.getrandbits(64), *EXTREMES]).to_bytes(8, "little")
                os.pwrite(file.fileno(), value[: rng.choice([1, 1, 4, 8])], at)
            reads.calls = reads.bytes = 0
            with pinned(app) as (store, binary):
                sites = random_walk(space_of(store, binary), offsets, rng, 16, is_go=True)
                sites += sites_of(store, binary, offsets)
                assert binary.trouble in ("", MALFORMED)
            for frame in (one for site in sites for one in (site.frame, *site.inlined)):
                assert re.fullmatch("[^;]+", frame[0]) or frame[1] == "/jit"
                assert 0 < (frame[4] or 1) < 1 << 31 and 0 <= (frame[6] or 0) < 1 << 63
            assert reads.calls < 2000 and reads.bytes < 8 << 20
            for at in spots:
                os.pwrite(file.fileno(), sound[at : at + 8], at)
