"""The debug log: kept in each run's folder, printed by --verbose, and free of secrets."""

import contextlib
import functools
import logging
import sys
import tempfile
from collections import deque
from collections.abc import Callable
from pathlib import Path

from fleetprof.secrecy import without_named
from fleetprof.text import printable

FILE = "debug.log"
_MOST_HELD = 20_000  # lines, until there is a run's folder to put them in


class _Log(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.formatter = logging.Formatter("%(asctime)s %(threadName)s %(module)s: %(message)s")
        self.masks: list[Callable[[str], str]] = [without_named]
        self.is_verbose = False
        self.path: Path | None = None
        self.unsaved: deque[str] = deque(maxlen=_MOST_HELD)

    def emit(self, record: logging.LogRecord) -> None:
        line = printable(masked(self.format(record))) + "\n"
        self.unsaved.append(line)
        if self.is_verbose:
            with contextlib.suppress(OSError):
                sys.stderr.write(line)

    def flush(self) -> None:
        """Called now and then, and by `logging` at exit. A full disk must not stop a run."""
        if self.path and self.unsaved and self.lock:
            with self.lock, contextlib.suppress(OSError), self.path.open("ab") as file:
                file.writelines(map(str.encode, self.unsaved))
                file.flush()
                self.unsaved.clear()


_handler = _Log()
log = logging.getLogger("fleetprof")
log.setLevel(logging.DEBUG)
log.propagate = False  # a harness's own handlers would get the lines with their secrets
log.addHandler(_handler)
flush = _handler.flush


def be_verbose(is_wanted: bool) -> None:
    _handler.is_verbose = is_wanted


def is_verbose() -> bool:
    return _handler.is_verbose


def hide(mask: Callable[[str], str]) -> None:
    _handler.masks.insert(0, mask)


def masked(text: str) -> str:
    """Without any secret that this process knows of."""
    return functools.reduce(lambda so_far, mask: mask(so_far), _handler.masks, text)


def keep_in(folder: Path | None) -> None:
    """From now on the log, with what has been said so far, goes to this run's folder."""
    flush()
    _handler.path = folder and folder.absolute() / FILE
    flush()


def scrubbed(text: str) -> str:
    """The words of an unexpected error, fit to be printed and stored."""
    return masked(text)[:300]


def our_bug(error: BaseException) -> str:
    """Log the traceback, and give the sentence that owns up to it."""
    log.error("unexpected error", exc_info=error)
    return f"fleetprof has a bug: {scrubbed(repr(error))}. Please report it, with {saved_log()}."


def saved_log() -> str:
    """Where the log is. With no run's folder to hold it, it is put in a temporary file."""
    flush()
    if _handler.path and not _handler.unsaved:
        return str(_handler.path)
    try:
        _temporary().write_text("".join(list(_handler.unsaved)), "utf-8")
    except OSError:
        return "what --verbose prints"
    return str(_temporary())


@functools.cache
def _temporary() -> Path:
    return Path(tempfile.mkdtemp(prefix="fleetprof-log-"), FILE)
