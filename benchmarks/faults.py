"""Seeded rounds of faults on real sshd hosts: python -m benchmarks.faults [--rounds 500]"""

import argparse
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tests import faults
from tests.bed import Bed
from tests.project import Project, compile_program


def play(seeds: list[int], ranks: Path) -> tuple[Counter[str], list[int]]:
    """On a bed of its own. Gives counts of what held, and the seeds that did not."""
    held: Counter[str] = Counter()
    broken = []
    with ExitStack() as stack:
        bed = stack.enter_context(Bed(2))
        for seed in seeds:
            plan = faults.choose(seed)
            with tempfile.TemporaryDirectory() as folder:
                try:
                    round = faults.Round(Project(bed, Path(folder)), seed, plan, ranks)
                    held.update([f"exit {round.play()}", f"job {plan.job}"])
                    for which, met in zip(("first", "second"), round.struck, strict=False):
                        held[f"{which} fault {'struck' if met else 'met nothing'}"] += 1
                    print(f"seed {seed} held", file=sys.stderr, flush=True)
                    bed.reset()
                except Exception:
                    broken.append(seed)
                    print(f"seed {seed}, {plan}:\n{traceback.format_exc()}", flush=True)
                    stack.close()  # its hosts' settings may not be back
                    bed = stack.enter_context(Bed(2))
    return held, broken


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, nargs="+", help="only these")
    parser.add_argument("--beds", type=int, default=3, help="rounds that run at once")
    options = parser.parse_args()
    seeds = options.seeds or list(range(options.first_seed, options.first_seed + options.rounds))
    shares = list(filter(None, (seeds[bed :: options.beds] for bed in range(options.beds))))
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(len(shares)) as pool:
        ranks = compile_program("ranks", Path(folder), "mpicc")
        results = list(pool.map(play, shares, [ranks] * len(shares)))
    broken = sorted(seed for _, some in results for seed in some)
    print(f"The promise held in {len(seeds) - len(broken)} of {len(seeds)}. Broken: {broken}")
    for what, count in sorted(sum((held for held, _ in results), Counter()).items()):
        print(f"{count:5} {what}")
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())
