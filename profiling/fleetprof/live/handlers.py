"""The chain of handlers that live messages pass through, off the run's own thread."""

import queue
import threading
from collections.abc import Sequence
from typing import Any

Message = dict[str, Any]
_BACKLOG = 10_000
_PARTING_SECONDS = 10.0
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


class Chain:
    """`offer` never waits: what does not fit the queue is dropped, and counted."""

    def __init__(self, name: str, handlers: Sequence[Handler], run: str) -> None:
        self._name, self._handlers = name, handlers
        self._queue: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._dropped = 0
        self._errors: dict[str, tuple[int, Exception]] = {}
        self._is_abandoned = False
        self._thread = threading.Thread(target=self._work, args=(run,), daemon=True)
        self._thread.start()

    def offer(self, message: Message) -> None:
        # An app's start is told once, and its records make no sense without it.
        if self._queue.qsize() < _BACKLOG or message.get("kind") == "start":
            self._queue.put(message)
        else:
            self._dropped += 1

    def close(self, seconds: float = _PARTING_SECONDS) -> list[str]:
        """Returns what went wrong."""
        self._queue.put(_END)
        self._thread.join(seconds)
        self._is_abandoned = True
        dropped = self._dropped + max(0, self._queue.qsize() - 1)
        self._thread.join(1)
        problems = [
            f"{name} failed {count:,} times, first with: {error}"
            for name, (count, error) in dict(self._errors).items()
        ]
        if dropped:
            problems.append(
                f"{self._name} was too slow, and {dropped:,} live messages were dropped. "
                "The stored data is whole."
            )
        return problems

    def _work(self, run: str) -> None:
        for handler in self._handlers:
            self._call(handler, "start", run)
        while (taken := self._queue.get()) is not _END and not self._is_abandoned:
            message: Message | None = taken
            for handler in self._handlers:
                if (message := self._call(handler, "message", message)) is None:
                    break
        for handler in self._handlers:
            self._call(handler, "end")

    def _call(self, handler: Handler, step: str, *given: Any) -> Any:
        try:
            return getattr(handler, step)(*given)
        except Exception as error:  # a broken handler costs only its own work
            name = f"the handler {type(handler).__name__}"
            count, first = self._errors.get(name, (0, error))
            self._errors[name] = count + 1, first
            return given[0] if given else None


class Branch(Handler):
    """Copies messages to a chain of their own, so that one sink cannot hold up another."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain

    def message(self, message: Message) -> Message:
        if message.get("kind") != "sample":
            self._chain.offer(dict(message))
        return message
