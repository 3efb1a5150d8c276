"""A cut, huge or malformed binary costs only its own names, and bounded work and memory."""

import errno
import os
import shutil
import struct
from array import array

import pytest

from fleetprof.agent.profiler import binaries
from fleetprof.agent.profiler.binaries import GONE, MALFORMED, Binaries
from fleetprof.agent.profiler.space import Mapping, Space
from fleetprof.agent.stacks import walk as walking
from fleetprof.agent.stacks.walk import (
    BROKEN,
    ELSEWHERE,
    TOO_DEEP,
    TOO_LONG,
    WHOLE,
    StackCopy,
    walk,
)
from fleetprof.agent.unwind.dwarf import Cursor
from fleetprof.agent.unwind.elf import Elf
from tests.agent.sampler.binaries import (
    EXTREMES,
    SCALE,
    TEXT,
    TEXT_BYTES,
    headers,
    make_elf,
    names_of,
    output,
    peak_of,
    pin,
    pinned,
    sites_of,
    symbol,
)

pytestmark = pytest.mark.usefixtures("no_leaks")
STACK, JIT = 0x7FFC_0000_0000, 0x7F00_0000_0000
PARTS = b".eh_frame_hdr .eh_frame .symtab .strtab .shstrtab .dynsym .dynstr .rela.plt .rela.dyn"
PARTS += b" .plt .plt.got .note.gnu.build-id .gnu_debuglink"


def regions(path):
    """Where each thing that we parse lies."""
    segments, sections, count, of_sections = struct.unpack_from("<32xQQ8xH2xH", path.read_bytes())
    tables = [(0, 64), (segments, 56 * count), (sections, 64 * of_sections)]
    parts = filter(None, map(headers(path).section, PARTS.split()))
    return tables + [(one.offset, one.size) for one in parts if one.size]


def code_offsets(path, rng, count):
    code = [one for one in headers(path).sections if one.is_code]
    chosen = rng.choices(code, [min(one.size, 500) for one in code], k=count)
    return [one.offset + rng.randrange(one.size) for one in chosen]


def space_of(store, binary):
    space = Space(store)
    space._add(Mapping(0, 1 << 32, 0, binary, binary.path))
    space._add(Mapping(JIT, JIT + 4096, 0, None, "/jit"))
    return space


def walk_through(space, words, ip, registers=(), size=None, chain=(), first=0):
    registers = dict.fromkeys(range(16), STACK) | dict(registers) | {16: ip}
    copy = StackCopy(
        array("Q", words), first, registers[7], 8 * len(words) if size is None else size
    )
    return walk(space, copy, ip, registers[6], lambda: dict(registers), lambda: chain)


def random_walk(space, offsets, rng, length=64, is_go=False):
    def word():
        on_stack = STACK + 8 * rng.randrange(-2, length + 2)
        others = rng.choice(EXTREMES), rng.getrandbits(64), JIT + 9, on_stack + 1
        return rng.choice([rng.choice(offsets), rng.choice(offsets), on_stack, rng.choice(others)])

    registers = {number: word() for number in range(16) if number != 7 or rng.random() < 0.1}
    size = rng.choice([8 * length, rng.randrange(8 * length)])
    chain = [word() for _ in range(rng.choice([0, 1, 5, 120]))]
    words, ip = [word() for _ in range(length)], rng.choice([*offsets[:8], word()])
    sites, ending = walk_through(space, words, ip, registers, size, chain, rng.randrange(1 << 20))
    assert ending in (WHOLE, TOO_DEEP, TOO_LONG, BROKEN) or (is_go and ending == ELSEWHERE)
    assert len(sites) <= length + (1 + is_go) * len(chain) + 2 or ending == TOO_DEEP
    return sites


def survey(path, offsets, rng):
    """Sites come both before the symbols are loaded, and after."""
    with pinned(path) as (store, binary):
        sites = random_walk(space_of(store, binary), offsets, rng, 16)
        sites += sites_of(store, binary, offsets[::2])
        sites += sites_of(store, binary, [*offsets[1::2], -1, rng.choice(EXTREMES), 1 << 65])
        for site in sites:
            function, module, _, _, _, _, start = site.frame[:7]
            assert (function and module == str(path)) or module == "/jit"
            assert 0 <= (start or 0) < 1 << 63
        assert binary.trouble in ("", MALFORMED)
        return {site.frame[0] for site in sites}


