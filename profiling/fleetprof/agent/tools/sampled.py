"""Recordings by the built-in sampler, and the supervisor's end of the link to its process."""

import signal
import socket
from contextlib import suppress

from fleetprof.agent import files, loop
from fleetprof.agent.errors import explain
from fleetprof.agent.processes.children import Child
from fleetprof.agent.tools.recording import Recording, Subject
from fleetprof.agent.tools.runner import Runner
from fleetprof.agent.tools.slicing import Compactor, writer
from fleetprof.protocol import HOST_UNIT, SLICES, onhost, wire
from fleetprof.protocol.workloads import StacksSpec

_ARM_SECONDS, _SEND_SECONDS, _LEAVE_SECONDS = 60, 10, 5
_MOST_STARTS = 4


class SamplerLink:
    """It starts the process when a recording first needs it, and again if it is killed."""

    def __init__(self, runner: Runner, events: loop.Loop) -> None:
        self._runner, self._loop = runner, events
        self._log = runner.scratch.path + "/sampler.log"
        self._socket: socket.socket | None = None
        self._starts = self._keys = 0
        self.child: Child | None = None
        self.recordings: dict[int, Sampled] = {}

    def families(self) -> set[int]:
        return {self.child.family} if self.child else set()

    def wake(self) -> None:
        if self.child and self._socket:
            self.child.signal(signal.SIGCONT)

    def add(self, recording: "Sampled") -> int:
        """Raises OSError."""
        if not self._socket:
            self._start()
        self._keys += 1
        self.recordings[self._keys] = recording
        return self._keys

    def send(self, order: onhost.ToSampler) -> None:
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
            raise OSError(f"the sampler has died {self._starts} times, and is not started again.")
        ours, theirs = socket.socketpair()
        self.child = self._runner.children.fork(_serve, theirs.detach(), self._log)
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


def _serve() -> None:
    from fleetprof.agent.profiler.sampler import serve

    serve()


class Sampled(Recording):
    def __init__(
        self,
        subject: Subject,
        spec: StacksSpec,
        link: SamplerLink,
        compactor: Compactor,
        part: str | None,
    ) -> None:
        super().__init__(subject, spec, part)
        self._spec, self._link, self._compactor = spec, link, compactor
        self._runner = compactor.runner
        self._number: int | None = None  # by which the sampler knows it
        self._is_arming = self._is_armed = self._is_enabled = self._has_let_go = False
        self._asks_at_end = False
        self.reply: onhost.SamplerReply | None = None

    def has_let_go(self) -> bool:
        return super().has_let_go() if self._asks_at_end else self._has_let_go

    def arm(self) -> loop.Steps[None]:
        # An app at its gate adds no samples, so they may as well count from now.
        self._is_enabled, self._is_arming = self.subject.is_measured_from_gate, True
        try:
            self._runner.scratch.make(self._runner.stem(self.key) + SLICES)
            self._open()
            yield from loop.until(lambda: self.reply or self._number is None, _ARM_SECONDS)
            failure = self.reply["failure"] if self.reply else "the sampler did not answer."
        except OSError as error:
            failure = explain(error)
        self._is_arming = False
        if failure:
            self._link.send({"op": "close", "key": self._number or 0, "at": loop.now()})
            self._link.recordings.pop(self._number or 0, None)
            self._number = None
            files.remove(self._runner.stem(self.key) + SLICES)
            self._note_unarmed(failure, is_explained=True)
        else:
            self._is_armed = True
            self._note_writer()
            self._compactor.watch(self)

    def _note_writer(self) -> None:
        if self._is_armed and self._link.child:
            self._note_armed(None, writer(self._link.child))

    def on_reply(self, reply: onhost.SamplerReply) -> None:
        if reply.get("asks_at_end"):
            self._asks_at_end = True
            return
        self.reply = reply
        if reply["failure"] and self._is_armed:
            self._number = None
            self._result.update({"status": "died", "words": reply["failure"]})

    def _open(self) -> None:
        subject, self.reply, self._number = self.subject, None, None
        is_under_way = subject.is_attached or subject.has_started
        pids = [one.pid for one in subject.tree()] if is_under_way else [subject.pid or 0]
        self._number = self._link.add(self)
        self._link.send(
            {
                "op": "open",
                "key": self._number,
                "folder": self._runner.stem(self.key) + SLICES,
                "pids": None if subject.id == HOST_UNIT else pids,
                "is_under_way": is_under_way,
                "is_enabled": self._is_enabled,
                "frequency": self._spec["frequency"],
                "has_callers": self._spec["has_callers"],
                "removes_maps": self._spec["removes_maps"],
            }
        )

    def on_death(self, words: str) -> None:
        """Of the sampler. Its slices stay, and another goes on."""
        self._number = None
        if self._is_enabled and self._is_armed:
            self._result.update({"status": "interrupted", "words": words})
        try:
            if not self._has_let_go:
                self._open()
                self._note_writer()
        except OSError as error:
            self._result.update({"status": "died", "words": words or explain(error)})

    def enable(self) -> loop.Steps[None]:
        if self._number and not (self._is_enabled or self.stopper):
            self._is_enabled = True
            self._link.send({"op": "enable", "key": self._number, "at": loop.now()})
        yield from ()

    def can_give_way(self) -> bool:
        return bool(self.reply and self.reply.get("is_per_task"))

    def give_way(self, switches: float) -> None:
        if self._number and self.can_give_way() and not self.stopper:
            may = not self._spec["is_rate_chosen"]
            self._link.send(
                {
                    "op": "storm",
                    "key": self._number,
                    "switches": round(switches),
                    "may_slow_down": may,
                }
            )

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
