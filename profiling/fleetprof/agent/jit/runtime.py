"""One process that makes code: what it tells each recording, and what it leaves because of us."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.jit import leftovers
from fleetprof.agent.jit.asker import MOST_ADDRESSES, Asker
from fleetprof.agent.jit.home import Home, is_lasting
from fleetprof.agent.jit.leftovers import Leftover
from fleetprof.agent.jit.map_file import Tail
from fleetprof.agent.processes import procfs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The flags that `perf-record` adds are told from the user's by their quotes, or their company.
_NODE_FLAGS = re.compile(r'"--perf-basic-prof[a-z-]*"')
JVM_FLAGS = "-XX:+StartAttachListener -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"
_OWN_MAP = re.compile(r"perf[-_]basic[-_]prof|\+DumpPerfMapAtExit")
_OWN_LOG = re.compile(r"(?<!\S)--(prof|log|logfile|log[-_](all|code|maps|deopt|ic))(?![\w-])")
_RECHECK_SECONDS = 1.0


class Reader:
    """A recording."""

    def __init__(
        self,
        folder: str,
        pid: int | None = None,
        removes_maps: bool = False,
        is_foreign: bool = False,
    ) -> None:
        """`pid` is one of its app's. An app that `is_foreign` was not started by us."""
        self.folder, self.is_of_app = folder, pid is not None  # the folder is that of its slices
        self.may_signal = self.is_of_app and not is_foreign
        self.removes_maps = removes_maps  # its app was given flags that make a runtime write one
        # For a runtime that has ended before we learn of it.
        self.app = _Launch(pid) if pid and removes_maps else None


class _Launch:
    """How a process was started."""

    def __init__(self, pid: int) -> None:
        text = os.fsdecode(files.peek(f"/proc/{pid}/environ"))
        node, java = (
            f"\0{text}".partition(f"\0{name}=")[2].partition("\0")[0]
            for name in ("NODE_OPTIONS", "JAVA_TOOL_OPTIONS")
        )
        self.is_known, self.folders = bool(text), _working_folders([pid])
        self.options = " ".join([java, *procfs.arguments(pid)])
        self.has_node_flag, self.has_jvm_flag = _NODE_FLAGS.search(node), JVM_FLAGS in java
        own = _NODE_FLAGS.sub("", node) + " " + self.options.replace(JVM_FLAGS, "")
        self.has_own_map, self.has_own_log = _OWN_MAP.search(own), _OWN_LOG.search(own)


def _asks_for_pointers(options: str) -> bool:
    return re.findall(r"([+-])PreserveFramePointer", options)[-1:] == ["+"]


def keeps_frame_pointers(pid: int) -> bool:
    """Whether a JVM's compiled code does, by how it was started."""
    return _asks_for_pointers(_Launch(pid).options)


def _working_folders(pids: Iterable[int]) -> list[str]:
    found = []
    for pid in pids:
        with suppress(OSError):
            found.append(os.readlink(f"/proc/{pid}/cwd"))
    return found


