"""Files that a runtime has because of us. Each is noted first, so it goes even if we are killed."""

import json
import os
import re
from contextlib import suppress
from itertools import count

from fleetprof.agent import files
from fleetprof.agent.jit.home import Home, is_its, is_lasting, open_file
from fleetprof.agent.jit.names import V8_LINE
from fleetprof.agent.processes import procfs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.jit.home import Place

MAP = "map"
V8_MAP = "v8-map"  # only if V8 wrote it: the app's other runtimes had no flag from us
V8_LOGS = "v8-logs"  # its place is a folder
TRIGGER = "trigger"  # a stopped JVM has yet to see it, and would dump its threads without it
SOCKET = "socket"  # a JVM that lives on needs it for jcmd
_NOTE = "leftover-"
_SAMPLE_BYTES = 1 << 16
_numbers = count()


class Leftover:
    def __init__(self, folder: str, home: Home, kind: str, place: "Place") -> None:
        """`folder` is that of a recording's slices."""
        self._record = kind, place, home.pid, home.start, home.own_pid
        self._note = f"{folder}/{_NOTE}{home.pid}-{os.getpid()}-{next(_numbers)}"
        if is_lasting(place):
            with suppress(OSError), open(files.appender(self._note), "w") as file:
                json.dump(self._record, file)

    def remove(self) -> None:
        """If it may go by now."""
        with suppress(OSError):
            if _remove(*self._record):
                self.forget()

    def forget(self) -> None:
        with suppress(OSError):
            os.unlink(self._note)


def remove_all(folder: str) -> None:
    for name in files.names_in(folder):
        with suppress(OSError, ValueError):
            if name.startswith(_NOTE):
                _remove(*json.loads(files.peek(f"{folder}/{name}")))


def _remove(kind: str, place: "Place", pid: int, start: int | None, own_pid: int) -> bool:
    process = procfs.look_up(pid)
    if process and not process.zombie:
        if process.start != start:  # and so the name is another's by now
            return True
        if kind == SOCKET or (kind == TRIGGER and process.state in b"Tt"):
            return False
    with suppress(FileNotFoundError):
        if kind == V8_LOGS:
            for fd in unlink_v8_logs(place, own_pid):
                os.close(fd)
        elif is_its(place, os.lstat(place[0])) and (kind != V8_MAP or _is_of_v8(place)):
            os.unlink(place[0])
    return True


def _is_of_v8(place: "Place") -> bool:
    with open(open_file(place), "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _SAMPLE_BYTES))
        text = file.read(_SAMPLE_BYTES).decode("latin-1")
    return not text or bool(V8_LINE.search(text))


def unlink_v8_logs(folder: "Place", own_pid: int) -> list[int]:
    """With a map, V8 may open a log for each thread in its working directory. Returns them open."""
    found, pattern = [], re.compile(rf"isolate-0x[0-9a-f]+-{own_pid}-v8\.log$")
    for name in filter(pattern.match, files.names_in(folder[0])):
        with suppress(OSError):
            path = f"{folder[0]}/{name}"
            found.append(open_file((path, folder[1], folder[2]), os.O_RDWR))
            # Then the user asked for it, with --prof.
            if re.search(rb"\n(profiler|code-creation),", os.read(found[-1], _SAMPLE_BYTES)):
                os.close(found.pop())
            else:
                os.unlink(path)
    return found
