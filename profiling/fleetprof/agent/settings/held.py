"""Changing a host's settings so that they can always be put back.

A user's runs share one record, written before each change. Each setting has a folder there, with
its first value and a file for each run that holds it, so that letting go needs no free space. It
goes back when the last of them lets go, in whatever order they end.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fleetprof.agent import files, scratch
from fleetprof.agent.errors import Refusal
from fleetprof.protocol import PREFIX, USUAL_WORKDIR, wire
from fleetprof.protocol.events import Setting
from fleetprof.protocol.onhost import HeldSetting
from fleetprof.protocol.requests import Tuning

_ROOT = f"{USUAL_WORKDIR}/{PREFIX}settings-{os.geteuid()}"


def _lock() -> int:
    while True:
        with suppress(FileExistsError):
            os.mkdir(_ROOT, 0o700)
        try:
            lock = os.open(_ROOT, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except FileNotFoundError:
            continue
        status = os.fstat(lock)
        if status.st_uid != os.geteuid() or status.st_mode & 0o077:
            os.close(lock)
            raise Refusal(f"{_ROOT} is not private to this user. Remove it.")
        fcntl.flock(lock, fcntl.LOCK_EX)
        if os.fstat(lock).st_nlink:  # else the last holder removed it meanwhile
            return lock
        os.close(lock)


@contextmanager
def _record() -> Iterator[dict[str, HeldSetting]]:
    """The held settings by their folders, under the lock."""
    lock = _lock()
    try:
        folders = (f"{_ROOT}/{name}" for name in os.listdir(_ROOT))
        held = {folder: files.read_record(folder + "/setting") for folder in folders}
        for torn in [folder for folder in held if held[folder] is None]:
            files.remove(torn)
            del held[torn]
        yield held
    finally:
        with suppress(OSError):
            os.rmdir(_ROOT)  # if it is empty
        os.close(lock)


def _holders(folder: str) -> list[str]:
    return [name for name in files.names_in(folder) if not name.startswith("setting")]


def _put(path: str, value: str) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_TRUNC), "wb", buffering=0) as file:
        file.write(os.fsencode(value) + b"\n")


def _holds(path: str, value: str) -> bool:
    return files.peek_text(path).split() == value.split()


def hold(holder: str, path: str, value: str) -> None:
    from hashlib import sha256

    boot = scratch.boot()
    folder = _ROOT + "/" + sha256(os.fsencode(boot + os.path.realpath(path))).hexdigest()[:20]
    with _record() as held:
        others = [other for other in _holders(folder) if other != holder]
        if others and not _holds(path, value):
            raise Refusal(
                f"{path} is held at {files.peek_text(path)} by {others[0]}. "
                "Wait for that run, or end it with kill-stragglers."
            )
        was = os.fsdecode(files.read_bytes(path)).strip()
        os.makedirs(folder, exist_ok=True)
        files.write(f"{folder}/{holder}", b"")
        if folder not in held:
            entry: HeldSetting = {"path": path, "was": was, "boot": boot}
            files.write(folder + "/setting", wire.encode(entry))
        _put(path, value)


def release(holder: str, only: str | None = None) -> tuple[list[Setting], list[str]]:
    """Let go of all settings, or of one path. Returns those put back, and the failures."""
    if not os.path.isdir(_ROOT):
        return [], []
    restored: list[Setting] = []
    failures = []
    with _record() as held:
        for folder, entry in held.items():
            holders, path = _holders(folder), entry["path"]
            if holder not in holders or only not in (None, path):
                continue
            if len(holders) > 1:
                os.unlink(f"{folder}/{holder}")
                continue
            # A reboot has reset the setting already.
            if entry["boot"] == scratch.boot() and not _holds(path, entry["was"]):
                try:
                    _put(path, entry["was"])
                except OSError as error:
                    failures.append(f"{path} could not go back to {entry['was']}: {error.strerror}")
                    continue
                restored.append({"path": path, "value": entry["was"]})
            files.remove(folder)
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
        for name in policies:
            changes[f"{folder}/{name}/scaling_governor"] = wanted["governor"]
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
