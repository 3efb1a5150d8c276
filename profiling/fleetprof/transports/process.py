"""The streams of a child process: all that a transport needs if a program reaches its hosts."""

import contextlib
import os
import select
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence

from fleetprof.debug import log
from fleetprof.transports.stream import STALL_SECONDS, TAIL_BYTES, LinkError, closed, ended, stalled

GREETING = "fleetprof-connected"
_CHUNK = 1 << 20


class ProcessStream:
    """`explain` turns the exit status and standard error into a cause.

    On closing, the child gets `patience` seconds to go by itself; with None it is never signalled.
    """

    def __init__(
        self,
        argv: Sequence[str],
        *,
        explain: Callable[[int | None, bytes], LinkError] = ended,
        env: Mapping[str, str] | None = None,
        patience: float | None = 2.0,
    ) -> None:
        self._explain, self._patience = explain, patience
        self._early = b""  # output that arrived together with the greeting
        self.stderr = b""  # its last TAIL_BYTES
        self._closed = False
        self._reading, self._writing = threading.Lock(), threading.Lock()
        # Output is a socket, since shutting one down wakes whoever waits on it. Input is not:
        # bash takes a socket there for a remote login, and reads ~/.bashrc.
        self._output, theirs = socket.socketpair()
        try:
            # In a session of its own, it has no terminal to prompt on or take Ctrl-C from.
            self._child = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                bufsize=0,
                env=env,
                start_new_session=True,
            )
        except OSError as error:
            self._output.close()
            raise LinkError(
                f"cannot start {argv[0]} on the controller: {error.strerror}.",
                final=isinstance(error, FileNotFoundError | PermissionError),
            ) from None
        finally:
            theirs.close()
        assert self._child.stdin and self._child.stderr
        self._input, self._errors = self._child.stdin, self._child.stderr
        os.set_blocking(self._input.fileno(), False)
        os.set_blocking(self._errors.fileno(), False)
        self._errors_open = True

    def greeted(self, deadline: float, too_late: LinkError) -> "ProcessStream":
        """Itself, once the line GREETING has shown that the far end runs. Closed if that fails."""
        seen, line = b"", GREETING.encode() + b"\n"
        try:
            while line not in seen:
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                if not (data := self.read(left)):
                    self.stderr += seen  # nologin explains itself on standard output
                    raise self.failure()
                seen = seen[-TAIL_BYTES:] + data
        except (TimeoutError, LinkError) as error:
            self.close()
            raise (too_late if isinstance(error, TimeoutError) else error) from None
        self._early = seen.partition(line)[2]
        return self

    def read(self, timeout: float) -> bytes:
        deadline = time.monotonic() + timeout
        with self._reading:
            if self._early:
                data, self._early = self._early, b""
                return data
            while not self._closed:
                watch = select.poll()
                watch.register(self._output, select.POLLIN)
                if self._errors_open:
                    watch.register(self._errors, select.POLLIN)
                ready = dict(watch.poll(max(0.0, deadline - time.monotonic()) * 1000))
                if self._errors.fileno() in ready:
                    self._keep_errors()
                if self._output.fileno() in ready:
                    return self._output.recv(_CHUNK)
                if time.monotonic() >= deadline:
                    raise TimeoutError
        return b""

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        with self._writing:
            while rest and not self._closed:
                try:
                    rest = rest[os.write(self._input.fileno(), rest) :]
                except BlockingIOError:
                    self._await_room()
                except OSError:
                    break
        if rest:
            raise self.failure()

    def failure(self) -> LinkError:
        if self._closed:
            return closed()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(1)
        # If a reader holds the lock, it is reading standard error already.
        if self._reading.acquire(timeout=0.1):
            try:
                if not self._closed:
                    self._keep_errors()
            finally:
                self._reading.release()
        log.debug("pid %s ended with %s: %r", self._child.pid, self._child.returncode, self.stderr)
        return self._explain(self._child.returncode, self.stderr)

    def close(self) -> None:
        self._closed = True
        with contextlib.suppress(OSError):
            self._output.shutdown(socket.SHUT_RDWR)
        with self._reading, self._writing:
            if self._input.closed:
                return
            for end in (self._input, self._output, self._errors):
                end.close()
        if self._patience == 0:
            self._reap()
        else:
            threading.Thread(target=self._reap, name="reap", daemon=True).start()

    def _await_room(self) -> None:
        watch = select.poll()
        watch.register(self._input, select.POLLOUT)
        watch.register(self._output, select.POLLHUP)
        ready = dict(watch.poll(STALL_SECONDS * 1000))
        if not ready:
            raise stalled()
        if self._input.fileno() not in ready:
            raise self.failure()

    def _keep_errors(self) -> None:
        with contextlib.suppress(BlockingIOError):
            data = os.read(self._errors.fileno(), _CHUNK)
            self._errors_open = bool(data)
            self.stderr = (self.stderr + data)[-TAIL_BYTES:]

    def _reap(self) -> None:
        # Only the child itself is signalled: what it detached is meant to outlive the link.
        try:
            self._child.wait(self._patience)
        except subprocess.TimeoutExpired:
            self._child.terminate()
            try:
                self._child.wait(1)
            except subprocess.TimeoutExpired:
                self._child.kill()
                self._child.wait()
