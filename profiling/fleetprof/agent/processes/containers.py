"""Which container a process is in, from /proc and the runtimes' files. No daemon is asked."""

import json
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.processes import procfs
from fleetprof.protocol.onhost import Json

SHORT_ID = 12
_MAX_BYTES, _MAX_ANCESTORS = 4 << 20, 64
_DOCKER_ROOT = "/var/lib/docker"
# /docker/ID, docker-ID.scope, libpod-ID, libpod-payload-ID, crio-ID, a.slice:cri-containerd:ID.
# libpod-conmon-ID holds podman's monitor, which is outside the container.
_IN_CGROUP = re.compile(r"(?<!conmon)[-/:]([0-9a-f]{64})(?:\.scope)?(?=/|$)", re.M)
_IN_MOUNT = re.compile(r"containers/([0-9a-f]{64})/(?:hostname|userdata/\.containerenv)$")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,252}\Z")


class Containers:
    """Keeps only names: the runtimes' files also hold arguments and environments."""

    def __init__(self, proc: str = "/proc") -> None:
        self._proc = proc
        self._names: dict[str, str] = {}
        self._own = _IN_CGROUP.findall(files.peek_text(f"{proc}/self/cgroup"))

    def of(self, pid: int) -> str | None:
        """Its name, or else its short id. None: it is in no container, or in ours."""
        ids = self.ids(pid)
        return self.name(ids[-1], pid) if ids else None

    def ids(self, pid: int) -> list[str]:
        """Of the containers that it is in and we are not, the outermost first."""
        lines = files.peek_text(f"{self._proc}/{pid}/cgroup").split("\n")
        found = max((_IN_CGROUP.findall(line) for line in lines), key=len)
        if found:
            return [one for one in found if one not in self._own]
        # A rootless container has no cgroup of its own under cgroup v1, or without systemd.
        with suppress(OSError):
            if len({os.readlink(f"{self._proc}/{who}/ns/mnt") for who in (pid, "self")}) > 1:
                own = self._mounted_ids("self")
                return [one for one in self._mounted_ids(str(pid)) if one not in own][-1:]
        return []

    def name(self, container: str, pid: int) -> str:
        """`pid` is any process in it."""
        if container not in self._names:
            names = (one for one in self._candidates(container, pid) if isinstance(one, str))
            name = next(filter(_NAME.match, names), container[:SHORT_ID])
            if not os.path.exists(f"{self._proc}/{pid}"):
                return name  # another of its processes may tell more
            self._names[container] = name
        return self._names[container]

    def _candidates(self, container: str, pid: int) -> Iterator[object]:
        options = self._monitor_options(container, pid)
        if options:
            # The bundle is STORE/ID/userdata. The store's lists follow `podman rename`.
            store = os.path.dirname(os.path.dirname(options.get("-b", "")))
            for listing in ("containers.json", "volatile-containers.json"):
                with suppress(TypeError, LookupError):
                    entries = _load(f"{store}/{listing}")
                    yield from [one["names"][0] for one in entries if one["id"] == container]
            yield options.get("-n")
        for folder in self._docker_folders(container, pid):
            with suppress(TypeError, LookupError, AttributeError):
                yield _load(f"{folder}/config.v2.json")["Name"].lstrip("/")

    def _monitor_options(self, container: str, pid: int) -> dict[str, str]:
        """podman starts a container, and each `exec` in it, under a conmon."""
        for _ in range(_MAX_ANCESTORS):
            try:
                process = procfs.Process(pid, files.peek(f"{self._proc}/{pid}/stat"))
            except (ValueError, IndexError):
                break
            if process.name == "conmon":
                words = os.fsdecode(files.peek(f"{self._proc}/{pid}/cmdline")).split("\0")
                flags: list[str] = [flag for flag in ("-b", "-c", "-n") if flag in words[:-1]]
                options = {flag: words[words.index(flag) + 1] for flag in flags}
                if options.get("-c") == container:
                    return options
            pid = process.parent
        return {}

    def _docker_folders(self, container: str, pid: int) -> Iterator[str]:
        yield f"{_DOCKER_ROOT}/containers/{container}"
        # Wherever the data root is, the container's /etc/hostname is mounted from there.
        for device, source, _ in self._mounts(str(pid)):
            if source.endswith(f"containers/{container}/hostname"):
                for own_device, root, point in self._mounts("self"):
                    if own_device == device and source.startswith(root.rstrip("/") + "/"):
                        yield os.path.dirname(os.path.join(point, os.path.relpath(source, root)))

    def _mounted_ids(self, who: str) -> list[str]:
        return [
            container
            for _, source, point in self._mounts(who)
            if point in ("/etc/hostname", "/run/.containerenv")
            for container in _IN_MOUNT.findall(source)
        ]

    def _mounts(self, who: str) -> Iterator[tuple[str, str, str]]:
        """The device of each, its path on that device, and where it is mounted."""
        for line in files.peek_text(f"{self._proc}/{who}/mountinfo").split("\n"):
            fields = line.split(" ")
            if len(fields) > 4:
                yield fields[2], _unescape(fields[3]), _unescape(fields[4])


def _unescape(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda digits: chr(int(digits.group(1), 8)), path)


def _load(path: str) -> Json:
    """None if it is no plain file of JSON. A rootless container's owner chooses what is there."""
    with suppress(OSError, ValueError, RecursionError):
        if stat.S_ISREG(os.lstat(path).st_mode):
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
                return json.loads((file.read(_MAX_BYTES) or b"").decode())
    return None
