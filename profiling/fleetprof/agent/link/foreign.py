"""A run whose supervisor is of another release, and so is never spoken to.

Every version keeps a journal of numbered lines, locks run.json while it lives, has the run's token
in its socket's name, and ends the run in good order on SIGTERM.
"""

import os
import select
import signal
import socket
from contextlib import suppress

from fleetprof.agent import files, journal
from fleetprof.agent.processes import census, procfs
from fleetprof.agent.scratch import Scratch
from fleetprof.protocol import wire
from fleetprof.protocol.commands import Command
from fleetprof.protocol.onhost import Json

_POLL_SECONDS = 0.1
_LISTENING = "00010000"  # among the flags in /proc/net/unix


def is_followed(run: Scratch) -> bool:
    """Whether its socket has more connections than there are stubs to account for them."""
    token = run.about["token"]
    rows = (line.split() for line in files.peek_text("/proc/net/unix").splitlines())
    # One that has not been accepted has no inode.
    connections = sum(token in row[-1] and row[3] != _LISTENING and row[6] != "0" for row in rows)
    stubs = sum(run.path + "/stub.code" in procfs.arguments(pid) for pid in procfs.all_pids())
    return connections > stubs


def stand_in(run: Scratch) -> socket.socket:
    """A socket that does what a supervisor's would, as far as a file and a signal can."""
    import threading

    ours, theirs = socket.socketpair()
    threading.Thread(target=_StandIn(run, ours).serve, daemon=True).start()
    return theirs


class _StandIn:
    def __init__(self, run: Scratch, link: socket.socket) -> None:
        self._run, self._link = run, link
        self._offset = self._seen = 0
        # Held open, since the run's own controller may remove it before we have read the end.
        self._journal = os.open(run.path + "/journal", os.O_RDONLY)

    def serve(self) -> None:
        decoder = wire.Decoder()
        command: Json
        with suppress(ConnectionError), self._link, open(self._journal):
            for data in iter(lambda: self._link.recv(1 << 18), b""):
                decoder.feed(data)
                for command, _ in iter(decoder.take, None):
                    self._obey(command)
                while not select.select([self._link], [], [], _POLL_SECONDS)[0]:
                    is_alive = self._run.is_locked()  # first, so that no last line is missed
                    self._send_new_lines()
                    if not is_alive:
                        return

    def _obey(self, command: Command) -> None:
        if command["op"] == "follow":
            self._seen = command["seen"]
            if command["role"] == "controller":  # so that `is_followed` counts it
                self._link.bind(f"\0fleetprof-follower-{self._run.about['token']}-{os.getpid()}")
            self._send_new_lines()
            self._link.sendall(wire.encode({"e": "caught_up"}))
        elif command["op"] == "finish":
            for number in (signal.SIGTERM, signal.SIGCONT):
                census.signal_supervisor(self._run.about["tag"], number)
        if "ack" in command:
            self._link.sendall(wire.encode({"e": "ack", "ack": command["ack"]}))

    def _send_new_lines(self) -> None:
        for line in journal.lines_in(f"/proc/self/fd/{self._journal}", self._offset):
            self._offset += len(line)
            if journal.number(line) > self._seen:
                self._link.sendall(line)
