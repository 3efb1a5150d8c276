"""The names of the kernel's functions."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.stacks.table import frame_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.stacks.table import Frame

_KERNEL = "[kernel.kallsyms]"
_LONGEST_FUNCTION = 1 << 17
_READS_A_STEP = 50  # of a page each, which takes the kernel 40 microseconds to print
_MOST_KNOWN = 20_000
_CODE = re.compile(rb"[0-9a-f]{16} ([tTwW]) (\S+)[ \t]*(\S*)")


class KernelSymbols:
    """They are held as the kernel's own text, which takes a third of the memory."""

    def __init__(self, path: str = "/proc/kallsyms") -> None:
        self._texts: list[bytes | bytearray] = []
        self._loading = self._load(path)
        self._known: dict[int, Frame] = {}

    def is_loaded(self) -> bool:
        return bool(self._texts)

    def load_some(self) -> None:
        next(self._loading, None)

    def _load(self, path: str) -> Iterator[None]:
        text = bytearray(b"\n")
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            for count, piece in enumerate(iter(lambda: file.read(4096), b""), 1):
                text += piece
                if count % _READS_A_STEP == 0:
                    yield
        # The kernel's own come first, in order. Addresses have one width, so lines sort by them.
        text += b"\n" * (text[-1:] != b"\n")
        modules = text.rfind(b"\n", 0, text.find(b"\t[")) + 1 if b"\t[" in text else len(text)
        lines = sorted(bytes(text[modules:]).splitlines())
        del text[modules:]
        self._texts = [text, b"\n".join([b"", *lines, b""])]

    def frame(self, address: int) -> "Frame":
        if address not in self._known:
            if len(self._known) > _MOST_KNOWN:
                self._known.clear()
            function, module = self.find(address) or (f"[{_KERNEL}]", _KERNEL)
            self._known[address] = frame_of(function, module, kernel=True)
        return self._known[address]

    def find(self, address: int) -> tuple[str, str] | None:
        """The function and its module."""
        start, code = max((_at_or_before(text, address) for text in self._texts), default=(b"", []))
        if not code or address - int(start, 16) >= _LONGEST_FUNCTION:
            return None
        _, name, module = code[0]  # of several names the last, as perf has it
        return name.decode("utf-8", "replace"), os.fsdecode(module) or _KERNEL


def _at_or_before(text: bytes | bytearray, address: int) -> tuple[bytes, list[tuple[bytes, ...]]]:
    """The last address up to this one, and the kind, name and module of each function there."""
    wanted, low, high = b"%016x~" % address, 0, len(text) - 1  # both are at a line's newline
    while low < high:
        line = text.rfind(b"\n", low, (low + high + 1) // 2)
        if text[line + 1 : line + 18] < wanted:
            low = text.find(b"\n", line + 1)
        else:
            high = line
    start, code = bytes(text[text.rfind(b"\n", 0, low) + 1 : low][:16]), []
    while low and start.strip(b"0"):  # to some users, all addresses show as 0
        low = text.rfind(b"\n", 0, low)
        if not text.startswith(start, low + 1):
            break
        found = _CODE.match(text, low + 1)
        code += [tuple(map(bytes, found.groups()))] if found else []
    return start, code


def is_core_idle() -> bool:
    """Whether there is one for us, beside those that others are ready to run on."""
    running = files.peek("/proc/loadavg").partition(b"/")[0].split()[-1:]
    return bool(running) and int(running[0]) <= len(os.sched_getaffinity(0))
