"""Which commit a run measures."""

import subprocess
from pathlib import Path

from fleetprof.secrecy import without_named


def commit_of(given: str | None, folder: Path) -> str | None:
    """What the user gave, or else git's HEAD in the folder. An empty text asks for none."""
    if given is not None:
        return without_named(given.strip()) or None  # a repository's URL may hold a token
    argv = ["git", "-C", str(folder), "rev-parse", "--verify", "--quiet", "HEAD"]
    try:
        return subprocess.run(argv, capture_output=True, timeout=5).stdout.decode().strip() or None
    except (OSError, subprocess.TimeoutExpired):
        return None
