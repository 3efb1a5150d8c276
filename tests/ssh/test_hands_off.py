"""What we did not start is never signalled or paused, and its secrets are not stored."""

import gzip
import re
import shutil
import subprocess
import sys

import duckdb
import pytest

from tests.bed import wait_for
from tests.project import PROGRAMS
from tests.workers import await_work

SECRET = "hunter2-Zq81x"
PYTHON = """
import time

def foreign_hot():
    for n in range(1_500_000):
        n * n

print("ready", flush=True)
while True:
    foreign_hot()
    time.sleep(0.03)
"""
NODE = """
function foreignHot(x) { for (let n = 0; n < 5e6; n++) x = (x * 31 + n) % 1000003; return x; }
setInterval(() => foreignHot(1), 60);
console.log("ready");
"""


@pytest.fixture
def daemons(project, need):
    """Each under strace, which logs any signal or stop, and leaves no room for another tracer."""
    need("root", "perf", "strace", "java", "node")
    bed, tmp = project.bed, project.bed.path("node1", "/tmp")
    subprocess.run([need("javac"), "-d", project.folder, PROGRAMS / "Foreign.java"], check=True)
    shutil.copy(project.folder / "Foreign.class", tmp)
    (tmp / "daemon.py").write_text(PYTHON)
    (tmp / "daemon.js").write_text(NODE)
    commands = {
        "java": f"{need('java')} -Dkey={SECRET} Foreign",
        "python": f"{sys.executable} daemon.py",
        "node": f"{need('node')} --perf-basic-prof daemon.js",
    }
    for name, command in commands.items():
        traced = f"strace -f --seccomp-bpf -qq -e trace=accept,accept4 -o {name}.signals {command}"
        environment = f"PLAIN={SECRET} OMP_PLACES={SECRET} LANG={SECRET}"
        bed.on("node1", f"cd /tmp; {environment} setsid {traced} --key={SECRET} >{name}.out 2>&1 &")
    wait_for(lambda: all("ready" in (tmp / f"{name}.out").read_text() for name in commands), 60)
    yield commands
    for process in project.running("node1", SECRET):
        bed.kill("node1", process.pid, 9)


def contents(folder):
    for path in filter(lambda one: one.is_file(), folder.rglob("*")):
        data = path.read_bytes()
        if path.suffix == ".parquet":
            data = repr(duckdb.read_parquet(str(path)).fetchall()).encode()
        yield path.name, gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data


def test_a_look_and_an_attach(project, daemons):
    pids = [one.pid for one in project.running("node1", SECRET) if one.name != "strace"]
    hot = {"Foreign.foreignHot", "foreignHot (daemon.js)"}
    attach = "--attach=java", "--attach=daemon.py", "--attach=daemon.js"
    for flags, wanted in (((), hot), (attach, {*hot, "foreign_hot (daemon.py)"})):
        project.fleetprof("run", "--hosts=node1", "--detach", *flags)
        if flags:
            wait_for(lambda: project.running("node1", "--nonblocking"), 60)
        await_work(project.bed, "node1", pids, 0.3)
        done = project.fleetprof("collect", "--verbose")
        functions = {row["function"] for row in project.query("select function from stacks")}
        assert wanted <= functions
        assert SECRET not in done.stdout + done.stderr
        assert [name for name, data in contents(project.latest) if SECRET.encode() in data] == []
    tmp = project.bed.path("node1", "/tmp")
    for name in daemons:
        # A JVM sends itself these, to learn what the CPU can do.
        lines = (tmp / f"{name}.signals").read_text().splitlines()
        assert [line for line in lines if not re.search("SIGSEGV|SIGILL", line)] == []
        assert (tmp / f"{name}.out").read_text() == "ready\n"
    assert not [*tmp.glob(".java_pid*"), *tmp.glob(".attach_pid*")]
