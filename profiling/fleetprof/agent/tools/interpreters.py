"""A recording of Python. Until an interpreter has done some work, it only looks out."""

import os
import re
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from fleetprof.agent import files, loop
from fleetprof.agent.errors import explain
from fleetprof.agent.processes.busiest import Busiest
from fleetprof.agent.processes.children import Child
from fleetprof.agent.processes.procfs import Process
from fleetprof.agent.tools.recording import Recording, Subject
from fleetprof.agent.tools.slicing import Compactor, writer
from fleetprof.protocol import HOST_UNIT, SLICES, onhost, wire
from fleetprof.protocol.commands import WindowName
from fleetprof.protocol.workloads import InterpretersSpec

_FIRST_REST, _LONGEST_REST = 0.02, 0.25
_REST_FACTOR = 500  # times as long as a look took
# An app that runs Python may start workers, of which each moment before a look goes unnamed.
_KEEN_REST, _KEEN_FACTOR, _YOUNG_SECONDS = 0.01, 30, 0.5
# CPU seconds. py-spy's start costs a brief interpreter too much, so after each, more is demanded.
_BRIEF, _LEAST_DEMANDED, _MOST_DEMANDED = 0.15, 0.01, 0.2
_LEAVE_SECONDS, _MOST_STARTS = 5, 4


class _Seen:
    def __init__(self) -> None:
        self.cpu = self.examined = 0.0
        self.since, self.is_offered = loop.now(), False
        self.interpreter: onhost.Interpreter | None = None


