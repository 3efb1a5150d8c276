"""Python's own frames, which are spelt `work (app.py)`."""

import re
import sys

from fleetprof.model.profiles import Frame

_SPELT = re.compile(r".+? \((.+\.py|<.+>)\)")


def python_file(frame: Frame) -> str | None:
    """From its outermost package on. None for a frame of any other language."""
    match = not frame.module and _SPELT.fullmatch(frame.plain_name)
    return match[1] if match else None


def is_standard(file: str) -> bool:
    """By its name alone, so a script called `queue.py` passes for the standard library too."""
    top = file.partition("/")[0].removesuffix(".py")
    return top in sys.stdlib_module_names or file.startswith("<frozen ")
