"""From the symbols that hosts send to names for people."""

import atexit
import contextlib
import re
import subprocess
import sys
import threading
from binascii import crc32
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fleetprof.agent.stacks.frames import CUT, LONGEST_NAME
from fleetprof.symbols.spelling import spelt

# What the symbols of one file may cost, in characters of text. The rest then stay as they are.
ALLOWANCE = 64 << 20
_COST_OF_A_DEATH = ALLOWANCE // 20
_LONGEST_SYMBOL = 1 << 16
_MANGLED = re.compile(r"_[ZR][\w.$]+")
_VERSION = re.compile(r"(?<=[^@])@@?[A-Za-z_][\w.]*\Z")
_PLT = "@plt"


class Names(NamedTuple):
    short: str  # `A::put`
    signature: str  # `A::put(int) const`; the short name, where the symbol has no types


class Demangler:
    """It keeps its worker and its answers until it is closed: a run may have 100,000 files."""

    def __init__(self) -> None:
        self._known: dict[str, Names] = {}
        self._worker: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def names(self, symbols: Iterable[str]) -> dict[str, Names]:
        """Of one file's symbols."""
        found, spent = {}, 0
        with self._lock:
            for symbol in symbols:
                if (names := self._known.get(symbol)) is None:
                    names, cost = self._demangle(symbol, may_ask=spent < ALLOWANCE)
                    if spent < ALLOWANCE:  # or one file would cost the others their names
                        self._known[symbol] = names
                    spent += cost
                found[symbol] = names
        return found

    def close(self) -> None:
        with self._lock:
            self._known.clear()
            self._end_worker()

    def _demangle(self, symbol: str, may_ask: bool) -> tuple[Names, int]:
        stub = _PLT if symbol.endswith(_PLT) else ""
        bare = _VERSION.sub("", symbol.removesuffix(stub))
        short, signature, cost = bare, bare, 0
        if may_ask and len(bare) <= _LONGEST_SYMBOL and _MANGLED.fullmatch(bare):
            answer = self._ask(bare)
            name, _, text = (answer or "").partition("\t")
            cost = _COST_OF_A_DEATH if answer is None else len(answer)
            if name:
                short, signature = spelt(bare, name, text)
        return Names(_cut((short or bare) + stub), _cut((signature or bare) + stub)), cost

    def _ask(self, symbol: str) -> str | None:
        """None if the worker died of it."""
        line = b""
        try:
            worker = self._worker = self._worker or _start_worker()
            assert worker.stdin and worker.stdout
            worker.stdin.write(f"{symbol}\n".encode())
            worker.stdin.flush()
            line = worker.stdout.readline()
        except OSError:
            return None
        finally:
            if not line.endswith(b"\n"):  # also after Ctrl-C, or its answer would go to the next
                self._end_worker()
        return line[:-1].decode() if line.endswith(b"\n") else None

    def _end_worker(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            with contextlib.suppress(OSError), worker:
                worker.kill()


def _start_worker() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C is for the controller
    )


def _cut(name: str) -> str:
    """Templates may differ only at their ends, and must not become one function."""
    if len(name) <= LONGEST_NAME or (name.endswith(CUT) and len(name) < 2 * LONGEST_NAME):
        return name
    return f"{name[:LONGEST_NAME]}...{crc32(name.encode(errors='replace')):08x}{CUT}"


demangler = Demangler()
atexit.register(demangler.close)
