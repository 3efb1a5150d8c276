"""All lanes, and the one queue through which they reach the thread that owns the state."""

import contextlib
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from fleetprof.run.lane import Abandoned, Door, Lane
from fleetprof.run.links.clock import Turns
from fleetprof.run.links.session import Message, Refused
from fleetprof.transports.connector import Connector
from fleetprof.transports.stream import LinkError

_TICK_SECONDS = 0.1
_BACKLOG = 20_000
_MANY = 16
_GATHER_SECONDS = 0.015
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError)


@dataclass
class Progress:
    """What a view shows."""

    phase: str = ""
    hosts: dict[str, str] = field(default_factory=dict)  # what each is doing
    transfers: dict[str, tuple[int, int]] = field(default_factory=dict)  # bytes: done, total
    pools: dict[str, tuple[int, int, float]] = field(default_factory=dict)  # done, total, began
    gauges: dict[str, dict[str, float]] = field(default_factory=dict)  # cpu, ipc, watts


class View(Protocol):
    wants_gauges: bool

    def update(self, progress: Progress) -> None: ...

    def say(self, text: str) -> None: ...


class NoView:
    wants_gauges = False

    def update(self, progress: Progress) -> None:
        pass

    def say(self, text: str) -> None:
        pass


class Fleet:
    def __init__(self, doors: Mapping[str, Door], view: View) -> None:
        self._connector = Connector([door.route for door in doors.values()])
        self._queue: queue.SimpleQueue[Callable[[], None] | tuple[Lane, Message]] = (
            queue.SimpleQueue()
        )
        self.lanes = {
            name: Lane(name, door, self._connector, self._post) for name, door in doors.items()
        }
        self.view, self.progress = view, Progress(hosts=dict.fromkeys(doors, "connecting"))
        self.listeners: list[Callable[[Lane, Message], None]] = []
        self.tickers: list[Callable[[], None]] = []
        self.busy: set[str] = set()
        self.troubles: dict[str, Message] = {}
        self.interrupts = 0
        self.turns = Turns()
        self._ticked = 0.0
        self._is_closed = False

    def __enter__(self) -> "Fleet":
        return self

    def __exit__(self, *error: object) -> None:
        self.abandon()
        self._connector.close()

    def abandon(self) -> None:
        self._is_closed = True
        for lane in self.lanes.values():
            lane.abandon()

    def start(self, work: Callable[[Lane], None]) -> None:
        """Run `work` for each host, in a thread of its own."""
        for lane in self.lanes.values():
            self.busy.add(lane.name)
            threading.Thread(target=self._guard, args=(work, lane), daemon=True).start()

    def _guard(self, work: Callable[[Lane], None], lane: Lane) -> None:
        try:
            work(lane)
        except Abandoned:
            pass
        except LinkError as error:
            lane.tell("trouble", text=str(error), lost=True)
        except Refused as error:
            lane.tell("trouble", text=str(error), lost=False)
        except _MALFORMED as error:
            lane.tell("trouble", text=f"its agent's reply makes no sense: {error!r}.", lost=False)
        except Exception as error:  # whatever it is, the host must not drop out unnoticed
            lane.tell("trouble", text=f"the controller failed: {error!r}.", lost=False)
        finally:
            lane.tell("closed")
            lane.hang_up()

    def _post(self, lane: Lane, message: Message) -> None:
        # A host that talks faster than we listen has to wait, or it would fill our memory.
        while self._queue.qsize() > _BACKLOG and not self._is_closed:
            time.sleep(0.01)
        self._queue.put((lane, message))

    def call(self, function: Callable[[], None]) -> None:
        """Have the owning thread call this. Safe from other threads and from signal handlers."""
        self._queue.put(function)

    def interrupt(self, is_insistent: bool = True) -> None:
        def count() -> None:
            # Slurm and timeout(1) send TERM twice, and do not mean "kill at once" by it.
            self.interrupts = self.interrupts + 1 if is_insistent else max(self.interrupts, 1)

        self.call(count)

    @contextlib.contextmanager
    def catching_signals(self) -> Iterator[None]:
        previous = {}
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                # nohup has asked for a hang-up to be ignored.
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                    previous[number] = signal.signal(
                        number, lambda got, _: self.interrupt(got == signal.SIGINT)
                    )
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def wait(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Take in news until the condition holds."""
        deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
        while True:
            holds = bool(condition())
            self.flush()
            now = time.monotonic()
            if now - self._ticked >= _TICK_SECONDS:
                self._ticked = now
                for ticker in self.tickers:
                    ticker()
                self.view.update(self.progress)
            if holds or now >= deadline:
                return holds
            with contextlib.suppress(queue.Empty):
                item = self._queue.get(timeout=min(_TICK_SECONDS, deadline - now))
                if len(self.lanes) > _MANY and not callable(item) and item[1]["news"] == "live":
                    time.sleep(_GATHER_SECONDS)  # one wake-up for each sample would cost a core
                self._take(item)
                for _ in range(500):
                    self._take(self._queue.get_nowait())

    def flush(self) -> None:
        for lane in self.lanes.values():
            lane.flush()

    def _take(self, item: Callable[[], None] | tuple[Lane, Message]) -> None:
        if callable(item):
            item()
            return
        lane, message = item
        if message["news"] == "closed":
            self.busy.discard(lane.name)
        elif message["news"] == "trouble":
            self.troubles.setdefault(lane.name, message)
            self.progress.hosts[lane.name] = "lost" if message["lost"] else "failed"
        try:
            for listener in self.listeners:
                listener(lane, message)
        except _MALFORMED as error:
            if message["news"] not in ("event", "live"):
                raise
            lane.tell(
                "trouble", text=f"it sent an event that makes no sense: {error!r}.", lost=False
            )
