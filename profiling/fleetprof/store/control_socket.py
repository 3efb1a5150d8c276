"""The socket in a run's folder, through which a shell reaches the run's controller."""

import contextlib
import json
import os
import socket
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fleetprof.errors import FleetprofError, UsageError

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
def answering(folder: Path, obey: Callable[..., Any]) -> Iterator[None]:
    """`obey` gets each request's fields, in a thread of its own."""

    def answer(link: socket.socket) -> None:
        with link, contextlib.suppress(OSError, ValueError):
            try:
                reply = {"answer": obey(**json.loads(link.makefile("rb").readline()))}
            except FleetprofError as error:
                reply = {"error": str(error)}
            link.sendall(json.dumps(reply).encode())

    def serve() -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=answer, args=(door.accept()[0],), daemon=True).start()

    with socket.socket(socket.AF_UNIX) as door:
        with _address(folder) as address:
            door.bind(address)
        (folder / _SOCKET).chmod(0o600)
        door.listen()
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield
        finally:
            remove_socket(folder)
            with contextlib.suppress(OSError):
                door.shutdown(socket.SHUT_RDWR)


def remove_socket(folder: Path) -> None:
    (folder / _SOCKET).unlink(missing_ok=True)


def ask_controller(folder: Path, verb: str, **given: Any) -> Any:
    with socket.socket(socket.AF_UNIX) as link:
        try:
            with _address(folder) as address:
                link.connect(address)
            link.sendall(json.dumps({"verb": verb, **given}).encode() + b"\n")
            reply = json.loads(link.makefile("rb").read())
        except (OSError, ValueError):
            raise UsageError(
                f"run {folder.name} is not under way here. Start one with `run --detach`."
            ) from None
    if "error" in reply:
        raise UsageError(reply["error"])
    return reply["answer"]
