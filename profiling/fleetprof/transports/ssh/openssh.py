"""Reaching a host through the `ssh` program."""

import os
import re
import shlex
import tempfile
import threading
import time
from collections.abc import Collection, Hashable, Sequence
from pathlib import Path

from fleetprof.transports.process import GREETING, ProcessStream
from fleetprof.transports.ssh import causes
from fleetprof.transports.ssh.config import Settings, arguments
from fleetprof.transports.stream import LinkError, Stream, ended, lost, said_last

_OPTIONS = (
    "ClearAllForwardings=yes",
    "ForwardX11=no",
    "LogLevel=INFO",  # below it, ssh does not say why it failed
    "PasswordAuthentication=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    # A master that we started would outlive the run. One that the user started is still used.
    "ControlMaster=no",
)
# Without BatchMode, ssh would send an empty answer to a question, which can lock an account.
_ASKED = "fleetprof-was-asked"
_ASKPASS = f"""#!/bin/sh
case $SSH_ASKPASS_PROMPT$1 in
  confirm* | none* | "Enter passphrase for "* | "Enter PIN for "*) exit 1
esac
echo {_ASKED} >&2
kill -KILL $PPID
"""


class Program:
    """Thread-safe."""

    def __init__(self) -> None:
        self._talkative: set[Hashable] = set()  # logins with a keyboard-interactive step
        self._lock = threading.Lock()
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def connect(self, settings: Settings, argv: Sequence[str], deadline: float) -> Stream:
        return self._start(settings, [], [f"echo {GREETING}; {command_line(argv)}"], deadline)

    def log_in(self, settings: Settings, deadline: float) -> Stream:
        """It runs nothing there, since a jump host may allow no command."""
        flags = ["-N", "-oPermitLocalCommand=yes", f"-oLocalCommand=echo {GREETING}"]
        return self._start(settings, flags, [], deadline)

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()

    def _start(
        self, settings: Settings, flags: list[str], command: list[str], deadline: float
    ) -> Stream:
        logins = {hop.login for hop in settings.hops}
        while True:
            talkative = logins & self._talkative
            options = _options(settings, max(1, int(deadline - time.monotonic())), talkative)
            stream = ProcessStream(
                ["ssh", *flags, *options, "-T", "--", settings.route.address, *command],
                explain=lambda status, stderr: explain(settings, status, stderr),
                env=os.environ | self._askpass() if talkative else None,
                patience=0,
            )
            try:
                # ssh's own timeout comes first, since its message says what it was waiting for.
                return stream.greeted(deadline + 0.5, causes.silent(settings.port))
            except causes.WantsDialogue:
                if talkative == logins or _ASKED.encode() in stream.stderr:
                    raise
                self._talkative |= logins

    def _askpass(self) -> dict[str, str]:
        with self._lock:
            self._folder = self._folder or tempfile.TemporaryDirectory(prefix="fleetprof-")
            path = Path(self._folder.name, "askpass")
            if not path.exists():
                path.write_text(_ASKPASS)
                path.chmod(0o700)
        if not os.access(path, os.X_OK):
            text = f"this login needs a script, and {path.parents[1]} is noexec. Set TMPDIR."
            raise LinkError(text, final=True)
        # Before OpenSSH 8.4, only a display makes ssh use it.
        return {"SSH_ASKPASS": str(path), "SSH_ASKPASS_REQUIRE": "force", "DISPLAY": "none"}


def command_line(argv: Sequence[str]) -> str:
    """What makes sh, bash, zsh, tcsh or fish replace itself with `argv`, byte for byte."""
    if any("\n" in word or "\0" in word for word in argv):
        raise ValueError(f"no quoting takes a newline or NUL through tcsh: {argv!r}")
    # Even between single quotes fish reads backslashes and tcsh reads "!". Outside them, a
    # backslash means the same to all.
    words = (re.sub(r"['\\!]", r"'\\\g<0>'", word) for word in argv)
    return " ".join(["exec", *(f"'{word}'" for word in words)])


def _options(settings: Settings, seconds: int, talkative: Collection[Hashable]) -> list[str]:
    options = [
        *_OPTIONS,
        f"ConnectTimeout={seconds}",
        f"StrictHostKeyChecking={'accept-new' if settings.accepts_new_key else 'yes'}",
        f"BatchMode={'no' if settings.login in talkative else 'yes'}",
        f"Ciphers={','.join(settings.ciphers)}",
    ]
    route = settings.route
    if jump := settings.jump:
        # -J would hand none of these options to the jump host.
        target = f"[{settings.hostname}]:{settings.port}"
        its = _options(jump, seconds, talkative)
        proxy = shlex.join(["ssh", *its, "-W", target, "--", jump.route.address])
        if master := settings.get("controlpath"):  # its %C and %j depend on ProxyJump
            options.append('ControlPath="{}"'.format(master.replace("%", "%%")))
        options.append(f"ProxyCommand={proxy.replace('%', '%%')}")
        route = route.model_copy(update={"ssh_args": _without_jump(route.ssh_args)})
    return [*(f"-o{option}" for option in options), *arguments(route)]


def _without_jump(args: Sequence[str]) -> tuple[str, ...]:
    """ssh refuses -J beside a ProxyCommand."""
    after = ("", *args)
    return tuple(w for w, last in zip(args, after, strict=False) if "-J" not in (w[:2], last))


def explain(settings: Settings, status: int | None, stderr: bytes) -> LinkError:
    """The cause behind ssh's last words. 255 is its own exit status; any other is the command's."""
    if _ASKED.encode() in stderr:
        return causes.wants_answers(settings.user)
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
    if found := re.search(r"(\S+)@(\S+): Permission denied(.*)", text):
        if "keyboard-interactive" in found[3] and "publickey" not in found[3]:
            return blame(found[2], causes.wants_answers(found[1]))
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
