"""Speed and peak memory of folding `perf script` text, at a tenth of a size and at all of it.

python benchmarks/fold.py [--megabytes 1000]
"""

import argparse
import random
import subprocess
import sys
import tempfile
from pathlib import Path

# How many distinct stacks each profile has; 0 has no call chains, and None never repeats one.
PROFILES = {
    "2,000 stacks": 2000,
    "200,000 stacks": 200_000,
    "every stack new": None,
    "no call chains": 0,
}
# In a process of its own, whose peak memory is then the fold's.
FOLD = """
import re, sys, time
from fleetprof.agent.stacks.fold import fold_to_files
began = time.perf_counter()
with open(sys.argv[1], "rb") as text:
    facts = fold_to_files(text, sys.argv[1], [], 250 << 20)
seconds = time.perf_counter() - began
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(seconds, int(peak) * 1024, facts["samples"], facts["truncated"])
"""


def frame(function, offset):
    symbol = f"mesh::Solver<double>::step_{function}(int, Grid const&)+{offset:#x}"
    return f"\t{0x55D000000000 + function * 4096 + offset:16x} {symbol} (/opt/app/lib/libmesh.so)\n"


def write_profile(path, size, distinct):
    """Returns the number of samples. As in a real profile, the leaf's address varies."""
    rng = random.Random(1)
    calls = [frame(function, 0x40) for function in range(5000)]

    def new_stack():
        return rng.randrange(len(calls)), "".join(rng.choices(calls, k=rng.randint(5, 25)))

    stacks = [new_stack() for _ in range(distinct or 0)]
    samples = written = 0
    with path.open("w") as file:
        while written < size:
            thread, time = 4100 + samples % 8, 1000 + samples / 4000
            header = f"solver {thread} [{samples % 8:03}] {time:.6f}:    1001001 cpu-clock:pppH: "
            if distinct == 0:
                text = f"          {header}{frame(rng.randrange(500), 4 * rng.randrange(32))[1:]}"
            else:
                leaf, callers = rng.choice(stacks) if stacks else new_stack()
                text = f"{header}\n{frame(leaf, 4 * rng.randrange(32))}{callers}\n"
            written += file.write(text)
            samples += 1
    return samples


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=1000)
    megabytes = parser.parse_args().megabytes
    print(f"{'profile':18}{'MB':>6}{'seconds':>9}{'MB/s':>7}{'peak MB':>9}{'truncated':>11}")
    for name, distinct in PROFILES.items():
        for size in (megabytes / 10, megabytes):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "perf.txt")
                written = write_profile(path, size * 1e6, distinct)
                result = subprocess.check_output([sys.executable, "-c", FOLD, path])
            seconds, peak, samples, truncated = map(float, result.split())
            if samples != written:
                sys.exit(f"{name}: {written} samples were written and {samples:.0f} folded")
            print(
                f"{name:18}{size:6.0f}{seconds:9.2f}{size / seconds:7.0f}{peak / 1e6:9.0f}"
                f"{truncated / samples:11.0%}"
            )


if __name__ == "__main__":
    main()
