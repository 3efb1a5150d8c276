"""Standard output and error that cannot end a task halfway, and so cannot change its verdict."""

import contextlib
import errno
import io
import os
import sys
from collections.abc import Iterator
from typing import Any, TextIO

_READER_IS_GONE = (errno.EPIPE, errno.EIO)  # `| head`, or a terminal that hung up


class Outlet(io.RawIOBase):
    """After a failed write it keeps the cause, and takes the rest in silence."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            self._stream.buffer.write(data)
            self._stream.flush()
        except OSError as error:
            self.failure = None if error.errno in _READER_IS_GONE else error
            # Python would fail again as it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
        return len(data)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()

    def isatty(self) -> bool:
        return self._stream.isatty()

    def as_text(self) -> io.TextIOWrapper:
        """Its encoding may lack a host's letters."""
        encoding = self._stream.encoding
        return io.TextIOWrapper(
            io.BufferedWriter(self), encoding, "backslashreplace", line_buffering=True
        )


@contextlib.contextmanager
def guarded_output() -> Iterator[Outlet]:
    """Gives that of standard output."""
    outlet = Outlet(sys.stdout)
    with contextlib.ExitStack() as stack:
        # A caller's StringIO, or a notebook's stream, takes no bytes and does not fail.
        if isinstance(sys.stdout, io.TextIOWrapper):
            stack.enter_context(contextlib.redirect_stdout(stack.enter_context(outlet.as_text())))
        if isinstance(sys.stderr, io.TextIOWrapper):
            errors = stack.enter_context(Outlet(sys.stderr).as_text())
            stack.enter_context(contextlib.redirect_stderr(errors))
        yield outlet
