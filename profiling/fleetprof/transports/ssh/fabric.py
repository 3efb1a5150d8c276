"""Reaching a host with Fabric: one connection, one raw channel, and no process of our own."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

import paramiko
from fabric import Config, Connection
from paramiko.ssh_exception import IncompatiblePeer

from fleetprof.debug import log
from fleetprof.transports.ssh import causes, openssh
from fleetprof.transports.ssh.causes import Locked, NeedsOpenssh
from fleetprof.transports.ssh.channel import BROKEN, ChannelStream, hang_up
from fleetprof.transports.ssh.config import Destination, Settings, matches
from fleetprof.transports.ssh.keyring import Keyring, Keys
from fleetprof.transports.ssh.knownhosts import KnownHosts
from fleetprof.transports.ssh.wire import Wire, dial
from fleetprof.transports.stream import LinkError, Stream

_ONLY_SSH_HAS = (
    "bindaddress",
    "bindinterface",
    "certificatefile",
    "controlpath",
    "forwardagent",
    "knownhostscommand",
    "nohostauthenticationforlocalhost",
    "pkcs11provider",
    "proxyusefdpass",
    "revokedhostkeys",
    "setenv",
    "verifyhostkeydns",
)
# Bytes on their way from all hosts, and from one. What we cannot take yet only fills buffers.
_IN_FLIGHT, _LEAST_WINDOW, _MOST_WINDOW = 16 << 20, 1 << 19, 2 << 20

# paramiko logs a traceback for each failed connection, and we report the cause ourselves.
_LOG = logging.getLogger("fleetprof.paramiko")
_LOG.setLevel(logging.CRITICAL)


class _Connection(Connection):  # type: ignore[misc]
    # Invoke's __setattr__ searches the Config for each attribute, which takes 1 ms for each host.
    __setattr__ = object.__setattr__


class _Gateway:
    def __init__(self) -> None:
        self.turn = threading.Lock()
        self.transport: paramiko.Transport | None = None
        self.failure: tuple[float, Exception] | None = None


class Client:
    """What the hosts of a run share: keys, known_hosts and jump hosts. Thread-safe."""

    def __init__(self, hosts: int) -> None:
        self._window = max(_LEAST_WINDOW, min(_IN_FLIGHT // hosts, _MOST_WINDOW))
        self._lock = threading.Lock()
        self._config = Config(lazy=True, ssh_config=paramiko.SSHConfig())
        self._known, self.keyring = KnownHosts(), Keyring()
        self._gateways: dict[Destination, _Gateway] = {}

    def prepare(self, settings: Settings) -> None:
        """Ask now for a passphrase that is sure to be needed."""
        if not any(map(self._beyond_paramiko, settings.hops)):
            for hop in settings.hops:
                keys = self.keyring.keys(hop)
                if not keys.usable and not keys.foreign:
                    self.keyring.unlock(keys.locked)

    def connect(self, settings: Settings, argv: Sequence[str], deadline: float) -> Stream:
        if any(map(self._beyond_paramiko, settings.hops)):
            raise NeedsOpenssh("its configuration, or a certificate")
        with self._logged_in(settings, deadline) as transport:
            channel = transport.open_session(self._window, max_packet_size=1 << 17)
            opened = ChannelStream(transport, channel)
            for name, value in os.environb.items():
                if matches(os.fsdecode(name), settings.options.get("sendenv", ())):
                    channel.set_environment_variable(name, value)
            channel.exec_command(os.fsencode(openssh.command_line(argv)))
            return opened

    def close(self) -> None:
        self.keyring.close()
        for gateway in list(self._gateways.values()):
            if gateway.transport:
                hang_up(gateway.transport)

    def _beyond_paramiko(self, settings: Settings) -> bool:
        return (
            any(map(settings.get, _ONLY_SSH_HAS))
            or any(os.path.exists(f"{key}-cert.pub") for key in settings.paths("identityfile"))
            or any(entry.marker == "@cert-authority" for entry in self._known.entries(settings))
        )

    @contextlib.contextmanager
    def _logged_in(self, settings: Settings, deadline: float) -> Iterator[paramiko.Transport]:
        """A connection. The deadline, and the wording of failures, cover the caller's block too."""
        wire = self._wire(settings, deadline)
        # Several of paramiko's waits have no timeout. Closing the wire ends them all.
        watchdog = threading.Timer(deadline - time.monotonic(), wire.close)
        watchdog.daemon = True
        watchdog.start()
        try:
            login = _Login(settings, self._known, self.keyring.keys(settings), deadline)
            with self._lock:  # Config is not thread-safe
                connection = _Connection(
                    "host",  # only a label: `wire` is connected, and `login` checks the key
                    user=settings.user,
                    config=self._config,
                    connect_kwargs={
                        "sock": wire,
                        "transport_factory": login.transport,
                        "auth_strategy": login,
                    },
                )
            connection.client.set_missing_host_key_policy(login)
            connection.client.set_log_channel(_LOG.name)
            connection.open()
            yield connection.transport
        except BaseException as error:
            wire.close()
            if not isinstance(error, (*BROKEN, UnicodeError)):
                raise
            log.debug("%s: paramiko failed", settings.route.address, exc_info=True)
            raise _cause(settings, wire, error, deadline) from None
        finally:
            watchdog.cancel()

    def _wire(self, settings: Settings, deadline: float) -> Wire:
        if not settings.jump:
            return dial(settings, deadline)
        try:
            gateway = self._gateway(settings.jump, deadline)
        except LinkError as error:
            raise causes.at_jump_host(settings.jump.route.address, error) from None
        target, left = (settings.hostname, settings.port), max(0.01, deadline - time.monotonic())
        try:
            return Wire(gateway.open_channel("direct-tcpip", target, ("", 0), timeout=left))
        except BROKEN:
            # paramiko keeps only the last error of all channels, so its text cannot be trusted.
            if not gateway.is_active():
                raise causes.Dropped from None
            reason = "the jump host cannot reach it, or may not forward"
            raise causes.unreachable(settings.port, reason) from None

    def _gateway(self, jump: Settings, deadline: float) -> paramiko.Transport:
        """The one connection to a jump host. Those who waited for an attempt share its failure."""
        asked = time.monotonic()
        gateway = self._gateways.setdefault(jump.route, _Gateway())
        with gateway.turn:
            if gateway.transport and gateway.transport.is_active():
                return gateway.transport
            if gateway.failure:
                when, failure = gateway.failure
                if when >= asked or (isinstance(failure, LinkError) and failure.final):
                    raise failure
            try:
                with self._logged_in(jump, deadline) as gateway.transport:
                    return gateway.transport
            except (LinkError, NeedsOpenssh, Locked) as error:
                gateway.failure = time.monotonic(), error
                raise


