"""What a launch script adds to a command, on real hosts: status, buffering and launcher."""

import json
import subprocess

import pytest

from tests.bed import TOOLS

BUFFERED = r"""
#include <stdio.h>
#include <unistd.h>
int main(void) { puts("up"); pause(); }
"""


def apps_of(summary):
    return summary["hosts"]["node1"]["apps"]


@pytest.fixture
def no_bash(bed, need):
    """The `ssh` of a cluster file, for a node1 that has only sh."""
    bash = need("root", "dash", "bash")
    user = bed.user(shell="dash")
    bed.on("node1", ["mount", "--bind", "/dev/null", bash])
    yield f"ssh: {{user: {user}}}\n"
    bed.on("node1", ["umount", bash])


@pytest.mark.parametrize("has_bash", [True, False])
def test_a_hidden_failure_fails_the_app(project, request, has_bash):
    login = "" if has_bash else request.getfixturevalue("no_bash")
    run = "sh -c 'exit 9' | tee log\necho on"
    cluster = f"{login}hosts: node1\napps: {{a: {json.dumps(run)}}}"
    assert apps_of(project.run(cluster, "--collect=none", exit=3))["a"]["exit"] == 9


def test_setup_and_teardown_hide_no_failure_and_a_closed_pipe_is_none(project):
    cluster = """
        hosts: node1
        vars: {v: "a;  b"}
        apps:
          a:
            setup: sh -c 'exit {{ code }}' | cat
            run: yes {{ v }} | head -1 && echo on
            teardown: |
              sh -c 'exit 4' | cat
              echo torn
    """
    summary = project.run(cluster, "--collect=none", "--var=code=0", exit=None)
    assert (apps_of(summary)["a"]["exit"], project.text("node1", "a/stdout")) == (0, "a;  b\non\n")
    assert project.text("node1", "a/teardown.log") == "torn\n"
    assert "teardown exited 4" in json.dumps(summary)
    summary = project.run(cluster, "--collect=none", "--var=code=7", exit=3)
    assert apps_of(summary)["a"]["reason"].startswith("setup exited 7")


def test_limits_have_the_same_units_without_bash(project, no_bash):
    app = "{run: grep 'file size' /proc/self/limits, sched: idle, ulimit: {%s}}"
    cluster = f"{no_bash}hosts: node1\napps: {{a: {app}}}"
    project.run(cluster % "fsize: 100", "--collect=none")
    assert project.text("node1", "a/stdout").split()[3] == "102400"
    summary = project.run(cluster % "sigpending: 100", "--collect=none", exit=2)
    assert "cannot set ulimit.sigpending. Install bash" in summary["errors"][0]


def test_what_we_stop_has_lost_no_line(project, need):
    build = [need("stdbuf", "cc"), "-x", "c", "-", "-o"]
    for name, flags in {"plain": [], "checked": ["-fsanitize=address"]}.items():
        subprocess.run([*build, project.folder / name, *flags], input=BUFFERED.encode(), check=True)
    cluster = """
        hosts: node1
        apps:
          plain: {run: ./plain, files: plain, ready: {log: ^up}}
          checked: {run: ./checked, files: checked, ready: {log: ^up}}
          python:
            run: [python3, -c, "import time; print('up'); open('/tmp/up', 'w'); time.sleep(600)"]
          ender: {run: "until [ -e /tmp/up ]; do sleep 0.05; done", after: [plain, checked]}
        until: first-exit
    """
    project.run(cluster, "--collect=none")
    for app in ("plain", "checked", "python"):
        assert project.text("node1", f"{app}/stdout") == "up\n"


@pytest.mark.parametrize(
    ("more", "flags", "is_by_line"),
    [("", [], False), ("", ["--duration=1h"], True), ("timeout: 1h", [], True)],
)
def test_only_what_we_may_stop_is_buffered_by_line(project, more, flags, is_by_line):
    project.write(f"hosts: node1\n{more}\napps: {{a: ./work}}")
    scripts = project.json("run", "--hosts=cluster.yml", "--dry", "--collect=none", *flags)
    assert ("_STDBUF_O=L" in scripts[0]["text"]) == is_by_line


def test_a_pattern_does_not_slow_filters_down(project):
    by_line = ["./work", "cd /tmp && ./work 2>&1 || true", "./work {{ host.name | upper }}"]
    as_alone = ["./work | sort", "sed s/a/b/ in >out; ./work", "./bench.sh", ["bash", "bench"]]
    apps = {
        f"a{number}": {"run": run, "metrics": {"rate": r"rate (\d+)"}}
        for number, run in enumerate(by_line + as_alone)
    }
    project.write(json.dumps({"hosts": "node1", "apps": apps}))
    scripts = project.json("run", "--hosts=cluster.yml", "--dry", "--collect=none")
    assert ["_STDBUF_O=L" in one["text"] for one in scripts] == [True] * 3 + [False] * 4


def test_a_job_of_mpich(project, need):
    mpirun = need("root", "cc", str(TOOLS / "mpich/bin/mpirun"))
    home, source = TOOLS / "mpich", TOOLS.parent / "tests/programs/ranks.c"
    libraries = [f"-I{home}/include", f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-lmpi"]
    subprocess.run(["cc", source, "-o", project.folder / "ranks", *libraries], check=True)
    cluster = f"""
        hosts: node[1-2]
        tools: {{mpirun: {mpirun}}}
        apps: {{job: {{run: ./ranks, files: ranks, mpi: {{ranks_per_host: 2}}}}}}
    """
    project.run(cluster, "--collect=none")
    for rank in range(4):
        printed = project.text(f"node{rank // 2 + 1}", f"job/rank-{rank}/stdout")
        assert printed == f"rank {rank} of 4, sum 6\n"


def test_prrte_takes_its_other_spellings(project, need):
    prte = need("root", str(TOOLS / "prrte/bin/prte"))
    cluster = f"""
        hosts: node1
        tools: {{prte: {prte}}}
        apps:
          job:
            run: echo ran
            mpi: {{launcher: prrte, args: --bindto none --mapby slot:OVERSUBSCRIBE}}
    """
    project.run(cluster, "--collect=none")
    assert project.text("node1", "job/rank-0/stdout") == "ran\n"
