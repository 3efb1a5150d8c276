"""Address spaces, the kernel's and JITs' lists of names, and slices on disk."""

import os

import pytest

from fleetprof.agent.jit import map_file
from fleetprof.agent.jit.map_file import jit_symbols
from fleetprof.agent.profiler.binaries import Binaries, Binary
from fleetprof.agent.profiler.kernel import KernelSymbols
from fleetprof.agent.profiler.space import Mapping, Space
from fleetprof.agent.stacks.slices import Slice
from tests.agent.sampler.binaries import EXTREMES, SCALE, peak_of

TEXT = 0xFFFFFFFF81000000
KERNEL = "[kernel.kallsyms]"
KALLSYMS = b"""0000000000000000 A fixed_percpu_data
ffffffff81000000 T _text
ffffffff81000000 T startup
ffffffff81000100 t helper
ffffffff81000200 D some_data
ffffffffc0000100 t probe\t[driver]
ffffffffc0000000 t poll\t[driver]
"""


def test_a_space_is_like_a_table_of_every_address(rng):
    for _ in range(60 * SCALE):
        store = Binaries()
        space, model, parents = Space(store), {}, []
        for number in range(20):
            if rng.random() < 0.1:
                space.is_shared = True
                parents.append((space, dict(model)))
                space = space.own()
            start = rng.randrange(40)
            end, shift = start + rng.choice([0, 1, 2, 5, 30]), rng.randrange(99)
            binary = rng.choice([None, Binary(store, f"/{number}", None)])
            space._add(Mapping(start, end, shift, binary, binary.path if binary else "/jit"))
            model |= dict.fromkeys(range(start, end), (binary, shift))
            for one, table in [(space, model), *parents[-1:]]:
                assert one._starts == sorted({mapping.start for mapping in one.mappings})
                for address in range(-1, 72):
                    site, (binary, shift) = one.site(address), table.get(address, (None, 0))
                    if binary:
                        assert site is binary.site(binary.path, address + shift)
                    else:
                        assert (site and site.frame[1]) == ("/jit" if address in table else None)


def kernel_with(text, folder):
    (folder / "kallsyms").write_bytes(text)
    symbols = KernelSymbols(str(folder / "kallsyms"))
    while not symbols.is_loaded():
        symbols.load_some()
    return symbols


def test_kernel_names(tmp_path):
    find = kernel_with(KALLSYMS, tmp_path).find
    assert find(TEXT) == find(TEXT + 0xFF) == ("startup", KERNEL)
    assert find(TEXT + 0x100) == ("helper", KERNEL)
    assert find(0xFFFFFFFFC0000010) == ("poll", "[driver]")
    assert not any(map(find, [0, TEXT - 1, TEXT + 0x200, 0xFFFFFFFFD0000000]))


@pytest.mark.parametrize("text", [b"", b"0000000000000000 T hidden\n" * 99])
def test_hidden_kernel_addresses_name_nothing(tmp_path, text):
    assert not any(map(kernel_with(text, tmp_path).find, [*EXTREMES, TEXT]))


def mangled(text, rng):
    data = bytearray(text)
    for _ in range(rng.randint(1, 8)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 9])] = rng.choice(
            [b"", b"\n", b" ", b"-", rng.randbytes(2)]
        )
    return bytes(data)


def test_damaged_kernel_names(tmp_path, rng):
    for _ in range(1000 * SCALE):
        find = kernel_with(mangled(KALLSYMS, rng), tmp_path).find
        for address in (0, 5, TEXT, TEXT + 0x101, TEXT + 0x201, (1 << 64) - 1):
            assert all(find(address) or ())


def test_jit_maps_are_read_as_if_line_by_line(tmp_path, rng, monkeypatch):
    path = tmp_path / "perf.map"
    for _ in range(300 * SCALE):
        monkeypatch.setattr(map_file, "_AT_A_TIME", rng.choice([1, 7, 64, 4096]))
        lines = [b"%x %x JS:f %d\n" % (rng.randrange(99), rng.randrange(20), n) for n in range(20)]
        path.write_bytes(text := mangled(b"".join(lines), rng))
        wanted, expected = rng.sample(range(120), 30), {}
        for line in text.split(b"\n"):
            try:
                start, size, name = line.split(None, 2)
                covered = [at for at in wanted if 0 <= at - int(start, 16) < int(size, 16)]
            except ValueError:
                continue
            expected |= dict.fromkeys(covered, name.rstrip().decode("utf-8", "replace"))
        assert jit_symbols((str(path), [], 0), wanted) == expected


def test_the_end_of_a_long_line_is_no_line(tmp_path):
    (path := tmp_path / "perf.map").write_bytes(b"10 1 ".ljust(1 << 17, b"x") + b"20 1 false\n")
    assert list(jit_symbols((str(path), [], 0), [0x10, 0x20])) == [0x10]


def test_a_huge_jit_map_keeps_its_newest_names(tmp_path, reads, monkeypatch):
    monkeypatch.setattr(map_file, "_LARGEST_MAP", 8 << 20)
    path, found = tmp_path / "perf.map", {}
    with open(path, "wb") as file:
        file.seek(1 << 40)
        file.write(b"\n10 1 newest\n")
    assert peak_of(lambda: found.update(jit_symbols((str(path), [], 0), [0x10, 0x20]))) < 1 << 20
    assert found == {0x10: "newest"} and reads.bytes <= 8 << 20
    path.unlink()


def test_a_jit_map_of_countless_lines(tmp_path, reads, monkeypatch):
    monkeypatch.setattr(map_file, "_MOST_LINES", 1000)
    (path := tmp_path / "perf.map").write_bytes(b"\n" * (1 << 20))
    assert jit_symbols((str(path), [], 0), [1]) == {} and reads.calls == 1


def test_lines_that_each_cover_everything(tmp_path, reads):
    (path := tmp_path / "perf.map").write_bytes(b"0 ffffffff all\n" * 100_000)
    assert len(jit_symbols((str(path), [], 0), range(50_000))) == 50_000 and reads.calls == 1


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink("real", path), str])
def test_a_jit_map_that_is_no_file(tmp_path, no_leaks, make):
    (tmp_path / "real").write_text("10 1 secret\n")
    make(tmp_path / "perf.map")
    assert jit_symbols((str(tmp_path / "perf.map"), [], 0), [0x10]) == {}


def test_a_slice_is_whole_or_absent(tmp_path, rng):
    part, path = Slice(), tmp_path / "one"
    part.add(1.5, {part.number(part.frame("f", "/app")): 7 << 32 | 2})
    part.write(str(tmp_path), path.name)
    data, read = path.read_bytes(), Slice.read(str(path))
    assert (read.frames, list(read.samples), list(read.weight)) == (part.frames, [2], [7])
    cases = [data[:size] for size in range(len(data))]
    cases += [cut.ljust(len(data), b"\0") for cut in cases]  # as after a loss of power
    for case in {*cases, *(mangled(data, rng) for _ in range(200 * SCALE))} - {data}:
        path.write_bytes(case)
        assert Slice.read(str(path)) is None
    assert Slice.read(str(tmp_path)) is None and Slice.read(str(tmp_path / "none")) is None
