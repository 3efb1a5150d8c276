"""Names from debug files, on Debian's stripped programs: how many, how true, and how fast."""

import contextlib
import hashlib
import json
import os
import random
import re
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks import ours
from fleetprof.agent.stacks.table import SAMPLE_BITS, Table, frame_of, packed
from fleetprof.formats.stack_frames import is_stripped
from fleetprof.model.arrays import np
from fleetprof.model.names import Sampled
from fleetprof.model.native_names import without_clone
from fleetprof.store.load import load_run
from fleetprof.symbols.debug_files import contents_of
from fleetprof.symbols.search import Search

_ROOT = Path(__file__).parents[1] / ".tools/packages"
_BINUTILS = _ROOT.with_name("binutils")
_LIBRARIES = _ROOT / "usr/lib/x86_64-linux-gnu"
_PACKAGES = (
    *("python3.11-minimal", "python3.11-dbg", "lua5.4", "liblua5.4-0-dbg", "libstdc++6-12-dbg"),
    *("binutils-x86-64-linux-gnu", "binutils-x86-64-linux-gnu-dbg", "libbinutils"),
    "libbinutils-dbg",
)
_PYTHON = _ROOT / "usr/bin/python3.11"
_SORTING = "t={} for i=1,6e5 do t[i]=tostring(i*7%1e5) end table.sort(t)"
_COMMANDS = {
    "python3": f"PYTHONHOME=/usr {_PYTHON} -m tabnanny /usr/lib/python3.11/[a-e]*",
    "lua": f"{_ROOT}/usr/bin/lua5.4 -e '{_SORTING}'",
    "objdump": f"{_ROOT}/usr/bin/x86_64-linux-gnu-objdump -d {_PYTHON} >/dev/null",
}
_BINARIES = {
    "python3 (C)": _PYTHON,
    "lua (C, dwz)": _ROOT / "usr/bin/lua5.4",
    "libbfd (C, dwz)": _LIBRARIES / "libbfd-2.40-system.so",
    "libstdc++ (C++)": _LIBRARIES / "debug/libstdc++.so.6",
}


@contextlib.contextmanager
def _scratch():
    """The packages are unpacked and not installed, or the host would find their debug files."""
    with tempfile.TemporaryDirectory() as folder:
        if not _ROOT.exists():
            subprocess.run(["apt-get", "-qq", "download", *_PACKAGES], cwd=folder, check=True)
            for package in Path(folder).glob("*.deb"):
                subprocess.run(["dpkg", "-x", package, _ROOT], check=True)
        yield Path(folder)


def _fleetprof(folder: Path, *args: object) -> float:
    began = time.monotonic()
    subprocess.run([ours.FLEETPROF, *args], cwd=folder, check=True, capture_output=True)
    return time.monotonic() - began


def _record(folder: Path, command: str) -> Path:
    app = {"run": command, "env": {"LD_LIBRARY_PATH": str(_LIBRARIES)}, "collect": "perf-record"}
    (folder / "cluster.yml").write_text(json.dumps({"hosts": "local", "apps": {"it": app}}))
    _fleetprof(folder, "run", "--hosts=cluster.yml")
    return (folder / "runs/latest").resolve()


def _named_share(folder: Path) -> str:
    run = load_run(folder)
    (profile,) = (p for e in run.executions for c in e.captures for p in c.reading.profiles)
    frames = run.stacks.frames
    is_named = np.array([not is_stripped(one) and one.function != "[unknown]" for one in frames])
    named = profile.samples[is_named[run.stacks.leaf[profile.stack]]].sum()
    return f"{named / profile.sample_count:9.2%} of {profile.sample_count:6,}"


def named(rounds: int) -> None:
    print("Samples with a named leaf          before   with debug files")
    with _scratch() as folder:
        for name, command in _COMMANDS.items():
            run = _record(folder, f"for n in $(seq {2 * rounds}); do {command}; done")
            before = _named_share(run)
            _fleetprof(folder, "report", "--symbols", _ROOT)
            print(f"  {name:<20}{before}{_named_share(run)}", flush=True)


def _debug_file(binary: Path) -> tuple[str, Path]:
    with binary.open("rb") as file:
        build_id = contents_of(file).build_id
    split = _ROOT / f"usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    return build_id, split if split.exists() else binary


def _functions(file: Path) -> dict[tuple[int, int], set[str]]:
    """The names of each start and size."""
    found = defaultdict(set)
    for line in subprocess.check_output(["nm", "-S", "--defined-only", file], text=True).split(
        "\n"
    ):
        if len(words := line.split()) == 4 and words[2] in "tTwW":
            found[int(words[0], 16), int(words[1], 16)].add(without_clone(words[3].split("@")[0]))
    return found


def _picked(functions, count: int) -> dict[int, tuple[int, int]]:
    """Distinct addresses, evenly over all bytes of code, each with its function."""
    rng, picked, spans = random.Random(1), {}, list(functions)
    while len(picked) < count:
        for start, size in rng.choices(spans, [size for _, size in spans], k=count - len(picked)):
            picked[start + rng.randrange(size)] = start, size
    return picked


