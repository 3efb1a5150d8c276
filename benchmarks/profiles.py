"""The built-in sampler beside perf: how true its profiles are, and what they cost."""

import contextlib
import re
import tempfile
from collections import Counter
from pathlib import Path

import yaml

from benchmarks import ours
from tests import packaged
from tests.bed import Bed
from tests.project import compile_program

_OF_AGENT = "for p in $(pgrep '^fleetprof'); do {}; done | xargs"
_CPU = _OF_AGENT.format("cut -d' ' -f1 /proc/$p/schedstat")
_MEMORY = _OF_AGENT.format("awk '/^Pss:/ {print $2}' /proc/$p/smaps_rollup")
_DISK = "du -sk /var/tmp/fleetprof-*/data | cut -f1"
_LOADS = {
    "steady": "./split 3",
    "bursty": "python3 -c 'import time\nfor n in range(3000): sum(range(60000)); time.sleep(2e-3)'",
    "short processes": "for n in $(seq 3000); do /bin/true; done",
}
_PING_PONG = """
hosts: node1
ssh: {user: %s}
apps:
  server: {run: "redis-server --port 7000 --save ''", ready: {port: 7000}, cpus: 1, fetch: none}
  client: {run: redis-benchmark -p 7000 -c 1 -n 150000 -t get -q, after: server, cpus: 1}
"""


@contextlib.contextmanager
def host():
    with Bed(1) as bed, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def run(cluster: str, *args: str) -> ours.Taken:
            (folder / "cluster.yml").write_text(cluster)
            bed.on("node1", "rm -rf /tmp/it.pid /tmp/pg /tmp/www")
            return ours.run(bed, folder, "--hosts=cluster.yml", *args)

        yield run, bed, folder


def _stacks(taken: ours.Taken, app: str):
    return packaged.stacks_in(taken.folder / f"hosts/node1/{app}/perf-record.folded")


def _by_perf(**options: object) -> list[dict]:
    return [{"perf-record": {"engine": "perf", **options}}]


def stacks(rounds: int) -> None:
    print("Whole stacks        root   no root   perf, fp   perf, dwarf")
    with host() as (run, bed, _):
        user, beside = bed.user(), {"fp": _by_perf(), "dwarf": _by_perf(call_graph="dwarf")}
        for name in packaged.PROGRAMS:
            seconds = f"--duration={2 * rounds}s"
            found = [
                _stacks(run(packaged.cluster(name, user=u), seconds), "it") for u in (None, user)
            ]
            taken = run(packaged.cluster(name, "none", beside=beside), seconds)
            found += [_stacks(taken, app) for app in beside]
            shares = "".join(f"{packaged.whole_share(one):10.2%}" for one in found)
            print(f"  {name:<12}{shares}", flush=True)


def leaves(rounds: int) -> None:
    """perf gets our kind of events, since those on a thread change where it spends its time."""
    print("Overlap of leaf shares with perf's   root, perf -a   no root, perf -p")
    by_us, by_perf = (
        [{"perf-record": {"frequency": 4019}}],
        _by_perf(call_graph="none", frequency=3989),
    )
    with host() as (run, bed, _):
        user, seconds = bed.user(), f"--duration={40 * rounds}s"
        for name in packaged.PROGRAMS:
            taken = run(
                packaged.cluster(name, by_us) + yaml.safe_dump({"collect": by_perf}), seconds
            )
            its, whole = _stacks(taken, "it"), _stacks(taken, "_host")
            threads = {stack.partition(";")[0] for stack in its}
            same = Counter({s: n for s, n in whole.items() if s.partition(";")[0] in threads})
            taken = run(packaged.cluster(name, by_us, user, {"perf": by_perf}), seconds)
            pairs = (its, same), (_stacks(taken, "it"), _stacks(taken, "perf"))
            shown = (f"{packaged.leaf_overlap(*p):8.1%} of {p[0].total():7,}" for p in pairs)
            print(f"  {name:<28}", *shown, flush=True)


