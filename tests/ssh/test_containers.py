"""A real podman container, observed from its host."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests import warm
from tests.bed import Bed, wait_for
from tests.project import PROGRAMS, Project, compile_program
from tests.workers import await_watched, await_work

PODMAN = (
    "podman --root /tmp/store --runroot /run/store --tmpdir /run/libpod "
    "--network-config-dir /tmp/nets --cgroup-manager cgroupfs --events-backend none"
)
RUN = (
    "run -d --network none --pids-limit 0 --stop-timeout 0 --ulimit nofile=1024:1024 "
    "--ulimit nproc=1024:1024 -v /usr:/usr:ro -v /etc:/etc:ro"
)
NODE = """
function innerHot(x) { for (let n = 0; n < 5e6; n++) x = (x * 31 + n) % 1000003; return x; }
setInterval(() => innerHot(1), 60);
"""
PYTHON = """
import time

def inner_wait():
    sum(range(2_000_000))
    time.sleep(0.05)

while True:
    inner_wait()
"""


def make_image(folder, need):
    """Its program is stripped. Its debug file and its /tmp are behind absolute links."""
    for name in ("app/.debug", "kept/tmp"):
        (folder / name).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (folder / name).symlink_to(f"usr/{name}")
    worker = compile_program("worker", folder / "app")
    subprocess.run(["objcopy", "--only-keep-debug", worker, folder / "kept/w.debug"], check=True)
    subprocess.run(
        ["objcopy", "-S", f"--add-gnu-debuglink={folder}/kept/w.debug", worker], check=True
    )
    (folder / "app/.debug/w.debug").symlink_to("/kept/w.debug")
    (folder / "tmp").symlink_to("/kept/tmp")
    (folder / "app/inner.js").write_text(NODE)
    (folder / "app/inner.py").write_text(PYTHON)
    subprocess.run([need("javac"), "-d", folder / "app", PROGRAMS / "Foreign.java"], check=True)
    return shutil.make_archive(folder, "tar", folder)


@pytest.fixture
def project(tmp_path, need):
    """A host with cgroups of its own, so that podman leaves none on the machine."""
    need("root", "podman", "cc", "objcopy", "node", "java", "/usr/bin/python3")
    with Bed(1, cgroups=True, command=warm.command()) as bed:
        shutil.copy(make_image(tmp_path / "image", need), bed.path("node1", "/tmp"))
        bed.on("node1", "mount -t tmpfs tmpfs /var/lib")  # it has a cache there, whatever its root
        bed.on("node1", f"{PODMAN} import /tmp/image.tar inner")
        yield Project(bed, tmp_path)


def podman(project, words):
    return project.bed.on("node1", f"{PODMAN} {words}").stdout.strip()


def pid_of(project, word):
    def find():
        return [one for one in project.running("node1", word) if one.name not in ("conmon", "sh")]

    wait_for(find)
    return find()[0].pid


def scan(project, milliseconds):
    kept = project.bed.path("node1", f"/proc/{pid_of(project, '/app/worker')}/root/kept")
    (kept / "fifo").write_text(f"scan {milliseconds}\n")
    wait_for((kept / "fifo.done").exists)
    (kept / "fifo.done").unlink()


def functions(project, table="stacks"):
    return {row["function"] for row in project.query(f"select distinct function from {table}")}


def test_with_what_is_run_in_it_later_and_across_a_restart(project, need):
    bed, start = project.bed, "sh -c 'mkfifo /kept/fifo; exec /app/worker /kept/fifo'"
    container = podman(project, f"{RUN} --name first -e KEY=hunter2 inner {start}")
    podman(project, "rename first db")
    podman(project, f"exec -d db {Path(need('node')).resolve()} --perf-basic-prof /app/inner.js")
    pid_of(project, "inner.js")
    project.write("hosts: node1\napps: {db: {attach: {container: db}}}")
    project.fleetprof("run", "--hosts=cluster.yml", "--detach")
    project.fleetprof("run", "--hosts=node1", "--detach", "--out=looks")
    before = pid_of(project, "/app/worker")
    scan(project, 150)
    podman(project, "exec -d db /usr/bin/python3 /app/inner.py")
    podman(project, f"exec -d db {Path(need('java')).resolve()} -cp /app Foreign")
    for word in ("inner.py", "Foreign"):
        await_watched(bed, "node1", pid_of(project, word))
    await_work(bed, "node1", [pid_of(project, word) for word in ("inner.py", "inner.js")], 0.2)
    await_work(bed, "node1", [pid_of(project, "Foreign")], 0.6)
    processes = project.json("collect", "--out=looks")["hosts"]["node1"]["processes"]
    seen = {(one["process"], one["container"], one["function"]) for one in processes}
    assert ("worker", "db", "scan") in seen
    assert ("node", "db", "innerHot (inner.js)") in seen
    assert ("java", "db", "Foreign.foreignHot") in seen

    podman(project, "restart db")
    after = pid_of(project, "/app/worker")
    await_watched(bed, "node1", after)
    scan(project, 150)
    summary = project.json("collect")
    assert summary["status"] == "ok"
    assert any("db had 1 restart" in text for text in summary["warnings"]), summary["warnings"]
    rows = project.query("select distinct pid from stacks where function = 'scan'")
    assert {row["pid"] for row in rows} == {before, after}
    assert {"innerHot (inner.js)", "Foreign.foreignHot"} <= functions(project)
    waits = " ".join(
        row["stack"] or "" for row in project.query("select distinct stack from waits")
    )
    assert "inner_wait (inner.py)" in waits
    assert "java.lang.Thread.sleep" in waits or "Interpreter" in waits
    processes = {row["process"] for row in project.query("select distinct process from waits")}
    assert "conmon" not in processes

    apps = {"by-id": container[:5], "none": "web"}
    project.write(
        "hosts: node1\napps:\n"
        + "".join(
            f"  {app}: {{attach: {{container: '{text}'}}, collect: none}}\n"
            for app, text in apps.items()
        )
    )
    errors = project.json("check", "--hosts=cluster.yml", exit=2)["errors"]
    assert errors == ["node1: none: no container has the name or id web. These are running: db."]
