"""A run's private folder on a host: `data` goes home, `work` is where the apps run."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.errors import Refusal
from fleetprof.agent.processes import procfs
from fleetprof.protocol import PREFIX, USUAL_WORKDIR, VERSION, wire
from fleetprof.protocol.onhost import Json, RunRecord
from fleetprof.protocol.requests import Identity


def boot() -> str:
    """Names this boot of this host: pids and monotonic times mean something only within it."""
    first = files.peek("/proc/1/stat").rpartition(b")")[2].split()[19:20]
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    # A container's namespace number may be used again, but not with the same first process.
    kernel = files.peek_text("/proc/sys/kernel/random/boot_id")
    return " ".join([kernel, namespace, *map(os.fsdecode, first)])


class Scratch:
    def __init__(self, path: str, owner: int) -> None:
        """Raises FileNotFoundError if there is no such run."""
        status = os.lstat(path)
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != owner or status.st_mode & 0o077:
            raise Refusal(f"{path} is not a private folder of this user, so it is left alone.")
        self.path, self.uid, self.gid = path, owner, status.st_gid
        self.data, self.work = path + "/data", path + "/work"
        self.name = os.path.basename(path)
        self._link = USUAL_WORKDIR + "/" + self.name
        # A folder with no record names no run, and nothing ever ran in it.
        record: Json = {"run": "", "token": "", "boot": "", "root": False, "protocol": 1}
        record.update(files.read_record(path + "/run.json") or {})
        self.about: RunRecord = record

    @classmethod
    def create(cls, path: str, about: Identity, owner: tuple[int, int]) -> "Scratch":
        os.mkdir(path, 0o700)
        if owner[0] != os.geteuid():
            os.chown(path, *owner)
        scratch = cls(path, owner[0])
        scratch.about = {**about, "boot": boot(), "root": os.geteuid() == 0, "protocol": VERSION}
        files.write(path + "/run.json", wire.encode(scratch.about))
        scratch.hand_over(path + "/run.json")
        for folder in (scratch.data, scratch.work, path + "/staging"):
            scratch.make(folder)
        if os.path.realpath(os.path.dirname(path)) != os.path.realpath(USUAL_WORKDIR):
            with suppress(OSError):
                os.symlink(path, scratch._link)
                scratch.hand_over(scratch._link)
        return scratch

    def make(self, folder: str) -> None:
        try:
            os.mkdir(folder)
        except FileNotFoundError:
            self.make(os.path.dirname(folder))
            os.mkdir(folder)
        except FileExistsError:
            return
        self.hand_over(folder)

    def hand_over(self, path: str) -> None:
        for _ in self.handing_over(path):
            pass

    def handing_over(self, path: str) -> Iterator[None]:
        """Under sudo, give what root made to the user, who collects and removes it."""
        if self.uid == os.geteuid():
            return
        os.chown(path, self.uid, self.gid, follow_symlinks=False)
        device = os.lstat(path).st_dev
        for fd, name, status in files.below(path) if files.is_folder(path) else ():
            # A hard link may be to a file that is not the run's.
            is_ours = stat.S_ISDIR(status.st_mode) or status.st_nlink == 1
            if is_ours and status.st_dev == device:
                os.chown(name, self.uid, self.gid, dir_fd=fd, follow_symlinks=False)
            yield None

    def lock(self) -> int | None:
        """The lock that a supervisor holds all its life; None if one does."""
        fd = os.open(self.path + "/run.json", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o644)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(fd)
            return None
        return fd

    def is_locked(self) -> bool:
        try:
            with suppress(FileNotFoundError), open(self.path + "/run.json", "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False

    def note_agent(self, role: str, pid: int) -> None:
        """So that it can be woken or dislodged if it stops answering."""
        for process in procfs.look_up_all([pid]):
            with suppress(OSError):  # a full disk must not keep a run from being ended
                files.write(
                    f"{self.path}/{role}", wire.encode({"pid": pid, "start": process.start})
                )

    def agent(self, role: str) -> procfs.Process | None:
        """The keeper or the supervisor, if it lives."""
        noted = files.read_record(f"{self.path}/{role}") if self.is_of_this_boot() else None
        process = procfs.look_up(noted["pid"]) if noted else None
        return process if noted and process and process.start == noted["start"] else None

    def has_started(self) -> bool:
        return os.path.exists(self.path + "/journal")

    def is_of_this_boot(self) -> bool:
        return self.about["boot"] == boot()

    def remove(self) -> None:
        # The journal goes first, so that nobody takes the rest for a whole run. run.json goes last,
        # so that a removal cut short can be recognised and repeated.
        files.remove(self.path + "/journal")
        for name in files.names_in(self.path):
            if name != "run.json":
                files.remove(self.path + "/" + name)
        files.remove(self.path)
        if os.path.islink(self._link) and os.readlink(self._link) == self.path:
            os.unlink(self._link)


def find(workdir: str, owner: int) -> Iterator[Scratch]:
    """This user's runs that can be seen from here."""
    seen = set()
    for folder in (workdir, USUAL_WORKDIR):
        for name in files.names_in(folder):
            if not name.startswith(PREFIX) or name in seen:
                continue
            path = os.path.join(folder, name)
            try:
                if os.path.islink(path) and os.lstat(path).st_uid == owner:
                    path = os.readlink(path)
                scratch = Scratch(path, owner)
            except (OSError, Refusal):
                continue
            if scratch.about["run"]:
                seen.add(name)
                yield scratch
