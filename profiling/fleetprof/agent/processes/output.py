"""The supervisor's side of scribe.py."""

import os
import select
import signal
import socket
from array import array
from contextlib import suppress

from fleetprof.agent import files, loop
from fleetprof.agent.journal import Journal
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.census import SCRIBES
from fleetprof.agent.processes.children import Child, Children
from fleetprof.agent.processes.scribe import LEAVE, Scribe
from fleetprof.protocol import ARRIVALS, wire

_FLUSH_SECONDS = 30
_LEAVE_SECONDS = 10
_MOST_SCRIBES = 3


class Output:
    def __init__(self, data: str, events: loop.Loop, children: Children, journal: Journal) -> None:
        self._data, self._loop, self._children, self._journal = data, events, children, journal
        self._scribes: list[Child] = []
        self._link: socket.socket | None = None
        # We hold each pipe too, so that the scribe's death is not the app's.
        self._pipes: dict[int, tuple[str, float | None, bool]] = {}
        self._hang_ups = select.poll()
        self._asked = self._answered = 0

    def open(self, path: str, clock_shift: float | None = None, is_timed: bool = False) -> int:
        """A descriptor for a child to write to. With `clock_shift`, its lines are stamped.

        If it `is_timed`, a second file says when each piece came.
        """
        file = files.appender(path)
        source, sink = os.pipe()
        os.fchmod(sink, 0o666)  # to open /dev/stdout, a process needs the right, whoever it is
        os.set_blocking(source, False)
        if not self._link:
            self._hire()
        self._pipes[source] = path, clock_shift, is_timed
        self._hang_ups.register(source, select.POLLIN)
        self._hand_on(source, file)
        return sink

    def flush(self) -> loop.Steps[None]:
        """Wait until all that has been written so far is in the files."""
        wanted = self._asked + 1 if self._pipes else 0
        for _ in range(2):  # an answer that is already on its way is too early for us
            if self._answered == self._asked < wanted:
                self._asked += 1
                self._send(b"?")
            awaited = min(wanted, self._asked)
            yield from loop.until(lambda: self._answered >= awaited, _FLUSH_SECONDS)  # noqa: B023

    def wake(self) -> None:
        """Were the scribe stopped, the apps would soon be too."""
        if self._link:
            self._scribes[-1].signal(signal.SIGCONT)

    def cpu(self) -> float:
        living = procfs.look_up_all(one.pid for one in self._scribes if one.cpu is None)
        return sum(one.cpu for one in living) + sum(one.cpu or 0 for one in self._scribes)

    def close(self) -> loop.Steps[None]:
        """After the run's processes have ended. A dead supervisor's scribe is dismissed too."""
        yield from self.flush()
        self._unlink()
        scribes = self._children.census.scribes()
        for numbers in ((LEAVE, signal.SIGCONT), (signal.SIGKILL,)):
            for scribe in filter(procfs.Process.is_alive, scribes):
                for number in numbers:
                    with suppress(ProcessLookupError):
                        os.kill(scribe.pid, number)
            yield from loop.poll(lambda: not any(one.is_alive() for one in scribes), _LEAVE_SECONDS)

    def _hire(self) -> None:
        link, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        fork, log = self._children.fork, os.path.dirname(self._data) + "/scribe.log"
        self._scribes.append(fork(lambda: Scribe().serve(), theirs.detach(), log, SCRIBES))
        self._children.census.observed.add(self._scribes[-1].pid)
        self._link = link
        self._loop.watch(link.fileno(), self._listen)
        for source, (path, *_) in self._pipes.items():
            self._hand_on(source, files.appender(path))
        if self._asked > self._answered:
            self._send(b"?")

    def _unlink(self) -> None:
        if self._link:
            self._loop.forget(self._link.fileno())
            self._link.close()
            self._link = None

    def _hand_on(self, source: int, file: int) -> None:
        path, clock_shift, is_timed = self._pipes[source]
        order = {
            "name": os.path.relpath(path, self._data),
            "clock_shift": clock_shift,
            "arrivals": path + ARRIVALS if is_timed else None,
        }
        self._send(wire.encode(order), source, file)
        os.close(file)

    def _send(self, message: bytes, *fds: int) -> None:
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", fds))] if fds else []
        with suppress(ConnectionError):  # the next scribe is told everything again
            if self._link:
                self._link.sendmsg([message], rights)

    def _listen(self) -> None:
        assert self._link
        try:
            data = self._link.recv(8192)
        except ConnectionError:
            data = b""
        if not data:
            self._replace()
        elif b"lost" in data:
            self._journal.add({"e": "problem", "text": wire.decode(data)["lost"]})
        else:
            self._answered = self._asked
            for source, state in self._hang_ups.poll(0):
                if state == select.POLLHUP:  # no writer, and nothing left to read
                    self._hang_ups.unregister(source)
                    del self._pipes[source]
                    os.close(source)

    def _replace(self) -> None:
        self._unlink()
        text = "the process that stores its apps' output was killed, so a piece may be missing."
        self._journal.add({"e": "problem", "text": text})
        if len(self._scribes) >= _MOST_SCRIBES:
            raise OSError("its apps' output cannot be stored.")
        self._hire()
