"""Go programs, built by the system's toolchain and by a current one, whose tables differ."""

import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
TOOLCHAINS = {"system": "go", "current": str(ROOT / ".tools/go/bin/go")}
TRICKY = ROOT / "tests/programs/tricky.go"
_BUILT = tempfile.TemporaryDirectory()


@cache
def tricky(go: str) -> Path:
    """Stripped, and with cgo. It must not be changed."""
    path = Path(tempfile.mkdtemp(dir=_BUILT.name), "tricky")
    settings = {"CC": "gcc", "CGO_ENABLED": "1", "GOCACHE": str(ROOT / ".tools/go-cache")}
    command = [go, "build", "-ldflags=-s -w", "-o", path, TRICKY]
    subprocess.run(command, check=True, env=os.environ | settings)
    return path


def line_of(mark: str) -> int:
    return next(n for n, line in enumerate(TRICKY.read_text().splitlines(), 1) if mark in line)
