"""Requests to a run that is under way: from a harness's thread, or over a socket from a shell."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from fleetprof.errors import FleetprofError, UsageError
from fleetprof.run.links.clock import now
from fleetprof.run.schedule.blocks import Block, Stopwatch
from fleetprof.run.schedule.scheduler import Scheduler
from fleetprof.store.control_socket import Answer, ControlRequest

_OVER = "the run is over, so it takes no more requests."
# The scheduler's thread calls it again for as long as it gives None.
Errand = Callable[[Scheduler], Answer | None]


class Control:
    """Any thread but the scheduler's may ask. Each request may raise UsageError."""

    def __init__(self, wake: Callable[[], None]) -> None:
        """`wake` has the thread that owns the scheduler call `serve`."""
        self._wake, self._lock = wake, threading.Lock()
        self._asked: list[tuple[Errand, bool | None, Future[Answer]]] = []
        self._stamping: list[tuple[str, bool, Future[Answer]]] = []
        self._is_over = False
        self.stopwatch = Stopwatch()

    def ask(self, request: ControlRequest) -> Answer:
        if request["verb"] == "begin":
            asked, block = now() - request["age"], Block(self.stopwatch)
            answer = self.begin(request["name"], request["labels"], block)
            block.start(asked, now())
            return answer
        if request["verb"] == "end":
            left = now() - request["age"]
            answer = self.end(request["id"], left)
            self.stopwatch.add_wait(left, now())
            return answer

        def obey(scheduler: Scheduler) -> Answer:
            if request["verb"] == "cancel":
                return Answer(scheduler.cancel(request["task"], request["app"]))
            scheduler.conclude(request["stop_apps"])
            return Answer("")

        return self._await(obey)

    def begin(self, name: str, labels: dict[str, str], block: Block) -> Answer:
        def obey(scheduler: Scheduler) -> Answer | None:
            if not scheduler.has_measured:
                raise UsageError("the run is not measuring yet. Wait for `run --detach` to return.")
            if not scheduler.windows.has_heard_from_all():
                return None
            return Answer(scheduler.windows.begin(name or "window", labels, block))

        return self._await(obey, begins=True)

    def end(self, id: str | None, left: float) -> Answer:
        """`left` is when its block ended, if that has not stopped its own clock."""
        return self._await(lambda scheduler: Answer(scheduler.windows.end(id, left)), begins=False)

    def _await(self, errand: Errand, begins: bool | None = None) -> Answer:
        """With `begins`, it makes that edge of a window, which the hosts must then stamp."""
        answer: Future[Answer] = Future()
        with self._lock:
            if self._is_over:
                raise UsageError(_OVER)
            self._asked.append((errand, begins, answer))
        self._wake()
        return answer.result()

    def serve(self, scheduler: Scheduler) -> None:
        while self._asked:
            errand, begins, answer = self._asked[0]
            try:
                if (done := errand(scheduler)) is None:
                    break
                if begins is None:
                    answer.set_result(done)
                else:
                    self._stamping.append((done.text, begins, answer))
            except FleetprofError as error:
                answer.set_exception(error)
            del self._asked[0]
        for entry in [one for one in self._stamping if scheduler.windows.is_stamped(*one[:2])]:
            self._stamping.remove(entry)
            entry[2].set_result(Answer(entry[0], scheduler.windows.absent))

    def close(self) -> None:
        with self._lock:
            self._is_over = True
        for waiting in (self._asked, self._stamping):
            while waiting:
                waiting.pop()[-1].set_exception(UsageError(_OVER))
