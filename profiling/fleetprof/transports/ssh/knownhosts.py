"""OpenSSH's known_hosts files: hashed names, patterns and markers."""

import base64
import hmac
import os
import threading
from pathlib import Path
from typing import NamedTuple

from paramiko import HostKeys

from fleetprof.transports.ssh import causes
from fleetprof.transports.ssh.config import Settings, matches
from fleetprof.transports.stream import LinkError


class Entry(NamedTuple):
    file: str
    marker: str  # "", "@revoked" or "@cert-authority"
    key_type: str
    key: str  # in base64


class _File:
    def __init__(self, path: str) -> None:
        self._path, self.version = path, _version(path)
        self._plain: dict[str, list[Entry]] = {}
        self._hashed: list[tuple[bytes, bytes, Entry]] = []
        self._patterns: list[tuple[list[str], Entry]] = []
        try:
            text = Path(path).read_bytes().decode(errors="replace")
        except OSError:
            text = ""
        for line in text.splitlines():
            self.learn(line)

    def learn(self, line: str) -> None:
        words = line.split()
        marker = words.pop(0) if words and words[0].startswith("@") else ""
        if len(words) < 3 or words[0].startswith("#"):
            return
        entry = Entry(self._path, marker, words[1], words[2])
        if words[0].startswith("|1|"):
            try:
                salt, digest = map(base64.b64decode, words[0][3:].split("|"))
            except ValueError:
                return  # ssh too passes over a damaged line
            self._hashed.append((salt, digest, entry))
        elif set(words[0]) & set("*?!"):
            self._patterns.append((words[0].lower().split(","), entry))
        else:
            for name in words[0].lower().split(","):
                self._plain.setdefault(name, []).append(entry)

    def about(self, name: str) -> list[Entry]:
        raw = name.encode()
        return [
            *self._plain.get(name, []),
            *(e for salt, digest, e in self._hashed if hmac.digest(salt, raw, "sha1") == digest),
            *(e for patterns, e in self._patterns if matches(name, patterns)),
        ]


class KnownHosts:
    """Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._files: dict[str, _File] = {}

    def entries(self, settings: Settings, name: str | None = None) -> list[Entry]:
        with self._lock:
            files = map(self._file, _paths(settings))
            return [entry for file in files for entry in file.about(name or _name(settings))]

    def refresh(self, settings: Settings) -> None:
        """Forget the files that have changed since they were read."""
        with self._lock:
            for path in _paths(settings):
                if self._file(path).version != _version(path):
                    del self._files[path]

    def verify(self, settings: Settings, key_type: str, key: str) -> None:
        """Return only if this is the host's key, or is its first and may be recorded."""
        with self._lock:
            entries = self.entries(settings)
            if not entries:  # ssh also trusts, on any port, a key that is recorded with no port
                entries = [e for e in self.entries(settings, settings.hostname) if e.key == key]
            if any(e.marker == "@revoked" and e.key == key for e in entries):
                raise causes.revoked_key()
            known = [e for e in entries if not e.marker]
            if any(e.key == key for e in known):
                return
            if known:
                raise causes.changed_key(known[0].file)
            if not settings.accepts_new_key:
                raise causes.unknown_key()
            name = _name(settings)
            if settings.get("hashknownhosts"):
                name = HostKeys.hash_host(name)
            for path in settings.paths("userknownhostsfile")[:1]:
                self._record(path, f"{name} {key_type} {key}\n")

    def _file(self, path: str) -> _File:
        if path not in self._files:
            self._files[path] = _File(path)
        return self._files[path]

    def _record(self, path: str, line: str) -> None:
        self._file(path).learn(line)
        try:
            Path(path).parent.mkdir(mode=0o700, exist_ok=True)
            with open(path, "a+b", buffering=0) as file:
                size = file.seek(0, os.SEEK_END)
                unfinished = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
                file.write(("\n" + line if unfinished else line).encode())
            self._file(path).version = _version(path)
        except OSError as error:
            raise LinkError(
                f"cannot record the new host key in {path}: {error.strerror}. "
                "Set UserKnownHostsFile to a file that you can write.",
                final=True,
            ) from None


def _paths(settings: Settings) -> list[str]:
    return settings.paths("userknownhostsfile") + settings.paths("globalknownhostsfile")


def _version(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _name(settings: Settings) -> str:
    if alias := settings.get("hostkeyalias"):
        return alias.lower()
    host = settings.hostname.lower()
    return host if settings.port == 22 else f"[{host}]:{settings.port}"
