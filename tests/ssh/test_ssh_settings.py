"""~/.ssh/config, keys and jump hosts work as they do for ssh, and failures name their cause."""

import contextlib
import os
import pty
import socket
import subprocess
import sys
from types import SimpleNamespace

import paramiko
import pytest

from fleetprof.spec.host import Route
from fleetprof.transports.ssh import causes, openssh
from tests.bed import Bed, wait_for
from tests.bed.logins import make_key
from tests.ssh.links import (
    CAME_FROM,
    both_transports,
    changed,
    configure,
    output,
    outputs,
    refusal,
    ssh_route,
)


@pytest.fixture
def without_ssh(monkeypatch):
    """Shows that `fabric` did the work itself."""
    monkeypatch.delattr(openssh.Program, "connect")


def lock_key(bed):
    key = bed.ssh_dir / "id_ed25519"
    subprocess.run(["ssh-keygen", "-qp", "-a1", "-N", "secret", "-f", key], check=True)
    return key


def test_fabric_hands_a_host_it_cannot_agree_with_to_ssh(bed):
    configure(bed, "KexAlgorithms curve25519-sha256")
    assert output(bed, Route("node1")) == "in"


@both_transports
def test_an_alias_from_an_included_file(bed, transport, tmp_path):
    (tmp_path / "more.conf").write_text(
        f"Host db\nHostName {bed.address('node2')}\nPort {bed.port('node2')}\n"
    )
    configure(bed, f"Include {tmp_path}/*.conf")
    argv = ["sh", "-c", "echo ${SSH_CONNECTION#* * }"]
    assert outputs(bed, [Route("node1", transport), Route("db", transport)], argv) == [
        f"{bed.address(host)} {bed.port(host)}" for host in ("node1", "node2")
    ]


def test_a_wrapper_around_ssh_is_asked_about_every_host(bed, need, tmp_path, monkeypatch):
    need("root")
    (tmp_path / "site").write_text("Host a\nHostName node1\nHost b\nHostName node2\n")
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {need("ssh")} -F {tmp_path}/site "$@"\n')
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert outputs(bed, [Route("a"), Route("b")], ["uname", "-n"]) == ["node1", "node2"]


@both_transports
@pytest.mark.parametrize(
    ("lines", "given"),
    [
        (["Host node3", "ProxyJump node1,node2"], {}),
        (["Host node3", "ProxyJump node2", "Host node2", "ProxyJump node1"], {}),
        (["Host node3", "ProxyCommand ssh -W %h:%p node2"], {}),
        (["Host node3", "ProxyJump node1"], {"jump": "node2"}),
        (["Host node3", "ProxyCommand false"], {"jump": "node2"}),
        ([], {"ssh_args": ("-J", "node2")}),
        ([], {"ssh_args": ("-o", "ProxyJump=node2")}),
    ],
)
def test_the_last_jump_host_makes_the_connection(bed, transport, lines, given):
    configure(bed, *lines)
    assert output(bed, ssh_route("node3", transport, **given), CAME_FROM) == bed.address("node2")


@both_transports
def test_a_jump_host_that_every_host_names_is_not_its_own(bed, transport):
    routes = [ssh_route(name, transport, jump="node1") for name in bed.names]
    assert outputs(bed, routes, ["echo", "in"]) == ["in"] * 3


def test_64_hosts_pass_one_jump_host_with_default_limits(need):
    need("root")
    with Bed(65) as bed:
        behind = bed.names[1:]
        for transport in ("fabric", "openssh"):
            routes = [ssh_route(name, transport, jump="node1") for name in behind]
            assert outputs(bed, routes, ["uname", "-n"]) == behind


@pytest.mark.parametrize("kind", ["rsa", "ecdsa", "ed25519"])
def test_fabric_reads_each_kind_of_key(bed, without_ssh, tmp_path, kind):
    user = bed.user()
    # paramiko cannot read half of the ECDSA keys that have no comment. Those go to ssh instead.
    for _ in range(40):
        (tmp_path / "a key").unlink(missing_ok=True)
        public = make_key(tmp_path / "a key", kind)
        with contextlib.suppress(Exception):
            if paramiko.PKey.from_path(tmp_path / "a key"):
                break
    authorize(bed, user, public)
    (bed.ssh_dir / "id_ed25519").unlink()
    assert output(bed, ssh_route("node1", user=user, key=f"{tmp_path}/a key"), ["whoami"]) == user