def _by(tool: str, file: Path, addresses) -> list[list[tuple[str, str, int]]]:
    """It finds dwz's files only where Debian installs them."""
    script = f'mount --bind {_ROOT}/usr/lib/debug /usr/lib/debug && exec {tool} -a -f -i -e "$0"'
    argv, given = ["unshare", "-m", "sh", "-c", script, file], "\n".join(map(hex, addresses))
    text = subprocess.run(argv, input=given, capture_output=True, text=True).stdout
    answers = re.split(r"(?m)^0x\w+\n", re.sub(" inlined at .*", "", text))[1:]
    rows = (re.findall(r"(.*)\n([^:]*):(\d*).*\n", answer)[::-1] for answer in answers)
    return [[_row(function, path, int(line or 0)) for function, path, line in r] for r in rows]


def _row(symbol: str, path: str | None, line: int | None) -> tuple[str, str, int]:
    return without_clone(symbol.split("@")[0]), os.path.basename(path or "??"), line or 0


def addr2line(rounds: int) -> None:
    """binutils loses its way in files that dwz has shrunk, where LLVM only lacks some names."""
    if not _BINUTILS.exists():  # Debian 12's gives the wrong file for some lines of DWARF 5
        argv = ["create", "-y", "-q", "-p", _BINUTILS, "--override-channels", "-c", "conda-forge"]
        subprocess.run(["micromamba", *argv, "binutils"], check=True)
    print("10,000 addresses whose every frame agrees   with binutils   or else with LLVM")
    with _scratch():
        for name, binary in _BINARIES.items():
            build_id, file = _debug_file(binary)
            picked = _picked(functions := _functions(file), 10_000)
            sampled = Sampled(binary.name, parts=[np.array(list(picked))])
            chains = Search([str(_ROOT)]).described(build_id, sampled, None).chains
            answers = (
                _by(t, file, picked) for t in (f"{_BINUTILS}/bin/addr2line", "llvm-addr2line")
            )
            first = either = 0
            for address, by_binutils, by_llvm in zip(picked, *answers, strict=True):
                our, aliases = [_row(*one) for one in chains[address]], functions[picked[address]]
                first += (is_same := _agrees(our, by_binutils, aliases))
                renamed = [(by_binutils[0][0], *by_llvm[0][1:]), *by_llvm[1:]]
                either += is_same or any(_agrees(our, o, aliases, "??") for o in (by_llvm, renamed))
            print(f"  {name:<44}{first / 1e4:11.2%}{either / 1e4:20.2%}", flush=True)


def _agrees(our, theirs, aliases: set[str], unknown: str | None = None) -> bool:
    return len(our) == len(theirs) and all(
        one[1:] == other[1:] and (other[0] in (one[0], unknown) or {one[0], other[0]} <= aliases)
        for one, other in zip(our, theirs, strict=True)
    )


def _with_addresses(run: Path, count: int) -> None:
    """Each is the leaf of a stack of its own, 12 deep."""
    build_id, file = _debug_file(_PYTHON)
    table, rng, tallies = Table((), 1 << 40), random.Random(1), {}
    sites = [
        table.id_of(
            frame_of(
                f"python3+{start:#x}", "/python3", False, None, None, build_id, start, False, at
            )
        )
        for at, (start, _) in _picked(_functions(file), count).items()
    ]
    callers = [b"".join(rng.choices(sites[:500], k=11)) for _ in range(2000)]
    for leaf in sites:
        stack = packed(0) + table.frame("python3") + rng.choice(callers) + leaf
        tallies[table.stacks.setdefault(stack, len(table.stacks))] = 2_000_000 << SAMPLE_BITS | 1
    stacks = run / "hosts/local/it/perf-record.stacks"
    table.add(time.monotonic(), tallies)
    header, old = json.loads(stacks.read_bytes().split(b"\n")[1]), _checksum(stacks)
    made = "frames", "sites", "nodes", "buckets", "rows"
    table.write_stacks(str(stacks.with_suffix("")), {k: header[k] for k in header.keys() - made})
    for path in (run / "manifest.json", *run.glob("hosts/local/*/checksums.txt")):
        path.write_text(path.read_text().replace(old, _checksum(stacks)))
    assert len(load_run(run).names.sampled[build_id].addresses()) >= count


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def naming(rounds: int) -> None:
    plain, with_names = [], []
    with _scratch() as folder:
        for _ in range(rounds):
            _with_addresses(_record(folder, _COMMANDS["lua"]), 100_000)
            plain.append(_fleetprof(folder, "report"))
            with_names.append(_fleetprof(folder, "report", "--symbols", _ROOT))
    print(f"`report --symbols` on 100,000 distinct addresses: {median(with_names):.1f} s", end="")
    print(f"; `report` before it: {median(plain):.1f} s")


MEASURES = (named, addr2line, naming)
