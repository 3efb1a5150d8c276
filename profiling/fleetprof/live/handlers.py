"""The chain of handlers that live messages pass through, off the run's own thread."""

import queue
import threading
import time
from collections.abc import Sequence
from typing import Any

Message = dict[str, Any]
BACKLOG = 10_000
_PARTING_SECONDS = 10.0
# Waking a thread costs more than a message does, so a few are left to gather.
_GATHERING_SECONDS = 0.015
_END: Message = {}


class Handler:
    """Override what you need. All three are called from one thread, which is not the main one."""

    def start(self, run: str) -> None:
        """Before the first message, with the run's id."""

    def message(self, message: Message) -> Message | None:
        """What the next handler is to get; None drops the message."""
        return message

    def end(self) -> None:
        """After the last message."""


class Chain(Handler):
    """`offer` never waits: what does not fit the queue is dropped, and counted."""

    def __init__(self, handlers: Sequence[Handler], run: str, name: str | None = None) -> None:
        """Without a `name`, problems are told under each handler's class."""
        self._name, self._handlers = name, handlers
        self._queue: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._offered = self._handled = 0
        self._errors: dict[str, tuple[int, str]] = {}
        self._is_abandoned = False
        self._thread = threading.Thread(target=self._work, args=(run,), daemon=True)
        self._thread.start()

    def offer(self, message: Message) -> None:
        self._offered += 1
        # An app's start is told once, and its records make no sense without it.
        if self._queue.qsize() < (2 * BACKLOG if message.get("kind") == "start" else BACKLOG):
            self._queue.put(message)

    def message(self, message: Message) -> Message:
        """As a handler in another chain it takes copies, so one sink cannot hold up another."""
        if message.get("kind") != "sample":
            # A handler that builds a record anew need not say what it is.
            self.offer({"kind": "record"} | message)
        return message

    def close(self, seconds: float = _PARTING_SECONDS) -> list[str]:
        """Returns what went wrong."""
        self._queue.put(_END)
        self._thread.join(seconds)
        self._is_abandoned = True
        self._thread.join(min(seconds, 1))
        problems = [
            f"{name} failed{f' {count:,} times, first with' if count > 1 else ''}: {first}"
            for name, (count, first) in dict(self._errors).items()
        ]
        name = self._name or "a handler"
        if dropped := self._offered - self._handled:
            problems.append(
                f"{name} was too slow: {dropped:,} of {self._offered:,} live messages were "
                "dropped. The stored data is whole."
            )
        elif self._thread.is_alive():
            problems.append(f"{name} had not ended when the run did, and was left behind.")
        return problems

    def _work(self, run: str) -> None:
        for handler in self._handlers:
            self._call(handler, "start", run)
        while (taken := self._queue.get()) is not _END and not self._is_abandoned:
            message: Message | None = taken
            for handler in self._handlers:
                if (message := self._call(handler, "message", message)) is None:
                    break
            self._handled += 1
            if self._queue.empty():
                time.sleep(_GATHERING_SECONDS)
        for handler in self._handlers:
            self._call(handler, "end")

    def _call(self, handler: Handler, step: str, *given: Any) -> Any:
        try:
            result = getattr(handler, step)(*given)
            if step == "message" and not isinstance(result, dict | None):
                raise TypeError(f"message() gave a {type(result).__name__}, not a dict or None.")
            return result
        except BaseException as error:  # even sys.exit() costs only the handler's own work
            name = self._name or f"the handler {type(handler).__name__}"
            text = str(error) if self._name else f"{type(error).__name__}: {error}"
            count, first = self._errors.get(name, (0, text))
            self._errors[name] = count + 1, first
            return given[0] if given else None
