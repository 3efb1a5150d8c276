"""fleetprof and its peers, in turn on the same sshd hosts. It prints medians and ratios."""

import argparse
import contextlib
import re
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks import debug_files, incident, languages, ours, profiles, waits
from benchmarks.peers import PERF_JOB, Peers
from tests.bed import Bed
from tests.project import compile_program

BARE = ("--collect=none", "--")


@contextlib.contextmanager
def hosts(count: int):
    with Bed(count, sftp=True) as bed, tempfile.TemporaryDirectory() as scratch:
        peers = Peers(bed, Path(scratch))

        def run(*args: str, **how):
            return ours.run(bed, peers.folder, f"--hosts={peers.hosts}", *args, **how)

        yield run, peers


def timed(peers: Peers, job) -> float:
    with peers.cold():
        began = time.monotonic()
        job()
        return time.monotonic() - began


def in_turn(rounds: int, **sides) -> dict[str, float]:
    taken = defaultdict(list)
    for _ in range(rounds):
        for name, measure in sides.items():
            taken[name].append(measure())
    return {name: median(values) for name, values in taken.items()}


def show(title: str, medians: dict[str, float], unit: str = "s") -> None:
    print(title)
    for name, value in medians.items():
        ratio = "" if name == "fleetprof" else f"  {value / medians['fleetprof']:6.2f}x ours"
        print(f"  {name:<10}{value:9.2f} {unit}{ratio}", flush=True)


def added(rounds: int) -> None:
    with hosts(3) as (run, _):
        taken = [run("--", "sleep", "2") for _ in range(rounds)]
    seconds, megabytes = (
        median(one.seconds - 2 for one in taken),
        max(one.megabytes for one in taken),
    )
    print(f"3 hosts, default collectors: adds {seconds:.2f} s; controller {megabytes:.0f} MB")


def whole(rounds: int) -> None:
    with hosts(64) as (run, peers):
        sides = {"fleetprof": lambda: run(*BARE, "true").seconds}
        for name in ("pdsh", "clush", "fabric", "floor"):
            sides[name] = lambda name=name: timed(peers, getattr(peers, name))
        show("A whole run of `true`, 64 hosts", in_turn(rounds, **sides))


def ansible(rounds: int) -> None:
    with hosts(64) as (run, peers):
        medians = in_turn(
            rounds,
            fleetprof=lambda: run(*BARE, "true").seconds,
            ansible=lambda: timed(peers, peers.ansible),
        )
    show("A whole run of `true`, 64 hosts", medians)


def perf(rounds: int) -> None:
    with hosts(24) as (run, peers):
        medians = in_turn(
            rounds,
            fleetprof=lambda: run("--", "sleep", "1").seconds,
            pdsh=lambda: timed(peers, lambda: peers.pdsh(PERF_JOB)),
        )
    show("A profiled `sleep 1`, 24 hosts", medians)


def skew(rounds: int) -> None:
    errors = []

    def spread(lines: list[str]) -> float:
        return 1e3 * (max(map(float, lines)) - min(map(float, lines)))

    def by_us() -> float:
        taken = run(*BARE, "date", "+%s.%N")
        # The hosts share one clock, so any offset is an error.
        errors.append(max(abs(host["clock_offset_ms"]) for host in taken.summary["hosts"].values()))
        return spread([path.read_text() for path in taken.folder.glob("hosts/*/main/stdout")])

    def by_pdsh() -> float:
        with peers.cold():
            return spread(peers.pdsh_once("date +%%s.%%N").split())

    with hosts(64) as (run, peers):
        show(
            "Spread of start times, 64 hosts", in_turn(rounds, fleetprof=by_us, pdsh=by_pdsh), "ms"
        )
    print(f"Worst clock-offset error: median {median(errors):.3f} ms, at most {max(errors):.3f} ms")


