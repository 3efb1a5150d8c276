"""The `fleetprof` command without its second of imports, which would be a third of the tests' time.

`[*command(), "runs"]` is an argv like any other. Its process is a stub, which has a server that
holds the imports fork the real one, with the stub's descriptors, folder and namespaces. So a test
that signals the command, or is about its start, uses `PROGRAM`.
"""

import atexit
import functools
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = Path(sys.executable).with_name("fleetprof")
_HERE = Path(__file__).parent
USUAL_ENV: dict[str, str] = {}  # as it is before any test changes it


@functools.cache
def command() -> tuple[str, ...]:
    folder = tempfile.mkdtemp(prefix="fleetprof-warm-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    argv = [sys.executable, "-P", _HERE / "programs/warm_server.py", f"{folder}/socket"]
    # It ends with its stdin, and so with this process. Ctrl-C must leave it to end its children.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen(argv, env=USUAL_ENV, start_new_session=True, **pipes)
    atexit.register(server.communicate)
    assert server.stdout.readline() == b"ready\n"
    stub = str(_HERE / "programs/warm_stub.py")
    return sys.executable, "-IS", stub, f"{folder}/socket", str(PROGRAM)
