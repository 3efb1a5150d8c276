"""Requests to a run that is under way: from a harness's thread, or over a socket from a shell."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from fleetprof.errors import FleetprofError, UsageError
from fleetprof.run.schedule.scheduler import Scheduler
from fleetprof.store.control_socket import Answer, ControlRequest

_OVER = "the run is over, so it takes no more requests."


class Control:
    def __init__(self, wake: Callable[[], None]) -> None:
        """`wake` has the thread that owns the scheduler call `serve`."""
        self._wake, self._lock = wake, threading.Lock()
        self._asked: list[tuple[ControlRequest, Future[Answer]]] = []
        self._stamping: list[tuple[str, bool, Future[Answer]]] = []
        self._is_over = False

    def ask(self, request: ControlRequest) -> Answer:
        """From any thread but the scheduler's. Raises UsageError."""
        answer: Future[Answer] = Future()
        with self._lock:
            if self._is_over:
                raise UsageError(_OVER)
            self._asked.append((request, answer))
        self._wake()
        return answer.result()

    def serve(self, scheduler: Scheduler) -> None:
        while self._asked:
            if self._asked[0][0]["verb"] == "begin" and not scheduler.windows.has_heard_from_all():
                break
            try:
                self._obey(scheduler, *self._asked[0])
            except FleetprofError as error:
                self._asked[0][1].set_exception(error)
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

    def _obey(self, scheduler: Scheduler, request: ControlRequest, answer: Future[Answer]) -> None:
        if request["verb"] == "begin":
            if not scheduler.has_measured:
                raise UsageError("the run is not measuring yet. Wait for `run --detach` to return.")
            id = scheduler.windows.begin(request["name"] or "window", request["labels"])
            self._stamping.append((id, True, answer))
        elif request["verb"] == "end":
            id = scheduler.windows.end(request["id"], request.get("error"), "cut" in request)
            self._stamping.append((id, False, answer))
        elif request["verb"] == "cancel":
            answer.set_result(Answer(scheduler.cancel(request["task"], request["app"])))
        else:
            scheduler.conclude(request["stop_apps"])
            answer.set_result(Answer(""))
