"""The two kinds of machine in a bed: a set of namespaces, or an sshd on loopback."""

import contextlib
import functools
import os
import shutil
import signal
import socket
import subprocess
import sys
import uuid
from collections.abc import Sequence
from pathlib import Path

from tests.bed.processes import Process, descendants, living

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
TOOLS = CHECKOUT / ".tools"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Unavailable(Exception):
    """This machine lacks what was asked for."""


def program(name: str) -> str:
    if found := shutil.which(name, path=SYSTEM_PATH) or shutil.which(name):
        return found
    raise Unavailable(f"{name} is not installed")


@functools.cache
def has_namespaces() -> bool:
    if os.geteuid() != 0 or os.environ.get("FLEETPROF_BED") == "loopback":
        return False
    try:
        probe = [program("unshare"), "--net", "--pid", "--fork", "--mount-proc", program("ip")]
    except Unavailable:
        return False
    veth = ["link", "add", "type", "veth"]
    return subprocess.run([*probe, *veth], capture_output=True).returncode == 0


class Machine:
    """A first process that prints a pid once all is set up, and ends when `lifeline` does."""

    def __init__(self, folder: Path, name: str, lifeline: int) -> None:
        self.folder, self.name, self._lifeline = folder, name, lifeline
        self.home = folder / name / "home"
        self.log = folder / name / "log"
        self.home.mkdir(parents=True)
        self.pid = 0
        self._first: subprocess.Popen[bytes] | None = None

    def _spawn(self, argv: list[str]) -> None:
        self.pid = 0
        with self.log.open("wb") as log:
            self._first = subprocess.Popen(
                ["env", "--default-signal", *argv],
                stdin=self._lifeline,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd="/",
                env={"PATH": SYSTEM_PATH},
                start_new_session=True,
            )

    def await_set_up(self) -> None:
        with self._first.stdout as output:
            line = output.readline()
        if not line:
            raise RuntimeError(f"{self.name} did not start: {self.log.read_text()}")
        self.pid = int(line)

    def is_listening(self) -> bool:
        return b"Server listening" in self.log.read_bytes()

    def halt(self, how: int = signal.SIGKILL) -> None:
        if self._first and self._first.poll() is None:
            os.kill(self.pid or self._first.pid, how)
            self._first.wait()

    def enter(self) -> list[str]:
        """What to put before a command to run it there."""
        return []

    def enter_network(self) -> list[str]:
        return []

    def root(self) -> Path:
        return Path("/")

    def processes(self) -> list[Process]:
        return []


class _Isolated(Machine):
    def enter_network(self) -> list[str]:
        return [program("nsenter"), f"--target={self.pid}", "--net"]

    def root(self) -> Path:
        return Path(f"/proc/{self.pid}/root")


class IsolatedController(_Isolated):
    """It shares the caller's pids and files, so that a test can signal it and read its runs."""

    def boot(self) -> None:
        script = str(HERE / "controller.sh")
        self._spawn(["unshare", "--net", "--mount", "bash", script, str(self.folder)])

    def enter(self) -> list[str]:
        return [*self.enter_network(), "--mount"]

    def processes(self) -> list[Process]:
        ours, found = os.readlink(f"/proc/{self.pid}/ns/net"), []
        for each in living():
            with contextlib.suppress(OSError):
                if os.readlink(f"/proc/{each.pid}/ns/net") == ours:
                    found.append(each)
        return [each for each in found if each.pid not in (self.pid, os.getpid())]


class IsolatedHost(_Isolated):
    port = 22
    joining: Sequence[str] = ()  # what puts it in cgroups of its own
    hierarchies: Sequence[str] = ()  # of those

    def __init__(self, folder: Path, number: int, lifeline: int) -> None:
        super().__init__(folder, f"node{number}", lifeline)
        self.address = f"10.213.0.{number}"
        self.mac = f"02:00:00:00:00:{number:02x}"  # kept over a reboot, for the others' ARP caches
        (folder / self.name / "var-tmp").mkdir()
        (folder / self.name / "var-tmp").chmod(0o1777)

    def boot(self) -> None:
        (self.folder / self.name / "boot_id").write_text(f"{uuid.uuid4()}\n")
        own = ["unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child"]
        given = [str(self.folder), self.name, str(CHECKOUT), program("sshd"), *self.hierarchies]
        own += ["--cgroup"] if self.joining else []
        self._spawn([*self.joining, *own, "bash", str(HERE / "host.sh"), *given])

    def enter(self) -> list[str]:
        inside = [*self.enter_network(), "--mount", "--uts", "--ipc", "--pid"]
        return [*inside, "env", "-i", f"PATH={SYSTEM_PATH}", "HOME=/home/root"]

    def processes(self) -> list[Process]:
        return [each for each in living(self.root() / "proc") if each.pid != 1]


class LoopbackHost(Machine):
    address = "127.0.0.1"

    def __init__(self, folder: Path, number: int, lifeline: int) -> None:
        super().__init__(folder, f"node{number}", lifeline)
        with socket.create_server((self.address, 0)) as spare:
            self.port = spare.getsockname()[1]

    def boot(self) -> None:
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", 0o755, exist_ok=True)  # as its service would
        sshd = [program("sshd"), "-D", "-e", "-f", str(self.folder / "sshd_config")]
        sshd += [f"-oListenAddress={self.address}:{self.port}", f"-oSetEnv=HOME={self.home}"]
        self._spawn([f"PYTHONPATH={CHECKOUT}", sys.executable, "-m", "tests.bed.keeper", *sshd])

    def halt(self, how: int = signal.SIGTERM) -> None:
        super().halt(how)

    def processes(self) -> list[Process]:
        return descendants(self.pid)
