"""The names of the kernel's functions."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from fleetprof.agent import files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.stacks.table import Frame

_KERNEL = "[kernel.kallsyms]"
_LONGEST_FUNCTION = 1 << 17
_READS_A_STEP = 50  # of a page each, which takes the kernel 40 microseconds to print
_MOST_KNOWN = 20_000
_CODE = re.compile(rb"[0-9a-f]{16} ([tTwW]) (\S+)[ \t]*(\S*)")


class KernelSymbols:
    """They are held as the kernel's own text, sorted, which takes a third of the memory."""

    def __init__(self, path: str = "/proc/kallsyms") -> None:
        self._text: bytes | None = None
        self._loading = self._load(path)
        self._known: dict[int, Frame] = {}

    def is_loaded(self) -> bool:
        return self._text is not None

    def load_some(self) -> None:
        next(self._loading, None)

    def _load(self, path: str) -> Iterator[None]:
        pieces = []
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            for piece in iter(lambda: file.read(4096), b""):
                pieces.append(piece)
                if len(pieces) % _READS_A_STEP == 0:
                    yield
        # Addresses have one width, so lines sort by them.
        self._text = b"\n".join([b"", *sorted(b"".join(pieces).splitlines()), b""])

    def frame(self, address: int) -> "Frame":
        if address not in self._known:
            if len(self._known) > _MOST_KNOWN:
                self._known.clear()
            function, module = self.find(address) or (f"[{_KERNEL}]", _KERNEL)
            self._known[address] = function, module, True, None, None, None, None
        return self._known[address]

    def find(self, address: int) -> tuple[str, str] | None:
        """The function and its module."""
        text, wanted = self._text or b"\n", b"%016x~" % address
        low, high = 0, len(text) - 1  # both are at the newline before a line
        while low < high:
            line = text.rfind(b"\n", low, (low + high + 1) // 2)
            if text[line + 1 : line + 18] < wanted:
                low = text.find(b"\n", line + 1)
            else:
                high = line
        start, code = text[text.rfind(b"\n", 0, low) + 1 : low][:16], []
        # To some users, all addresses show as 0.
        while low and start.strip(b"0"):
            low = text.rfind(b"\n", 0, low)
            if not text.startswith(start, low + 1):
                break
            code += [one.groups() for one in [_CODE.match(text, low + 1)] if one]
        if not code or address - int(start, 16) >= _LONGEST_FUNCTION:
            return None
        _, name, module = min(code, key=lambda f: (len(f[1]) - len(f[1].lstrip(b"_")), f))
        return name.decode("utf-8", "replace"), os.fsdecode(module) or _KERNEL


def is_core_idle() -> bool:
    """Whether there is one for us, beside those that others are ready to run on."""
    running = files.peek("/proc/loadavg").partition(b"/")[0].split()[-1:]
    return bool(running) and int(running[0]) <= len(os.sched_getaffinity(0))
