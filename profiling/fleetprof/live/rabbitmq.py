"""Publishing to RabbitMQ, with confirms. What is unconfirmed is sent again after a reconnection."""

import contextlib
import logging
import threading
import time
from collections import deque
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import pika

from fleetprof.live.handlers import Handler, Message
from fleetprof.live.sinks import as_json
from fleetprof.spec.model import RabbitSink

_BACKLOG = 50_000
_MOST_UNCONFIRMED = 2000
_PARTING_SECONDS = 5.0
_LONGEST_NAME = 255
# It takes effect in queues that their user has declared durable.
_PERSISTENT = pika.BasicProperties(delivery_mode=2)

logging.getLogger("pika").setLevel(logging.CRITICAL + 1)


class _Letter(NamedTuple):
    exchange: str
    key: str
    body: str | None  # None only declares where later ones will go


def _parameters(url: str) -> Any:
    # Else a part of the password would be taken for the host or the port, and be shown.
    if url.count("@") > urlsplit(url).netloc.count("@") and ":" in urlsplit(url).netloc:
        raise ValueError
    parameters = pika.URLParameters(url)
    parameters.socket_timeout = parameters.stack_timeout = 5
    return parameters


def problem_with(sink: RabbitSink) -> str | None:
    """No text here repeats the URL, which may hold a password."""
    try:
        parameters = _parameters(sink.url)
    except Exception:
        return "the broker's URL cannot be read. Percent-encode any / : @ # in its password."
    if max(len(sink.queue.encode()), len(sink.exchange.encode())) > _LONGEST_NAME:
        return f"a queue's or an exchange's name may have {_LONGEST_NAME} bytes. Shorten it."
    broker = f"the broker {parameters.host}:{parameters.port}"
    failure = _try_to_connect(parameters)
    refusals = (
        pika.exceptions.ProbableAuthenticationError,
        pika.exceptions.ProbableAccessDeniedError,
    )
    # pika wraps the cause in an error for each attempt and each phase.
    while cause := getattr(failure, "exception", None) or getattr(failure, "exceptions", [0])[-1]:
        failure = cause
    if isinstance(failure, refusals):
        return f"{broker} refused the login. Check the user, password and virtual host."
    return f"{broker} cannot be reached. Start it, or remove the sink." if failure else None


def _try_to_connect(parameters: Any) -> BaseException | None:
    failures: list[BaseException] = []
    trial = _connection(parameters, lambda connection: connection.close(), failures.append)
    with contextlib.closing(trial.ioloop):
        trial.ioloop.start()
    return failures[0] if failures else None


def _connection(parameters: Any, on_open: Any, on_failure: Any = lambda error: None) -> Any:
    """One whose loop stops when it closes, or cannot be opened."""

    def stop(connection: Any, _: object) -> None:
        connection.ioloop.stop()

    def on_open_error(connection: Any, error: BaseException) -> None:
        on_failure(error)
        connection.ioloop.stop()

    return pika.SelectConnection(parameters, on_open, on_open_error, stop)


