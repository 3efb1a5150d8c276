"""A window as a harness holds it: it times its own block, and takes the harness's numbers."""

import contextlib
import math
import sys
import threading
from contextvars import ContextVar
from decimal import Decimal
from numbers import Real
from typing import Literal, Self, SupportsFloat

from fleetprof import debug
from fleetprof.errors import UsageError
from fleetprof.run.control import Control
from fleetprof.run.links.clock import now
from fleetprof.run.schedule.blocks import Block
from fleetprof.store.control_socket import Answer
from fleetprof.store.entries import OwnNumber

Better = Literal["higher", "lower"] | None
_MOST_NAMES, _MOST_NAMES_IN_A_RUN = 100, 1000
_LONGEST_NAME, _LONGEST_UNIT = 100, 30
# The windows that this thread, or this asyncio task, is inside.
_WITHIN: ContextVar[tuple[object, ...]] = ContextVar("windows", default=())


class Shared:
    """What the windows of one run have in common."""

    def __init__(self, control: Control) -> None:
        self.control = control
        self.has_windows = False
        self.meanings: dict[str, tuple[str, Better]] = {}  # of each recorded name
        self._open: list[object] = []
        self._lock = threading.Lock()
        self._lost: set[str] = set()

    def claim(self, window: object, name: str) -> None:
        with self._lock:
            if self._open and self._open[-1] not in _WITHIN.get():
                raise UsageError(
                    f'window "{name}" would lie within one that another thread or task has open. '
                    "Open windows from one thread, around the work of all."
                )
            self._open.append(window)
        _WITHIN.set((*_WITHIN.get(), window))

    def release(self, window: object) -> None:
        _WITHIN.set(tuple(one for one in _WITHIN.get() if one is not window))
        with self._lock:
            self._open.remove(window)

    def heed(self, answer: Answer) -> str:
        if not self._lost.issuperset(answer.lost):
            self._lost.update(answer.lost)
            print(answer.warning(), file=sys.stderr)
        return answer.text


class Window:
    """What `with run.window(...) as window` and `fleetprof_window` give.

    One of this very class belongs to no run, and does nothing.
    """

    def record(
        self, name: str, value: SupportsFloat, *, better: Better = None, unit: str = ""
    ) -> None:
        """Keep a number of the harness's own with this window. A later one replaces it."""


class RunWindow(Window):
    def __init__(self, shared: Shared, name: str, labels: dict[str, str]) -> None:
        self._shared, self._name, self._labels = shared, name, labels
        self.block = Block(shared.control.stopwatch)
        self.id: str | None = None  # once it is open
        self.is_over = False

    def __enter__(self) -> Self:
        asked = now()
        self._shared.claim(self, self._name)
        try:
            self.open()
        except BaseException:
            self._shared.release(self)
            raise
        self.block.start(asked, now())
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.block.stop(left := now())
        if kind:
            self.block.error = f"it raised {kind.__name__}"  # its words may hold a secret
        self._shared.release(self)
        self.close(left)

    def open(self) -> None:
        shared = self._shared
        if self.id:
            raise UsageError(f'window "{self._name}" was used before. Call run.window() again.')
        self.id = shared.heed(shared.control.begin(self._name, self._labels, self.block))
        shared.has_windows = True

    def close(self, left: float) -> None:
        """`left` is when the harness began to wait for this."""
        self.is_over = True
        with contextlib.suppress(UsageError):  # the run's end has closed it
            self._shared.heed(self._shared.control.end(self.id, left))
        self.block.stopwatch.add_wait(left, now())

    def record(
        self, name: str, value: SupportsFloat, *, better: Better = None, unit: str = ""
    ) -> None:
        try:
            if self.is_over:
                raise UsageError("the window is closed. Record it inside the block.")
            number = _checked(name, value, better, unit)
            self._keep(debug.masked(name), number)
        except UsageError as error:
            where = debug.masked(f'window "{self._name}": record({repr(name)[:60]})')
            raise UsageError(f"{where}: {error}") from None

    def _keep(self, name: str, number: OwnNumber) -> None:
        own, meanings = self.block.recorded, self._shared.meanings
        for names, most, whole in (
            (own, _MOST_NAMES, "window"),
            (meanings, _MOST_NAMES_IN_A_RUN, "run"),
        ):
            if name not in names and len(names) >= most:
                raise UsageError(
                    f"a {whole} takes at most {most:,} names. Put what varies in a window's labels."
                )
        unit, better = meanings.setdefault(name, (number["unit"], number["better"]))
        if (unit, better) != (number["unit"], number["better"]):
            raise UsageError(
                f"it was recorded before with unit={unit!r} and better={better!r}. "
                "Give the same, or use another name."
            )
        own[name] = number


def _checked(name: object, value: object, better: Better, unit: object) -> OwnNumber:
    if not (_is_short_text(name, _LONGEST_NAME) and str(name).strip()):
        raise UsageError(f'a name is 1 to {_LONGEST_NAME} printable characters, such as "rows".')
    if not _is_short_text(unit, _LONGEST_UNIT):
        raise UsageError(f'a unit is up to {_LONGEST_UNIT} printable characters, such as "ms".')
    if not isinstance(better, str | None) or better not in ("higher", "lower", None):
        raise UsageError(f'better is {repr(better)[:40]}. Give "higher", "lower" or None.')
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        raise UsageError(f"its value is of type {type(value).__name__}. Give a number.")
    with contextlib.suppress(OverflowError, ValueError, TypeError):
        if math.isfinite(number := float(value)):
            return {"value": number, "unit": debug.masked(str(unit)), "better": better}
    raise UsageError("its value is not a finite number. Leave out what was not measured.")


def _is_short_text(text: object, longest: int) -> bool:
    return isinstance(text, str) and len(text) <= longest and text.isprintable()
