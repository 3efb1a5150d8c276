"""Logins at sites with SSSD, PAM steps, old servers and the newest OpenSSH."""

import contextlib
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from fleetprof.spec.host import Route
from fleetprof.transports.connector import Connector
from fleetprof.transports.ssh import openssh
from fleetprof.transports.stream import LinkError
from tests.bed import TOOLS, wait_for
from tests.bed.logins import make_key
from tests.ssh.links import both_transports, configure, output, outputs, refusal, ssh_route

NEW = TOOLS / "openssh/bin"


def second_sshd(bed, need, *options, program="sshd"):
    """On node1's port 2222. Returns its log."""
    need("root")
    argv = [need(program), "-f/run/bed/sshd_config", "-p2222", "-E/tmp/log", "-oPidFile=/tmp/pid"]
    bed.on("node1", [*argv, *(f"-o{option}" for option in options)])
    log = bed.path("node1", "/tmp/log")
    wait_for(bed.path("node1", "/tmp/pid").exists)
    return log


@pytest.fixture
def hosts(bed):
    """The bed, with any second sshd stopped afterwards."""
    yield bed
    if bed.isolated and (pid := bed.path("node1", "/tmp/pid")).exists():
        bed.kill("node1", int(pid.read_text()))


def refusals(bed, routes):
    def attempt(route):
        with pytest.raises(LinkError) as caught:
            connector.open(route, ["true"], timeout=30)
        return str(caught.value)

    with (
        bed.inside(),
        contextlib.closing(Connector(routes)) as connector,
        ThreadPoolExecutor(len(routes)) as threads,
    ):
        return list(threads.map(attempt, routes))


@both_transports
@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_a_host_key_that_the_proxy_records_as_it_connects(hosts, need, transport, tmp_path, kind):
    """As sss_ssh_knownhostsproxy(1) does, which may know only one of the host's keys."""
    public = {
        "ed25519": (hosts.folder / "host_key.pub").read_text().strip(),
        "ecdsa": make_key(tmp_path / "ecdsa", "ecdsa"),
    }
    shutil.copy(tmp_path / "ecdsa", hosts.path("node1", "/tmp"))
    second_sshd(hosts, need, "HostKey=/tmp/ecdsa")
    known = tmp_path / "known_hosts"
    known.write_text("")
    proxy = f"sh -c 'echo \"[%h]:%p {public[kind]}\" >{known}; exec {need('nc')} %h %p'"
    files = ["UserKnownHostsFile /dev/null", f"GlobalKnownHostsFile {known}"]
    configure(hosts, f"ProxyCommand {proxy}", *files)
    assert output(hosts, ssh_route("node1", transport, port=2222)) == "in"


@both_transports
def test_a_control_master_behind_a_jump_host(bed, need, transport, monkeypatch):
    need("root", str(NEW / "ssh"))
    monkeypatch.setenv("PATH", str(NEW), prepend=":")
    master = ["ControlMaster auto", "ControlPath /tmp/fleetprof-%C", "ControlPersist 60"]
    configure(bed, "Host node2 node3", "ProxyJump node1", *master)
    for host in ("node2", "node3"):
        bed.run(["ssh", "-fN", host], stdout=None, stderr=None)
    (bed.ssh_dir / "id_ed25519").unlink()
    try:
        routes = [Route("node2", transport), Route("node3", transport)]
        assert outputs(bed, routes, ["uname", "-n"]) == ["node2", "node3"]
    finally:
        for host in ("node2", "node3"):
            bed.run(["ssh", "-Oexit", host])


@both_transports
@pytest.mark.parametrize("way", ["ProxyJump node1:2222", "HostName node1\nPort 2222"])
def test_a_wrong_key_does_not_get_the_controller_shut_out(hosts, need, transport, tmp_path, way):
    hosts.disk("node1", "/var")  # for the folder in which this sshd confines itself
    hosts.on("node1", "mkdir -m 755 /var/empty /var/tmp")
    log = second_sshd(hosts, need, program=str(NEW / "sshd"))
    key = (hosts.ssh_dir / "id_ed25519").rename(tmp_path / "right")
    (hosts.ssh_dir / "id_ed25519.pub").unlink()
    make_key(hosts.ssh_dir / "id_ed25519")
    configure(hosts, "Host alias*", way)
    said = refusals(hosts, [Route(f"alias{number}", transport) for number in range(6)])
    assert all("login refused for user root" in text for text in said)
    assert output(hosts, ssh_route("node1", transport, port=2222, key=str(key))) == "in"
    assert log.read_text().count("authenticating user") == 1


def pam_step(bed, need, rule):
    need("root")
    bed.disk("node1", "/etc/pam.d")
    rules = (
        f"auth required {rule}\naccount required pam_permit.so\nsession required pam_permit.so\n"
    )
    bed.path("node1", "/etc/pam.d/sshd").write_text(rules)
    pam = ("UsePAM=yes", "PermitRootLogin=yes", "KbdInteractiveAuthentication=yes")
    steps = "AuthenticationMethods=publickey,keyboard-interactive"
    return second_sshd(bed, need, *pam, steps)


@both_transports
def test_a_login_step_that_asks_nothing(hosts, need, transport):
    pam_step(hosts, need, "pam_permit.so")
    behind = [ssh_route(name, transport, jump="node1:2222") for name in ("node2", "node3")]
    assert outputs(hosts, behind, ["echo", "in"]) == ["in", "in"]
    assert output(hosts, behind[0]) == "in"
    assert output(hosts, ssh_route("node1", transport, port=2222)) == "in"


@both_transports
def test_a_question_is_never_answered(hosts, need, transport):
    log = pam_step(hosts, need, "pam_unix.so nodelay")
    error = refusal(hosts, ssh_route("node1", transport, port=2222))
    assert error.final and "asks for a password or a code" in str(error)
    assert "Authentication failure" not in log.read_text()


def test_a_server_that_takes_rsa_keys_only_with_sha1(hosts, need, tmp_path):
    second_sshd(hosts, need, "PubkeyAcceptedAlgorithms=ssh-rsa", "AuthorizedKeysFile=/tmp/keys")
    hosts.run(["ssh-keygen", "-qt", "rsa", "-b1024", "-N", "", "-f", tmp_path / "key"])
    shutil.copy(tmp_path / "key.pub", hosts.path("node1", "/tmp/keys"))
    configure(hosts, "PubkeyAcceptedAlgorithms ssh-rsa")
    assert output(hosts, ssh_route("node1", port=2222, key=str(tmp_path / "key"))) == "in"


@both_transports
def test_the_key_exchange_is_the_first_that_the_user_lists(hosts, need, transport, monkeypatch):
    order = "ecdh-sha2-nistp384,curve25519-sha256@libssh.org"
    log = second_sshd(hosts, need, f"KexAlgorithms={order}", "LogLevel=DEBUG")
    configure(hosts, f"KexAlgorithms {order}")
    if transport == "fabric":
        monkeypatch.delattr(openssh.Program, "connect")
    assert output(hosts, ssh_route("node1", transport, port=2222)) == "in"
    assert "kex: algorithm: ecdh-sha2-nistp384" in log.read_text()
