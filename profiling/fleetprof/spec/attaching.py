"""The apps that `--attach` stands for."""

import itertools
import re
from collections.abc import Collection, Sequence

from fleetprof.spec.problems import Mistake
from fleetprof.spec.rules import LONGEST_APP_NAME

_PID = re.compile(r"[0-9]{1,7}")  # a longer number may be a container's id


def app_names(flagged: Sequence[str], taken: Collection[str]) -> dict[str, str]:
    """What each app observes, by the app's name, which has to suit a folder."""
    found: dict[str, str] = {}
    for text in dict.fromkeys(flagged):
        if not text.strip() or not text.isprintable():
            raise Mistake("needs a program's name or a pid. Write it like --attach nginx.")
        short = text.rpartition("/")[2] if text.startswith("/") else text
        stem = re.sub(r"[^\w.+-]+", "-", short).lstrip("_.+-").rstrip("-") or "attached"
        stem = stem.encode()[: LONGEST_APP_NAME - 4].decode(errors="ignore")
        names = (f"{stem}-{n}" if n > 1 else stem for n in itertools.count(1))
        found[next(name for name in names if name not in found and name not in taken)] = text
    return found


def key_for(text: str) -> str:
    return "pid" if _PID.fullmatch(text) else "program"
