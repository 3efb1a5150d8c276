"""Requests to a run that is under way: from a harness's thread, or over a socket from a shell."""

import contextlib
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

from fleetprof.errors import FleetprofError, UsageError
from fleetprof.plan.names import window_folder
from fleetprof.run.apps import Stage
from fleetprof.run.fleet import Fleet
from fleetprof.run.links.session import Message
from fleetprof.run.pool import PoolRun
from fleetprof.run.rounds import RoundRun
from fleetprof.store.control_socket import answering

_DEEPEST = 16
_OVER = "the run is over, so it takes no more requests."


class Control:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._stage: Stage | None = None
        self._open: list[Message] = []
        self._used: set[str] = set()
        self._marks: dict[tuple[str, bool], tuple[set[str], Future[Any]]] = {}
        self._pending: set[Future[Any]] = set()
        self._lock = threading.Lock()
        self._is_over = self._is_stopped = False
        self.round: RoundRun | None = None
        self.is_held_open = False  # a harness in this process decides when the run ends

    def ask(self, verb: str, **given: Any) -> Any:
        """From any thread but the fleet's. Raises UsageError."""
        answer: Future[Any] = Future()

        def obey() -> None:
            try:
                if not answer.done():
                    getattr(self, f"_on_{verb}")(answer, **given)
            except FleetprofError as error:
                answer.set_exception(error)

        with self._lock:
            if self._is_over:
                raise UsageError(_OVER)
            self._pending.add(answer)
        self._fleet.call(obey)
        try:
            return answer.result()
        finally:
            with self._lock:
                self._pending.discard(answer)

    @contextlib.contextmanager
    def serving(self, stage: Stage) -> Iterator[None]:
        self._stage = stage
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(answering(stage.recorder.folder, self.ask))
            except OSError as error:
                stage.recorder.warn(
                    f"begin, end and cancel cannot reach this run: {error.strerror}."
                )
            stack.callback(self._refuse_all)
            yield

    def _refuse_all(self) -> None:
        with self._lock:
            self._is_over = True
            for answer in self._pending:
                if not answer.done():
                    answer.set_exception(UsageError(_OVER))

    def is_told_to_stop(self) -> bool:
        return self._is_stopped

    def _on_begin(self, answer: Future[Any], name: str, labels: dict[str, str]) -> None:
        assert self._stage
        if self._fleet.progress.phase != "measure":
            raise UsageError("the run is not measuring yet. Wait for `run --detach` to return.")
        if len(self._open) >= _DEEPEST:
            raise UsageError(f"windows nest at most {_DEEPEST} deep. End one first.")
        parent = self._open[-1]["id"] if self._open else None
        id = first = "/".join(filter(None, [parent, window_folder(name, labels)]))
        count = 1
        while id.lower() in self._used:  # some file systems ignore case
            count += 1
            id = f"{first}~{count}"
        self._used.add(id.lower())
        self._open.append({"id": id, "name": name})
        self._stage.recorder.add("begin", id=id, name=name, labels=labels, parent=parent)
        self._mark(self._open[-1], True, answer)

    def _on_end(self, answer: Future[Any], id: str | None = None) -> None:
        assert self._stage
        window = next((one for one in reversed(self._open) if id in (None, one["id"])), None)
        if window is None:
            raise UsageError("no window is open. Open one with `begin`.")
        self._open.remove(window)
        self._stage.recorder.add("end", id=window["id"])
        self._mark(window, False, answer)

    def _mark(self, window: Message, begins: bool, answer: Future[Any]) -> None:
        assert self._stage
        self._marks[window["id"], begins] = set(self._stage.host_plans), answer
        for host in self._stage.host_plans:
            once = f"_mark-{begins}-{window['id']}"
            self._stage.command(host, "mark", window=window, begins=begins, once=once)
        self._settle()

    def close_windows(self) -> None:
        while self._open:
            self._on_end(Future())
        self._refuse_all()

    def on_event(self, host: str, event: Message) -> None:
        if event["e"] == "mark" and (mark := self._marks.get((event["window"], event["begins"]))):
            mark[0].discard(host)
            self._settle()

    def on_gone(self, host: str) -> None:
        for awaited, _ in self._marks.values():
            awaited.discard(host)
        self._settle()

    def _settle(self) -> None:
        for key in [key for key, (awaited, _) in self._marks.items() if not awaited]:
            if not (answer := self._marks.pop(key)[1]).done():
                answer.set_result(key[0])

    def _on_conclude(self, answer: Future[Any], stop_apps: bool = False) -> None:
        """Nobody has more to ask: end now, or once the apps that end by themselves have."""
        assert self._stage
        request = self._stage.planner.request
        self.is_held_open = False
        is_open_ended = not (request.has_natural_end or request.seconds)
        self._is_stopped = self._is_stopped or stop_apps or is_open_ended
        answer.set_result(None)

    def _on_cancel(self, answer: Future[Any], task: int, app: str | None) -> None:
        apps = self.round.apps.values() if self.round else ()
        pools = [one for one in apps if isinstance(one, PoolRun) and app in (None, one.name)]
        if len(pools) != 1:
            raise UsageError(
                "this run has several pools. Name one with --app."
                if pools
                else f"this run has no pool{f' named {app}' if app else ''}."
            )
        answer.set_result(pools[0].cancel(task))
