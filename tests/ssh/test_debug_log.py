"""The debug log, and who gets the blame for a bug."""

import json
import re
import sys
from pathlib import Path

import pytest

SECRETS = """
    hosts: node1
    vars: {api_token: tok-8812}
    apps:
      a: {run: "echo {{ api_token }} $LICENCE >&2; exit 1", env: {LICENCE: lic-4471}}
"""
# The real command, with one function of ours broken.
BROKEN = """
import importlib, sys
from fleetprof.cli import main

module, *owners, name = sys.argv.pop(1).split(":")
owner = importlib.import_module("fleetprof." + module)
for one in owners:
    owner = getattr(owner, one)

def broken(*args, **more):
    raise KeyError("planted tok-8812 amqp://me:pw-5520@broker")

setattr(owner, name, broken)
main()
"""


def run_broken(
    project, where, cluster="hosts: node[1-2]\nvars: {token: tok-8812}\napps: {a: sleep 1}"
):
    project.write(cluster)
    argv = [sys.executable, "-c", BROKEN, where, "run", "--hosts=cluster.yml", "--collect=none"]
    done = project.bed.run([*argv, "--json"], cwd=project.folder)
    said = done.stderr + done.stdout
    assert "Traceback" not in said
    log = Path(
        re.search(r"fleetprof has a bug: KeyError.*report it, with (\S+debug\.log)", said)[1]
    )
    text = log.read_text()
    assert re.search(r"Traceback.*in broken.*KeyError: 'planted \*\*\*", text, re.DOTALL)
    assert not re.search("tok-8812|pw-5520", said + text)
    return done, log


def test_a_run_keeps_its_log_and_verbose_prints_it(project):
    project.write(SECRETS)
    quiet = project.fleetprof("run", "--hosts=cluster.yml", "--collect=none", exit=3)
    assert "asking: survey" not in quiet.stderr
    assert "node1 session: asking: survey" in (project.latest / "debug.log").read_text()
    loud = project.fleetprof(
        "run", "--hosts=cluster.yml", "--collect=none", "--verbose", "--json", exit=3
    )
    log = (project.latest / "debug.log").read_text()
    assert json.loads(loud.stdout)["status"] == "failed"
    assert set(log.splitlines()) <= set(loud.stderr.splitlines())
    assert not re.search("tok-8812|lic-4471", log + loud.stderr)
    assert "task collect" in project.fleetprof("collect", "--verbose", exit=3).stderr
    assert (project.latest / "debug.log").read_text().startswith(log)


def test_a_bug_in_the_checks_is_not_blamed_on_the_host(project):
    done, log = run_broken(project, "run.links.checks:_check_space")
    assert done.returncode == 70
    assert not (project.folder / "runs").exists()
    log.unlink()
    log.parent.rmdir()


def test_after_a_bug_in_the_scheduler_the_hosts_are_still_stopped_and_collected(project):
    cluster = "hosts: node[1-2]\nvars: {token: tok-8812}\napps: {a: echo up; sleep 600}"
    done, log = run_broken(project, "run.schedule.scheduler:Scheduler:_on_measuring", cluster)
    assert (done.returncode, log.resolve().parent) == (70, project.latest)
    assert not project.running("node1", "sleep")
    assert project.scratch("node1") == project.scratch("node2") == []
    assert project.json("report")["hosts"]["node2"]["apps"]["a"]["status"] == "killed"


@pytest.mark.parametrize("where", ["store.load:_skew", "report.publish:write_tables"])
def test_a_bug_in_the_report_blames_neither_the_files_nor_the_disk(project, where):
    done, log = run_broken(project, where)
    assert (done.returncode, log.resolve().parent) == (70, project.latest)
    assert json.loads(done.stdout)["exit"] == 70
    assert not re.search("damaged|Make room", done.stderr)
    assert project.json("report")["status"] == "ok"
