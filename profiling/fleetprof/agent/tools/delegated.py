"""Recordings that one process takes for the whole host, and the supervisor's link to it."""

import signal
import socket
from collections.abc import Callable
from contextlib import suppress

from fleetprof.agent import files, loop
from fleetprof.agent.errors import explain
from fleetprof.agent.processes.children import Child
from fleetprof.agent.tools.recording import Recording, Subject
from fleetprof.agent.tools.runner import Runner
from fleetprof.protocol import HOST_UNIT, onhost, wire
from fleetprof.protocol.workloads import CollectorSpec

_ARM_SECONDS, _SEND_SECONDS, _LEAVE_SECONDS = 60, 10, 5
_MOST_STARTS = 4


class SamplerLink:
    """It starts the process when a recording first needs it, and again if it is killed."""

    def __init__(
        self, runner: Runner, events: loop.Loop, name: str, serve: Callable[[], None]
    ) -> None:
        self.runner, self.name, self._loop, self._serve = runner, name, events, serve
        self._log = f"{runner.scratch.path}/{name}.log"
        self._socket: socket.socket | None = None
        self._starts = self._keys = 0
        self.child: Child | None = None
        self.recordings: dict[int, Delegated] = {}

    def families(self) -> set[int]:
        return {self.child.family} if self.child else set()

    def wake(self) -> None:
        if self.child and self._socket:
            self.child.signal(signal.SIGCONT)

    def add(self, recording: "Delegated") -> int:
        """Raises OSError."""
        if not self._socket:
            self._start()
        self._keys += 1
        self.recordings[self._keys] = recording
        return self._keys

    def send(self, order: onhost.ToSampler | onhost.ToRecorder) -> None:
        try:
            if self._socket:
                self._socket.sendall(wire.encode(order))
        except OSError:  # the link then closes, and all is ordered anew
            if self.child:
                self.child.signal(signal.SIGKILL)

    def close(self) -> loop.Steps[None]:
        self._unlink()
        if self.child:
            self.child.signal(signal.SIGCONT)
            yield from loop.until(self.child.has_ended, _LEAVE_SECONDS)
            self.child.signal(signal.SIGKILL)
            yield from loop.until(self.child.has_ended, 1)

    def _start(self) -> None:
        if self._starts >= _MOST_STARTS:
            raise OSError(
                f"the {self.name} has died {self._starts} times, and is not started again."
            )
        ours, theirs = socket.socketpair()
        self.child = self.runner.children.fork(self._serve, theirs.detach(), self._log)
        self._socket, self._replies = ours, wire.Decoder()
        self._starts += 1
        ours.settimeout(_SEND_SECONDS)
        self._loop.watch(ours.fileno(), self._listen)

    def _unlink(self) -> None:
        if self._socket:
            self._loop.forget(self._socket.fileno())
            self._socket.close()
            self._socket = None

    def _listen(self) -> None:
        data = b""
        with suppress(ConnectionError):
            data = self._socket.recv(1 << 16) if self._socket else b""
        self._replies.feed(data)
        reply: onhost.SamplerReply
        for reply, _ in iter(self._replies.take, None):  # type: ignore[assignment]
            if reply["key"] in self.recordings:
                self.recordings[reply["key"]].on_reply(reply)
        if not data:
            self._unlink()
            orphans, self.recordings = self.recordings, {}
            words = files.tail(self._log).rpartition("\n")[2]
            for recording in orphans.values():
                recording.on_death(words)


class Delegated(Recording):
    """Each kind overrides `_order`, and whichever of the other hooks it needs."""

    def __init__(
        self, subject: Subject, spec: CollectorSpec, link: SamplerLink, part: str | None
    ) -> None:
        super().__init__(subject, spec, part)
        self._link, self._runner = link, link.runner
        self._number: int | None = None  # by which the process knows it
        self._is_arming = self._is_armed = self._is_enabled = self._has_let_go = False
        self.reply: onhost.SamplerReply | None = None

    def _order(self, opening: onhost.Opening) -> onhost.OpenRecording | onhost.OpenWaits:
        raise NotImplementedError

    def _prepare(self) -> None:
        """Make the place for its files."""

    def _on_armed(self, is_again: bool) -> None:
        """`is_again`: by a process that has taken over from one that died."""

    def _on_unarmed(self) -> None:
        pass

    def arm(self) -> loop.Steps[None]:
        self._is_arming = True
        try:
            self._prepare()
            self._open()
            yield from loop.until(lambda: self.reply or self._number is None, _ARM_SECONDS)
            silence = self._result["words"] or f"the {self._link.name} did not answer."
            failure = self.reply["failure"] if self.reply else silence
        except OSError as error:
            failure = explain(error)
        self._is_arming = False
        if failure:
            self._link.send({"op": "close", "key": self._number or 0, "at": loop.now()})
            self._link.recordings.pop(self._number or 0, None)
            self._number = None
            self._on_unarmed()
            self._note_unarmed(failure, is_explained=True)
        else:
            self._is_armed = True
            self._on_armed(False)

    def on_reply(self, reply: onhost.SamplerReply) -> None:
        self.reply = reply
        if reply["failure"] and self._is_armed:
            self._number = None
            self._result.update({"status": "died", "words": reply["failure"]})

    def _open(self) -> None:
        subject, self.reply, self._number = self.subject, None, None
        is_under_way = subject.is_attached or subject.has_started
        pids = [one.pid for one in subject.tree()] if is_under_way else [subject.pid or 0]
        self._number = self._link.add(self)
        opening: onhost.Opening = {
            "op": "open",
            "key": self._number,
            "pids": None if subject.id == HOST_UNIT else pids,
            "is_under_way": is_under_way,
            "is_enabled": self._is_enabled,
            "is_foreign": subject.is_attached,
        }
        self._link.send(self._order(opening))

    def on_death(self, words: str) -> None:
        """Of the process. What it has written stays, and another goes on."""
        self._number = None
        if self._is_enabled and self._is_armed:
            self._result.update({"status": "interrupted", "words": words})
        try:
            if not self._has_let_go:
                self._open()
                if self._is_armed:
                    self._on_armed(True)
        except OSError as error:
            self._result.update({"status": "died", "words": words or explain(error)})

    def enable(self) -> loop.Steps[None]:
        if self._number and not (self._is_enabled or self.stopper):
            self._is_enabled = True
            self._link.send({"op": "enable", "key": self._number, "at": loop.now()})
        yield from ()

    def join(self, pids: list[int]) -> None:
        if self._number and not self.stopper:
            self._link.send({"op": "join", "key": self._number, "pids": pids})

    def _stop(self) -> loop.Steps[None]:
        yield from loop.until(lambda: not self._is_arming)
        self._result["end"], self._has_let_go, number = loop.now(), True, self._number
        if number:
            self._link.send({"op": "close", "key": number, "at": loop.now()})

            def is_closed() -> bool:
                return self._number is None or bool(self.reply and self.reply["cpu"] is not None)

            if not (yield from self._runner.patience.until(is_closed, _LEAVE_SECONDS)):
                self._result.update({"status": "hung", "waited": self._runner.patience.seconds})
            self._link.recordings.pop(number, None)
        if self._result["status"] == "ok" and not self._is_enabled:
            self._result["status"] = "unused"
        self._result["cpu"] = self.reply["cpu"] if self.reply else None
        if self._is_armed or self._result["status"] == "unarmed":
            self.journal.add(self._result)
