"""Reading a /proc, and waiting for something to come true."""

import contextlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    name: str
    argv: tuple[str, ...]  # ("",) during an exec, when `name` is already the new one


def living(proc: Path = Path("/proc")) -> list[Process]:
    found = []
    for pid in filter(str.isdigit, os.listdir(proc)):
        with contextlib.suppress(OSError):
            head, _, tail = os.fsdecode((proc / pid / "stat").read_bytes()).rpartition(") ")
            state, parent = tail.split()[:2]
            argv = os.fsdecode((proc / pid / "cmdline").read_bytes()).rstrip("\0").split("\0")
            if state not in "ZX":
                found.append(Process(int(pid), int(parent), head.partition("(")[2], tuple(argv)))
    return found


def descendants(pid: int) -> list[Process]:
    everyone, found, parents = living(), [], {pid}
    while children := [each for each in everyone if each.parent in parents]:
        found += children
        parents = {each.pid for each in children}
    return found


def wait_for(condition: Callable[[], T], seconds: float = 20) -> T:
    """The first true value of `condition`. Raises TimeoutError."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} was not true within {seconds} s")
        time.sleep(0.02)
    return value
