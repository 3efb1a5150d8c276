"""Node and the JVM: their functions have names with no set-up, and the apps notice nothing."""

import re
import shutil
import subprocess

import pytest

from tests import packaged
from tests.project import PROGRAMS
from tests.workers import notes

PLANTED = re.compile(r"hot (\S+)\ntotal \S+\n")


@pytest.fixture
def java(project, need):
    need("root", "perf")
    subprocess.run([need("javac"), "-d", project.folder, PROGRAMS / "Planted.java"], check=True)
    return need("java")


def stacks(project, app):
    return packaged.stacks_in(project.path("node1", f"{app}/perf-record.folded"))


def check_planted(project, app, function):
    """It printed its two lines and nothing else, and the profile agrees with them.

    That needs about 2 s of work: the sampler halves its rate on a crowded host, and in a shorter
    run chance alone then exceeds the tolerance.
    """
    truth = PLANTED.fullmatch(project.path("node1", f"{app}/stdout").read_text())
    rows = project.query(f"select stack, seconds from stacks where app = '{app}'")
    seconds = sum(row["seconds"] for row in rows if row["stack"].endswith(";" + function))
    assert seconds == pytest.approx(float(truth[1]), rel=0.15)


def left_behind(project):
    names = [path.name for path in project.bed.path("node1", "/tmp").iterdir()]
    names += [path.name for path in project.path("node1", "").rglob("isolate-*")]
    return [name for name in names if re.match(r"perf-|\.attach_pid|\.java_pid|isolate-", name)]


def test_the_jvm(project, java, python36):
    summary = project.run(f"""
        hosts: node1
        tools: {{python: {python36}}}
        apps:
          plain: {{run: {java} Planted 2, files: Planted.class}}
          asked:
            run: {java} -XX:-UsePerfData Planted 2
            files: Planted.class
            collect: [perf-record: {{runtime: jvm}}]
          perf:
            run: {java} Planted 2
            files: Planted.class
            collect: [perf-record: {{engine: perf}}]
          shut: {{run: {java} -XX:+DisableAttachMechanism Planted 0.3, files: Planted.class}}
          killed:
            run: trap 'kill -9 $!' TERM; {java} Planted 99 & wait
            files: Planted.class
            background: true
    """)
    for app in ("plain", "asked", "perf"):
        check_planted(project, app, "Planted.plantedHot")
    assert project.path("node1", "plain/stderr").read_text() == ""
    hot = {stack for stack in stacks(project, "plain") if stack.endswith("plantedHot")}
    assert hot == {"java;[incomplete];Planted.plantedHot"}
    assert "adds -XX:+PreserveFramePointer" in notes(summary, "node1", "plain", "perf-record")
    assert any(re.search("JavaMain;.*;Planted.plantedHot", s) for s in stacks(project, "asked"))
    assert PLANTED.fullmatch(project.path("node1", "shut/stdout").read_text())
    assert "DisableAttachMechanism" in notes(summary, "node1", "shut", "perf-record")
    assert any("Planted.plantedHot" in stack for stack in stacks(project, "killed"))
    assert not left_behind(project)


def test_node(project, need):
    need("root", "perf")
    node = need("node")
    shutil.copy(PROGRAMS / "planted.js", project.folder)
    project.write(f"{node} -e 0\nexec {node} planted.js 2", "start.sh")
    project.run(f"""
        hosts: node1
        apps:
          plain:
            run: sh start.sh
            files: [planted.js, start.sh]
            setup: {node} -e 0
          perf:
            run: {node} -e 0; {node} planted.js 2
            files: planted.js
            env: {{NODE_OPTIONS: --no-warnings}}
            collect: [perf-record: {{engine: perf}}]
          asked:
            run: {node} -e 0; {node} planted.js 2
            files: planted.js
            collect: [perf-record: {{runtime: node}}]
          left:
            run: (sleep 0.3; {node} planted.js 99) >/dev/null 2>&1 &
            files: planted.js
            collect: [perf-record: {{engine: perf}}]
          stopped:
            run: trap 'sleep 0.1; {node} -e 0; exit' TERM; {node} planted.js 99 & wait
            files: planted.js
            background: true
    """)
    for app in ("plain", "asked", "perf"):
        check_planted(project, app, "plantedHot (planted.js)")
        assert project.path("node1", f"{app}/stderr").read_text() == ""
    assert any("caller (planted.js);plantedHot" in stack for stack in stacks(project, "asked"))
    assert not left_behind(project)


def test_node_gets_no_flag_that_could_abort_it(project, need, python36):
    need("root", "perf")
    node = need("node")
    shutil.copy(PROGRAMS / "planted.js", project.folder)
    project.bed.on("node1", "touch /tmp/perf-99999.map")
    try:
        summary = project.run(f"""
            hosts: node1
            ssh: {{user: {project.bed.user(sudo="nopasswd")}}}
            tools: {{python: {python36}}}
            apps:
              user: {{run: echo $NODE_OPTIONS >&2; {node} planted.js 0.2, files: planted.js}}
              root: {{run: echo $NODE_OPTIONS >&2; {node} -e 0, sudo: true}}
        """)
    finally:
        project.bed.on("node1", "rm /tmp/perf-99999.map")
    assert project.text("node1", "user/stderr") == "\n"
    assert "remove /tmp/perf-99999.map" in notes(summary, "node1", "user", "perf-record")
    assert "--perf-basic-prof" in project.text("node1", "root/stderr")
