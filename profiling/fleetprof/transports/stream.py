"""What every transport gives: the byte streams of one command on one host, and how they fail."""

import os
from typing import Protocol

from fleetprof.text import last_words

STALL_SECONDS = 30.0  # how long a peer may refuse to read what we send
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


def closed() -> LinkError:
    return LinkError("the connection was closed")


def stalled() -> LinkError:
    return LinkError("the host has stopped reading. Check its load and its network.")


def lost(detail: str = "") -> LinkError:
    return LinkError("the connection was lost" + (f": {detail}" if detail else ""))


def ended(status: int | None, stderr: bytes) -> LinkError:
    """The command's own end. A negative status is a signal."""
    if status is None:
        how = "closed its output"
    elif status < 0:
        how = f"was ended by signal {-status}"
    else:
        how = f"exited with status {status}"
    said = said_last(stderr)
    return LinkError(f"the command on the host {how}" + (f": {said}" if said else ""))


def said_last(stderr: bytes) -> str:
    return last_words(os.fsdecode(stderr), "; ")
