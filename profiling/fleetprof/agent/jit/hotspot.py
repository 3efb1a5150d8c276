"""HotSpot's attach mechanism, as jcmd uses it.

A JVM starts to listen on SIGQUIT, if it then finds a trigger file. In any other state that signal
kills it, or makes it print its threads, so it is sent only once all of those are ruled out.
"""

import os
import re
import signal
import socket
import stat
import struct
import sys
import time
from contextlib import suppress

from fleetprof.agent import files, roots
from fleetprof.agent.jit.home import Home
from fleetprof.agent.jit.leftovers import SOCKET, TRIGGER, Leftover

# Why a JVM gave no names. It may yet get over the first two.
STARTING, SILENT = "starting", "silent"
DISABLED, UNSURE, OLD, DENIED = "disabled", "unsure", "old", "denied"
SHUT, UNREADABLE = "shut", "unreadable"  # the memory of one that is not ours to ask
NO_STUBS = "no-stubs"  # before Java 17 it names only methods
_LISTENER = b"Attach Listener\n"
_PERF_DATA = re.compile(rb"(?m) (/tmp/hsperfdata_[^/\n]+/\d+)$")
_MAGIC, _LARGEST_PERF_DATA = b"\xca\xfe\xc0\xc0", 2 << 20
_LARGEST_ANSWER = 64 << 20
_SECONDS = 5


class NoAnswer(Exception):
    """Its argument says why."""


def _places(data: bytes) -> dict[str, slice]:
    found = {}
    with suppress(struct.error):
        is_ready = data[:4] == _MAGIC and data[5:8] == b"\2\0\1"  # version 2.0, and accessible
        at, count = struct.unpack_from("ii", data, 24) if is_ready else (0, 0)
        for _ in range(min(count, 10_000)):
            length, name, _, _, value = struct.unpack_from("5i", data, at)
            key = data[at + name : at + name + 100].partition(b"\0")[0].decode("latin-1")
            found[key], at = slice(at + value, at + length), at + length
    return found


def perf_data(data: bytes) -> dict[str, bytes]:
    """The counters that a JVM shares for jstat, each without its trailing zeroes."""
    return {name: data[place][:8192].rstrip(b"\0") for name, place in _places(data).items()}


def objection(counters: dict[str, bytes]) -> str | None:
    """To a SIGQUIT."""
    if not counters.get("sun.rt.createVmEndTime"):
        return STARTING
    version = counters.get("java.property.java.vm.specification.version", b"")
    options = counters.get("java.rt.vmArgs", b"") + counters.get("java.rt.vmFlags", b"")
    if not counters.get("sun.rt.jvmCapabilities", b"").startswith(b"1"):
        return DISABLED
    if version.startswith(b"1."):  # before Java 9 it has no list of its code to give
        return OLD
    is_sure = version.isdigit() and not re.search(rb"-Xrs|\+ReduceSignalUsage", options)
    return None if is_sure else UNSURE