class RabbitMq(Handler):
    """pika's connection belongs to a thread of its own; the outbox is all that is shared."""

    def __init__(self, sink: RabbitSink) -> None:
        self._sink = sink
        self._outbox: deque[_Letter] = deque()
        self._unconfirmed: dict[int, _Letter] = {}
        self._declared: set[tuple[str, str]] = set()
        self._declaring: tuple[str, str] | None = None
        self._connection: Any = None
        self._channel: Any = None
        self._sent = self._accepted = self._confirmed = self._refused = self._overflow = 0
        self._complaint = ""
        self._is_woken = False
        self._has_ended = threading.Event()
        self._thread = threading.Thread(target=self._stay_connected, daemon=True)

    def start(self, run: str) -> None:
        self._thread.start()

    def message(self, message: Message) -> Message:
        identifier = f"{message['app']}@{message['host']}"
        exchange, key = self._sink.exchange, f"{identifier}_{message['pid']}"
        if len(key.encode()) > _LONGEST_NAME:
            raise ValueError(f"{key} is too long for a routing key. Shorten the host's name.")
        is_start = message["kind"] == "start"
        if len(self._outbox) >= (2 * _BACKLOG if is_start else _BACKLOG):
            self._overflow += 1
            return message
        if is_start:
            announcement = f"{identifier},{message['type']},{message['pid']}"
            # Whoever reads the announcement then finds the records' queue in place.
            self._outbox += (
                _Letter(exchange, key, None),
                _Letter("", self._sink.queue, announcement),
            )
        else:
            self._outbox.append(_Letter(exchange, key, as_json(message)))
        self._accepted += 1
        if not self._is_woken:
            self._is_woken = True
            self._from_its_thread(self._publish)
        return message

    def end(self) -> None:
        deadline = time.monotonic() + _PARTING_SECONDS
        while self._confirmed + self._refused < self._accepted and time.monotonic() < deadline:
            time.sleep(0.005)
        self._has_ended.set()
        self._from_its_thread(self._hang_up)
        self._thread.join(1)
        if lost := self._overflow + self._accepted - self._confirmed:
            why = f" It said: {self._complaint}" if self._complaint else ""
            raise ConnectionError(
                f"the broker did not confirm {lost:,} messages. The stored data is whole.{why}"
            )

    def _from_its_thread(self, step: Any) -> None:
        # Between connections there is none to wake; the next one starts by publishing.
        with contextlib.suppress(AttributeError, OSError, AssertionError):
            self._connection.ioloop.add_callback_threadsafe(step)

    def _stay_connected(self) -> None:
        def open_channel(connection: Any) -> None:
            connection.channel(on_open_callback=self._on_channel)

        while not self._has_ended.is_set():
            self._connection = connection = _connection(_parameters(self._sink.url), open_channel)
            with contextlib.suppress(pika.exceptions.AMQPError):  # used just as it closed
                connection.ioloop.start()
            self._connection = self._channel = self._declaring = None
            connection.ioloop.close()
            self._outbox.extendleft(reversed(self._unconfirmed.values()))
            self._unconfirmed, self._declared, self._sent = {}, set(), 0
            self._has_ended.wait(0.25)

    def _on_channel(self, channel: Any) -> None:
        def on_confirming(_: object) -> None:
            self._channel = channel
            self._publish()

        def on_closed(_: object, reason: Any) -> None:
            if getattr(reason, "reply_code", 0) >= 400:
                self._complaint = reason.reply_text
            self._hang_up()

        channel.add_on_close_callback(on_closed)
        channel.confirm_delivery(self._on_confirm, on_confirming)

    def _hang_up(self) -> None:
        self._channel = None
        if self._connection and not (self._connection.is_closing or self._connection.is_closed):
            self._connection.close()

    def _publish(self) -> None:
        channel, self._is_woken = self._channel, False
        while channel and channel.is_open and self._outbox and not self._declaring:
            exchange, key, body = self._outbox[0]
            # The default exchange drops what has no queue of its name.
            needed = (exchange, "" if exchange else key)
            if needed not in self._declared:
                self._declare(needed)
            elif body is None:
                self._outbox.popleft()
            elif len(self._unconfirmed) < _MOST_UNCONFIRMED:
                self._sent += 1
                self._unconfirmed[self._sent] = self._outbox.popleft()
                channel.basic_publish(exchange, key, body.encode(), _PERSISTENT)
            else:
                return

    def _declare(self, needed: tuple[str, str]) -> None:
        """On a channel of its own, which the broker closes if another has declared it otherwise."""
        exchange, queue = self._declaring = needed

        def on_closed(*_: object) -> None:
            self._declared.add(needed)
            self._declaring = None
            if self._connection.is_open:
                self._publish()

        def on_open(channel: Any) -> None:
            channel.add_on_close_callback(on_closed)
            if exchange:
                channel.exchange_declare(exchange, "topic", callback=lambda _: channel.close())
            else:
                channel.queue_declare(queue, callback=lambda _: channel.close())

        self._connection.channel(on_open_callback=on_open)

    def _on_confirm(self, frame: Any) -> None:
        last = frame.method.delivery_tag
        for tag in [t for t in self._unconfirmed if t <= last] if frame.method.multiple else [last]:
            if self._unconfirmed.pop(tag, None):
                self._confirmed += frame.method.NAME == "Basic.Ack"
                self._refused += frame.method.NAME != "Basic.Ack"
        self._publish()
