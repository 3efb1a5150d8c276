"""The socket in a run's folder, through which a shell reaches the run's controller."""

import contextlib
import json
import os
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from typing_extensions import TypedDict

from fleetprof.errors import FleetprofError, UsageError
from fleetprof.protocol.check import Malformed, tagged, tags
from fleetprof.text import fold_hosts


class Begin(TypedDict):
    verb: Literal["begin"]
    name: str
    labels: dict[str, str]
    age: float  # seconds that the command took to get this far


class End(TypedDict):
    verb: Literal["end"]
    id: str | None  # None: the one opened last
    age: float


class Cancel(TypedDict):
    verb: Literal["cancel"]
    task: int
    app: str | None


class Conclude(TypedDict):
    verb: Literal["conclude"]
    stop_apps: bool


class Answer(NamedTuple):
    text: str  # a window's id, or what became of a task
    lost: Sequence[str] = ()  # the hosts that did not see this edge of the window

    def warning(self) -> str:
        return f"{fold_hosts(self.lost)}: is lost, so its share of {self.text} is only an estimate."


ControlRequest = Begin | End | Cancel | Conclude
_VERBS = tags(ControlRequest, "verb")
_SOCKET = "control.sock"


@contextlib.contextmanager
def _address(folder: Path) -> Iterator[str]:
    """A socket's path may have about 100 bytes; a descriptor's name is always shorter."""
    fd = os.open(folder, os.O_RDONLY)
    try:
        short = f"/proc/self/fd/{fd}"
        yield f"{short if os.path.isdir(short) else os.path.relpath(folder)}/{_SOCKET}"
    finally:
        os.close(fd)


@contextlib.contextmanager
def answering(folder: Path, obey: Callable[[ControlRequest], Answer]) -> Iterator[None]:
    """`obey` gets each request, in a thread of its own."""

    def answer(link: socket.socket) -> None:
        with link, contextlib.suppress(OSError, ValueError, Malformed):
            request = tagged(_VERBS, json.loads(link.makefile("rb").readline()), "verb")
            try:
                reply: dict[str, object] = dict(zip(("answer", "lost"), obey(request), strict=True))
            except FleetprofError as error:
                reply = {"error": str(error)}
            link.sendall(json.dumps(reply).encode())

    def serve(own: socket.socket) -> None:
        # Its own descriptor, so that no other thread frees the number while it is in use.
        with own, contextlib.suppress(OSError):
            while True:
                threading.Thread(target=answer, args=(own.accept()[0],), daemon=True).start()

    with socket.socket(socket.AF_UNIX) as listener:
        with _address(folder) as address:
            listener.bind(address)
        (folder / _SOCKET).chmod(0o600)
        listener.listen()
        threading.Thread(target=serve, args=(listener.dup(),), daemon=True).start()
        try:
            yield
        finally:
            remove_socket(folder)
            with contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)


def remove_socket(folder: Path) -> None:
    (folder / _SOCKET).unlink(missing_ok=True)


def ask_controller(folder: Path, request: ControlRequest) -> Answer:
    with socket.socket(socket.AF_UNIX) as link:
        try:
            with _address(folder) as address:
                link.connect(address)
            link.sendall(json.dumps(request).encode() + b"\n")
            reply = json.loads(link.makefile("rb").read())
        except (OSError, ValueError):
            raise UsageError(
                f"run {folder.name} is not under way here. Start one with `run --detach`."
            ) from None
    if "error" in reply:
        raise UsageError(reply["error"])
    return Answer(reply["answer"], reply.get("lost", ()))
