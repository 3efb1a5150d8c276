"""`inv X` in a checkout is `fleetprof X`. `inv bench` exists only here."""

import subprocess
import sys
from pathlib import Path

import fleetprof
from fleetprof.cli.task import command


@command(only="The measures to take, such as whole,skew (default: all).", rounds="Default: 3.")
def bench(only="", rounds="3"):
    """Time fleetprof and its peers on the same test hosts. Needs root."""
    argv = [sys.executable, "-m", "benchmarks.suite", "--only", only, "--rounds", rounds]
    return subprocess.run(argv, cwd=Path(__file__).parent).returncode


ns = fleetprof.namespace()
ns.add_task(bench)
