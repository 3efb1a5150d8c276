"""How often the diagnosis is right, and how long it takes.

    python -m benchmarks.diagnosis [--out DIR]          # planted faults; needs root and cgroup v1
    python -m benchmarks.diagnosis functions [--real]   # one slow function, on 3 to 32 hosts
    python -m benchmarks.diagnosis scale                # the time for 2,000 simulated hosts

score.py says what counts as right.
"""

import argparse
import sys

from benchmarks.diagnosis import functions, planted, scale

_PARTS = {"functions": functions, "scale": scale}


def main() -> int:
    words = sys.argv[1:]
    name = words.pop(0) if words and words[0] in _PARTS else ""
    part = _PARTS.get(name, planted)
    parser = argparse.ArgumentParser(
        prog=f"python -m benchmarks.diagnosis {name}".strip(),
        description=part.__doc__ if name else __doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    part.add_arguments(parser)
    return part.main(parser.parse_args(words))


if __name__ == "__main__":
    sys.exit(main())
