"""Reaching a host through the `ssh` program."""

import os
import re
import shlex
import time
from collections.abc import Sequence
from dataclasses import replace

from fleetprof.transports import causes
from fleetprof.transports.login import command_line
from fleetprof.transports.process import GREETING, ProcessStream
from fleetprof.transports.sshconfig import Settings, arguments
from fleetprof.transports.stream import LinkError, Stream

_OPTIONS = (
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ForwardX11=no",
    "LogLevel=INFO",  # below it, ssh does not say why it failed
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    # A master that we started would outlive the run. One that the user started is still used.
    "ControlMaster=no",
)


def connect(settings: Settings, argv: Sequence[str], deadline: float) -> Stream:
    seconds = max(1, int(deadline - time.monotonic()))
    remote = f"echo {GREETING}; {command_line(argv)}"
    stream = ProcessStream(
        [*_ssh(settings, seconds), "-T", "--", settings.route.address, remote],
        explain=lambda status, stderr: explain(settings, status, stderr),
        patience=0,
    )
    try:
        # A moment more than ssh has, since it knows better what it was waiting for.
        stream.await_greeting(deadline + 0.5)
    except TimeoutError:
        stream.close()
        raise causes.silent(settings.port) from None
    except LinkError:
        stream.close()
        raise
    return stream


def _ssh(settings: Settings, seconds: int) -> list[str]:
    options = [
        *_OPTIONS,
        f"ConnectTimeout={seconds}",
        f"StrictHostKeyChecking={'accept-new' if settings.accepts_new_key else 'yes'}",
        f"KexAlgorithms={','.join(settings.key_exchanges)}",
        f"Ciphers={','.join(settings.ciphers)}",
    ]
    route = settings.route
    if jump := settings.jump:
        # -J would hand none of these options to the jump host.
        target = f"[{settings.hostname}]:{settings.port}"
        proxy = shlex.join([*_ssh(jump, seconds), "-W", target, "--", jump.route.address])
        options.append(f"ProxyCommand={proxy.replace('%', '%%')}")
        route = replace(route, ssh_args=_without_jump(route.ssh_args))
    return ["ssh", *(f"-o{option}" for option in options), *arguments(route)]


def _without_jump(args: Sequence[str]) -> tuple[str, ...]:
    """ssh refuses -J beside a ProxyCommand."""
    after = ("", *args)
    return tuple(w for w, last in zip(args, after, strict=False) if "-J" not in (w[:2], last))


def explain(settings: Settings, status: int | None, stderr: bytes) -> LinkError:
    """The cause behind ssh's last words. 255 is its own exit status; any other is the command's."""
    if status != 255:
        return causes.ended(status, re.sub(rb"Warning: Permanently added .*\n", b"", stderr))
    text = os.fsdecode(stderr)

    def blame(name: str, error: LinkError, port: int | None = None) -> LinkError:
        for hop in settings.hops[:-1]:
            names = (hop.hostname, f"[{hop.hostname}]:{hop.port}", hop.get("hostkeyalias"))
            # When a hop fails, each ssh after it finds its proxy gone.
            if name in names and port in (None, hop.port) and "UNKNOWN port 65535" in text:
                return causes.at_jump_host(hop.route.address, error)
        return error

    if "REVOKED HOST KEY" in text:
        return causes.revoked_key()
    if found := re.search(r"Offending \S+ key in (.*):\d+[\s\S]*?ost key for (\S+) has", text):
        return blame(found[2], causes.changed_key(found[1]))
    if found := re.search(r"host key is known for (\S+)", text):
        return blame(found[1], causes.unknown_key())
    if found := re.search(r"(\S+)@(\S+): Permission denied", text):
        return blame(found[2], causes.refused_login(found[1], _key_trouble(text)))
    if "Too many authentication failures" in text:
        return causes.refused_login(settings.user, "Name the key, and set IdentitiesOnly.")
    if found := re.search(r"Could not resolve hostname (\S+):", text):
        return blame(found[1], causes.unknown_name())
    if found := re.search(r"connect to host (\S+) port (\d+): ([^\r\n]*)", text):
        return blame(found[1], causes.unreachable(int(found[2]), found[3]), int(found[2]))
    if found := re.search(r"open failed: ([^\r\n]*)", text):
        return causes.unreachable(settings.port, f"from the jump host, {found[1]}")
    if "timed out during banner exchange" in text:
        return causes.silent(settings.port)
    if found := re.search(r"Unable to negotiate .*?: (no matching .*? found)", text):
        return LinkError(f"{found[1]}. Allow one of the host's in ~/.ssh/config.", final=True)
    if "kex_exchange_identification" in text:
        if settings.get("proxycommand") and (said := _proxy_words(stderr)):
            return LinkError(f"ProxyCommand failed: {said}")
        return causes.Dropped()
    return causes.lost(causes.last_words(stderr))


def _key_trouble(text: str) -> str:
    found = re.search(r'Load key ".*": [^\r\n]*|Identity file .* not accessible[^\r\n.]*', text)
    return f"{causes.last_words(os.fsencode(found[0]))}." if found else ""


def _proxy_words(stderr: bytes) -> str:
    return causes.last_words(re.sub(rb"(kex_exchange_id|Connection (closed|reset)).*", b"", stderr))