class Attachment:
    def __init__(self, home: Home) -> None:
        self._home, self._proc = home, f"/proc/{home.pid}"
        self._socket = home.place(f".java_pid{home.own_pid}")
        self._compiles: tuple[str, int, int] | None = None  # that counter's file, inode and place
        self._trigger: Leftover | None = None
        self._made: Leftover | None = None  # the socket, which a JVM that is killed leaves

    def is_listening(self) -> bool:
        """As it starts, a JVM removes the socket of an earlier one with its pid."""
        try:
            status = os.lstat(self._socket[0])
        except OSError:
            return False
        return stat.S_ISSOCK(status.st_mode) and status.st_uid == self._home.user

    def options(self) -> bytes:
        """With those from files, if it shares them."""
        counters = self._counters(files.peek(self._proc + "/maps")) or {}
        return counters.get("java.rt.vmArgs", b"") + counters.get("java.rt.vmFlags", b"")

    def compiles(self) -> int | None:
        """How many methods it has compiled. It tells that without being asked, if at all."""
        if self._compiles:
            name, inode, at = self._compiles
            with suppress(OSError), open(
                roots.open_plain(self._home.tmp, name, inode), "rb"
            ) as file:
                return int.from_bytes(os.pread(file.fileno(), 8, at), sys.byteorder)
        return None

    def start_listener(self, folder: str) -> None:
        """Raises NoAnswer. `folder` takes the notes of what we make."""
        if not self._made:
            self._check()
            self._signal(folder)
        deadline, pause = time.monotonic() + _SECONDS, 0.001
        while not self.is_listening():
            if time.monotonic() > deadline or not self._home.process():
                raise NoAnswer(SILENT)
            time.sleep(pause)
            pause = min(2 * pause, 0.05)
        self.tidy()

    def tidy(self) -> None:
        """The trigger stays until the JVM is known to have seen it."""
        is_over = not self._home.process()
        if self._trigger and (is_over or self.is_listening()):
            self._trigger.remove()
            self._trigger = None
        if self._made and is_over:
            self._made.remove()

    def _counters(self, maps: bytes) -> dict[str, bytes] | None:
        """From the file that it has mapped, and so from no earlier process's."""
        found = _PERF_DATA.search(maps)
        if not found:
            return None
        tmp, name = self._home.tmp, os.fsdecode(found.group(1))[len("/tmp") :]
        inode = int(maps[: found.start()].rsplit(None, 1)[1])
        with suppress(OSError), open(roots.open_plain(tmp, name, inode), "rb") as file:
            data = file.read(_LARGEST_PERF_DATA)
            place = _places(data).get("sun.ci.totalCompiles")
            self._compiles = (name, inode, max(0, place.start)) if place else None
            return perf_data(data)
        return None

    def _check(self) -> None:
        maps = files.peek(self._proc + "/maps")
        counters = self._counters(maps)
        if os.geteuid() not in (0, self._home.user):
            raise NoAnswer(DENIED)
        # A program that embeds a JVM, and so lacks the launcher, may have SIGQUIT for itself.
        why = UNSURE if counters is None or b"/libjli.so" not in maps else objection(counters)
        if why:
            raise NoAnswer(why)

    def _signal(self, folder: str) -> None:
        home = self._home
        name = f".attach_pid{home.own_pid}"
        place = home.place(name)
        # Somebody else is at it. The JVM would look at a trigger in its own folder first.
        if os.path.lexists(place[0]) or os.path.lexists(f"{self._proc}/cwd/{name}"):
            raise NoAnswer(STARTING)
        trigger = Leftover(folder, home, TRIGGER, place)
        try:
            # Whoever makes it is the only one to signal.
            with open(os.open(place[0], os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                self._trigger = trigger
                os.fchown(file.fileno(), home.user or 0, -1)
            threads = files.names_in(self._proc + "/task")
            if any(files.peek(f"{self._proc}/task/{one}/comm") == _LISTENER for one in threads):
                raise NoAnswer(STARTING)
            self._made = Leftover(folder, home, SOCKET, self._socket)
            self._quit()
        except (OSError, NoAnswer) as error:
            if self._trigger:
                with suppress(OSError):
                    os.unlink(place[0])
            for one in filter(None, [trigger, self._made]):
                one.forget()
            self._trigger = self._made = None
            is_denied = isinstance(error, OSError) and not isinstance(error, FileExistsError)
            raise NoAnswer(DENIED if is_denied else STARTING) from None

    def _quit(self) -> None:
        """Where it can be done, by a descriptor, which never passes to another process."""
        handle = None
        with suppress(OSError, AttributeError):
            handle = os.pidfd_open(self._home.pid)
        try:
            process = self._home.process()
            caught = process.handled & ~process.ignored if process else 0
            is_ready = process and process.state not in b"Tt" and not process.is_exiting
            if not (is_ready and caught >> signal.SIGQUIT - 1 & 1) or self.is_listening():
                raise NoAnswer(STARTING)
            if handle is None:
                os.kill(self._home.pid, signal.SIGQUIT)
            else:
                signal.pidfd_send_signal(handle, signal.SIGQUIT)
        finally:
            if handle is not None:
                os.close(handle)

    def run(self, command: str) -> bytes:
        """The output of a diagnostic command. Raises NoAnswer."""
        deadline, answer = time.monotonic() + _SECONDS, bytearray()
        try:
            with socket.socket(socket.AF_UNIX) as link:
                link.settimeout(_SECONDS)
                link.connect(self._socket[0])
                peer = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                if struct.unpack("3i", peer)[0] != self._home.pid:
                    raise NoAnswer(SILENT)
                link.sendall(b"1\0jcmd\0%s\0\0\0" % command.encode())
                for piece in iter(lambda: link.recv(1 << 20), b""):
                    answer += piece
                    if len(answer) > _LARGEST_ANSWER or time.monotonic() > deadline:
                        raise NoAnswer(SILENT)
        except OSError as error:
            raise NoAnswer(DENIED if isinstance(error, PermissionError) else SILENT) from None
        code, _, text = bytes(answer).partition(b"\n")
        if code != b"0":
            raise NoAnswer(OLD if b"Unknown diagnostic command" in text else SILENT)
        return text
