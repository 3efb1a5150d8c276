"""An app's CPU time and memory, against what the kernel tells its own processes."""

import json
import os
import subprocess
import sys

import pytest

from fleetprof.agent.processes import procfs
from fleetprof.agent.samplers import cpu_time, system
from tests.bed import wait_for

TREE = {"kind": "sampler", "name": "system", "required": True, "sampler": "tree", "interval": 0.1}
GATE = "echo $$ >&9; read _ <&9; echo >&9; exec 9>&-\n"
# Each process reports its own clock as its last act. The pipe closes when the last has ended.
PROGRAM = """
import os, signal, threading, time
ended, alive = os.pipe()
def burn(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until: pass
def leave():
    os.write(1, b"%f\\n" % time.process_time()); os._exit(0)
def child(work):
    if not os.fork():
        work(); leave()
{}
os.close(alive); os.read(ended, 1); leave()
"""
WAYS = {
    "short-lived": "for _ in range(20): child(lambda: burn(0.02)); os.wait()",
    "double-forked": """
for _ in range(10): child(lambda: (os.setsid(), child(lambda: burn(0.04)))); os.wait()""",
    "never-waited-for": "for _ in range(40): child(lambda: burn(0.009))",
    "sigchld-ignored": """
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for _ in range(20): child(lambda: burn(0.02))""",
    "threads": """
for _ in range(10): t = threading.Thread(target=burn, args=[0.04]); t.start(); t.join()""",
}
SHARING = """
import os, time
data = b"x" * (64 << 20)
ended, alive = os.pipe()
pids = [os.getpid()]
for _ in range(7):
    pids.append(os.fork())
    if not pids[-1]:
        os.close(alive); os.read(ended, 1); os._exit(0)
lines = [line for pid in pids for line in open(f"/proc/{pid}/smaps_rollup")]
print(sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")), flush=True)
time.sleep(600)
"""


def launch(agent, folder, program, collectors, **how):
    (folder / "app.py").write_text(program)
    script = f"{GATE if collectors else ''}exec {sys.executable} -IS {folder}/app.py"
    agent.prepare("app", script, collectors, spec={"gated": bool(collectors), "sweep": True}, **how)


def lines(folder, name):
    texts = [path.read_text() for path in folder.glob(f"fleetprof-*/data/app/{name}")]
    return [json.loads(line) for text in texts for line in text.split("\n")[:-1]]


def is_near(seconds, reported):
    """A process's exit takes a little time too, after its report."""
    return sum(reported) - 0.05 <= seconds <= 1.25 * sum(reported) + 0.003 * len(reported)


@pytest.mark.parametrize("way", WAYS)
def test_cpu_time_is_right_however_processes_end(supervised, tmp_path, need, way):
    need("root")
    launch(supervised, tmp_path, PROGRAM.format(WAYS[way]), [TREE])
    assert supervised.expect("done")["status"] == "ok"
    first, *_, last = lines(tmp_path, "system.jsonl")
    assert is_near(last["cpu_seconds"] - first["cpu_seconds"], lines(tmp_path, "stdout"))


@pytest.mark.parametrize("way", ["short-lived", "double-forked", "never-waited-for"])
def test_a_task_with_no_collector_has_its_cpu_time(supervised, tmp_path, way):
    launch(supervised, tmp_path, PROGRAM.format(WAYS[way]), [], task=0)
    assert is_near(supervised.expect("done")["cpu"], lines(tmp_path, "stdout"))


def test_a_task_that_ignores_sigchld_has_no_cpu_time_rather_than_too_little(supervised, tmp_path):
    launch(supervised, tmp_path, PROGRAM.format(WAYS["sigchld-ignored"]), [], task=0)
    assert supervised.expect("done").get("cpu") is None


