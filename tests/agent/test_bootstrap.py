"""The first lines that run on a host do not outlive a link that was cut."""

import subprocess

import pytest

from fleetprof.run.links.bootstrap import BUNDLE_SECONDS, STAGE


@pytest.mark.parametrize("sent", [b"", b"\0" + b"00001000the start of a bundle"])
def test_it_leaves_when_the_agent_never_arrives(python36, sent):
    hasty = STAGE.replace(f",{BUNDLE_SECONDS})", ",1)")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([python36, "-I", "-S", "-c", hasty], **pipes) as host:
        host.stdin.write(sent)
        assert host.wait(60) == 0
        assert host.stdout.read().startswith(b"fleetprof-agent ")
