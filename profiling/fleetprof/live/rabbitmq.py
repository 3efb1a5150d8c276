"""Publishing to RabbitMQ, with confirms. What is unconfirmed is sent again after a reconnection."""

import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import pika

from fleetprof.live.handlers import Handler, Message
from fleetprof.live.sinks import as_json
from fleetprof.spec.model import RabbitSink

_BACKLOG = 50_000
_MOST_UNCONFIRMED = 2000
_PARTING_SECONDS = 5.0
_TRIAL_SECONDS = 20
_LONGEST_NAME = 255
_EXPIRY_SECONDS = 24 * 3600  # of an app's queue that nobody uses
_RENEW_SECONDS = 3600  # publishing does not count as a use, but declaring does
_DECLARED_OTHERWISE = 406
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
    failure, complaint = _try(parameters, sink)
    refusals = (
        pika.exceptions.ProbableAuthenticationError,
        pika.exceptions.ProbableAccessDeniedError,
    )
    # pika wraps the cause in an error for each attempt and each phase.
    while cause := getattr(failure, "exception", None) or getattr(failure, "exceptions", [0])[-1]:
        failure = cause
    if isinstance(failure, refusals):
        return f"{broker} refused the login. Check the user, password and virtual host."
    if failure:
        return f"{broker} cannot be reached. Start it, or remove the sink."
    if complaint:
        return f"{broker} said: {complaint}. Declare it yourself, or allow this user to."
    return None


def _try(parameters: Any, sink: RabbitSink) -> tuple[BaseException | None, str]:
    """Declare the sink's queue and exchange. Why no connection came about, or what was refused."""
    failures: list[BaseException] = []
    complaints: list[str] = []
    places = [("", sink.queue), *([(sink.exchange, "")] if sink.exchange else [])]

    def declare_next(complaint: str = "") -> None:
        complaints.append(complaint)
        if places and not complaint:
            _declare(trial, *places.pop(), None, declare_next)
        elif trial.is_open:
            trial.close()

    def give_up() -> None:
        failures.append(TimeoutError())
        trial.ioloop.stop()

    trial = _connection(parameters, lambda _: declare_next(), failures.append)
    trial.ioloop.call_later(_TRIAL_SECONDS, give_up)
    with contextlib.closing(trial.ioloop):
        trial.ioloop.start()
    return failures[0] if failures else None, "".join(complaints)


def _declare(
    connection: Any, exchange: str, queue: str, expiry: int | None, then: Callable[[str], None]
) -> None:
    """Make the exchange, or else the queue, unless it is there. `then` gets any complaint.

    Each try has a channel of its own, since the broker answers no by closing it.
    """

    def attempt(passive: bool, complaint: str = "") -> None:
        def on_closed(_: object, reason: Any) -> None:
            code = getattr(reason, "reply_code", 0)
            if code <= 200 or code == _DECLARED_OTHERWISE:
                then("")
            elif passive or not connection.is_open:
                then(complaint or reason.reply_text)
            else:
                attempt(True, reason.reply_text)  # this user may use it, though not make it

        def on_open(channel: Any) -> None:
            channel.add_on_close_callback(on_closed)
            how = {"passive": passive, "durable": True, "callback": lambda _: channel.close()}
            if exchange:
                channel.exchange_declare(exchange, "topic", **how)
            else:
                arguments = expiry and {"x-expires": 1000 * expiry}
                channel.queue_declare(queue, arguments=arguments, **how)

        connection.channel(on_open_callback=on_open)

    attempt(False)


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
        self._declared: dict[tuple[str, str], float] = {}  # until when that holds
        self._declaring: tuple[str, str] | None = None
        self._connection: Any = None
        self._channel: Any = None
        self._sent = self._accepted = self._confirmed = self._refused = self._overflow = 0
        self._unrouted = 0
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
        losses = []
        if lost := self._overflow + self._accepted - self._confirmed:
            losses.append(f"the broker did not confirm {lost:,} messages.")
        if self._unrouted:
            exchange = self._sink.exchange
            fix = f" Bind one to the exchange {exchange} before the run." if exchange else ""
            losses.append(f"{self._unrouted:,} messages were dropped, as no queue took them.{fix}")
        if losses:
            why = f" It said: {self._complaint}" if self._complaint else ""
            raise ConnectionError(f"{' '.join(losses)} The stored data is whole.{why}")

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
            self._unconfirmed, self._declared, self._sent = {}, {}, 0
            self._has_ended.wait(0.25)

    def _on_channel(self, channel: Any) -> None:
        def on_confirming(_: object) -> None:
            self._channel = channel
            self._publish()

        def on_closed(_: object, reason: Any) -> None:
            if getattr(reason, "reply_code", 0) >= 400:
                self._complaint = reason.reply_text
            self._hang_up()

        def on_returned(*_: object) -> None:
            self._unrouted += 1  # it is confirmed all the same

        channel.add_on_close_callback(on_closed)
        channel.add_on_return_callback(on_returned)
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
            if self._declared.get(needed, 0) < time.monotonic():
                self._declare(needed)
            elif body is None:
                self._outbox.popleft()
            elif len(self._unconfirmed) < _MOST_UNCONFIRMED:
                self._sent += 1
                self._unconfirmed[self._sent] = self._outbox.popleft()
                channel.basic_publish(exchange, key, body.encode(), _PERSISTENT, mandatory=True)
            else:
                return

    def _declare(self, needed: tuple[str, str]) -> None:
        exchange, queue = self._declaring = needed

        def then(complaint: str) -> None:
            self._complaint = complaint or self._complaint
            self._declared[needed] = time.monotonic() + _RENEW_SECONDS
            self._declaring = None
            if self._connection.is_open:
                self._publish()

        expiry = None if queue == self._sink.queue else _EXPIRY_SECONDS
        _declare(self._connection, exchange, queue, expiry, then)

    def _on_confirm(self, frame: Any) -> None:
        last = frame.method.delivery_tag
        for tag in [t for t in self._unconfirmed if t <= last] if frame.method.multiple else [last]:
            if self._unconfirmed.pop(tag, None):
                self._confirmed += frame.method.NAME == "Basic.Ack"
                self._refused += frame.method.NAME != "Basic.Ack"
        self._publish()
