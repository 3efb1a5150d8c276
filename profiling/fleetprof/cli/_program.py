"""The name by which we were started, for commands that the user is told to type."""

import os
import shlex
import shutil
import sys
from pathlib import Path


def is_invoke() -> bool:
    program = Path(sys.argv[0])
    return program.name in ("inv", "invoke") or program.parts[-2:] == ("invoke", "__main__.py")


def as_typed() -> str:
    """It works from the current folder, also where the program is not on the PATH."""
    program = sys.argv[0]
    if is_invoke() and (script := os.environ.get("FLEETPROF_INV")):  # set by scripts/inv
        return shlex.quote(script)
    # inv finds its tasks by flags that would have to be repeated, and `-m` has no name to type.
    is_redirected = any(
        word.startswith(("--search-root", "-r", "--collection", "-c")) for word in sys.argv[1:2]
    )
    if Path(program).name not in ("fleetprof", "inv", "invoke") or is_redirected:
        program = str(Path(sys.executable).with_name("fleetprof"))
    name = Path(program).name
    if not Path(program).exists() or shutil.which(name) == program:
        return name
    below = program.removeprefix(f"{Path.cwd()}/")
    return shlex.quote(below if "/" in below else program)


def short_name() -> str:
    """For help, where a path would crowd out the examples."""
    return Path(sys.argv[0]).name.replace("__main__.py", "invoke") if is_invoke() else "fleetprof"