def seconds(rounds: int) -> None:
    print("Sampled seconds over the kernel's CPU time   root   no root   perf")
    with host() as (run, bed, folder):
        compile_program("split", folder)
        sides = (("root", "auto"), (bed.user(), "auto"), ("root", "perf"))
        for name, command in _LOADS.items():
            ratios = ""
            for user, engine in sides:
                app = {"run": f"{command}\ntimes", "files": "split"}
                app["collect"] = [{"perf-record": {"engine": engine}}]
                cluster = yaml.safe_dump(
                    {"hosts": "node1", "ssh": {"user": user}, "apps": {"a": app}}
                )
                sampled = used = 0.0
                for _ in range(rounds):
                    taken = run(cluster)
                    output = (taken.folder / "hosts/node1/a/stdout").read_text()
                    used += sum(
                        60 * int(m) + float(s) for m, s in re.findall(r"(\d+)m([\d.]+)s", output)
                    )
                    sampled += _stacks(taken, "a").total() / 499
                ratios += f"{sampled / used:9.3f}"
            print(f"  {name:<38}{ratios}", flush=True)


def ping_pong(rounds: int) -> None:
    with host() as (run, bed, _):
        for who, user in (("root", "root"), ("no root", bed.user())):
            found = run(_PING_PONG % user, "--overhead", f"--repeat={8 * rounds}").summary[
                "overhead"
            ]
            print(f"Slowdown of Redis with one client on its core, {who}: {slowdown_of(found)}")


def slowdown_of(overhead: dict) -> str:
    low, high = (100 * (end - 1) for end in overhead["interval"])
    return f"{overhead['ratio'] - 1:+.1%} (95%: {low:+.1f}% to {high:+.1f}%)"


def _watched(run, script: str, *args: str, **options: object) -> tuple[ours.Taken, list[int]]:
    """PostgreSQL and pgbench keep both cores busy, while `script` prints the agent's figures."""
    cluster = yaml.safe_load(packaged.cluster("postgresql"))
    for app in cluster["apps"].values():
        app.pop("collect", None)
        app |= {"collect": [{"perf-record": options}]} if options else {}
    cluster["apps"]["load"]["background"] = True
    cluster["apps"]["watch"] = {"run": script, "after": "load", "collect": "none"}
    taken = run(yaml.safe_dump(cluster, sort_keys=False), *args)
    lines = (taken.folder / "hosts/node1/watch/stdout").read_text().splitlines()
    return taken, [sum(map(int, line.split())) for line in lines]


def sampler(rounds: int) -> None:
    """64 times the rate on 2 cores gives it as many samples as 128 busy cores would."""
    span = 5 * rounds
    with host() as (run, _, _):
        for title, options in (
            ("2 busy cores", {}),
            ("the samples of 128", {"frequency": 64 * 499}),
        ):
            taken, (before, after) = _watched(
                run, f"sleep 3; {_CPU}; sleep {span}; {_CPU}", **options
            )
            notes = taken.summary["hosts"]["node1"]["apps"]["it"]["collectors"]["perf-record"][
                "notes"
            ]
            print(f"The agent with {title}: {(after - before) / 1e7 / span:.1f}% of a core")
            print(*(f"  {note}\n" for note in notes if "lost" in note or "Hz" in note), end="")


def endurance(rounds: int) -> None:
    with host() as (run, _, _):
        _, figures = _watched(run, f"sleep 60; {_MEMORY}; {_DISK}; sleep 540; {_MEMORY}; {_DISK}")
    for minutes, (memory, disk) in (1, figures[:2]), (10, figures[2:]):
        print(f"After {minutes} min: {memory / 1024:.0f} MB (PSS), {disk / 1024:.1f} MB on disk")


MEASURES = (stacks, leaves, seconds, ping_pong, sampler, endurance)
