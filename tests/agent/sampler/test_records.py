"""The kernel's records, sound and damaged, in a ring of plain arrays."""

import os
from array import array
from types import SimpleNamespace

import pytest

from fleetprof.agent.profiler.decoder import Decoder
from fleetprof.agent.profiler.kernel import KernelSymbols
from fleetprof.agent.profiler.ring import COMM, EXIT, FORK, LOST, MMAP2, SAMPLE, Ring
from fleetprof.agent.profiler.tally import Tally
from fleetprof.agent.stacks import slices
from tests.agent.sampler.binaries import EXTREMES, SCALE, TEXT, make_elf, symbol

PID = 1 << 23  # above any pid_max
WHO, EVENT, NOW, WORDS = PID << 32 | PID, 77, 1000, 256
HEAD, TAIL = 128, 129
BASE, JIT, STACK, KERNEL = 0x5500_0000_0000, 0x7F00_0000_0000, 0x7FFC_0000_0000, (1 << 64) - 99999
KERNEL_PART, USER_PART = (1 << 64) - 128, (1 << 64) - 512
LEAF, MIDDLE, STUB, ROOT = (BASE + TEXT + 16 * n + 4 for n in range(4))


@pytest.fixture(autouse=True)
def no_other_process(monkeypatch):
    """A damaged pid may be a real one."""

    def guard(call):
        def guarded(path, *more, **named):
            parts = str(path).split("/")
            if parts[1:2] == ["proc"] and parts[2:3] and parts[2].isdigit():
                raise FileNotFoundError
            return call(path, *more, **named)

        return guarded

    for name in ("open", "stat", "readlink"):
        monkeypatch.setattr(os, name, guard(getattr(os, name)))


@pytest.fixture
def app(tmp_path):
    programs = {"leaf": b"", "middle": b"\x0e\x18", "stub": b"\x0f\2\x77\x10", "root": b"\7\x10"}
    strings = "\0".join(["", *programs, ""]).encode()
    starts = {name: TEXT + 16 * n for n, name in enumerate(programs)}
    symbols = b"".join(symbol(strings.index(name.encode()), at, 16) for name, at in starts.items())
    functions = [(starts[name], 16, program) for name, program in programs.items()]
    return make_elf(tmp_path / "app", functions, symbols, strings)


def record(kind, body, misc=0):
    return [kind | misc << 32 | 8 * (len(body) + 1) << 48, *body]


def sideband(kind, fields, text=None, misc=0, at=1):
    data = b"" if text is None else os.fsencode(text) + bytes(8 - len(os.fsencode(text)) % 8)
    return record(kind, [*fields, *array("Q", data), WHO, at, EVENT], misc)


def sample(ip, stack, bp=0, kernel=(), user=(), at=9):
    chain = [*([KERNEL_PART, *kernel] if kernel else []), *([USER_PART, ip, *user] if ip else [])]
    registers = [2, *[0] * 6, bp, STACK, ip, *[0] * 8] if ip else [0]
    copy = [8 * len(stack) + 16, *stack, ROOT, ROOT, 8 * len(stack)] if ip else [0]
    return record(SAMPLE, [ip, WHO, at, EVENT, len(chain), *chain, *registers, *copy])


def birth(app):
    return [
        sideband(FORK, [PID + 1 << 32 | PID] * 2 + [1], at=1),
        sideband(COMM, [WHO], "app", misc=1 << 13, at=2),
        sideband(MMAP2, [WHO, BASE, 1 << 20, 0, 0, app.stat().st_ino, 0, 5], app, at=3),
        sideband(MMAP2, [WHO, JIT, 4096, 0, 0, 0, 0, 7], "//anon", at=4),
    ]


# Each with its kernel's addresses, its functions (JIT code has none yet) and its ending.
KNOWN = [
    (sample(LEAF, [MIDDLE, 0, 0, ROOT]), [], "leaf middle root", "whole"),
    (sample(STUB, [0, LEAF, ROOT], kernel=[KERNEL] * 2), [KERNEL] * 2, "stub leaf root", "whole"),
    (sample(LEAF, [MIDDLE, 0, 0]), [], "leaf middle", "too_deep"),
    (sample(LEAF, [12345]), [], "leaf", "broken"),
    (sample(JIT, [0, 0, LEAF, ROOT], bp=STACK + 8), [], " leaf root", "whole"),
    (sample(JIT, [0], bp=STACK + 800, user=[JIT + 9, ROOT]), [], "  root", "whole"),
    (sample(0, [], kernel=[KERNEL]), [KERNEL], "", "whole"),
]


