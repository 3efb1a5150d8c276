"""A whole run by this checkout and by another, in turn on the same hosts."""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks import ours
from tests.bed import Bed

JOBS = {"true": ("--collect=none", "--", "true"), "default collectors": ("--", "sleep", "1")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="the other one, with its .venv")
    parser.add_argument("--hosts", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--job", choices=JOBS, default="true")
    options = parser.parse_args()
    programs = {
        "this": ours.FLEETPROF,
        "other": options.checkout.absolute() / ".venv/bin/fleetprof",
    }
    args, taken = (f"--hosts=node[1-{options.hosts}]", *JOBS[options.job]), defaultdict(list)
    with Bed(options.hosts) as bed, tempfile.TemporaryDirectory() as scratch:
        for turn in range(options.rounds):
            for side in sorted(programs, reverse=bool(turn % 2)):
                taken[side].append(ours.run(bed, Path(scratch), *args, program=programs[side]))
    for side, runs in taken.items():
        seconds = [one.seconds for one in runs]
        print(
            f"{side:<6} {median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f}), "
            f"{median(one.megabytes for one in runs):.1f} MB; CPU: "
            f"controller {median(one.controller_cpu for one in runs):.2f} s, "
            f"each host {1e3 * median(one.hosts_cpu for one in runs) / options.hosts:.0f} ms"
        )


if __name__ == "__main__":
    main()
