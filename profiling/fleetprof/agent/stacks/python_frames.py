"""How a Python function is spelt, in CPU profiles and in waits alike."""

import os
import re

from fleetprof.agent.stacks.frames import LONGEST_NAME
from fleetprof.agent.stacks.table import frame_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.stacks.table import Frame


def python_frame(function: str, names: tuple[str, str], line: int | None) -> "Frame":
    """`names` are those of its file, by `names_of`."""
    name = re.sub(r"[\x00-\x1f;]", ":", f"{function} ({names[0]})")[:LONGEST_NAME]
    return frame_of(name, file=names[1][:LONGEST_NAME], line=line)


def names_of(path: str, work: str, may_look: bool = True) -> tuple[str, str]:
    """A file from its outermost package on, as py-spy spells it; and from its app's folder on.

    Neither has the name of the run or of the host, so that frames are equal across those.
    Unless it `may_look` at the folders, only the packages of an installation are known.
    """
    folder, short = os.path.split(path)
    if not may_look:
        installed = re.match(r".*/(?:(?:site|dist)-packages|lib(?:64)?/python3[.\d]*)/(.+)", path)
        folder, short = "", installed.group(1) if installed else short
    while os.path.dirname(folder) != folder and os.path.exists(folder + "/__init__.py"):
        if os.path.dirname(folder) + "/" == work:
            break
        folder, package = os.path.split(folder)
        short = f"{package}/{short}"
    if path.startswith(work):
        return short, os.path.normpath(path[len(work) :].partition("/")[2])
    return short, short if path.startswith("/") else os.path.normpath(path)