class Runtime:
    def __init__(self, pids: tuple[int, ...], now: Callable[[], float]) -> None:
        """`pids` are the process, and then its ancestors."""
        self.home, self._now = Home(pids[0]), now
        self.is_sampled = False
        self.has_mapped_more = True
        self._checked = self._listed = -_RECHECK_SECONDS
        self._is_jvm = self._is_ours = False
        self._jvm: Asker | None = None
        self._tails: dict[str, Tail] = {}  # by a recording's folder
        # Each is told only once, and a later recording has another asker.
        self._addresses: list[int] = []
        self._leftovers: dict[str, Leftover] = {}  # by path
        self._claimant: Reader | None = None
        self._logs: list[int] = []
        # Now, since it may be gone in a moment.
        self._launch, self._folders = _Launch(pids[0]), _working_folders(pids)

    def saw(self, address: int) -> None:
        self.is_sampled = True
        self._addresses += [address] if len(self._addresses) < MOST_ADDRESSES else []
        if self._jvm:
            self._jvm.sampled.append(address)

    def has_reader(self, folder: str) -> bool:
        return folder in self._tails

    def is_read(self) -> bool:
        return bool(self._tails)

    def add_reader(self, reader: Reader) -> None:
        if reader.folder not in self._tails:
            self._tails[reader.folder] = Tail(self.home.map)
            if self._jvm:
                self._jvm.feeds[reader.folder] = []
        self._is_ours |= reader.may_signal
        self._check_kind()
        if reader.may_signal and self._jvm and not self._jvm.own_folder:
            self._jvm.own_folder = reader.folder
        self.claim_for(reader)

    def claim_for(self, reader: Reader) -> None:
        """Note the files that it has because of that recording's flags."""
        if reader.removes_maps and not self._claimant:
            self._check_kind()
            self._claimant = reader
            self._folders += reader.app.folders if reader.app else []
            self._launch = self._launch if self._launch.is_known else reader.app or self._launch
            self._claim()

    def remove_reader(self, folder: str) -> None:
        if folder in self._tails:
            self._tails.pop(folder).close()
            if self._jvm:
                del self._jvm.feeds[folder]
                self._jvm.own_folder = None  # whichever has the right will say so again
        if self._jvm and not self._tails:
            self._jvm.close()
            self._jvm = None
        if not self._tails:
            self.tidy()

    def _check_kind(self) -> None:
        if self.has_mapped_more and self._now() > self._checked + _RECHECK_SECONDS:
            self.has_mapped_more, self._checked = False, self._now()
            maps = b"" if self._is_jvm else files.peek(f"/proc/{self.home.pid}/maps")
            # OpenJ9 has a library of that name too.
            self._is_jvm |= b"/libjvm.so" in maps and b"/libj9vm" not in maps
        if self._is_jvm and self.is_sampled and not self._jvm:
            with suppress(OSError):
                self._jvm = Asker(self.home, self._now, self._is_ours)
                self._jvm.sampled += self._addresses or [0]
                self._jvm.feeds = {folder: [] for folder in self._tails}

    def _claim(self) -> None:
        launch, wanted = self._launch, []
        if not self._claimant or launch.has_own_map:
            return
        if launch.has_jvm_flag and (self._is_jvm or not self.home.process()):
            wanted.append((leftovers.MAP, self.home.map))
        elif launch.has_node_flag and not self._is_jvm:
            wanted.append((leftovers.V8_MAP, self.home.map))
            if not launch.has_own_log:
                wanted += [(leftovers.V8_LOGS, self.home.place(one)) for one in self._folders]
        for kind, place in wanted:
            if place[0] not in self._leftovers:
                self._leftovers[place[0]] = Leftover(self._claimant.folder, self.home, kind, place)

    def look(self) -> None:
        now = self._now()
        if self._jvm:
            self._jvm.exchange()
        for tail in () if self._is_jvm else self._tails.values():
            # A thread opens its log before it names any code, but a folder may be slow to list.
            if tail.look(now) and self._leftovers and now > self._listed + _RECHECK_SECONDS / 4:
                self._listed = now
                self._unlink_logs()

    def _unlink_logs(self) -> None:
        """At once, since the app may list its folder."""
        if not (self._is_jvm or self._launch.has_own_log) and self.home.process():
            self._folders = list({*self._folders, *_working_folders([self.home.pid])})
            self._claim()
            place = self.home.place(f"/proc/{self.home.pid}/cwd")
            self._logs += leftovers.unlink_v8_logs(place, self.home.own_pid)

    def hurry(self) -> None:
        if self._jvm:
            self._jvm.hurry()

    def is_settled(self) -> bool:
        return not self._jvm or self._jvm.is_settled()

    def is_asked(self) -> bool:
        return bool(self._jvm)

    def take(self, folder: str) -> "dict[str, Any]":
        """What a slice is to hold of it."""
        tail, jvm = self._tails[folder], self._jvm
        place = self.home.map if is_lasting(self.home.map) else None
        news = {"start": self.home.start, "place": place, "has_skipped": tail.has_skipped}
        if not jvm:
            return dict(news, changes=tail.take())
        options = self._launch.options + os.fsdecode(jvm.options)
        changes, jvm.feeds[folder] = jvm.feeds[folder], []
        return dict(
            news, changes=changes, jvm=jvm.trouble or "", has_callers=_asks_for_pointers(options)
        )

    def tidy(self) -> None:
        """Keep what it writes small, and remove that once it has ended."""
        has_ended = not self.home.process()
        if has_ended:
            self.look()
        elif self._leftovers:
            self._unlink_logs()
            for tail in self._tails.values():
                tail.free_disk()
        for fd in self._logs:
            with suppress(OSError):
                os.ftruncate(fd, 0)
        # A JVM's last map is yet to be read.
        if has_ended and self.is_settled():
            while self._leftovers:
                self._leftovers.popitem()[1].remove()
            while self._logs:
                os.close(self._logs.pop())

    def close(self) -> None:
        for folder in list(self._tails):
            self.remove_reader(folder)
        while self._logs:
            os.close(self._logs.pop())
