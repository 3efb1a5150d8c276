"""Publishing to RabbitMQ, with confirms. What is unconfirmed is sent again after a reconnection."""

import logging
import threading
import time
from collections import deque
from typing import Any

from fleetprof.live.handlers import Handler, Message
from fleetprof.live.sinks import as_json
from fleetprof.spec.model import RabbitSink

_BACKLOG = 50_000
_MOST_UNCONFIRMED = 2000
_PARTING_SECONDS = 5.0
_PRECONDITION_FAILED = 406
Letter = tuple[str, str, str]  # exchange, routing key, body


def _parameters(url: str) -> Any:
    import pika

    logging.getLogger("pika").setLevel(logging.CRITICAL + 1)
    parameters = pika.URLParameters(url)
    parameters.socket_timeout = parameters.stack_timeout = 5
    return parameters


def problem_with(sink: RabbitSink) -> str | None:
    """No text here repeats the URL, which may hold a password."""
    try:
        import pika
    except ImportError:
        return "the rabbitmq sink needs pika. Install fleetprof[rabbitmq]."
    try:
        parameters = _parameters(sink.url)
    except Exception:
        return "the broker's URL cannot be read. Percent-encode any / : @ # in its password."
    broker = f"the broker {parameters.host}:{parameters.port}"
    try:
        pika.BlockingConnection(parameters).close()
    except (pika.exceptions.ProbableAuthenticationError, pika.exceptions.ProbableAccessDeniedError):
        return f"{broker} refused the login. Check the user, password and virtual host."
    except Exception:
        return f"{broker} cannot be reached. Start it, or remove the sink."
    return None


class RabbitMq(Handler):
    def __init__(self, sink: RabbitSink) -> None:
        self._sink = sink
        self._outbox: deque[Letter] = deque()
        self._unconfirmed: dict[int, Letter] = {}
        self._declared: set[tuple[str, str]] = set()
        self._existing: set[tuple[str, str]] = set()  # declared by others, in another way
        self._declaring: tuple[str, str] | None = None
        self._connection: Any = None
        self._channel: Any = None
        self._sent = self._lost = 0
        self._has_ended = threading.Event()

    def start(self, run: str) -> None:
        self._thread = threading.Thread(target=self._stay_connected, daemon=True)
        self._thread.start()

    def message(self, message: Message) -> Message:
        identifier = f"{message['app']}@{message['host']}"
        if message["kind"] == "start":
            self._outbox.append(
                ("", self._sink.queue, f"{identifier},{message['type']},{message['pid']}")
            )
        elif len(self._outbox) < _BACKLOG:
            self._outbox.append(
                (self._sink.exchange, f"{identifier}_{message['pid']}", as_json(message))
            )
        else:
            self._lost += 1
        self._from_its_thread(self._publish)
        return message

    def end(self) -> None:
        deadline = time.monotonic() + _PARTING_SECONDS
        while (self._outbox or self._unconfirmed) and time.monotonic() < deadline:
            time.sleep(0.005)
        self._has_ended.set()
        self._from_its_thread(self._hang_up)
        self._thread.join(1)
        if lost := self._lost + len(self._outbox) + len(self._unconfirmed):
            raise ConnectionError(f"the broker did not confirm {lost:,} messages.")

    def _from_its_thread(self, step: Any) -> None:
        try:
            self._connection.ioloop.add_callback_threadsafe(step)
        except (AttributeError, OSError, AssertionError):
            return  # between connections; the next one starts by publishing

    def _stay_connected(self) -> None:
        import pika

        def stop(connection: Any, _: object) -> None:
            connection.ioloop.stop()

        def open_channel(connection: Any) -> None:
            connection.channel(on_open_callback=self._on_channel)

        while not self._has_ended.is_set():
            self._connection = connection = pika.SelectConnection(
                _parameters(self._sink.url),
                on_open_callback=open_channel,
                on_open_error_callback=stop,
                on_close_callback=stop,
            )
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

        channel.add_on_close_callback(self._on_channel_closed)
        channel.confirm_delivery(self._on_confirm, on_confirming)

    def _on_channel_closed(self, channel: Any, reason: Any) -> None:
        if self._declaring and getattr(reason, "reply_code", 0) in (_PRECONDITION_FAILED, 403):
            self._existing.add(self._declaring)
        self._hang_up()

    def _hang_up(self) -> None:
        self._channel = None
        if self._connection and not (self._connection.is_closing or self._connection.is_closed):
            self._connection.close()

    def _publish(self) -> None:
        channel = self._channel
        while channel and channel.is_open and self._outbox and not self._declaring:
            exchange, key, body = letter = self._outbox[0]
            # The default exchange drops what has no queue of its name.
            needed = ("exchange", exchange) if exchange else ("queue", key)
            if needed not in self._declared and needed not in self._existing:
                self._declaring = needed
                if exchange:
                    channel.exchange_declare(exchange, "topic", callback=self._on_declared)
                else:
                    channel.queue_declare(key, callback=self._on_declared)
            elif len(self._unconfirmed) < _MOST_UNCONFIRMED:
                self._sent += 1
                self._unconfirmed[self._sent] = letter
                self._outbox.popleft()
                channel.basic_publish(exchange, key, body.encode())
            else:
                return

    def _on_declared(self, _: object) -> None:
        assert self._declaring
        self._declared.add(self._declaring)
        self._declaring = None
        self._publish()

    def _on_confirm(self, frame: Any) -> None:
        last = frame.method.delivery_tag
        for tag in [t for t in self._unconfirmed if t <= last] if frame.method.multiple else [last]:
            if self._unconfirmed.pop(tag, None) and frame.method.NAME != "Basic.Ack":
                self._lost += 1
        self._publish()
