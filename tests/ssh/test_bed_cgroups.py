"""A bed whose hosts are machines of their own."""

import subprocess
import sys
from pathlib import Path

from tests.bed import wait_for
from tests.bed.machine import CHECKOUT
from tests.bed.warden import group_of

_MAKER = """
import sys
from tests.bed import Bed, wait_for
from tests.bed.warden import LOGINS, group_of

with Bed(2, cgroups=True) as bed:
    def ticks(host):
        user, _, system = map(int, bed.on(host, "head -1 /proc/stat").stdout.split()[1:4])
        return user + system

    before = ticks("node2")
    bed.hosts["node1"].start("sha256sum /dev/zero")
    wait_for(lambda: ticks("node1") > before + 25)
    bed.hosts["node1"].freeze("sha256sum", after=0, seconds=600, whole_host=True)
    state = (group_of(bed.folder) / "node1" / LOGINS).file("freezer.state")
    wait_for(lambda: state.read_text() == "FROZEN\\n")
    print(bed.folder, ticks("node2") - before, flush=True)
    sys.stdin.read()
"""


def test_hosts_count_only_their_own_time_and_a_crash_leaves_nothing_frozen(need):
    need("root")
    group_of(Path("any"))  # skips where there is no cgroup v1
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", _MAKER], cwd=CHECKOUT, text=True, **pipes
    ) as maker:
        folder, idle_ticks = maker.stdout.readline().split()
        groups = group_of(Path(folder)).folders.values()
        assert all(map(Path.exists, groups))
        maker.kill()
    assert int(idle_ticks) < 10
    wait_for(lambda: not any(map(Path.exists, groups)))  # one that holds a process cannot go
