"""Seeded rounds of faults on real sshd hosts: python -m benchmarks.faults [--rounds 200]"""

import argparse
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from tests import faults
from tests.bed import Bed
from tests.project import Project


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    exits: Counter[int] = Counter()
    broken = []
    with Bed(2) as bed:
        for seed in range(options.first_seed, options.first_seed + options.rounds):
            phase, fault = faults.choose(seed)
            with tempfile.TemporaryDirectory() as folder:
                try:
                    exits[faults.Round(Project(bed, Path(folder)), seed, phase, fault).play()] += 1
                except Exception:
                    broken.append(seed)
                    print(f"seed {seed}, {fault} at {phase}:\n{traceback.format_exc()}", flush=True)
                bed.reset()
    print(f"The promise held in {exits.total()} of {options.rounds} rounds. Broken: {broken}")
    print("Exit codes:", dict(sorted(exits.items())))
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())