@pytest.fixture(params=["dynamic", "unindexed", "stripped", "debug file"])
def victim(request, build, need, tmp_path):
    """A program, and the file to be damaged."""
    app, debug = tmp_path / "app", tmp_path / "app.dbg"
    shutil.copy(build("-Wl,--no-eh-frame-hdr") if request.param == "unindexed" else build(), app)
    if request.param in ("stripped", "debug file"):
        output(need("objcopy"), "--only-keep-debug", app, debug)
        output(need("objcopy"), "--strip-all", f"--add-gnu-debuglink={debug}", app)
    return app, debug if request.param == "debug file" else app


def test_a_cut_file_gives_its_own_names_or_none(victim, rng):
    app, damaged = victim
    offsets = code_offsets(app, rng, 24)
    sound = survey(app, range(max(offsets) + 1), rng)
    cuts = {at + n for at, size in regions(damaged) for n in (0, 1, 9, size // 2, size - 1)}
    cuts |= {rng.randrange(damaged.stat().st_size) for _ in range(10 * SCALE)}
    for size in sorted(cuts, reverse=True):
        os.truncate(damaged, size)
        strange = survey(app, offsets, rng) - sound
        assert not [name for name in strange if name and not name.startswith(("app+0x", "[app]"))]


def test_damaged_files(victim, rng, reads):
    app, damaged = victim
    sound, places, offsets = damaged.read_bytes(), regions(damaged), code_offsets(app, rng, 24)
    with open(damaged, "r+b", buffering=0) as file:
        for _ in range(350 * SCALE):
            data = bytearray(sound)
            for start, size in rng.choices(places, k=rng.randint(1, 3)):
                for _ in range(rng.choice([1, 1, 3, 12])):
                    width = rng.choice([1, 1, 2, 4, 8])
                    at = start + rng.randrange(size) // width * width
                    flipped = int.from_bytes(data[at : at + width], "little") ^ 1 << rng.randrange(
                        8
                    )
                    value = rng.choice([flipped, rng.getrandbits(64), rng.choice(EXTREMES)])
                    data[at : at + width] = value.to_bytes(8, "little")[:width]
            os.pwrite(file.fileno(), data[: len(sound)], 0)
            reads.calls = reads.bytes = 0
            survey(app, offsets, rng)
            assert reads.calls < 1500 and reads.bytes < 4 << 20


def test_huge_fields_in_a_huge_sparse_file(build, rng, reads, tmp_path):
    app, offsets = tmp_path / "app", code_offsets(build(), rng, 6)
    sound, elf, (_, segments, sections, *_) = (
        build().read_bytes(),
        headers(build()),
        regions(build()),
    )
    app.write_bytes(sound)
    os.truncate(app, 1 << 40)
    fields = [(32, 8), (40, 8), (56, 2), (60, 2), (62, 2)]
    for number in range(len(elf.segments)):
        fields += [(segments[0] + 56 * number + at, 8) for at in (8, 16, 32)]
    for number, one in enumerate(elf.sections):
        if one.name in PARTS.split():
            fields += [(sections[0] + 64 * number + at, 8) for at in (16, 24, 32, 40)]
    fields += [(elf.section(b".eh_frame_hdr").offset + 8, 4)]
    with open(app, "r+b") as file:
        for at, width in fields:
            for value in (1 << 39, (1 << 63) - 1, 1 << 63, (1 << 64) - 1):
                os.pwrite(file.fileno(), value.to_bytes(8, "little")[:width], at)
                reads.calls = reads.bytes = 0
                survey(app, offsets, rng)
                assert reads.calls < 300 and reads.bytes < 24 << 20
            os.pwrite(file.fileno(), sound[at : at + width], at)
    app.unlink()


def test_one_bad_header_leaves_the_rest_usable(build, rng, tmp_path):
    app, offsets = tmp_path / "app", code_offsets(build(), rng, 100)
    data, elf = bytearray(build().read_bytes()), headers(build())
    note = elf.sections.index(elf.section(b".note.gnu.build-id"))
    struct.pack_into("<Q", data, regions(build())[2][0] + 64 * note + 24, 1 << 63)
    struct.pack_into("<I", data, elf.section(b".eh_frame_hdr").offset + 8, 1 << 31)
    app.write_bytes(data)
    with pinned(app) as ours, pinned(build()) as sound:
        for one, other in zip(sites_of(*ours, offsets), sites_of(*sound, offsets), strict=True):
            assert (one.rule, one.frame[0]) == (other.rule, other.frame[0])


def random_program(rng):
    def expression():
        ops = [6, 0x12, 0x13, 0x1A, 0x1C, 0x1E, 0x22, 0x23, 0x24, 0x25, 0x2A, 0x38, 0x77, 8, 0x0E]
        code = b"\x77\x08" + bytes(rng.choices(ops, k=rng.choice([0, 0, 1, 2, 12])))
        return bytes([len(code)]) + code

    def instruction():
        register, number = rng.choice([3, 6, 7, 16, 17]), rng.choice([0, 1, 2, 8, 16, 0x7F])
        return rng.choice(
            [
                *(bytes([0x41]), bytes([0x0E, number]), bytes([0x0C, register, number])),
                bytes([rng.choice([0x05, 0x09, 0x11, 0x12, 0x14, 0x15]), register, number]),
                bytes([rng.choice([0x06, 0x07, 0x08, 0x0D, 0x2E]), register]),
                bytes([rng.choice([0x10, 0x16]), register]) + expression(),
                b"\x0f" + expression(),
                rng.choice([b"\x0a", b"\x0a\x0b", b"\x0e" + b"\xf8" * 9 + b"\1", rng.randbytes(2)]),
            ]
        )

    return b"".join(instruction() for _ in range(rng.randrange(6)))


def test_walks_by_random_rules_end(rng, tmp_path):
    for _ in range(5 * SCALE):
        functions = [(TEXT + 4 * n, 4, random_program(rng)) for n in range(200)]
        with pinned(make_elf(tmp_path / "app", functions)) as (store, binary):
            space, offsets = space_of(store, binary), list(range(TEXT, TEXT + 800))
            for _ in range(300):
                random_walk(space, rng.sample(offsets, 8), rng, 16)
            # Even where its rule is unusable, a function has one name.
            assert names_of(store, binary, offsets) == [f"app+{at & ~3:#x}" for at in offsets]


def test_walks_over_random_stacks_end(build, rng):
    with pinned(build("-static")) as (store, binary):
        space, offsets = space_of(store, binary), code_offsets(build("-static"), rng, 2000)
        for _ in range(800 * SCALE):
            random_walk(space, rng.sample(offsets, 20), rng)


def test_the_fast_walk_finds_what_the_slow_one_does(build, rng):
    with pinned(build("-static")) as (store, binary):
        space, offsets = space_of(store, binary), code_offsets(build("-static"), rng, 2000)
        values = [*offsets, *range(STACK, STACK + 2048, 8)]
        for _ in range(500 * SCALE):
            words, ip, bp = (
                rng.choices(values, k=256),
                rng.choice(offsets),
                rng.choice(values[-256:]),
            )
            registers = dict.fromkeys(range(16), STACK) | {6: bp, 16: ip}
            slow, _ = walking._walk_with_all(
                space, StackCopy(words, 0, STACK, 2048), registers, list
            )
            assert walk_through(space, words, ip, {6: bp})[0] == slow


@pytest.fixture
def steps(monkeypatch):
    """Bytes of instructions and expressions that have been read, as the only item."""
    count, byte = [0], Cursor.byte

    def counted(cursor):
        count[0] += 1
        return byte(cursor)

    monkeypatch.setattr(Cursor, "byte", counted)
    return count


def test_long_expressions_in_every_frame(tmp_path, steps):
    code = b"\xfe\1" + b"\x12\x13" * 127
    program = b"".join(bytes([0x16, register]) + code for register in range(16) if register != 7)
    with pinned(make_elf(tmp_path / "app", [(TEXT, 16, program)])) as (store, binary):
        sites, ending = walk_through(space_of(store, binary), [TEXT + 2] * 8192, TEXT)
    assert len(sites) > 1 and ending == TOO_DEEP and steps[0] < 50_000


def test_a_full_copy_of_realigned_frames_is_walked_to_its_end(tmp_path):
    program = b"\x0f\2\x77\x20" + b"\x10\6\2\x77\0" + b"\x10\3\2\x77\x08"
    with pinned(make_elf(tmp_path / "app", [(TEXT, 16, program)])) as (store, binary):
        sites, _ = walk_through(space_of(store, binary), [TEXT + 2] * 8192, TEXT)
    assert len(sites) == 2049


def test_a_long_entry_is_run_once(tmp_path, steps, rng):
    """Each row leaves a state for the next to restore, so that marks must keep those too."""
    rows = [bytes([0x0E, 8 + 8 * (n % 15), 0x0A, 0x0E, 0, 0x41, 0x0B, 0x41]) for n in range(4000)]
    with pinned(make_elf(tmp_path / "app", [(TEXT, 8000, b"".join(rows))])) as (store, binary):
        places = rng.sample(range(8000), 300)
        found = [site.cfa for site in sites_of(store, binary, [TEXT + at for at in places])]
    assert found == [8 + 8 * (at // 2 % 15) if at % 2 else 0 for at in places]
    assert steps[0] < 32_000 + 600 * len(places)


def test_many_long_entries(tmp_path, steps):
    functions = [(TEXT + n, 1, bytes(30_000)) for n in range(100)]
    with pinned(make_elf(tmp_path / "app", functions)) as (store, binary):
        assert len(set(names_of(store, binary, range(TEXT, TEXT + 100)))) == 100
    assert steps[0] < 600_000


@pytest.mark.parametrize("padding", range(32748, 32758))
def test_no_rule_comes_from_half_an_instruction(tmp_path, padding):
    program = bytes(padding) + b"\x0e\x80\x08"
    with pinned(make_elf(tmp_path / "app", [(TEXT, 1, program)])) as (store, binary):
        (site,) = sites_of(store, binary, [TEXT])
    assert site.cfa == 1024 or site.rule is walking._FRAME_POINTER


def test_many_functions_without_an_index(tmp_path, reads):
    functions = [(TEXT + n, 1, b"") for n in range(110_000)]
    app = make_elf(tmp_path / "app", functions, is_indexed=False)
    with open(app, "r+b") as file:
        os.pwrite(file.fileno(), b"\xff" * 4, TEXT + TEXT_BYTES + 26)  # the first has no CIE
    with pinned(app) as (store, binary):
        names = names_of(store, binary, [TEXT, TEXT + 90_000, TEXT + 109_000])
    assert names == ["[app]", f"app+{TEXT + 90_000:#x}", "[app]"] and reads.calls < 30


def test_many_symbols_at_one_address(tmp_path, reads):
    app = make_elf(tmp_path / "app", symbols=symbol(1, TEXT, 99) * 200_000, strings=b"\0f\0")
    with pinned(app) as (store, binary):
        names_of(store, binary, [0])
        assert peak_of(lambda: names_of(store, binary, [TEXT + 1])) < 100_000
        assert names_of(store, binary, [TEXT + 1]) == ["f"] and reads.calls < 100


def test_long_names_count_as_memory(tmp_path):
    symbols = b"".join(symbol(1 + n, TEXT + n, 1) for n in range(4000))
    with pinned(make_elf(tmp_path / "app", symbols=symbols, strings=b"x" * 30_000)) as (store, app):

        def slices():
            for first in range(TEXT, TEXT + 2000, 100):
                assert len(names_of(store, app, range(first, first + 100))[0]) == 1 << 14
                store.tidy({app}, 0)

        assert peak_of(slices) < 30 << 20
        assert peak_of(lambda: names_of(store, app, range(TEXT, TEXT + 4000))) < 40 << 20


def test_a_name_must_end_within_its_table(tmp_path):
    symbols = symbol(1, TEXT, 1) + symbol(7, TEXT + 1, 1) + symbol(99, TEXT + 2, 1)
    app = make_elf(tmp_path / "app", symbols=symbols, strings=b"\0whole\0cut")
    with pinned(app) as (store, binary):
        assert names_of(store, binary, range(TEXT, TEXT + 3)) == ["whole", "[app]", "[app]"]


@pytest.mark.parametrize("kind", ["fifo", "folder", "loop", "empty", "32-bit", "arm", "script"])
def test_what_is_no_binary_of_ours(build, tmp_path, kind):
    app, sound = tmp_path / "app", build().read_bytes()
    contents = {"empty": b"", "script": b"#!/bin/sh\n" * 99, "32-bit": b"\x7fELF\1" + sound[5:]}
    contents["arm"] = sound[:18] + b"\xb7" + sound[19:]
    makers = {"fifo": os.mkfifo, "folder": os.mkdir, "loop": lambda path: os.symlink(path, path)}
    makers.get(kind, lambda path: path.write_bytes(contents[kind]))(app)
    with pinned(app) as (store, binary):
        assert names_of(store, binary, [0, TEXT]) == ["[app]"] * 2
        assert store.troubles() == {str(app): GONE if kind in makers else MALFORMED}


def test_the_headers_of_another_machines_binary_are_read(build):
    sound = build("-Wl,--build-id=0xaabbccdd").read_bytes()
    arm = Elf(lambda at, size: (sound[:18] + b"\xb7" + sound[19:])[at : at + size])
    text = arm.section(b".text")
    assert (arm.build_id(), arm.address_of(text.offset)) == ("aabbccdd", text.address)


@pytest.fixture
def twins(build, tmp_path):
    """A program, the code's offsets, and one of the same size with other names and another id."""
    app = tmp_path / "app"
    shutil.copy(build("-Wl,--build-id=0xaabbccdd"), app)
    text, other = headers(app).section(b".text"), build("-Wl,--build-id=0xaabbccde").read_bytes()
    return app, range(text.offset, text.offset + text.size), other.replace(b"descend", b"foreign")


def rewrite(path, data, keeps_time):
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # the kernel's clock is coarse
        path.write_bytes(data)
    if keeps_time:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("progress", ["pinned", "read", "loaded"])
@pytest.mark.parametrize("change", ["rewritten", "rewritten with its time", "cut"])
def test_a_file_that_changes_in_place_gives_no_new_names(twins, progress, change):
    app, offsets, other = twins
    with pinned(app) as (store, binary):
        early = binary.site(str(app), offsets[0]) if progress != "pinned" else None
        store.work(9 * (progress == "loaded"))
        rewrite(app, other[:-999] if change == "cut" else other, "time" in change)
        assert "foreign" not in names_of(store, binary, offsets)
        assert binary.trouble == GONE and (early is None or early.frame)
        assert ("foreign" in names_of(store, pin(store, app), offsets)) == (change != "cut")


def test_a_file_that_changes_while_closed_is_read_anew(twins):
    app, offsets, other = twins
    with pinned(app) as (store, binary):
        names_of(store, binary, offsets)
        store.tidy(set(), 0)
        assert pin(store, app) is binary
        store.tidy(set(), 0)
        rewrite(app, other, keeps_time=True)
        assert "descend" not in names_of(store, pin(store, app), offsets)


def test_a_replaced_file_keeps_its_names_and_lends_none(twins, tmp_path):
    app, offsets, other = twins
    inode = app.stat().st_ino
    with pinned(app) as (store, binary):
        (tmp_path / "new").write_bytes(other)
        os.replace(tmp_path / "new", app)
        assert "descend" in names_of(store, binary, offsets)
        late = Binaries()
        assert set(names_of(late, pin(late, app, inode), offsets)) == {"[app]"}


def test_a_file_that_its_server_has_lost(twins, monkeypatch):
    def stale(fd):
        raise OSError(errno.ESTALE, "")

    app, offsets, _ = twins
    with pinned(app) as (store, binary), monkeypatch.context() as patch:
        patch.setattr(os, "fstat", stale)
        for one in (binary, pin(store, app)):
            assert (names_of(store, one, offsets[:1]), one.trouble) == (["[app]"], GONE)


@pytest.mark.parametrize("victim", ["dynamic", "debug file"], indirect=True)
def test_tidying_while_symbols_load_loses_no_name(victim):
    text = headers(victim[0]).section(b".text")
    with pinned(victim[0]) as (store, binary):
        sites = [binary.site("app", text.offset + at) for at in range(text.size)]
        next(store.loading[0])
        store.tidy(set(), 0)
        store.work(9)
        assert "descend" in {site.frame[0] for site in sites}


@pytest.fixture
def stripped(build, need, tmp_path, monkeypatch):
    """A program and its debug file."""
    monkeypatch.setattr(binaries, "_DEBUG_FILES", str(tmp_path))
    built, debug = build("-Wl,--build-id=0xaabbccdd"), tmp_path / ".build-id/aa/bbccdd.debug"
    debug.parent.mkdir(parents=True)
    shutil.copy(built, debug)
    output(need("strip"), "-o", tmp_path / "app", built)
    return tmp_path / "app", debug


def test_a_forgotten_binary_closes_its_debug_file(stripped):
    with pinned(stripped[0]) as (store, binary):
        for _ in range(3):
            names_of(store, binary, [TEXT])
            binary.forget()


@pytest.mark.parametrize("fate", ["stays", "goes", "changes"])
def test_a_debug_file_is_closed_between_tasks_and_read_again_only_if_need_be(stripped, fate):
    app, debug = stripped
    text, before = headers(app).section(b".text"), len(os.listdir("/proc/self/fd"))
    with pinned(app) as (store, binary):
        names_of(store, binary, [text.offset])
        store.tidy(set(), 0)
        assert len(os.listdir("/proc/self/fd")) <= before
        if fate == "goes":
            debug.unlink()
        elif fate == "changes":
            debug.write_bytes(debug.read_bytes().replace(b"descend", b"foreign") + b"\0")
        assert pin(store, app) is binary
        binary.site(str(app), text.offset + 1)
        assert bool(store.loading) == (fate != "stays")
        names = {*names_of(store, binary, range(text.offset, text.offset + text.size))}
        wanted = {"stays": {"descend"}, "goes": set(), "changes": {"foreign"}}
        assert (names & {"descend", "foreign"}, binary.trouble) == (wanted[fate], "")
