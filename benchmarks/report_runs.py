"""Large stored runs for the report benchmark: real ones, with made-up profiles put in."""

import hashlib
import json
import random
import shutil
import sys
from collections import Counter
from itertools import accumulate
from pathlib import Path

from fleetprof.agent.stacks.table import SAMPLE_BITS, Table, packed
from tests.bed import Bed
from tests.synthetic import many_stacks

_FACTS = {"events": [{"name": "cpu-clock", "has_periods": True}], "dropped_events": {}}
_FACTS |= {"frequency": None, "unfinished": None}
_FACTS |= {"has_times": True, "lost": 0, "unreadable": 0, "cut_short": False}


def record(out: Path, sizes: list[int], seconds: int) -> None:
    """A run in `out/<hosts>` for each size, all at once, of an app that hardly needs the CPU."""
    sizes = [hosts for hosts in sizes if not (out / str(hosts) / "latest/summary.json").exists()]
    if not sizes:
        return
    app = {"run": f"for n in $(seq {seconds}); do sleep 1; done"}
    with Bed(max(sizes)) as bed:
        started = []
        for hosts in sizes:
            cluster = out / f"{hosts}.yml"
            cluster.write_text(json.dumps({"hosts": f"node[1-{hosts}]", "apps": {"solver": app}}))
            arguments = ["run", "--hosts", cluster, "--out", out / str(hosts), "--json"]
            started.append(bed.start_fleetprof(*arguments, cwd=out))
        for process in started:
            said = process.communicate()
            if process.returncode:
                sys.exit(f"exit {process.returncode}: {said}")


def with_hosts(source: Path, target: Path, hosts: int) -> None:
    """A copy of a run, in which every host did what node1 did."""
    names = [f"node{n + 1}" for n in range(hosts)]
    for name in names:
        shutil.copytree(source / "hosts/node1", target / "hosts" / name)
    manifest = json.loads((source / "manifest.json").read_text())
    manifest["hosts"] = dict.fromkeys(names, manifest["hosts"]["node1"])
    manifest["apps"]["solver"]["hosts"] = names
    (target / "manifest.json").write_text(json.dumps(manifest))
    entries = []
    for entry in map(json.loads, (source / "controller.jsonl").read_text().splitlines()):
        if entry["e"] == "wave":
            entries.append(entry | {"units": dict.fromkeys(names, entry["units"]["node1"])})
        elif "host" not in entry:
            entries.append(entry)
        elif entry["host"] == "node1":
            entries += [entry | {"host": name} for name in names]
    (target / "controller.jsonl").write_text("".join(json.dumps(one) + "\n" for one in entries))


def with_profiles(
    source: Path, target: Path, seconds: int, stacks: int, frequency: int, lines: bool = False
) -> None:
    """A copy in which each host kept one core busy, and node2 is slow in compute_flux.

    With `lines`, a function's own time falls on 8 lines, and its caller calls it from 2.
    """
    shutil.copytree(source, target)
    rng = random.Random(0)
    work = many_stacks(stacks, rng)
    for host in sorted((target / "hosts").iterdir()):
        entries = map(json.loads, (host / "_host/journal.jsonl").read_text().splitlines())
        start = next(e["at"] for e in entries if e["e"] == "started" and e["unit"] == "solver")
        slowed = 2 if host.name == "node2" else 1
        shares = [share * (slowed if ";compute_flux" in s else 1) for s, share in work.items()]
        drawn = rng.choices(list(work), cum_weights=list(accumulate(shares)), k=seconds * frequency)
        if lines:
            drawn = [_with_lines(stack, rng) for stack in drawn]
        _fold(drawn, start, frequency, host / "solver/perf-record")
    sum_again(target)


def _with_lines(stack: str, rng: random.Random) -> str:
    callers, _, leaf = stack.rpartition(";")
    return f"{callers}@{1 + (rng.random() < 0.2)};{leaf}@{3 + int(8 * rng.random() ** 2)}"


def _frame(table: Table, name: str, lines: bool) -> bytes:
    function, _, line = name.partition("@")
    frame = table.frame(function, "solver")
    return table.at_line(frame, f"src/{function}.c", int(line or 1)) if lines else frame


def sum_again(run: Path) -> None:
    """Or the files that were put in would count as damaged."""
    manifest = json.loads((run / "manifest.json").read_text())
    for name, host in manifest["hosts"].items():
        root, sums = run / "hosts" / name, {}
        listing = root / "_host/checksums.txt"
        for file in (line[66:] for line in listing.read_text().splitlines()):
            sums[file] = hashlib.sha256((root / file).read_bytes()).hexdigest()
        listing.write_text("".join(f"{digest}  {file}\n" for file, digest in sums.items()))
        host["checksums"] = {}
    (run / "manifest.json").write_text(json.dumps(manifest))


def _fold(samples: list[str], start: float, frequency: int, stem: Path) -> None:
    table, numbers = Table([], 256 << 20), {}
    one, step = (round(1e9 / frequency) << SAMPLE_BITS) + 1, max(1, frequency // 10)
    for first in range(0, len(samples), step):
        counts = Counter(samples[first : first + step])
        for stack in counts:
            if stack not in numbers:
                ids = b"".join(_frame(table, name, "@" in stack) for name in stack.split(";"))
                numbers[stack] = table.add_stack(packed(0) + ids)
        table.add(start + first / frequency, {numbers[s]: n * one for s, n in counts.items()})
    table.write_stacks(str(stem), _FACTS)
    table.write_folded(str(stem))
