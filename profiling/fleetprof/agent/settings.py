"""Changing a host's settings so that they can always be put back.

All runs on a host share one record, written before each change. A setting goes back to its first
value when the last run that holds it lets go, in whatever order they end.
"""

from __future__ import annotations

import fcntl
import os
import stat

from ..protocol import wire
from . import files, scratch
from .files import Refusal
from .scratch import settings_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..protocol.events import Setting
    from ..protocol.onhost import HeldSetting
    from ..protocol.requests import Tuning


class _Record:
    """Entered, it is the locked dictionary of held settings."""

    def __enter__(self) -> _Record:
        while True:
            try:
                os.mkdir(settings_folder(), 0o700)
            except FileExistsError:
                pass
            try:
                self._lock = os.open(
                    settings_folder(), os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
                )
            except FileNotFoundError:
                continue
            status = os.fstat(self._lock)
            if status.st_uid != os.geteuid() or stat.S_IMODE(status.st_mode) & 0o077:
                os.close(self._lock)
                raise Refusal(f"{settings_folder()} is not private to this user. Remove it.")
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            if os.fstat(self._lock).st_nlink:  # else the last holder removed it meanwhile
                break
            os.close(self._lock)
        self.held: dict[str, HeldSetting] = {}
        # One file for each setting, so that letting go needs no free space.
        for name in files.names_in(settings_folder()):
            try:
                entry: Any = wire.decode(files.read_bytes(f"{settings_folder()}/{name}/setting"))
                self.held[name] = entry
            except ValueError:
                files.remove(f"{settings_folder()}/{name}")
        return self

    def holders(self, name: str) -> list[str]:
        return [
            n for n in files.names_in(f"{settings_folder()}/{name}") if not n.startswith("setting")
        ]

    def __exit__(self, *error: object) -> None:
        if not files.names_in(settings_folder()):
            os.rmdir(settings_folder())
        os.close(self._lock)


def _put(path: str, value: str) -> None:
    fd = os.open(path, os.O_WRONLY | os.O_TRUNC)
    try:
        os.write(fd, os.fsencode(value) + b"\n")
    finally:
        os.close(fd)


def _holds(path: str, value: str) -> bool:
    return files.read(path).split() == value.split()


def hold(holder: str, path: str, value: str) -> str:
    """Set a value, check that it took, and return the one that `release` will put back."""
    from hashlib import sha256

    boot = scratch.boot()
    name = sha256(os.fsencode(boot + os.path.realpath(path))).hexdigest()[:20]
    with _Record() as record:
        others = [other for other in record.holders(name) if other != holder]
        if others and not _holds(path, value):
            raise Refusal(
                f"{path} is held at {files.read(path)} by {others[0]}. "
                "Wait for that run, or end it with kill-stragglers."
            )
        with open(path) as file:
            entry: HeldSetting = record.held.get(name) or {
                "path": path,
                "was": file.read().strip(),
                "boot": boot,
            }
        os.makedirs(f"{settings_folder()}/{name}", exist_ok=True)
        files.write(f"{settings_folder()}/{name}/{holder}", b"")
        files.replace(f"{settings_folder()}/{name}/setting", wire.encode(entry))
        _put(path, value)
    return str(entry["was"])


def release(holder: str, only: str | None = None) -> tuple[list[Setting], list[str]]:
    """Let go of all settings, or of one path. Returns those put back, and the failures."""
    restored: list[Setting] = []
    failures = []
    if not os.path.isdir(settings_folder()):
        return [], []
    with _Record() as record:
        for name, entry in record.held.items():
            holders, path = record.holders(name), entry["path"]
            if holder not in holders or only not in (None, path):
                continue
            if len(holders) > 1:
                os.unlink(f"{settings_folder()}/{name}/{holder}")
                continue
            # A reboot has reset the setting already.
            if entry["boot"] == scratch.boot() and not _holds(path, entry["was"]):
                try:
                    _put(path, entry["was"])
                except OSError as error:
                    failures.append(f"{path} could not go back to {entry['was']}: {error.strerror}")
                    continue
                restored.append({"path": path, "value": entry["was"]})
            files.remove(f"{settings_folder()}/{name}")
    return restored, failures


def tune(holder: str, wanted: Tuning, sysfs: str) -> None:
    changes = {}
    for name, value in wanted["sysctl"].items():
        changes["/proc/sys/" + (name if "/" in name else name.replace(".", "/"))] = value
    if wanted["governor"]:
        folder = sysfs + "/devices/system/cpu/cpufreq"
        policies = [name for name in files.names_in(folder) if name.startswith("policy")]
        if not policies:
            raise Refusal("tune: this host has no CPU frequency governor. Remove tune.governor.")
        changes.update(
            (f"{folder}/{name}/scaling_governor", wanted["governor"]) for name in policies
        )
    for path, value in changes.items():
        try:
            hold(holder, path, value)
        except OSError as error:
            raise Refusal(
                f"tune: cannot set {path} to {value}: {error.strerror}. Check its name and value."
            ) from None


def drop_caches() -> None:
    os.sync()
    _put("/proc/sys/vm/drop_caches", "3")