class Interpreters(Recording):
    def __init__(
        self,
        subject: Subject,
        spec: InterpretersSpec,
        compactor: Compactor,
        open_windows: Callable[[], list[WindowName]],
        part: str | None,
    ) -> None:
        super().__init__(subject, spec, part)
        self._spec, self._compactor, self._runner = spec, compactor, compactor.runner
        self._open_windows, self._least_cpu = open_windows, _LEAST_DEMANDED
        self._seen: dict[str, _Seen] = {}
        self._candidates = Busiest().take if subject.id == HOST_UNIT else subject.tree
        self._has_python = self._was_roused = False
        self._edges: list[tuple[float, str]] = []
        self._looking: loop.Job | None = None
        self._watchers: list[Child] = []
        self._socket: socket.socket | None = None

    def has_let_go(self) -> bool:
        return super().has_let_go() if self._spec["pauses"] else bool(self.stopper)

    def families(self) -> set[int]:
        return {one.family for one in self._watchers}

    def enable(self) -> loop.Steps[None]:
        self._looking = self._looking or self.loop.start(self._look_out())
        yield from ()

    def stamp(self, at: float) -> None:
        if self._socket:
            # Repeats of a window differ only in their numbers.
            kind = re.sub(r"[-.~#]?\d", "", " ".join(one["id"] for one in self._open_windows()))
            self._edges.append((at, kind))

    def _look_out(self) -> loop.Steps[None]:
        began, newest = loop.now(), b""
        rest = least = _FIRST_REST
        while (yield from self._rest(least, rest, newest)):
            now, used, newest = loop.now(), time.process_time(), _newest_pid()
            found = self._at_work()
            age, cost = now - began, time.process_time() - used
            if found and not self._socket and not (yield from self._start()):
                return
            self._tell(found)
            rest = max(_FIRST_REST, min(age / 4, _LONGEST_REST), min(age / 2, _REST_FACTOR * cost))
            keen = min(rest, max(_KEEN_REST, _KEEN_FACTOR * cost))
            young = [one for one in self._seen.values() if now - one.since < _YOUNG_SECONDS]
            if not self._has_python:
                least = rest
            elif young:
                least = keen
                rest = keen if any(map(_is_undecided, young)) else rest
            elif self._was_roused:  # by another's processes
                least = min(rest, 2 * least)

    def _rest(self, least: float, most: float, newest: bytes) -> loop.Steps[bool]:
        """Whether to look again. After `least` seconds, any new process on the host is a reason."""
        due, step = loop.now() + most, least
        while not (yield from loop.until(lambda: self.stopper, min(step, due - loop.now()))):
            self._was_roused = loop.now() < due
            if not self._was_roused or _newest_pid() != newest:
                return True
            step = _FIRST_REST
        return False

    def _at_work(self) -> list[onhost.Interpreter]:
        known, self._seen, busy, found = self._seen, {}, [], []
        for process in (one for one in self._candidates() if not one.zombie):
            seen = self._seen[process.program()] = known.pop(process.program(), _Seen())
            if process.own_cpu > seen.cpu and process.own_cpu >= _LEAST_DEMANDED:
                seen.cpu = process.own_cpu
                # A program may load Python long after its start.
                if not seen.interpreter and seen.cpu >= min(2 * seen.examined, seen.examined + 5):
                    seen.examined, seen.interpreter = seen.cpu, self._examine(process)
                busy.append(seen)
        together = sum(one.cpu for one in self._seen.values() if one.interpreter)
        if not self._has_python and together >= self._spec["least_cpu"]:
            self._has_python = True
        for seen in busy if self._has_python else ():
            if seen.interpreter and (seen.is_offered or seen.cpu >= self._least_cpu):
                seen.is_offered = True
                found.append(seen.interpreter)
        for ended in (one for one in known.values() if one.interpreter):
            if ended.cpu >= _BRIEF:
                self._least_cpu = max(_LEAST_DEMANDED, self._least_cpu / 4)
            elif ended.is_offered and not self._spec["required"]:
                self._least_cpu = min(_MOST_DEMANDED, 1.5 * self._least_cpu)
        return found

    def _examine(self, process: Process) -> onhost.Interpreter | None:
        maps = files.peek(f"/proc/{process.pid}/maps")
        binaries = re.findall(self._spec["binary"].encode(), maps) if b"python" in maps else []
        if not binaries:
            return None
        binary = os.fsdecode(max(binaries, key=len))
        version = re.search(r"(\d)\.(\d+)", binary)
        # Only from 3.11 on does Python keep its threads' ids, which are those of its namespace.
        is_new = bool(version and (int(version[1]), int(version[2])) >= (3, 11))
        status = files.peek(f"/proc/{process.pid}/status")
        is_nested = bool(re.search(rb"\nNSpid:\t\d+\t", status))
        return {
            "pid": process.pid,
            "program": process.program(),
            "binary": binary,
            "tells_threads": is_new and not is_nested,
        }

    def _start(self) -> loop.Steps[bool]:
        if self._watchers:
            yield from self._runner.children.end(self.families(), self.subject.id)
        if len(self._watchers) >= _MOST_STARTS or self.stopper:
            return False
        stem, scratch = self._runner.stem(self.key), self._runner.scratch
        try:
            scratch.make(stem + SLICES)
            ours, theirs = socket.socketpair()
            work = partial(_watch, self._spec, stem, scratch.path, self._runner.env)
            child = self._runner.children.fork(work, theirs.detach(), self._runner.log(self.key))
        except OSError as error:
            self._note_unarmed(explain(error), is_explained=True)
            return False
        ours.setblocking(False)
        self._socket = ours
        self._watchers.append(child)
        self.loop.watch(ours.fileno(), self._listen)
        self._note_armed(None, writer(child))
        self._compactor.watch(self)
        self.stamp(loop.now())
        return True

    def _tell(self, found: list[onhost.Interpreter]) -> None:
        order: onhost.SpyOrder = {"at": loop.now(), "edges": self._edges, "interpreters": found}
        self._edges = []
        try:
            if self._socket:
                self._socket.sendall(wire.encode(order))
        except OSError:  # it has died, or has long been stopped
            self._watchers[-1].signal(signal.SIGKILL)
            self._unlink()

    def _listen(self) -> None:
        """All that it ever says is that it lacks its program."""
        data = b""
        with suppress(OSError):
            data = self._socket.recv(64) if self._socket else b""
        if data:
            self.journal.add({"e": "wanted", "program": self._spec["name"]})
        else:
            self._unlink()

    def _unlink(self) -> None:
        if self._socket:
            self.loop.forget(self._socket.fileno())
            self._socket.close()
            self._socket = None

    def _stop(self) -> loop.Steps[None]:
        self._result["end"] = loop.now()
        self._tell([])
        self._unlink()
        if self._watchers:
            last = self._watchers[-1]
            last.signal(signal.SIGCONT)
            if not (yield from self._runner.patience.until(last.has_ended, _LEAVE_SECONDS)):
                last.signal(signal.SIGKILL)
            if last.code != 0:
                yield from self._runner.children.end(self.families(), self.subject.id)
            if any(one.code != 0 for one in self._watchers):
                self._result["notes"].append("the process that runs it died, and lost up to 10 s.")
            self._result["cpu"] = sum(one.cpu or 0 for one in self._watchers)
            self.journal.add(self._result)


def _is_undecided(seen: _Seen) -> bool:
    """It may yet turn out to be Python, or to be more than brief."""
    return seen.cpu < _BRIEF


def _newest_pid() -> bytes:
    return files.peek("/proc/loadavg").rpartition(b" ")[2]


def _watch(spec: InterpretersSpec, stem: str, top: str, env: dict[str, str]) -> None:
    from fleetprof.agent.tools.spying import Watcher

    Watcher(spec, stem, top, env).serve()
