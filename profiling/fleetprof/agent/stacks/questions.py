"""JIT code that another recording has met, and that only a profile's slices can name.

A JVM writes no map as it runs. It tells the sampler, whose last merge then answers.
"""

import json
import os
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.protocol import SLICES

_NAME = "/questions"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.stacks.table import Frame

    # The name of a runtime's map, an address, and a time at which code lay there.
    Question = tuple[str, int, float]


def ask(path: str, questions: "list[Question]") -> None:
    """Of the profiles beside the file `path`, to which the answers are to be added as a line."""
    folder, name = os.path.split(path)
    for one in (one for one in files.names_in(folder) if one.endswith(SLICES)):
        with suppress(OSError), open(files.appender(f"{folder}/{one}{_NAME}"), "w") as file:
            file.write(json.dumps([name, questions]) + "\n")


def asked(stem: str) -> "dict[str, list[Question]]":
    """By the path of the file that asks."""
    found: dict[str, list[Question]] = {}
    for line in files.peek(stem + SLICES + _NAME).splitlines():
        with suppress(ValueError):
            name, questions = json.loads(line)
            found.setdefault(f"{os.path.dirname(stem)}/{name}", []).extend(questions)
    return found


def answer(path: str, frames: "list[Frame]") -> None:
    with suppress(OSError), open(files.appender(path), "w") as file:
        file.write("\n" + json.dumps({"named": frames}) + "\n" if frames else "")
