"""The processes in perf's text, whose samples name only their thread."""

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .owners import Owner

_NAMED = re.compile(rb" *PERF_RECORD_COMM(?: exec)?: (.{0,64}):(\d{1,9})/(\d{1,9})\s*$")
_FORKED = re.compile(rb" *PERF_RECORD_FORK\((\d{1,9}):\d+\):\((\d{1,9}):")
_MAPPED = re.compile(rb" *PERF_RECORD_MMAP2? (\d{1,9})/.*/([^/]{16,255}?)(?: \(deleted\))?$")
_LONGEST_COMM = 15
_MOST_PROCESSES = 50_000


class PerfTasks:
    """A process has the name of its first thread, which may have no samples or only late ones."""

    def __init__(self) -> None:
        self.names: dict[int, str] = {}  # the oldest first
        self._guesses: dict[int, str] = {}  # the name of the first thread that had a sample
        self.has_changed = False  # an earlier answer of `owner` no longer holds

    def on_sideband(self, line: bytes) -> None:
        named, forked = _NAMED.match(line), _FORKED.match(line)
        if named and named.group(2) == named.group(3):
            self._name(int(named.group(2)), named.group(1).decode("utf-8", "replace"))
        elif forked and forked.group(1) != forked.group(2):
            self.on_fork(int(forked.group(1)), int(forked.group(2)))
        mapped = _MAPPED.match(line)
        if mapped:  # the kernel keeps only the start of a long name, and its program has the rest
            pid, file = int(mapped.group(1)), mapped.group(2).decode("utf-8", "replace")
            if self.names.get(pid) == file[:_LONGEST_COMM]:
                self._name(pid, file)

    def on_fork(self, pid: int, parent: int) -> None:
        if parent in self.names:
            self._name(pid, self.names[parent])

    def owner(self, thread: str, pid: int, tid: int) -> "Owner | None":
        """None if its samples are to be left out."""
        if self.names.get(pid, "")[:_LONGEST_COMM] == thread:
            thread = self.names[pid]
        elif pid == tid:
            self._name(pid, thread)
        elif pid not in self.names and len(self._guesses) < _MOST_PROCESSES:
            self._guesses.setdefault(pid, thread)
        process = self.names.get(pid) or self._guesses.get(pid, thread)
        return process, pid if pid > 0 else None, thread

    def corrected(self, owner: "Owner") -> "Owner":
        process, pid, thread = owner
        if pid and self._guesses.get(pid) == process:
            return self.names.get(pid, process), pid, thread
        return owner

    def _name(self, pid: int, name: str) -> None:
        self.has_changed |= self.names.pop(pid, self._guesses.get(pid, name)) != name
        self.names[pid] = name
        if len(self.names) > _MOST_PROCESSES:
            self.names = dict(list(self.names.items())[_MOST_PROCESSES // 2 :])
