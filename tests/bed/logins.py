"""A bed's keys, users and SSH settings, as files in its folder."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from tests.bed.machine import SYSTEM_PATH, Machine, program

PASSWORD = "open-sesame"
_HASH = (  # openssl passwd -6 -salt bed open-sesame
    "$6$bed$8t551hWoBZytMM/kRONsuLEk7YUIdXNwfxfXZFiDlV/brPJ3IKsj96pTfkLzlKFPtQgbSe3UdwsD/GXTx1d58."
)
# The cheapest exchange. paramiko knows it only by its older name.
KEX = "KexAlgorithms curve25519-sha256,curve25519-sha256@libssh.org"
_SUDO_RULES = {"nopasswd": "NOPASSWD: ALL", "password": "ALL"}


def make_key(path: Path, kind: str = "ed25519", passphrase: str = "") -> str:
    """Write a key pair, and return the public line."""
    argv = [program("ssh-keygen"), "-q", "-t", kind, "-N", passphrase, "-C", "", "-f", path]
    subprocess.run(argv, check=True)
    return Path(f"{path}.pub").read_text().strip()


def write_keys(folder: Path, hosts: Sequence[Machine]) -> None:
    """`dot-ssh` is what every ~/.ssh starts from."""
    dot_ssh = folder / "dot-ssh"
    dot_ssh.mkdir(0o700)
    host_key = make_key(folder / "host_key")
    (folder / "authorized_keys").write_text(make_key(dot_ssh / "id_ed25519") + "\n")
    (dot_ssh / "config").write_text(f"{KEX}\n")
    with (dot_ssh / "known_hosts").open("w") as known:
        for host in hosts:
            place = host.address if host.port == 22 else f"[{host.address}]:{host.port}"
            print(f"{host.name},{place} {host_key}", file=known)


def write_sshd_config(folder: Path, seen_as: Path, extra: Sequence[str]) -> None:
    lines = [
        *extra,  # the first value wins
        f"HostKey {seen_as}/host_key",
        f"AuthorizedKeysFile {seen_as}/authorized_keys .ssh/authorized_keys",
        KEX,
        "AcceptEnv LANG LC_*",
        "KbdInteractiveAuthentication no",
        "PasswordAuthentication no",
        "PidFile none",
        "StrictModes no",
        "UsePAM no",
    ]
    (folder / "sshd_config").write_text("\n".join(lines) + "\n")


def write_etc(folder: Path, controller: Machine, hosts: Sequence[Machine]) -> None:
    """The files that stand in for the machine's own, inside the namespaces."""
    etc = folder / "etc"
    etc.mkdir()
    names = "".join(f"{host.address} {host.name}\n" for host in hosts)
    (etc / "hosts").write_text(f"127.0.0.1 localhost\n10.213.0.254 controller\n{names}")
    others = re.sub(r"(?m)^root:.*\n", "", Path("/etc/passwd").read_text())
    (etc / "passwd").write_text(f"root:x:0:0::/home/root:/bin/bash\n{others}")
    (folder / "controller/passwd").write_text(f"root:x:0:0::{controller.home}:/bin/bash\n{others}")
    (etc / "shadow").write_text("root:*:::::::\n")
    (etc / "sudoers").write_text(f'Defaults secure_path="{SYSTEM_PATH}"\nroot ALL=(ALL:ALL) ALL\n')
    (etc / "sudoers").chmod(0o440)
    for host in hosts:
        shutil.copytree(folder / "dot-ssh", host.home / "root/.ssh")


def write_ssh_wrapper(folder: Path, dot_ssh: Path) -> None:
    """Without namespaces, only -F keeps ssh away from the real ~/.ssh."""
    (folder / "bin").mkdir()
    ssh = shlex.join([program("ssh"), "-F", str(dot_ssh / "config")])
    (folder / "bin/ssh").write_text(f'#!/bin/sh\nexec {ssh} "$@"\n')
    (folder / "bin/ssh").chmod(0o755)


def add_user(
    folder: Path, hosts: Sequence[Machine], shell: str, rc: Mapping[str, str], sudo: str | None
) -> str:
    etc = folder / "etc"
    number = len((etc / "shadow").read_text().splitlines())
    # The kernel counts perf's locked memory by uid, over all beds, so each worker has its own.
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    name, uid = f"user{number}", 42000 + 1000 * (worker % 20) + number
    if shell == "busybox":  # it is a shell only under a shell's name
        if not (folder / "ash").is_symlink():
            (folder / "ash").symlink_to(program("busybox"))
        shell = "/run/bed/ash"
    else:
        shell = program(shell)
    _append(etc / "passwd", f"{name}:x:{uid}:{uid}::/home/{name}:{shell}")
    _append(etc / "shadow", f"{name}:{_HASH}:::::::")
    if sudo:
        program("sudo")
        _append(etc / "sudoers", f"{name} ALL=(ALL:ALL) {_SUDO_RULES[sudo]}")
    for host in hosts:
        home = host.home / name
        shutil.copytree(folder / "dot-ssh", home / ".ssh")
        for file, text in rc.items():
            (home / file).parent.mkdir(parents=True, exist_ok=True)
            (home / file).write_text(text + "\n")
        for path in (home, *home.rglob("*")):
            os.chown(path, uid, uid)
    return name


def _append(path: Path, line: str) -> None:
    with path.open("a") as file:  # in place, since it is bind-mounted
        print(line, file=file)