def test_an_attached_daemon_keeps_the_time_of_those_that_left_it(supervised, tmp_path, need):
    need("root")
    body = f"print(flush=True); os.read(0, 1)\n{WAYS['double-forked']}\n{WAYS['sigchld-ignored']}"
    body += "\nos.close(alive); os.read(ended, 1); os.close(1); os.read(0, 1)"
    argv = [sys.executable, "-IS", "-c", PROGRAM.format(body), "--password=hush"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as daemon:
        try:
            daemon.stdout.readline()
            target = {"by": "pid", "text": str(daemon.pid)}
            spec = {"kind": "attached", "attach": target, "may_end": False, "patience": None}
            supervised.prepare("app", "", [TREE], spec=spec)
            supervised.expect("started")
            daemon.stdin.write(b"x")
            reported = list(map(float, daemon.stdout.read().split()))
        finally:
            daemon.kill()
    done = supervised.expect("done")
    first, *_, last = lines(tmp_path, "system.jsonl")
    assert is_near(last["cpu_seconds"] - first["cpu_seconds"], reported)
    assert (done["status"], done["reason"]["cause"]) == ("lost", "vanished")
    assert "hush" not in str(supervised.heard)


def test_candidates_for_attach_are_named_without_their_arguments(agent):
    argv = [sys.executable, "-c", "print(flush=True); input()", "billing-db", "--password=hush"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as daemon:
        daemon.stdout.readline()
        refusal = agent.ask("locate", target={"by": "name", "text": "billing-db"})["text"]
        daemon.kill()
    assert f"{daemon.pid} (" in refusal
    assert "hush" not in refusal


def test_without_a_counter_unclaimed_time_is_kept_and_called_a_lower_bound(monkeypatch):
    def process(pid, own, children=0):
        fields = ["S", 1, *[0] * 9, own, 0, children, 0, 0, 0, 1, *[0] * 20]
        return procfs.Process(pid, f"{pid} (x) {' '.join(map(str, fields))}".encode())

    monkeypatch.setattr(cpu_time, "_own_seconds", lambda one: one.own_cpu)
    time = cpu_time.CpuTime([])
    assert time.read([process(1, 100), process(2, 200)], 0) == 3
    # The parent was read just before it reaped its child.
    assert time.read([process(1, 100), process(3, 400)], 0) == 7
    assert time.read([process(1, 100, 200), process(3, 400)], 0) == 7
    assert time.is_exact()
    assert time.read([process(1, 150, 200)], 0) == 7.5
    assert time.read([process(1, 200, 200)], 0) == 8
    assert not time.is_exact()


def test_shared_pages_count_once(supervised, tmp_path):
    launch(supervised, tmp_path, SHARING, [TREE])
    (kilobytes,) = wait_for(lambda: lines(tmp_path, "stdout"))
    seen = len(lines(tmp_path, "system.jsonl"))
    sizes = wait_for(lambda: [one["rss"] for one in lines(tmp_path, "system.jsonl")[seen + 1 :]])
    assert sizes == pytest.approx([1024 * kilobytes] * len(sizes), rel=0.2)


def test_an_nvme_disk_counts_once_whatever_its_paths(tmp_path, monkeypatch):
    rows = []
    for name, hidden, sectors in [("nvme0c0n1", 1, 3), ("nvme0c1n1", 1, 5), ("nvme0n1", 0, 8)]:
        (tmp_path / name).mkdir()
        (tmp_path / name / "hidden").write_text(f"{hidden}\n")
        rows.append(f"259 0 {name} 1 0 {sectors} 0 1 0 {2 * sectors} 0 0 7 0\n")
    (tmp_path / "diskstats").write_text("".join(rows))
    monkeypatch.setattr(system, "_BLOCK", os.fspath(tmp_path))
    monkeypatch.setattr(system, "_DISKSTATS", os.fspath(tmp_path / "diskstats"))
    assert system.storage(system.disks()) == {
        "read": 8 * 512,
        "written": 16 * 512,
        "disk_ms": {"nvme0n1": 7},
    }
