"""A real RabbitMQ that only a bed's controller can reach."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from tests.bed.bed import Bed
from tests.bed.machine import TOOLS, Unavailable, program
from tests.bed.processes import wait_for

PASSWORD = "hunter2/of@the-broker"
URL = f"amqp://tester:{quote(PASSWORD, safe='')}@127.0.0.1/"
_PROGRAMS = TOOLS / "rabbitmq/bin"
_SETTINGS = f"""
default_user = tester
default_pass = {PASSWORD}
default_permissions.configure = ^(?!reserved).*
default_permissions.read = .*
default_permissions.write = .*
# As it is from RabbitMQ 4.3 on.
deprecated_features.permit.transient_nonexcl_queues = false
"""
# It ends with whoever started it, and its own PID namespace takes Erlang's helpers along.
_CONTAINED = ("setpriv", "--pdeathsig", "KILL", "unshare", "--pid", "--fork", "--kill-child")


class Broker:
    """`with Broker(bed, folder) as broker:`. Its data outlives `stop` and `start`."""

    def __init__(self, bed: Bed, folder: Path) -> None:
        if not bed.isolated:
            raise Unavailable("needs root, to keep the broker's ports in a namespace")
        self._bed, self._folder, self._server = (
            bed,
            folder,
            program(str(_PROGRAMS / "rabbitmq-server")),
        )
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "plugins").write_text("[].\n")
        (folder / "rabbitmq.conf").write_text(_SETTINGS)

    def __enter__(self) -> "Broker":
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def start(self) -> None:
        folder, log = self._folder, self._folder / "output"
        env = {
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder / "logs"),
            "RABBITMQ_NODENAME": "bed@localhost",
            "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1",
            # Erlang's schedulers spin while they wait, on cores that the hosts need.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none",
        }
        argv = [*_CONTAINED, "env", f"HOME={folder}", f"PATH={_PROGRAMS}:/usr/bin:/bin"]
        argv.append(self._server)
        with log.open("w") as output:
            self._process = self._bed.start(argv, env=env, stdout=output, stderr=subprocess.STDOUT)
        wait_for(lambda: self._process.poll() is not None or self._is_listening(), 90)
        assert self._process.poll() is None, log.read_text()

    def stop(self) -> None:
        """As in a power cut."""
        self._process.kill()
        self._process.wait()
        wait_for(lambda: not self._is_listening())

    def await_stored(self, name: str) -> None:
        """It may answer a declaration seconds before it writes it, and then lose it in `stop`."""
        search = ["grep", "-rqsF", name, self._folder / "data"]
        wait_for(lambda: subprocess.run(search).returncode == 0)

    @contextlib.contextmanager
    def channel(self) -> Iterator:
        import pika

        with self._bed.inside():  # a socket stays in the namespace where it was made
            connection = pika.BlockingConnection(pika.URLParameters(URL + "?heartbeat=0"))
        try:
            yield connection.channel()
        finally:
            with contextlib.suppress(pika.exceptions.AMQPError):
                connection.close()

    def _is_listening(self) -> bool:
        with self._bed.inside():
            return ":1628 00000000:0000 0A" in Path("/proc/thread-self/net/tcp").read_text()


def drain(channel, queue: str) -> list[tuple[str, str]]:
    """The routing key and the text of each message that waits in a queue."""
    found = []
    while (got := channel.basic_get(queue, auto_ack=True))[0]:
        found.append((got[0].routing_key, got[2].decode()))
    return found
