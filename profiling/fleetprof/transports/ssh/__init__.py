"""The two SSH transports. They share their options, and `fabric` can fall back on `openssh`."""

import contextlib
import os
import random
import shlex
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

from fleetprof.debug import log
from fleetprof.transports import LinkError, Route, Stream, Transport
from fleetprof.transports.ssh import causes, openssh
from fleetprof.transports.ssh.config import Destination, Resolver, Settings, Ssh
from fleetprof.transports.ssh.logins import FirstLogins, LoginThrottle

_RETRY_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.6)
_throttles: dict[Hashable, LoginThrottle] = {}  # one for each server, shared by both transports


class OpenSsh(Transport):
    name = "openssh"
    section = "ssh"
    options = Ssh
    logs_in = True

    def __init__(self, routes: Sequence[Route]) -> None:
        self._destinations = {route: Destination(**route.stored()) for route in routes}
        self._resolver = Resolver(list(self._destinations.values()))
        self._closed = threading.Event()
        self._ssh = openssh.Program()
        self._hosts, self._jump_hosts = FirstLogins(), FirstLogins()

    @classmethod
    def from_ansible(cls, setting: Callable[..., str], folder: Path) -> dict[str, Any]:
        options: dict[str, Any] = {}
        if key := os.path.expanduser(setting("ssh_private_key_file", "private_key_file")):
            # Ansible starts from the current folder; people also mean the inventory's.
            is_beside = not os.path.exists(key) and os.path.exists(folder / key)
            options["key"] = os.path.abspath(folder / key if is_beside else key)
        if checking := setting("ssh_host_key_checking", "host_key_checking").lower():
            is_off = checking in ("false", "no", "off", "0")
            options["host_keys"] = "accept-new" if is_off else "strict"
        texts = [setting(name) for name in ("ssh_args", "ssh_common_args", "ssh_extra_args")]
        try:
            words = [word for text in texts for word in shlex.split(text)]
        except ValueError as error:
            raise ValueError(f"its SSH arguments: {str(error).rstrip('.')}. Check them.") from None
        if words:  # `collect` may be run from another folder
            options["ssh_args"] = [
                os.path.abspath(word) if flag in ("-F", "-i") and os.path.exists(word) else word
                for flag, word in zip(["", *words], words, strict=False)
            ]
        return options

    def open(self, route: Route, argv: Sequence[str], timeout: float) -> Stream:
        settings = self._resolver.settings(self._destinations[route])
        with self._hosts.turn(settings):
            return self._open(settings, argv, timeout)

    def close(self) -> None:
        self._closed.set()
        self._ssh.close()

    def _open(self, host: Settings, argv: Sequence[str], timeout: float) -> Stream:
        # ssh logs in to each jump host anew for every host behind it.
        if len(self._destinations) > 1:
            self._try_jump_hosts(host, timeout)
        return self._log_in(host.hops[0], timeout, lambda t: self._ssh.connect(host, argv, t))

    def _try_jump_hosts(self, host: Settings, timeout: float) -> None:
        jump = host.jump
        if not jump or host.has_master or jump.has_master:
            return
        self._try_jump_hosts(jump, timeout)
        try:
            with self._jump_hosts.turn(jump) as is_first:
                if is_first:
                    self._log_in(jump.hops[0], timeout, lambda t: self._ssh.log_in(jump, t)).close()
        except LinkError as error:
            raise causes.at_jump_host(jump.route.address, error) from None

    def _log_in(self, at: Settings, timeout: float, connect: Callable[[float], Stream]) -> Stream:
        """Time spent in line for a server that is letting others in is not part of `timeout`."""
        server = at.get("proxycommand") or (at.hostname, at.port)
        with _throttles.setdefault(server, LoginThrottle()).turn():
            log.debug("logging in to %s@%s:%s", at.user, at.hostname, at.port)
            deadline = time.monotonic() + timeout
            for pause in _RETRY_PAUSES:
                try:
                    return connect(deadline)
                except causes.Dropped:
                    log.debug("%s: dropped before the login", at.route.address)
                    pause *= random.uniform(0.5, 1.5)
                    if time.monotonic() + 2 * pause > deadline or self._closed.wait(pause):
                        raise
            return connect(deadline)


class Fabric(OpenSsh):
    name = "fabric"
    ansible_connections = ("ssh", "smart", "paramiko", "paramiko_ssh")

    def __init__(self, routes: Sequence[Route]) -> None:
        super().__init__(routes)
        from fleetprof.transports.ssh.fabric import Client  # paramiko is slow to import

        self._client = Client(len(routes))
        self._handed_over: set[Hashable] = set()
        with contextlib.suppress(LinkError):  # `open` meets it again, and reports it
            self._client.prepare(self._resolver.settings(self._destinations[routes[0]]))

    def _open(self, host: Settings, argv: Sequence[str], timeout: float) -> Stream:
        while host.login not in self._handed_over:
            try:
                return self._log_in(host, timeout, lambda t: self._client.connect(host, argv, t))
            except causes.Locked as locked:
                if not self._client.keyring.unlock(locked.paths):
                    remedy = f"{locked.paths[0]} needs its passphrase: load it with ssh-add."
                    raise causes.refused_login(locked.user, remedy) from None
            except causes.NeedsOpenssh as need:
                log.debug("%s: handed to ssh, because of %s", host.route.address, need)
                self._handed_over.add(host.login)
        return super()._open(host, argv, timeout)

    def close(self) -> None:
        super().close()
        self._client.close()


TRANSPORTS = (Fabric, OpenSsh)
