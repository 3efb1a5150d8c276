"""Asking the sampler about a file, and making ELF files that no linker would."""

import os
import struct
import subprocess
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

from fleetprof.agent.profiler.binaries import Binaries
from fleetprof.agent.unwind.elf import Elf

SEED, SCALE = map(int, os.environ.get("SAMPLER_FUZZ", "0:1").split(":"))
EXTREMES = [0, 1, 7, 8, 255, *((1 << n) - d for n in (15, 16, 31, 32, 62, 63) for d in (0, 1))]
EXTREMES += [(1 << 64) - 8, (1 << 64) - 1]
TEXT, TEXT_BYTES = 0x1000, 1 << 20  # of a made file, whose addresses are its offsets


def output(*argv):
    return subprocess.check_output(argv, text=True, env=os.environ | {"LC_ALL": "C"})


def headers(path):
    with open(path, "rb") as file:
        return Elf(lambda offset, size: os.pread(file.fileno(), size, offset))


def pin(store, path, inode=None):
    return store.pin(str(path), (0, inode or os.lstat(path).st_ino), [], [""], None)


@contextmanager
def pinned(path):
    store = Binaries()
    try:
        yield store, pin(store, path)
    finally:
        store.tidy(set(), 0)


def sites_of(store, binary, offsets):
    sites = [binary.site(binary.path, offset) for offset in offsets]
    while store.loading:
        store.work(1)
    return sites


def names_of(store, binary, offsets):
    return [site.frame[0] for site in sites_of(store, binary, offsets)]


def sites_at(path, addresses):
    with pinned(path) as (store, binary):
        sites = sites_of(store, binary, map(headers(path).offset_of, addresses))
        assert not binary.trouble
        return sites


def names_at(path, addresses):
    return [site.frame[0] for site in sites_at(path, addresses)]


class Reads:
    def __init__(self, pread):
        self._pread, self.calls, self.bytes = pread, 0, 0

    def __call__(self, fd, size, offset):
        assert size <= 8 << 20, "the buffer is made before the file's end is known"
        data = self._pread(fd, size, offset)
        self.calls, self.bytes = self.calls + 1, self.bytes + len(data)
        return data


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def symbol(name, address, size):
    return struct.pack("<IBxHQQ", name, 0x12, 1, address, size)


def _entry(body):
    return struct.pack("<I", len(body)) + body


def make_elf(path, functions=(), symbols=b"", strings=b"\0", is_indexed=True):
    """`functions` are (start, size, CFI program)."""
    base, table = TEXT + TEXT_BYTES, bytearray()
    frames = bytearray(_entry(b"\0\0\0\0\1zR\0\1\x78\x10\1\x1b\x0c\7\x08\x90\1"))
    for start, size, program in functions:
        at = len(frames)
        frames += _entry(struct.pack("<IiIB", at + 4, start - base - at - 8, size, 0) + program)
        table += struct.pack("<ii", start, base + at)
    frames += bytes(4)
    header = base + len(frames)
    index = struct.pack("<4BiI", 1, 0x1B, 3, 0x3B, base - header - 4, len(table) // 8)
    index += b"".join(struct.pack("<i", one - header) for (one,) in struct.iter_unpack("<i", table))
    parts = {".eh_frame": frames, ".eh_frame_hdr": index, ".strtab": strings, ".symtab": symbols}
    parts[".shstrtab"] = names = "\0".join(["", ".text", *parts, ".shstrtab", ""]).encode()
    layout, at = struct.Struct("<IIQQQQI20x"), base
    sections = bytes(64) + layout.pack(1, 1, 6, TEXT, TEXT, TEXT_BYTES, 0)
    for name, data in parts.items():
        sections += layout.pack(names.index(f"{name}\0".encode()), 1, 2, at, at, len(data), 4)
        at += len(data)
    segments = struct.pack("<IIQQ8xQ16x", 1, 5, 0, 0, 1 << 40)
    segments += struct.pack("<IIQQ8xQ16x", 0x6474E550 * is_indexed, 4, header, header, len(index))
    with open(path, "wb") as file:
        file.write(struct.pack("<6s12xH12xQQ6x5H", b"\x7fELF\2\1", 62, 64, 256, 56, 2, 64, 7, 6))
        file.write(segments.ljust(192, b"\0") + sections)
        file.seek(base)
        file.writelines(parts.values())
    return Path(path)
