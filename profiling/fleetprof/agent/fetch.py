"""Putting the files that an app's `fetch` names among its results."""

from __future__ import annotations

import glob
import os
import shutil

from . import transfer


def gather(source: str, patterns: list[str], results: str) -> list[str]:
    """Returns the patterns that matched nothing."""
    unmatched, done = [], set()
    ours = set(os.listdir(results))
    for pattern in patterns:
        matches = glob.glob(os.path.join(glob.escape(source), pattern), recursive=True)
        if not matches:
            unmatched.append(pattern)
        for match in matches:
            name = os.path.relpath(match, source)
            if name.startswith("../"):
                continue
            for path, inside, _ in transfer.walk(
                os.path.realpath(match), "" if name == "." else name
            ):
                if inside not in done and os.path.isfile(path):
                    done.add(inside)
                    taken = inside.partition("/")[0] in ours
                    target = os.path.join(results, "fetched" if taken else "", inside)
                    os.makedirs(os.path.dirname(target), exist_ok=True)
                    # A copy, since the next round may write to the same file.
                    shutil.copyfile(path, target)
    return unmatched
