"""The bed itself. The package's docstring is its manual."""

import contextlib
import ctypes
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from unittest import mock

from tests.bed import faults, logins, warden
from tests.bed.machine import (
    CHECKOUT,
    HERE,
    IsolatedController,
    IsolatedHost,
    LoopbackHost,
    Machine,
    Unavailable,
    has_namespaces,
    program,
)
from tests.bed.processes import Process, wait_for
from tests.warm import PROGRAM

CONTROLLER = "controller"
_TEXT = {"encoding": "utf-8", "errors": "surrogateescape"}
_CLONE_FS = 0x200
_SCRATCH = ("/tmp", "/var/tmp", "/dev/shm")


class Bed:
    def __init__(
        self,
        size: int = 3,
        *,
        sftp: bool = False,
        sshd: Sequence[str] = (),
        command: Sequence[object] = (PROGRAM,),
        cgroups: bool = False,
    ) -> None:
        if not 1 <= size <= 250:
            raise ValueError("a bed has 1 to 250 hosts")
        self.names = [f"node{number}" for number in range(1, size + 1)]
        self.isolated, self._command = has_namespaces(), command
        self._sshd = [*sshd, *(["Subsystem sftp internal-sftp"] if sftp else [])]
        self._machines: dict[str, Machine] = {}
        self._started: list[subprocess.Popen] = []
        self._delays: dict[str, tuple[subprocess.Popen, int]] = {}
        self._disks: list[tuple[str, str]] = []
        self._unplugged: set[str] = set()
        self.hosts: dict[str, faults.Host] = {}  # only with cgroups
        self._has_cgroups, self._warden = cgroups, None
        if cgroups:
            self._sshd += ["PermitUserEnvironment yes", f"SetEnv PATH={faults.PATH}"]

    def __enter__(self) -> "Bed":
        program("sshd")
        with contextlib.ExitStack() as undo:
            self.folder = Path(tempfile.mkdtemp(prefix="fleetprof-bed-"))
            undo.callback(shutil.rmtree, self.folder, ignore_errors=True)
            self._lifeline, held = os.pipe()
            undo.callback(os.close, self._lifeline)
            undo.callback(os.close, held)
            undo.callback(self._halt)
            umask = os.umask(0o022)
            try:
                self._build()
            finally:
                os.umask(umask)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._undo.close()

    def address(self, host: str) -> str:
        return self._machines[host].address

    def port(self, host: str) -> int:
        return self._machines[host].port

    # As the controller

    def controller(self, argv: Sequence[object] = ()) -> list[str]:
        enter = shlex.join(self._machines[CONTROLLER].enter())
        # Entering a mount namespace loses the working directory, and a caller in the background
        # may be ignoring SIGINT.
        script = f'exec {enter} env --default-signal=INT,QUIT,HUP -C "$PWD" "$@"'
        settings = [f"{name}={value}" for name, value in self._settings().items()]
        return ["sh", "-c", script, "sh", *settings, *map(str, argv)]

    def start(
        self, argv: Sequence[object], *, env: Mapping[str, str] | None = None, **options
    ) -> subprocess.Popen:
        inherited = {name: value for name, value in os.environ.items() if name != "SSH_AUTH_SOCK"}
        usual = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "env": inherited | dict(env or {}),
            "start_new_session": True,
        }
        self._started.append(subprocess.Popen(self.controller(argv), **(usual | _TEXT | options)))
        return self._started[-1]

    def run(
        self, argv: Sequence[object], *, timeout: float = 120, input: str | None = None, **options
    ) -> subprocess.CompletedProcess:
        if input is not None:
            options["stdin"] = subprocess.PIPE
        with self.start(argv, **options) as process:
            try:
                output = process.communicate(input, timeout)
            finally:
                process.kill()
        return subprocess.CompletedProcess(argv, process.returncode, *output)

    def fleetprof(self, *args: object, **options) -> subprocess.CompletedProcess:
        return self.run([*self._command, *args], **options)

    def start_fleetprof(self, *args: object, **options) -> subprocess.Popen:
        return self.start([PROGRAM, *args], **options)

    @contextlib.contextmanager
    def inside(self) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            undo.enter_context(mock.patch.dict(os.environ, self._settings()))
            os.environ.pop("SSH_AUTH_SOCK", None)
            for kind in ("net", "mnt") if self.isolated else ():
                here = undo.enter_context(open(f"/proc/thread-self/ns/{kind}"))
                with open(f"/proc/{self._machines[CONTROLLER].pid}/ns/{kind}") as there:
                    _join_namespace(there.fileno())
                undo.callback(_join_namespace, here.fileno())
            yield

    # On a host

    def on(
        self, host: str, command: str | Sequence[object], *, check: bool = True, **options
    ) -> subprocess.CompletedProcess:
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        usual = {"capture_output": True, "timeout": 60, "input": ""} | _TEXT
        done = subprocess.run(self.entering(host, argv), **(usual | options))
        if check and done.returncode:
            raise RuntimeError(f"{host}: {command} exited {done.returncode}: {done.stderr}")
        return done

    def entering(self, host: str, argv: Sequence[object]) -> list[str]:
        return [*self._machines[host].enter(), *map(str, argv)]

    def path(self, host: str, path: str | Path) -> Path:
        return self._machines[host].root() / Path(path).relative_to("/")

    def processes(self, host: str) -> list[Process]:
        return [each for each in self._machines[host].processes() if not _is_sshd(each)]

    def connections(self, host: str) -> list[Process]:
        servers = filter(_is_sshd, self._machines[host].processes())
        return [each for each in servers if "[listener]" not in " ".join(each.argv)]

    def leftovers(self, seconds: float = 5) -> dict[str, list[Process]]:
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: not any(map(self.processes, self._machines)), seconds)
        return {host: left for host in self._machines if (left := self.processes(host))}

    def kill(self, host: str, pid: int, how: int = signal.SIGKILL) -> None:
        self._signal(host, [pid], how)

    # Faults and oddities

    def drop(self, host: str) -> None:
        self._signal(host, [each.pid for each in self.connections(host)])

    def delay(self, host: str, seconds: float) -> None:
        self._end_delay(host)
        if seconds:
            machine = self._machines[host]
            argv = [sys.executable, HERE / "delay.py", machine.address, machine.port, seconds]
            proxy = subprocess.Popen(
                [*machine.enter_network(), *map(str, argv)],
                stdin=self._lifeline,
                stdout=subprocess.PIPE,
            )
            with proxy.stdout:
                self._delays[host] = proxy, int(proxy.stdout.readline())
        self._write_ssh_config()

    def cut(self, host: str) -> None:
        self._ip(CONTROLLER, [f"link set {host} nomaster"])
        self._unplugged.add(host)

    def mend(self, host: str) -> None:
        self._ip(CONTROLLER, [f"link set {host} master bridge0"])
        self._unplugged.discard(host)

    def reboot(self, host: str) -> None:
        self._ip(CONTROLLER, [f"link delete {host}"])  # first, so that no goodbye gets out
        self._machines[host].halt()
        self._disks = [disk for disk in self._disks if disk[0] != host]
        self._unplugged.discard(host)
        self.delay(host, 0)
        self._boot([self._machines[host]])

    def disk(
        self, host: str, path: str | Path, size: str = "64m", noexec=False, full=False
    ) -> None:
        self._need_namespaces()
        options = f"mode=1777,size={size}" + (",noexec" if noexec else "")
        self.on(host, ["mkdir", "-p", path])
        self.on(host, [program("mount"), "-t", "tmpfs", "-o", options, "tmpfs", path])
        self._disks.append((host, str(path)))
        if full:
            self.on(host, ["dd", "if=/dev/zero", f"of={path}/filler", "bs=64k"], check=False)

    def user(
        self, shell: str = "bash", rc: Mapping[str, str] | None = None, sudo: str | None = None
    ) -> str:
        self._need_namespaces()
        return logins.add_user(self.folder, self._hosts(), shell, rc or {}, sudo)

    def reset(self) -> None:
        self._end_controllers()
        for each in self.hosts.values():
            each.lift()
        for host in self.names:
            self._end_delay(host)
            self._end_processes(host)
            self.drop(host)
        for each in self.hosts.values():
            each.remove_services()
        for host in list(self._unplugged):
            self.mend(host)
        while self._disks:
            host, path = self._disks.pop()
            self.on(host, [program("umount"), "--lazy", path])
        for host in self.names if self.isolated else ():
            if any(any(self.path(host, folder).iterdir()) for folder in _SCRATCH):
                self.on(host, ["find", *_SCRATCH, "-xdev", "-mindepth", 1, "-delete"], check=False)
        self._write_dot_ssh()

    # The works

    def _hosts(self) -> list[Machine]:
        return [self._machines[name] for name in self.names]

    def _settings(self) -> dict[str, str]:
        path = {} if self.isolated else {"PATH": f"{self.folder}/bin:{os.environ['PATH']}"}
        return {"HOME": str(self.ssh_dir.parent), **path}

    def _build(self) -> None:
        near, far = (IsolatedController, IsolatedHost) if self.isolated else (Machine, LoopbackHost)
        controller = self._machines[CONTROLLER] = near(self.folder, CONTROLLER, self._lifeline)
        for number, name in enumerate(self.names, 1):
            self._machines[name] = far(self.folder, number, self._lifeline)
        self.ssh_dir = controller.home / ".ssh"
        self.shared = Path("/run/bed") if self.isolated else self.folder
        logins.write_keys(self.folder, self._hosts())
        logins.write_sshd_config(self.folder, self.shared, self._sshd)
        self._write_dot_ssh()
        if self.isolated:
            self.folder.chmod(0o755)  # for the hosts' other users
            logins.write_etc(self.folder, controller, self._hosts())
            controller.boot()
            controller.await_set_up()
        else:
            logins.write_ssh_wrapper(self.folder, self.ssh_dir)
        if self._has_cgroups:
            self._make_cgroups()
        self._boot(self._hosts())

    def _make_cgroups(self) -> None:
        self._need_namespaces()
        top = warden.group_of(self.folder)
        argv = [sys.executable, "-c", "from tests.bed.warden import main; main()", self.folder]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._warden = subprocess.Popen(
            [*argv, *self.names], cwd=CHECKOUT, start_new_session=True, **pipes
        )
        if not self._warden.stdout.readline():
            raise RuntimeError("the bed's cgroups could not be made")
        for host in self._hosts():
            host.joining, host.hierarchies = (top / host.name).joining(), list(top.folders)
            self.hosts[host.name] = faults.Host(self, host.name, top / host.name)

    def _boot(self, hosts: Sequence[Machine]) -> None:
        for host in hosts:
            host.boot()
        for host in hosts:
            host.await_set_up()
        for host in hosts if self.isolated else ():
            far_end = f"name eth0 address {host.mac} netns {host.pid}"
            cable = f"link add {host.name} type veth peer {far_end}"
            self._ip(CONTROLLER, [cable, f"link set {host.name} master bridge0 up"])
            address = f"address add {host.address}/24 dev eth0"
            self._ip(host.name, [address, "link set eth0 up", "link set lo up"])
        for host in hosts:
            try:
                wait_for(host.is_listening)
            except TimeoutError:
                raise RuntimeError(f"{host.name} has no sshd: {host.log.read_text()}") from None

    def _halt(self) -> None:
        with contextlib.ExitStack() as steps:  # last first, and each even if another fails
            if self._warden:
                steps.callback(self._warden.communicate)
            for name, machine in reversed(self._machines.items()):
                steps.callback(machine.halt)
                steps.callback(self._end_delay, name)
            for each in self.hosts.values():
                steps.callback(each.lift)
            self._end_controllers()

    def _write_dot_ssh(self) -> None:
        shutil.rmtree(self.ssh_dir, ignore_errors=True)
        shutil.copytree(self.folder / "dot-ssh", self.ssh_dir)
        self._write_ssh_config()

    def _write_ssh_config(self) -> None:
        lines = []
        for host, (_, port) in self._delays.items():
            lines += [f"Host {host}", f"Port {port}", f"HostKeyAlias {host}"]
        for host in () if self.isolated else self._hosts():
            lines += [f"Host {host.name}", f"HostName {host.address}", f"Port {host.port}"]
        lines += ["Host *", logins.KEX]
        if not self.isolated:
            lines += [f"IdentityFile {self.ssh_dir}/id_ed25519"]
            lines += [f"UserKnownHostsFile {self.ssh_dir}/known_hosts"]
        (self.ssh_dir / "config").write_text("\n".join(lines) + "\n")

    def _need_namespaces(self) -> None:
        if not self.isolated:
            raise Unavailable("needs root, to give each host its own namespaces")

    def _ip(self, host: str, commands: Sequence[str]) -> None:
        self._need_namespaces()
        argv = [*self._machines[host].enter_network(), program("ip"), "-batch", "-"]
        subprocess.run(argv, input="\n".join(commands) + "\n", text=True, check=True)

    def _signal(self, host: str, pids: Sequence[int], how: int = signal.SIGKILL) -> None:
        if pids:
            self.on(host, f"kill -{int(how)} {' '.join(map(str, pids))}", check=False)

    def _end_processes(self, host: str) -> None:
        def all_ended() -> bool:
            pids = [each.pid for each in self.processes(host)]
            self._signal(host, pids)
            return not pids

        wait_for(all_ended)

    def _end_controllers(self) -> None:
        while self._started:
            with contextlib.suppress(BrokenPipeError), self._started.pop() as process:
                process.kill()
        if CONTROLLER in self._machines and self._machines[CONTROLLER].pid:
            self._end_processes(CONTROLLER)

    def _end_delay(self, host: str) -> None:
        if host in self._delays:
            with self._delays.pop(host)[0] as proxy:
                proxy.kill()


def _is_sshd(process: Process) -> bool:
    return process.name in ("sshd", "sshd-session", "sshd-auth")


def _join_namespace(descriptor: int) -> None:
    libc, folder = ctypes.CDLL(None, use_errno=True), os.getcwd()
    # A thread may change its mount namespace only once it has a working directory of its own.
    if libc.unshare(_CLONE_FS) or libc.setns(descriptor, 0):
        raise OSError(ctypes.get_errno(), "cannot join a namespace")
    os.chdir(folder)
