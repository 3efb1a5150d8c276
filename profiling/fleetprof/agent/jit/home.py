"""Where a runtime keeps its files: in its own /tmp, under the pid that it knows itself by."""

import os
import time

from fleetprof.agent import files, roots
from fleetprof.agent.processes import procfs

TYPE_CHECKING = False
if TYPE_CHECKING:
    # A file's path; the users who may have written it; the Unix time from which on they may have.
    Place = tuple[str, list[int], float]

_NOWHERE = "/proc/self/fd/none"
_SLACK_SECONDS = 2
_LONGEST_UNSEEN = 60  # seconds that a process may have lived, if it was gone when we first looked


class Home:
    def __init__(self, pid: int) -> None:
        lines = files.peek(f"/proc/{pid}/status").split(b"\n")
        ids = {line[:4]: line.split()[1:] for line in lines if line.startswith((b"Uid", b"NSpid"))}
        self.pid, self.own_pid = pid, int(ids.get(b"NSpi", [b"%d" % pid])[-1])
        users = list(map(int, ids.get(b"Uid:", ())))
        self.user = users[1] if users else None
        self._owners = sorted({0, int(os.environ.get("SUDO_UID", os.geteuid())), *users})
        process = procfs.look_up(pid)
        self.start = process.start if process else None
        self._since = time.time() - (process.age() + _SLACK_SECONDS if process else _LONGEST_UNSEEN)
        self.tmp, self.held = "/tmp", None
        root = f"/proc/{pid}/root"
        try:
            if not os.path.samestat(os.stat("/tmp"), roots.status(root, "/tmp")):
                self.held = roots.locate(root, "/tmp")  # it may go with the process
                self.tmp = f"/proc/self/fd/{self.held}"
        except OSError:
            # Ours is only a guess for one that has ended, or is another user's.
            if self.own_pid != pid or os.path.isdir(root):
                self.tmp = _NOWHERE
        self.map = self.place(f"perf-{self.own_pid}.map")

    def __del__(self) -> None:
        """Only now, so that no thread finds another folder under that number."""
        if getattr(self, "held", None) is not None:
            os.close(self.held or 0)

    def place(self, name: str) -> "Place":
        return os.path.join(self.tmp, name), self._owners, self._since

    def process(self) -> procfs.Process | None:
        """If it still lives."""
        found = procfs.look_up(self.pid)
        return found if found and found.start == self.start and not found.zombie else None


def is_lasting(place: "Place") -> bool:
    """Whether its path means the same to another process."""
    return not place[0].startswith("/proc/")


def is_its(place: "Place", status: os.stat_result) -> bool:
    """Anybody may have put anything there, and an earlier process may have had the same pid."""
    return status.st_mtime >= place[2] and (not place[1] or status.st_uid in place[1])


def open_file(place: "Place", mode: int = os.O_RDONLY) -> int:
    fd = roots.open_unless_link(place[0], mode)
    if not is_its(place, os.fstat(fd)):
        os.close(fd)
        raise FileNotFoundError
    return fd