class Rig:
    """Stands in for the kernel."""

    def __init__(self, folder, is_per_cpu=True, rings=1):
        self.controls = [array("Q", bytes(4096)) for _ in range(rings)]
        self.rings = [
            Ring(control, memoryview(array("Q", bytes(8 * WORDS))), cpu)
            for cpu, control in enumerate(self.controls)
        ]
        self.decoder, self.tally = (
            Decoder(self.rings, is_per_cpu, 0),
            Tally(str(folder), True, {}, KernelSymbols()),
        )
        self.tally.since, self.decoder.tallies[1] = 0, self.tally
        clock = SimpleNamespace(tallies={1: self.tally}, newest={}, wanted=1000, period=1000)
        self.decoder.clocks[EVENT] = clock, 1000
        self.decoder.tasks.follows_all = True
        self.decoder.now = lambda: 0  # or every file would be newer than its mapping

    def put(self, *records, cpu=0):
        control = self.controls[cpu]
        for word in (word for one in records for word in one):
            self.rings[cpu].words[control[HEAD] // 8 % WORDS] = word
            control[HEAD] += 8

    def drain(self, until=NOW):
        self.decoder.drain(until)
        self.decoder.tasks.binaries.work(9)
        return [
            (kernel, " ".join(site.frame[0] for site in sites), ending)
            for *_, kernel, sites, ending in self.tally.samples
        ]

    def close(self):
        self.decoder.tasks.binaries.tidy(set(), 0)


@pytest.mark.parametrize("is_per_cpu", [True, False])
def test_sound_records_at_every_place_in_the_ring(app, tmp_path, is_per_cpu):
    for place in range(WORDS):
        rig = Rig(tmp_path, is_per_cpu)
        rig.put(*[record(99, [])] * place)
        rig.drain()
        rig.put(*birth(app))
        for words, *expected in KNOWN:
            rig.put(words)
            assert rig.drain()[-1] == tuple(expected), place
        assert [one[:3] for one in rig.tally.samples] == [(9, 1000, "app")] * len(KNOWN)
        assert rig.controls[0][TAIL] == rig.controls[0][HEAD]
        rig.close()


def test_rings_are_read_in_order_of_time_and_no_further(app, tmp_path):
    rig = Rig(tmp_path, rings=2)
    rig.put(KNOWN[0][0], sample(ROOT, [0], at=NOW + 1))
    rig.put(*birth(app), cpu=1)
    assert [one[1] for one in rig.drain()] == ["leaf middle root"]
    assert [one[1] for one in rig.drain(NOW + 1)] == ["leaf middle root", "root"]
    rig.close()


def damaged(words, rng):
    words, how = list(words), rng.randrange(6)
    if how == 0:
        return record(words[0] & 0xFF, words[1 : rng.randint(1, len(words))])
    if how == 1:
        size = rng.choice([0, 1, 8, 0xFFFF, rng.randrange(8 * len(words) + 64)])
        return [words[0] & (1 << 48) - 1 | size << 48, *words[1:]]
    if how == 2:
        return rng.choice([[rng.getrandbits(64)], words[: rng.randrange(len(words))]])
    if how == 3:
        return record(rng.choice([LOST, COMM, EXIT, FORK, SAMPLE, MMAP2]), words[1:])
    for _ in range(rng.randint(1, 4)):
        at = rng.choice([rng.randrange(len(words)), min(5, len(words) - 1), -1])
        flipped, plausible = (
            words[at] ^ 1 << rng.randrange(64),
            [KERNEL_PART, USER_PART, STACK, STUB],
        )
        words[at] = rng.choice([flipped, rng.randrange(40), *rng.sample(EXTREMES + plausible, 2)])
    return words


@pytest.mark.parametrize("is_per_cpu", [True, False])
def test_damaged_records(app, tmp_path, rng, no_leaks, is_per_cpu):
    others = [sideband(LOST, [EVENT, 5]), sideband(EXIT, [WHO, WHO, 1])]
    sound = [*birth(app), *others, *(one[0] for one in KNOWN)]
    folder = tmp_path / "slices"
    folder.mkdir()
    for _ in range(100 * SCALE):
        rig = Rig(folder, is_per_cpu)
        rig.put(*birth(app))
        for _ in range(30):
            rig.put(*(damaged(one, rng) for one in rng.choices(sound, k=rng.choice([1, 1, 3, 12]))))
            rig.drain(1 << 64)
            assert rig.controls[0][TAIL] == rig.controls[0][HEAD]
        rig.tally.write(rig.decoder.tasks.binaries, lambda: None)
        (path,) = slices.current(str(folder))
        assert slices.Slice.read(path)
        os.unlink(path)
        rig.decoder.tasks.forget_ended()
        rig.decoder.tasks.tidy()
        rig.put(*birth(app), KNOWN[0][0])
        assert rig.drain() == [KNOWN[0][1:]], "what follows is read as if nothing had happened"
        rig.close()


@pytest.mark.parametrize("head", [*EXTREMES, 8 * WORDS + 8])
def test_an_absurd_head(tmp_path, head):
    rig = Rig(tmp_path)
    for rig.controls[0][HEAD] in (head, 0):
        assert rig.drain() == []
