"""The user's keys, for the `fabric` transport. Each file is parsed, and asked about, once."""

import contextlib
import getpass
import io
import os
import re
import socket
import termios
import threading
from pathlib import Path
from typing import Any, NamedTuple

from paramiko import ECDSAKey, Ed25519Key, PasswordRequiredException, PKey, RSAKey, SSHException
from paramiko.agent import AgentSSH

from fleetprof.debug import log
from fleetprof.transports.ssh.config import Settings
from fleetprof.transports.ssh.wire import SharedSocket


class Keys(NamedTuple):
    usable: list[PKey]  # in the order to try them
    locked: list[str]  # files that need a passphrase
    foreign: bool  # some keys are beyond paramiko; ssh can use them, or say what is wrong


class _Agent(AgentSSH):
    """One connection to ssh-agent, on which threads take turns."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._turn = threading.Lock()
        sock = socket.socket(socket.AF_UNIX)
        self.socket = SharedSocket(sock, 30)  # an agent may be waiting for its user's consent
        self.broken = False
        try:
            sock.connect(path)
            self._connect(self.socket)  # type: ignore[attr-defined]
        except OSError:
            self.socket.close()  # a stale SSH_AUTH_SOCK, which ssh too passes over
        except Exception:  # paramiko has no one error for a key that it cannot parse
            log.debug("paramiko cannot use the agent at %s", path, exc_info=True)
            self.broken = True

    def _send_message(self, msg: Any) -> Any:
        with self._turn:
            return super()._send_message(msg)  # type: ignore[misc]


class Keyring:
    """Thread-safe."""

    def __init__(self) -> None:
        self._lock, self._asking = threading.Lock(), threading.Lock()
        self._files: dict[str, PKey | Exception] = {}
        self._agents: dict[str, _Agent] = {}
        self._asked: set[str] = set()
        self._terminal: tuple[int, list[Any]] | None = None

    def keys(self, settings: Settings) -> Keys:
        with self._lock:
            agent = self._agent(settings)
            held = {key.get_base64(): key for key in (agent.get_keys() if agent else ())}
            plain = {b: k for b, k in held.items() if not re.search("^sk-|-cert-", k.name)}
            foreign = len(plain) < len(held) or bool(agent and agent.broken)
            usable: dict[str, PKey] = {}
            locked = []
            for path in settings.paths("identityfile"):
                if (public := _public_half(path)) in plain:
                    usable[public] = plain[public]
                    continue
                if path not in self._files:
                    self._files[path] = _load(path, None)
                key = self._files[path]
                if isinstance(key, PKey):
                    usable[key.get_base64()] = key
                elif isinstance(key, PasswordRequiredException):
                    locked.append(path)
                elif not isinstance(key, FileNotFoundError) or settings.route.key:
                    foreign = True
        # A locked file with no .pub beside it may be any of the agent's keys.
        if not settings.get("identitiesonly") or any(not _public_half(p) for p in locked):
            usable = {**usable, **{b: k for b, k in plain.items() if b not in usable}}
        return Keys(list(usable.values()), locked, foreign)

    def unlock(self, paths: list[str]) -> bool:
        """Ask for passphrases, if a person is there, until one of the files is open."""
        with self._asking:
            for path in paths:
                if path not in self._asked:
                    self._asked.add(path)
                    for _ in range(3):
                        passphrase = self._ask(f"Passphrase for {path}: ")
                        if not passphrase:
                            break
                        if isinstance(key := _load(path, passphrase), PKey):
                            self._files[path] = key
                            break
                if isinstance(self._files[path], PKey):
                    return True
        return False

    def close(self) -> None:
        if terminal := self._terminal:  # a thread is still at the prompt, with echo off
            with contextlib.suppress(termios.error):
                termios.tcsetattr(terminal[0], termios.TCSANOW, terminal[1])
        for agent in self._agents.values():
            agent.socket.close()

    def _agent(self, settings: Settings) -> _Agent | None:
        path = settings.options.get("identityagent", ["SSH_AUTH_SOCK"])[0]
        if path == "SSH_AUTH_SOCK" or path.startswith("$"):
            path = os.environ.get(path.strip("${}"), "none")
        if path == "none":
            return None
        if path not in self._agents:
            self._agents[path] = _Agent(path)
        return self._agents[path]

    def _ask(self, prompt: str) -> str:
        try:
            with open("/dev/tty", "rb", buffering=0) as tty:
                if os.tcgetpgrp(tty.fileno()) != os.getpgrp():
                    return ""  # reading would suspend a run in the background
                self._terminal = tty.fileno(), termios.tcgetattr(tty)
                return getpass.getpass(prompt)
        except (OSError, EOFError):
            return ""
        finally:
            self._terminal = None


def _public_half(path: str) -> str:
    try:
        return Path(path.removesuffix(".pub") + ".pub").read_text().split()[1]
    except (OSError, ValueError, IndexError):
        return ""


def _load(path: str, passphrase: str | None) -> PKey | Exception:
    try:
        text, status = Path(path).read_text(), os.stat(path)
    except (OSError, ValueError) as error:
        return error
    if status.st_uid == os.getuid() and status.st_mode & 0o077:
        return PermissionError()  # ssh refuses a key that others can read, and says so
    # RSAKey is last, since it misreads the other kinds instead of refusing them.
    for kind in (Ed25519Key, ECDSAKey, RSAKey):
        try:
            return kind.from_private_key(io.StringIO(text), passphrase)
        except PasswordRequiredException as error:
            return error
        except Exception:  # paramiko has no one error for a key of another kind
            continue
    return SSHException()
