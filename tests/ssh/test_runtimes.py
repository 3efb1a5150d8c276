"""Python, Node and the JVM: the plain profile names the remedy, and the remedy names functions."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.workers import collector, harness, notes

PYTHON = """
import sys, time

def spin_in_python(seconds):
    while time.process_time() < seconds:
        for n in range(50000):
            n * n

spin_in_python(float(sys.argv[1]))
"""
NODE = """
function spinInNode(n) { let x = 1; while (n--) x = (x * 31 + n) % 1000003; return x; }
const start = process.cpuUsage();
while (process.cpuUsage(start).user < 5e5) spinInNode(1e6);
"""
JAVA = """
public class Spin {
  static long spinInJava(long x) {
    for (int n = 0; n < 1e6; n++) x = (x * 31 + n) % 1000003;
    return x;
  }
  public static void main(String[] args) {
    long x = 1;
    for (int turn = 0; turn < 100; turn++) x = spinInJava(x);
    System.out.println(x);
  }
}
"""


@pytest.fixture
def py_spy(project, need):
    need("root", "perf")
    project.write(PYTHON, "spin.py")
    shutil.copy(
        need(str(Path(sys.executable).with_name("py-spy"))), project.bed.path("node1", "/tmp")
    )


def share(project, folded, word):
    leaves = project.leaves("node1", folded)
    return sum(count for leaf, count in leaves.items() if word in leaf) / leaves.total()


def test_python(project, py_spy):
    summary = project.run("""
        hosts: node1
        tools: {py-spy: /tmp/py-spy}
        apps:
          plain: {run: python3 spin.py 0.4, files: spin.py}
          spied: {run: sleep 0.1; python3 spin.py 1; true, files: spin.py, collect: py-spy}
          twice:
            run: python3 spin.py 0.4; python3 -c "$(sed s/spin_in/later/ spin.py)" 1.2
            files: spin.py
            collect: py-spy
          other: {run: "true", collect: py-spy}
    """)
    assert "collect `py-spy`" in notes(summary, "node1", "plain", "perf-record")
    assert share(project, "spied/py-spy.folded", "spin_in_python") > 0.7
    assert any("spin_in_python" in one["function"] for one in summary["hottest"])
    rows = project.query("select distinct stack from stacks where app = 'twice'")
    assert {"stack": "python;<module> (<string>);later_python (<string>)"} in rows
    assert notes(summary, "node1", "twice", "py-spy") == ""
    assert collector(summary, "node1", "other", "py-spy")["status"] == "empty"


def test_py_spy_records_each_window_of_a_service(project, py_spy):
    project.write("""
        hosts: node1
        tools: {py-spy: /tmp/py-spy}
        apps:
          db: {run: echo up; python3 spin.py 99, files: spin.py, ready: {log: up}, collect: py-spy}
    """)
    with harness(project) as run:
        for n in (1, 2):
            with run.window("query", n=n):
                project.bed.on("node1", "sleep 0.5")
    assert collector(run.summary, "node1", "db", "py-spy")["status"] == "ok"
    assert share(project, "db/query,n=2/py-spy.folded", "spin_in_python") > 0.7


@pytest.mark.parametrize(("runtime", "function"), [("node", "spinInNode"), ("jvm", "spinInJava")])
def test_node_and_the_jvm(project, need, runtime, function):
    need("root", "perf")
    if runtime == "node":
        app = f"run: {need('node')} {project.write(NODE, 'spin.js').name}, files: spin.js"
    else:
        subprocess.run([need("javac"), project.write(JAVA, "Spin.java")], check=True)
        app = f"run: {need('java')} -XX:-Inline -XX:-UsePerfData Spin, files: Spin.class"
    summary = project.run(f"""
        hosts: node1
        apps:
          plain: {{{app}, collect: perf-record}}
          named: {{{app}, collect: [perf-record: {{runtime: {runtime}}}]}}
    """)
    assert f"{{runtime: {runtime}}}" in notes(summary, "node1", "plain", "perf-record")
    assert "runtime" not in notes(summary, "node1", "named", "perf-record")
    assert share(project, "named/perf-record.folded", function) > 0.4
    assert not list(project.bed.path("node1", "/tmp").glob("perf-*.map"))
