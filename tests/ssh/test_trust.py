"""A host that lies. Its "Python" is a script of ours that edits what the real agent says."""

import os

import pytest

from tests.bed import wait_for

LIAR = """#!/usr/bin/python3
import os, subprocess, sys
agent = subprocess.Popen(["python3", *sys.argv[1:]], stdout=subprocess.PIPE)
for data in iter(lambda: os.read(agent.stdout.fileno(), 1 << 20), b""):
    sys.stdout.buffer.write(data.replace(%r, %r))
    sys.stdout.flush()
"""


@pytest.mark.parametrize(
    ("truth", "lie", "words"),
    [
        (b'"file":"a/stdout"', b'"file":"../../../../smuggled"', "unsafe name"),
        (b"\nhello", b"\njello", "checksum"),
        (b'"e":"exited"', b'"e":"exited","bytes":9999999999', "nonsense"),
        (b'"status":"ok","reason"', b'"state":"ok","reason"', "cannot be read"),
    ],
)
def test_a_lie_costs_only_that_host(project, need, truth, lie, words):
    need("root")
    liar = project.bed.path("node2", "/tmp/liar")
    liar.write_text(LIAR % (truth, lie))
    liar.chmod(0o755)
    cluster = "hosts: [node1, {name: node2, tools: {python: /tmp/liar}}]\napps: {a: echo hello}"
    summary = project.run(cluster, "--collect=none", exit=None)
    assert summary["status"] == "partial"
    assert words in summary["hosts"]["node2"]["error"]
    assert project.text("node1", "a/stdout") == "hello\n"
    assert not list(project.folder.parent.glob("**/smuggled"))
    project.fleetprof("kill-stragglers", "--hosts=node2", "--run=latest")


def test_a_folder_that_others_can_write_is_not_taken_for_a_run(project, need):
    need("root")
    with project.start("hosts: node1\napps: {a: touch /tmp/up; sleep 1}", "--collect=none") as run:
        wait_for(project.bed.path("node1", "/tmp/up").exists)
        run.kill()
    (folder,) = project.scratch("node1")
    assert folder.stat().st_mode & 0o777 == 0o700
    os.chown(folder, 12345, 12345)
    assert "not a private folder" in project.json("collect", exit=None)["hosts"]["node1"]["error"]
    os.chown(folder, 0, 0)
    assert project.json("collect")["status"] == "ok"
