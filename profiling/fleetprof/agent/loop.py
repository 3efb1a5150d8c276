"""A small scheduler for generators. asyncio would treble the agent's start-up time and memory."""

import select
import time
from collections.abc import Callable, Generator, Iterable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")
    Wait = tuple[Callable[[], object], float]
    Steps = Generator[Wait, None, T]
else:
    Steps = list  # for annotations to subscript

FOREVER = float("inf")
now = time.monotonic


def until(condition: Callable[[], object], seconds: float = FOREVER) -> Steps[bool]:
    """Wait for a cheap condition that some event of the loop will make true."""
    if not condition():
        yield condition, now() + seconds
    return bool(condition())


def sleep(seconds: float) -> Steps[None]:
    yield bool, now() + seconds


def poll(condition: Callable[[], object], seconds: float, slowest: float = 0.1) -> Steps[bool]:
    """Wait for a condition that no event announces."""
    deadline, rest = now() + seconds, 0.002
    while not condition():
        if now() >= deadline:
            return False
        yield from sleep(min(rest, deadline - now()))
        rest = min(rest * 1.5, slowest)
    return True


class Job:
    def __init__(self, steps: Steps[object]) -> None:
        self.steps = steps
        self.wait: Wait = (bool, 0.0)
        self.done = False


def together(jobs: list[Job]) -> Steps[bool]:
    return until(lambda: all(job.done for job in jobs))


class Loop:
    def __init__(self, on_error: Callable[[Exception], None]) -> None:
        self._on_error = on_error
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[], None]] = {}
        self._jobs: list[Job] = []
        self.quiet_until = 0.0  # till then, descriptors are read but no job runs

    def watch(self, fd: int, handler: Callable[[], None], writable: bool = False) -> None:
        self._handlers[fd] = handler
        self._poll.register(fd, select.POLLIN | (select.POLLOUT if writable else 0))

    def forget(self, fd: int) -> None:
        if self._handlers.pop(fd, None):
            self._poll.unregister(fd)

    def start(self, steps: Steps[object]) -> Job:
        self._jobs.append(Job(steps))
        return self._jobs[-1]

    def run_all(self, many: Iterable[Steps[object]]) -> Steps[bool]:
        return together([self.start(steps) for steps in many])

    def run(self, main: Job, before_waiting: Callable[[], None]) -> None:
        while True:
            while self._advance():
                pass
            if now() < self.quiet_until:
                while now() < self.quiet_until:
                    self._serve(self.quiet_until)
                continue
            before_waiting()
            if main.done:
                return
            self._serve(min(job.wait[1] for job in self._jobs))

    def _serve(self, deadline: float) -> None:
        left = deadline - now()
        # poll() counts in milliseconds, which is too coarse for the start instant.
        ready = self._poll.poll(max(0, int(min(left, 60) * 1000)))
        if not ready and 0 < deadline - now() < 0.001:
            time.sleep(max(0, deadline - now()))
        for fd, _ in ready:
            if fd in self._handlers:
                try:
                    self._handlers[fd]()
                except Exception as error:
                    self.forget(fd)
                    self._on_error(error)

    def _advance(self) -> bool:
        moved, moment = False, now()
        for job in self._jobs[:]:
            try:
                if moment >= job.wait[1] or job.wait[0]():
                    job.wait = next(job.steps)
                    # A plain sleep must not starve the descriptors, however short it is.
                    moved = moved or job.wait[1] > now()
            except Exception as error:
                job.done = moved = True
                self._jobs.remove(job)
                if not isinstance(error, StopIteration):
                    self._on_error(error)
        return moved


class Patience:
    """How long the end of a run may take. A later command can shorten that while we wait."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds  # for collectors to flush
        self.is_firm = False  # a SIGKILL is coming, so a tool's progress earns it no more time
        self.hurry = False  # a second Ctrl-C: kill at once, and leave the rest to `collect`

    def until(self, condition: Callable[[], object], least: float = 0) -> Steps[bool]:
        began = now()
        while not condition() and not self.hurry:
            allowed = self.seconds
            deadline = began + max(allowed, least)
            if now() >= deadline:
                break
            yield (lambda: condition() or self.seconds != allowed or self.hurry), deadline  # noqa: B023
        return bool(condition())