def transfer(rounds: int) -> None:
    for count, megabytes in ((1, 256), (32, 8)):
        with hosts(count) as (run, peers):
            names = peers.bed.names
            for name in names:
                peers.bed.on(name, f"head -c {megabytes}M /dev/urandom >/var/tmp/data")

            # Like the peers, it sends a file that is there already. The pause lets the run settle.
            job = "apps: {a: {run: ln /var/tmp/data data; sleep 1, fetch: data}}"
            (peers.folder / "job.yml").write_text(job)

            def by_peer(fetch, peers=peers, names=names) -> float:
                with peers.cold():
                    return fetch(names, "/var/tmp/data")

            medians = in_turn(
                rounds,
                fleetprof=lambda run=run: run("--job=job.yml", BARE[0]).stage(
                    "finish", "collected"
                ),
                fabric=lambda peers=peers, by_peer=by_peer: by_peer(peers.fabric_get),
                ssh_cat=lambda peers=peers, by_peer=by_peer: by_peer(peers.ssh_cat),
            )
        show(f"Collecting {megabytes} MB from each of {count}", medians)


def agent(rounds: int) -> None:
    """The app itself reads the agent's processes, so that start-up is left out."""
    read = "for p in $(pgrep -x fleetprof); do cut -d' ' -f1 /proc/$p/schedstat; done | xargs"
    memory = "for p in $(pgrep -x fleetprof); do grep ^Pss: /proc/$p/smaps_rollup; done"
    seconds = 10 * rounds
    with hosts(1) as (run, _):
        script = f"sleep 1.5; {read}; sleep {seconds}; {read}; {memory}"
        text = (
            run("--collect=system", "--", "sh", "-c", script).folder / "hosts/node1/main/stdout"
        ).read_text()
    before, after = (sum(map(int, line.split())) for line in text.splitlines()[:2])
    megabytes = sum(map(int, re.findall(r"Pss: +(\d+)", text))) / 1024
    percent = (after - before) / 1e7 / seconds
    print(f"The agent with `system` at 1 Hz: {percent:.3f}% of a core, {megabytes:.1f} MB (PSS)")


def slowdown(rounds: int) -> None:
    with hosts(1) as (run, peers):
        program = compile_program("steady", peers.folder)
        peers.bed.path("node1", "/tmp/steady").write_bytes(program.read_bytes())
        peers.bed.path("node1", "/tmp/steady").chmod(0o755)
        found = run("--overhead", f"--repeat={8 * rounds}", "--", "/tmp/steady").summary["overhead"]
    print(f"Slowdown of a CPU-bound app: {profiles.slowdown_of(found)}")


def scale(rounds: int) -> None:
    taken = {}
    for count in (20, 200):
        with hosts(count) as (run, _):
            runs = [run(*BARE, "true", files=1024) for _ in range(rounds)]
        taken[count] = median(one.seconds for one in runs)
        print(f"{count} hosts: {taken[count]:.2f} s, {max(one.megabytes for one in runs):.0f} MB")
    print(
        f"  {taken[200] / taken[20]:.1f}x the time; {(taken[200] - taken[20]) / 0.18:.0f} ms a host"
    )


def start(rounds: int) -> None:
    def once() -> float:
        began = time.monotonic()
        subprocess.run([ours.FLEETPROF, "--help"], stdout=subprocess.DEVNULL, check=True)
        return time.monotonic() - began

    print(f"fleetprof --help: {median(once() for _ in range(5 * rounds)):.3f} s")


MEASURES = (start, added, whole, ansible, perf, skew, transfer, agent, slowdown, scale)
MEASURES += profiles.MEASURES + debug_files.MEASURES + languages.MEASURES + waits.MEASURES
MEASURES += incident.MEASURES


def main() -> None:
    known = {measure.__name__: measure for measure in MEASURES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help=f"some of {','.join(known)}")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    names = options.only.split(",") if options.only else list(known)
    if unknown := set(names) - known.keys():
        parser.error(f"no measure is named {unknown.pop()}; choose from {', '.join(known)}")
    for name in names:
        known[name](options.rounds)


if __name__ == "__main__":
    main()