def authorize(bed, user, line):
    bed.path("node1", f"/home/{user}/.ssh/authorized_keys").write_text(line + "\n")


@both_transports
def test_a_user_certificate(bed, transport, tmp_path):
    user = bed.user()
    authorize(bed, user, "cert-authority " + make_key(tmp_path / "ca"))
    make_key(tmp_path / "key")
    sign = ["ssh-keygen", "-qs", "ca", "-I", "test", "-n", user, "key.pub"]
    subprocess.run(sign, cwd=tmp_path, check=True)
    (bed.ssh_dir / "id_ed25519").unlink()
    route = ssh_route("node1", transport, user=user, key=str(tmp_path / "key"))
    assert output(bed, route, ["whoami"]) == user


@both_transports
def test_a_control_master_is_used_but_never_started(bed, transport):
    master = bed.ssh_dir / "master"
    configure(bed, "ControlMaster auto", f"ControlPath {master}", "ControlPersist 600")
    assert output(bed, Route("node1", transport)) == "in"
    assert not master.exists()
    bed.run(["ssh", "node1", "true"])
    (bed.ssh_dir / "id_ed25519").unlink()
    assert output(bed, Route("node1", transport)) == "in"
    bed.run(["ssh", "-Oexit", "node1"])


def test_a_host_certificate(tmp_path):
    authority = make_key(tmp_path / "ca")
    with Bed(1, sshd=["HostCertificate /run/bed/host_key-cert.pub"]) as bed:
        sign = ["ssh-keygen", "-qhs", tmp_path / "ca", "-I", "test", "-n", "node1", "host_key.pub"]
        subprocess.run(sign, cwd=bed.folder, check=True)
        bed.reboot("node1")
        (bed.ssh_dir / "known_hosts").write_text(f"@cert-authority node* {authority}\n")
        assert output(bed, Route("node1")) == "in"


@both_transports
def test_a_locked_key_needs_the_agent(bed, transport, tmp_path):
    address = tmp_path / "agent"
    agent = bed.start(["ssh-agent", "-D", "-a", address])
    wait_for(address.exists)
    bed.run(["ssh-add", bed.ssh_dir / "id_ed25519"], env={"SSH_AUTH_SOCK": str(address)})
    lock_key(bed)
    route = Route("node1", transport)
    assert output(bed, changed(route, ssh_args=(f"-oIdentityAgent={address}",))) == "in"
    agent.terminate()
    # In a session of its own, so that nobody is asked.
    said = bed.run([sys.executable, "-c", CONNECT, transport]).stderr
    assert "login refused" in said
    assert "ssh-add" in said


CONNECT = """
import sys
from fleetprof.transports.connector import Connector
from fleetprof.spec.host import Route
routes = [Route(f"node{n}", sys.argv[1]) for n in (1, 2, 3)]
connector = Connector(routes)
print(*(connector.open(r, ["printf", "in"], timeout=20).read(20).decode() for r in routes))
connector.close()
"""


def test_a_passphrase_is_asked_for_once_and_not_shown(bed):
    lock_key(bed)
    ours, theirs = pty.openpty()
    argv = ["setsid", "--ctty", sys.executable, "-c", CONNECT, "fabric"]
    process = bed.start(argv, stdin=theirs, start_new_session=False)
    assert os.read(ours, 1000).startswith(b"Passphrase for ")
    os.write(ours, b"secret\n")
    assert process.communicate()[0] == "in in in\n"
    assert os.read(ours, 1000).strip() == b""
    os.close(ours)
    os.close(theirs)


@both_transports
def test_a_refused_login(bed, transport):
    error = refusal(bed, ssh_route("node1", transport, user="stranger"))
    assert str(error).startswith("login refused for user stranger.")
    assert error.final


@both_transports
def test_a_key_that_is_missing_or_open_to_others_is_named(bed, transport):
    (bed.ssh_dir / "id_ed25519").chmod(0o644)
    assert "bad permissions" in str(refusal(bed, Route("node1", transport)))
    (bed.ssh_dir / "id_ed25519").unlink()
    assert "/no/key not accessible" in str(
        refusal(bed, ssh_route("node1", transport, key="/no/key"))
    )


def test_fabric_reads_hashed_known_hosts(bed, without_ssh):
    known = bed.ssh_dir / "known_hosts"
    subprocess.run(["ssh-keygen", "-Hf", known], check=True, capture_output=True)
    assert "node1" not in known.read_text()
    assert output(bed, Route("node1")) == "in"


