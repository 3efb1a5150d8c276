"""What every transport promises of a command's byte streams."""

import hashlib
import os
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from fleetprof.spec.host import Route
from fleetprof.transports.stream import LinkError
from tests.ssh.links import both_transports, drain, opened, output, ssh_route

all_transports = pytest.mark.parametrize("transport", ["fabric", "openssh", "local"])
AWKWARD = ["a b", "", "it's", '"', "\\", "\\\\'", "$HOME", "`id`", "!1", "*", "é\udcff", "~", "%s"]


@all_transports
def test_megabytes_go_both_ways_at_once(bed, transport):
    data = os.urandom(8 << 20)
    with (
        opened(bed, Route("node1", transport), ["head", "-c", str(len(data))]) as stream,
        ThreadPoolExecutor(1) as writer,
    ):
        writing = writer.submit(stream.write, data)
        assert hashlib.sha256(drain(stream)).digest() == hashlib.sha256(data).digest()
        writing.result()


@all_transports
def test_a_flood_on_standard_error_blocks_nothing(bed, transport):
    argv = ["sh", "-c", "head -c 20000000 /dev/zero >&2; echo done"]
    assert output(bed, Route("node1", transport), argv) == "done"


@all_transports
def test_the_end_is_explained_without_escape_codes(bed, transport):
    argv = ["sh", "-c", r"printf 'no \033[31mluck' >&2; exit 7"]
    with opened(bed, Route("node1", transport), argv) as stream:
        assert drain(stream) == b""
        said = str(stream.failure())
    assert said == r"the command on the host exited with status 7: no \x1b[31mluck"


@all_transports
def test_a_quiet_read_times_out_and_closing_wakes_a_reader(bed, transport):
    with opened(bed, Route("node1", transport), ["cat"]) as stream, ThreadPoolExecutor(1) as other:
        with pytest.raises(TimeoutError):
            stream.read(0.05)
        reading = other.submit(stream.read, 600)
        stream.close()
        assert reading.result(30) == b""
        with pytest.raises(LinkError, match="was closed"):
            stream.write(b"late")


@both_transports
def test_a_dropped_connection_is_lost_but_not_for_good(bed, transport):
    with opened(bed, Route("node1", transport), ["cat"]) as stream:
        bed.drop("node1")
        assert drain(stream) == b""
        assert str(stream.failure()).startswith("the connection was lost")
        assert not stream.failure().final


@both_transports
def test_a_slow_link_works(bed, transport):
    bed.delay("node1", 0.05)
    assert output(bed, Route("node1", transport)) == "in"


@both_transports
@pytest.mark.parametrize("shell", ["bash", "dash", "busybox", "tcsh", "fish", "zsh"])
def test_arguments_pass_any_login_shell_byte_for_byte(bed, transport, shell):
    files = (".bashrc", ".cshrc", ".zshenv", ".config/fish/config.fish")
    user = bed.user(shell, rc=dict.fromkeys(files, "printf welcome; echo noise > /dev/stderr"))
    said = output(bed, ssh_route("node2", transport, user=user), ["printf", "|%s", *AWKWARD])
    assert said.removeprefix("welcome") == "|" + "|".join(AWKWARD)


@both_transports
def test_an_account_without_a_shell_says_so(bed, transport):
    route = ssh_route("node2", transport, user=bed.user("nologin"))
    try:
        said = output(bed, route)
    except LinkError as error:
        said = str(error)
    assert "account is currently not available" in said


@all_transports
def test_descriptors_above_1023_work(bed, transport):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    held = [os.open(os.devnull, os.O_RDONLY) for _ in range(1024)]
    try:
        proxied = ssh_route("node1", transport, ssh_args=("-oProxyCommand=ssh -W %h:%p node2",))
        assert output(bed, proxied) == "in"
    finally:
        for descriptor in held:
            os.close(descriptor)