class _Login(paramiko.MissingHostKeyPolicy):
    """What one connection does instead of Fabric's defaults: algorithms, host key and login."""

    def __init__(self, settings: Settings, known: KnownHosts, keys: Keys, deadline: float) -> None:
        self._settings, self._known, self._keys, self._deadline = settings, known, keys, deadline
        self._recorded = known.entries(settings)

    def transport(self, wire: Any, **options: Any) -> paramiko.Transport:
        settings = self._settings
        transport = paramiko.Transport(wire, **options)
        left = self._deadline - time.monotonic() + 1  # so that the watchdog fires first
        transport.banner_timeout = transport.handshake_timeout = transport.auth_timeout = left
        recorded = [entry.key_type for entry in self._recorded if not entry.marker]
        first = ["rsa-sha2" if kind == "ssh-rsa" else kind for kind in recorded]
        ours = transport.get_security_options()
        for name, allowed in (
            ("kex", settings.algorithms("kexalgorithms")),
            ("ciphers", settings.ciphers),
            ("digests", settings.algorithms("macs")),
            ("key_types", settings.algorithms("hostkeyalgorithms", *first)),
        ):
            setattr(ours, name, [each for each in allowed if each in getattr(ours, name)])
        if recorded and not any(kind.startswith(tuple(first)) for kind in ours.key_types):
            raise NeedsOpenssh("the type of its host key")
        return transport

    def missing_host_key(self, client: Any, hostname: str, key: paramiko.PKey) -> None:
        # paramiko is given no host keys, so it asks about every one.
        settings, kind = self._settings, key.get_name()
        self._known.refresh(settings)  # SSSD's ProxyCommand records the key as it connects
        added = [entry for entry in self._known.entries(settings) if entry not in self._recorded]
        if added and kind not in [entry.key_type for entry in added if not entry.marker]:
            raise NeedsOpenssh("a host key that was recorded after its type was chosen")
        self._known.verify(settings, kind, key.get_base64())

    def authenticate(self, transport: paramiko.Transport) -> None:
        settings, keys = self._settings, self._keys
        offered: Sequence[str] = ()
        for key in keys.usable if settings.get("pubkeyauthentication") else ():
            with contextlib.suppress(paramiko.SSHException):
                offered = transport.auth_publickey(settings.user, key)  # the steps that remain
            if transport.is_authenticated():
                return
            if not transport.is_active():
                if key is keys.usable[0]:
                    raise EOFError
                raise NeedsOpenssh("more keys than MaxAuthTries")  # ssh may pick better
            if offered and "publickey" not in offered:
                break
        try:
            if not offered:
                transport.auth_none(settings.user)  # which some servers take, Tailscale's for one
        except paramiko.BadAuthenticationType as refusal:
            offered = refusal.allowed_types
        except paramiko.SSHException:
            pass
        if "keyboard-interactive" in offered and "publickey" not in offered:
            self._pass_dialogue(transport)
        if transport.is_authenticated():
            return
        if time.monotonic() >= self._deadline:
            raise TimeoutError
        if (
            keys.foreign
            or (_allows_sha1(settings) and any(key.get_name() == "ssh-rsa" for key in keys.usable))
            or ("gssapi-with-mic" in offered and settings.get("gssapiauthentication"))
            or ("hostbased" in offered and settings.get("hostbasedauthentication"))
        ):
            raise NeedsOpenssh("a kind of key or login")
        if keys.locked:
            raise Locked(settings.user, keys.locked)
        raise causes.refused_login(settings.user)

    def _pass_dialogue(self, transport: paramiko.Transport) -> None:
        """A question gets no answer at all, since a wrong one can lock an account."""

        def answer(title: str, instructions: str, questions: list[tuple[str, bool]]) -> list[str]:
            if questions:
                raise causes.wants_answers(self._settings.user)
            return []

        with contextlib.suppress(paramiko.AuthenticationException):
            transport.auth_interactive(self._settings.user, answer)


def _allows_sha1(settings: Settings) -> bool:
    """Very old servers take RSA keys in no other way, and paramiko 5 has dropped it."""
    kinds = settings.get("pubkeyacceptedalgorithms") or settings.get("pubkeyacceptedkeytypes")
    return "ssh-rsa" in kinds.split(",")


def _cause(settings: Settings, wire: Wire, error: Exception, deadline: float) -> Exception:
    if isinstance(error, IncompatiblePeer):
        return NeedsOpenssh("its algorithms")
    if time.monotonic() >= deadline:
        return causes.silent(settings.port)
    if isinstance(error, paramiko.ChannelException):
        return LinkError("the login worked, but sshd allows no command. Check its MaxSessions.")
    if said := wire.complaint():
        return openssh.explain(settings, 255, said + b"\nkex_exchange_identification")
    return causes.Dropped()