def test_fabric_records_a_hashed_name_that_ssh_reads(bed):
    (known := bed.ssh_dir / "known_hosts").unlink()
    configure(bed, "HashKnownHosts yes")
    assert output(bed, ssh_route("node1", "fabric", host_keys="accept-new")) == "in"
    assert known.read_text().startswith("|1|")
    assert bed.run(["ssh", "-oStrictHostKeyChecking=yes", "node1", "true"]).returncode == 0


@both_transports
def test_a_new_host_key_is_taken_only_when_asked(bed, transport):
    (bed.ssh_dir / "known_hosts").unlink()
    route = Route("node1", transport)
    assert str(refusal(bed, route)).startswith("unknown host key.")
    assert output(bed, changed(route, host_keys="accept-new")) == "in"
    assert bed.run(["ssh", "-oStrictHostKeyChecking=yes", "node1", "true"]).returncode == 0


@both_transports
@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_a_changed_host_key_never_passes(bed, transport, tmp_path, kind):
    known = bed.ssh_dir / "known_hosts"
    first, *rest = known.read_text().splitlines()
    known.write_text("\n".join([f"{first.split()[0]} {make_key(tmp_path / 'k', kind)}", *rest]))
    configure(bed, "StrictHostKeyChecking no")
    error = refusal(bed, ssh_route("node1", transport, host_keys="accept-new"))
    assert str(error).startswith(f"the host key has changed: it is not the one in {known}.")
    assert error.final
    assert (
        str(refusal(bed, ssh_route("node2", transport, jump="node1")))
        == f"jump host node1: {error}"
    )


@both_transports
def test_a_revoked_host_key(bed, transport):
    with (bed.ssh_dir / "known_hosts").open("a") as known:
        known.write(f"@revoked * {(bed.folder / 'host_key.pub').read_text()}")
    assert str(refusal(bed, Route("node1", transport))).startswith("the host key is revoked.")


@both_transports
def test_a_host_that_accepts_and_says_nothing(bed, transport):
    with bed.inside():
        silent = socket.create_server(("127.0.0.1", 0))
    with silent:
        port = silent.getsockname()[1]
        error = refusal(bed, ssh_route("127.0.0.1", transport, port=port), timeout=1)
    assert str(error).startswith(f"timed out: port {port} accepts connections")
    assert not error.final


@both_transports
def test_hosts_that_cannot_be_reached(bed, transport, need):
    need("root")
    route = Route("node1", transport)
    assert "port 23: connection refused" in str(refusal(bed, changed(route, port=23)))
    assert "does not resolve" in str(refusal(bed, Route("node99", transport)))
    assert "jump host" in str(refusal(bed, changed(route, port=23, jump="node2")))
    error = refusal(bed, changed(route, jump="node2:23"))
    assert str(error).startswith("jump host node2: cannot connect to port 23")
    bed.cut("node1")
    assert str(refusal(bed, route, timeout=1)).startswith("cannot connect to port 22")


@both_transports
@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("ProxyCommand sh -c 'echo no tunnel >&2'", "ProxyCommand failed: no tunnel"),
        ("ProxyJump node2\nHost node2\nProxyJump node1", "loop"),
        ("Prot 22", "Bad configuration option: prot"),
    ],
)
def test_a_wrong_configuration_is_quoted(bed, transport, line, words):
    configure(bed, "Host node1", line)
    assert words in str(refusal(bed, Route("node1", transport)))


@pytest.mark.parametrize(
    "ending",
    [
        b"kex_exchange_identification: Connection closed by remote host\r\n",
        b"banner exchange: Connection to UNKNOWN port 65535: Broken pipe\r\n",
    ],
)
def test_a_hang_up_is_the_same_before_and_after_sshs_banner(ending):
    def explained(proxy, stderr):
        return openssh.explain(SimpleNamespace(get={"proxycommand": proxy}.get), 255, stderr)

    assert str(explained("tunnel", b"no tunnel\n" + ending)) == "ProxyCommand failed: no tunnel"
    assert isinstance(explained("", ending), causes.Dropped)  # and so is tried again


@both_transports
def test_a_jump_host_that_is_no_address(bed, transport):
    assert refusal(bed, ssh_route("node1", transport, jump="node2:99999")).final
