"""Which processes `--attach NAME` takes for that program."""

import os
import shutil
import subprocess
import sys

import pytest

from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.groups import runs
from fleetprof.spec.attaching import app_names
from fleetprof.spec.problems import Mistake

WAIT = "import sys; print(flush=True); sys.stdin.read()"


@pytest.mark.parametrize(
    ("argv", "is_called", "is_not"),
    [
        (["php-fpm: pool www", "-c", WAIT], ["php-fpm"], ["php", "www"]),
        (["/opt/a-very-long-server", "-c", WAIT], ["a-very-long-server"], ["/a-very-long-server"]),
        (["python3", "-u", "app.py", "nginx"], ["app.py", "python3"], ["nginx"]),
        (["python3", "-m", "app"], ["app"], ["-m"]),
        (["python3", "-c", WAIT], [os.path.realpath(sys.executable)], [WAIT]),
        (["vim", "app.py"], ["vim"], ["app.py"]),
    ],
)
def test_by_title_binary_or_script(tmp_path, argv, is_called, is_not):
    (tmp_path / "app.py").write_text(WAIT)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    env = {"PYTHONHOME": sys.base_prefix}
    with subprocess.Popen(argv, executable=sys.executable, cwd=tmp_path, env=env, **pipes) as child:
        child.stdout.readline()
        process = procfs.look_up(child.pid)
        assert [name for name in is_called + is_not if runs(process, name)] == is_called


@pytest.mark.parametrize(("title", "matches_both"), [("a-very-long-server", False), ("idle", True)])
def test_a_name_that_the_kernel_has_cut_short(tmp_path, title, matches_both):
    (tmp_path / "a-very-long-server").symlink_to(shutil.which("dash") or "/bin/sh")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    argv = [title, "-c", "echo; read -r _"]
    with subprocess.Popen(argv, executable=tmp_path / "a-very-long-server", **pipes) as child:
        child.stdout.readline()
        process = procfs.look_up(child.pid)
        assert runs(process, "a-very-long-server")
        assert runs(process, "a-very-long-service") == matches_both


def test_each_gets_an_app_whose_name_suits_a_folder():
    flagged = [
        "main",
        "/usr/sbin/nginx",
        "nginx",
        "nginx",
        "kworker/0:1",
        "..",
        "{{ x }}",
        "é" * 99,
    ]
    names = ["main-2", "nginx", "nginx-2", "kworker-0-1", "attached", "x", "é" * 48]
    assert list(app_names(flagged, ["main"])) == names
    with pytest.raises(Mistake, match="--attach nginx"):
        app_names([" "], [])
