"""Reaching a host through the `ssh` program."""

import os
import re
import shlex
import time
from collections.abc import Sequence

from fleetprof.transports.process import GREETING, ProcessStream
from fleetprof.transports.ssh import causes
from fleetprof.transports.ssh.config import Settings, arguments
from fleetprof.transports.stream import LinkError, Stream, ended, lost, said_last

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
    # ssh's own timeout comes first, since its message says what it was waiting for.
    return stream.greeted(deadline + 0.5, causes.silent(settings.port))


def command_line(argv: Sequence[str]) -> str:
    """What makes sh, bash, zsh, tcsh or fish replace itself with `argv`, byte for byte."""
    if any("\n" in word or "\0" in word for word in argv):
        raise ValueError(f"no quoting takes a newline or NUL through tcsh: {argv!r}")
    # Even between single quotes fish reads backslashes and tcsh reads "!". Outside them, a
    # backslash means the same to all.
    words = (re.sub(r"['\\!]", r"'\\\g<0>'", word) for word in argv)
    return " ".join(["exec", *(f"'{word}'" for word in words)])


def _ssh(settings: Settings, seconds: int) -> list[str]:
    options = [
        *_OPTIONS,
        f"ConnectTimeout={seconds}",
        f"StrictHostKeyChecking={'accept-new' if settings.accepts_new_key else 'yes'}",
        f"KexAlgorithms={','.join(settings.algorithms('kexalgorithms'))}",
        f"Ciphers={','.join(settings.algorithms('ciphers'))}",
    ]
    route = settings.route
    if jump := settings.jump:
        # -J would hand none of these options to the jump host.
        target = f"[{settings.hostname}]:{settings.port}"
        proxy = shlex.join([*_ssh(jump, seconds), "-W", target, "--", jump.route.address])
        options.append(f"ProxyCommand={proxy.replace('%', '%%')}")
        route = route.model_copy(update={"ssh_args": _without_jump(route.ssh_args)})
    return ["ssh", *(f"-o{option}" for option in options), *arguments(route)]


def _without_jump(args: Sequence[str]) -> tuple[str, ...]:
    """ssh refuses -J beside a ProxyCommand."""
    after = ("", *args)
    return tuple(w for w, last in zip(args, after, strict=False) if "-J" not in (w[:2], last))


def explain(settings: Settings, status: int | None, stderr: bytes) -> LinkError:
    """The cause behind ssh's last words. 255 is its own exit status; any other is the command's."""
    if status != 255:
        return ended(status, re.sub(rb"Warning: Permanently added .*\n", b"", stderr))
    text = os.fsdecode(stderr)

    def blame(name: str, error: LinkError, port: int | None = None) -> LinkError:
        for hop in settings.hops[:-1]:
            names = (hop.hostname, f"[{hop.hostname}]:{hop.port}", hop.get("hostkeyalias"))
            # An ssh whose jump host has failed reports its peer as "UNKNOWN port 65535".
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
        key = re.search(rb'Load key ".*": .*|Identity file .* not accessible[^\r\n.]*', stderr)
        remedy = f"{said_last(key[0])}." if key else ""
        return blame(found[2], causes.refused_login(found[1], remedy))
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
    # The words differ with whether ssh had sent its banner when the peer hung up.
    if re.search(r"kex_exchange_identification|banner exchange: .*Broken pipe", text):
        own_words = rb"(kex_exchange_id|banner exchange:|Connection (closed|reset)).*"
        said = said_last(re.sub(own_words, b"", stderr))
        if settings.get("proxycommand") and said:
            return LinkError(f"ProxyCommand failed: {said}")
        return causes.Dropped()
    return lost(said_last(stderr))
