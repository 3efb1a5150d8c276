"""Ways to make one host of a bed slow. They touch only its own cgroups, files and network."""

import contextlib
import os
import shlex
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tests.bed.cgroups import MOUNTS, UNIFIED, Cgroup
from tests.bed.machine import SYSTEM_PATH, program
from tests.bed.warden import LOGINS, SERVICES

if TYPE_CHECKING:
    from tests.bed.bed import Bed

WRAPPERS = "/tmp/bin"
PATH = f"{WRAPPERS}:/run/bed/bin:{SYSTEM_PATH}"  # of every login
_QUOTA_PERIOD_US = 100_000
_POLL_SECONDS = 0.05


class Host:
    """A limit holds for all logins, and so for the agent too. With `only=PROGRAM` it holds for
    that program alone, which a wrapper moves to a cgroup of its own, as systemd would.
    """

    def __init__(self, bed: "Bed", name: str, group: Cgroup) -> None:
        self.name, self.address = name, bed.address(name)
        self._bed, self._group = bed, group
        self._services: dict[str, Cgroup] = {}
        self._variables: dict[str, str] = {}
        self._undo = contextlib.ExitStack()
        self._lifted = threading.Event()

    # Files, the environment and processes

    def sh(self, command: str) -> str:
        return self._bed.on(self.name, f"set -e; umask 0; PATH={PATH}; {command}").stdout

    def write(self, path: str, text: str) -> None:
        file = self._bed.path(self.name, path)
        file.parent.mkdir(exist_ok=True)
        file.write_text(text + "\n")
        file.chmod(0o777)

    def setenv(self, **variables: str) -> None:
        """For every login."""
        self._variables |= variables
        lines = "".join(f"{name}={value}\n" for name, value in self._variables.items())
        for folder in self._bed.path(self.name, "/home").glob("*/.ssh"):
            (folder / "environment").write_text(lines)
            self._undo.callback((folder / "environment").unlink, missing_ok=True)

    def wrap(self, name: str, launcher: str = "", first: str = "") -> None:
        """Logins that run `name` get the shell text `first`, and then `launcher name`."""
        real = self.sh(f"PATH=${{PATH#*:}}; command -v {name}").strip()
        self.write(f"{WRAPPERS}/{name}", f'#!/bin/sh\n{first}\nexec {launcher} {real} "$@"')

    def start(self, command: str, copies: int = 1) -> None:
        """A neighbour or a daemon, which runs among the logins until the bed is reset."""
        script = f"umask 0; PATH={PATH}; cd /tmp; " + f"{command} & " * copies
        argv = self._bed.entering(self.name, ["setsid", "sh", "-c", script])
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run([*(self._group / LOGINS).joining(), *argv], check=True, **quiet)

    def hog(self, command: str, copies: int, beside: str) -> None:
        """Neighbours that run for just as long as the program `beside` does."""

        def compete() -> None:
            self.start(command, copies)
            while self._pids(beside) and not self._lifted.wait(4 * _POLL_SECONDS):
                pass
            self._signal(Path(shlex.split(command)[0]).name, signal.SIGKILL)

        self._once_running(beside, compete)

    def hold_lock(self, path: str, holder: str, held: float, free: float = 0.0) -> None:
        """A process named `holder` has the file's flock for `held` seconds, again and again."""
        self.write(path, "")
        self.sh(f"mkdir -p /tmp/sbin; cp {program('flock')} /tmp/sbin/{holder}")
        self.start(f"while /tmp/sbin/{holder} -o {path} sleep {held}; do sleep {free}; done")

    # Limits

    def quota(self, cores: float, only: str | None = None) -> None:
        self._limit(only, "cpu.cfs_quota_us", round(cores * _QUOTA_PERIOD_US), -1)

    def one_cpu(self, only: str | None = None) -> None:
        """By a cpuset. For an affinity, wrap the program in taskset."""
        every = self._group.file("cpuset.cpus").read_text()
        self._limit(only, "cpuset.cpus", max(os.sched_getaffinity(0)), every)

    def memory_limit(self, mebibytes: int, only: str | None = None) -> None:
        self._limit(only, "memory.limit_in_bytes", mebibytes << 20, -1)

    def disk_limit(self, what: str, most: int, only: str | None = None) -> None:
        """Of `read_bps`, `write_iops` and so on, under /var/tmp. Buffered writes escape it."""
        number = self._bed.folder.stat().st_dev
        device = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
        disk = (device.parent if (device / "partition").exists() else device) / "dev"
        name = disk.read_text().strip()
        self._limit(only, f"blkio.throttle.{what}_device", f"{name} {most}", f"{name} 0")

    # Pauses, `after` so many seconds of the program's life

    def freeze(self, name: str, after: float, seconds: float, whole_host: bool = False) -> None:
        state = self._group_of(None if whole_host else name).file("freezer.state")

        def pause() -> None:
            self._lifted.wait(after)
            state.write_text("FROZEN")
            self._lifted.wait(seconds)
            state.write_text("THAWED")

        self._once_running(name, pause)

    def stop(self, name: str, after: float, seconds: float, repeat: bool = False) -> None:
        """By SIGSTOP."""

        def pause() -> None:
            while not self._lifted.wait(after):
                with self._handles(name) as handles:
                    _send(handles, signal.SIGSTOP)
                    self._lifted.wait(seconds)
                    _send(handles, signal.SIGCONT)
                if not (repeat and handles):
                    return

        self._once_running(name, pause)

    def at(self, name: str, *steps: tuple[float, Callable[[], object]]) -> None:
        """Once the program runs, wait each step's seconds in turn, and then take the step."""

        def follow() -> None:
            for seconds, step in steps:
                if self._lifted.wait(seconds):
                    return
                step()

        self._once_running(name, follow)

    # The link

    def slow_link(self, megabits: float) -> None:
        shape = f"root tbf rate {megabits}mbit burst 4kb latency 200ms"
        for place, device in ((self.name, "eth0"), ("controller", self.name)):
            tc = f"{program('tc')} qdisc"
            self._bed.on(place, f"{tc} add dev {device} {shape}")
            self._undo.callback(self._bed.on, place, f"{tc} del dev {device} root")

    def lossy_link(self, percent: int) -> None:
        """Of the packets that come in. SSH is spared, so that a run starts and ends on time."""
        self._undo.enter_context(self._dropping(f"numgen random mod 100 < {percent}"))

    def outage(self, name: str, after: float, seconds: float) -> None:
        """Nothing but SSH comes in, from `after` so many seconds of the program's life."""

        def pause() -> None:
            self._lifted.wait(after)
            with self._dropping():
                self._lifted.wait(seconds)

        self._once_running(name, pause)

    @contextlib.contextmanager
    def _dropping(self, match: str = "") -> Iterator[None]:
        chain = "type filter hook input priority 0"
        rule = f"iifname eth0 tcp dport != 22 {match} drop"
        table = f"table inet loss {{ chain input {{ {chain}; {rule}; }}; }}"
        self._bed.on(self.name, [program("nft"), table])
        try:
            yield
        finally:
            self._bed.on(self.name, [program("nft"), "delete table inet loss"])

    # For the bed

    def lift(self) -> None:
        """Undo all that would keep a process from ending."""
        self._lifted.set()
        self._undo.close()
        self._lifted.clear()
        self._variables.clear()

    def remove_services(self) -> None:
        while self._services:
            self._services.popitem()[1].remove()

    def _limit(self, only: str | None, name: str, value: object, usual: object) -> None:
        file = self._group_of(only).file(name)
        file.write_text(str(value))
        self._undo.callback(file.write_text, str(usual))

    def _group_of(self, name: str | None) -> Cgroup:
        if name is None:
            return self._group / LOGINS
        if name not in self._services:
            unit = f"{SERVICES}/{name}.service"
            group = self._services[name] = (self._group / unit).make()
            joins = []
            for hierarchy in group.folders.keys() - {UNIFIED}:
                (group.folders[hierarchy] / "tasks").chmod(0o666)  # for logins without root
                joins.append(f"echo 0 >{MOUNTS}/{hierarchy}/{unit}/tasks")
            self.wrap(name, first="\n".join(joins))
        return self._services[name]

    def _once_running(self, name: str, action: Callable[[], None]) -> None:
        def watch() -> None:
            while not self._lifted.wait(_POLL_SECONDS):
                if self._pids(name):
                    action()
                    return

        thread = threading.Thread(target=watch, daemon=True)
        thread.start()
        self._undo.callback(thread.join)

    def _pids(self, name: str) -> list[int]:
        return [each.pid for each in self._bed.processes(self.name) if each.name == name]

    @contextlib.contextmanager
    def _handles(self, name: str) -> Iterator[list[int]]:
        """Folders of the host's own /proc, by which no process outside it can be signalled."""
        with contextlib.ExitStack() as undo:
            handles = []
            for pid in self._pids(name):
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    handles.append(os.open(self._bed.path(self.name, f"/proc/{pid}"), os.O_RDONLY))
                    undo.callback(os.close, handles[-1])
            yield handles

    def _signal(self, name: str, how: int) -> None:
        with self._handles(name) as handles:
            _send(handles, how)


def _send(handles: list[int], how: int) -> None:
    for handle in handles:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, how)
