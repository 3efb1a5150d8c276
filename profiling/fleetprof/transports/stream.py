"""What every transport gives: the byte streams of one command on one host."""

from typing import Protocol

STALL_SECONDS = 30.0  # how long a peer may take nothing
TAIL_BYTES = 4096  # how much of standard error is kept


class LinkError(Exception):
    """A host cannot be reached, or no longer answers. The message is one line with the remedy."""

    def __init__(self, message: str, *, final: bool = False) -> None:
        super().__init__(message)
        self.final = final  # trying again cannot help: a refused login, a changed host key


class Stream(Protocol):
    """One thread may read while another writes, and any thread may close."""

    def read(self, timeout: float) -> bytes:
        """Some of the command's output; b"" at its end. Raises TimeoutError or LinkError."""

    def write(self, data: bytes) -> None:
        """Send all of it. Raises LinkError, also when the peer takes nothing for 30 s."""

    def failure(self) -> LinkError:
        """Why the output ended, from the transport's exit and the tail of standard error."""

    def close(self) -> None:
        """Release everything, and wake a blocked reader or writer. Safe to repeat."""
