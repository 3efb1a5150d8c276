"""py-spy where it is easily misled: on a crowded core, across an exec, and when it is kept out."""

import pytest

from tests.ssh.test_runtimes import py_spy  # noqa: F401
from tests.workers import collector, install, notes

pytestmark = pytest.mark.usefixtures("py_spy")
HOSTS = "hosts: node1\ntools: {py-spy: /tmp/py-spy}\n"
AGAIN = """
import os, sys, time

def spin(seconds):
    while time.process_time() < seconds:
        sum(range(50000))

def before(): spin(0.4)
def after(): spin(1.2)
def late(): spin(0.8)
def waiting():
    while not os.path.exists("done"):
        time.sleep(0.05)

globals()[sys.argv[1]]()
if sys.argv[2:]:
    os.execv(sys.executable, [sys.executable, sys.argv[0], *sys.argv[2:]])
"""


def seconds(project, app, function):
    where = f"app = '{app}' and stack like '%;{function} (%'"
    return project.query(f"select sum(seconds) s from stacks where {where}")[0]["s"] or 0


def test_waiting_for_a_core_is_no_cpu_time(project):
    run = "for n in 1 2 3 4; do python3 spin.py 0.5 & done; wait"
    project.run(f"{HOSTS}apps: {{a: {{run: '{run}', files: spin.py, cpus: 0, collect: py-spy}}}}")
    assert 1 < seconds(project, "a", "spin_in_python") < 2.2


def test_a_program_that_a_process_becomes_is_followed(project):
    project.write(AGAIN, "again.py")
    project.run(f"""{HOSTS}apps:
        again: {{run: python3 again.py before after, files: again.py, collect: py-spy}}
        shell:
          run: python3 again.py waiting & (sleep 1; exec python3 again.py late); touch done; wait
          files: again.py
          collect: py-spy
    """)
    assert 0.3 < seconds(project, "again", "after") < 1.3
    assert 0.3 < seconds(project, "shell", "late") < 0.9


def test_it_samples_beside_strace(project, need):
    need("strace")
    app = "run: python3 spin.py 1, files: spin.py, strace: true, collect: py-spy"
    project.run(f"{HOSTS}apps: {{a: {{{app}}}}}")
    assert seconds(project, "a", "spin_in_python") > 0.3


def test_being_kept_out_is_named(project):
    as_nobody = '#!/bin/sh\nexec setpriv --reuid 65534 /tmp/py-spy "$@"\n'
    install(project, "node1", "/tmp/kept-out", as_nobody)
    app = "run: python3 spin.py 1.5, files: spin.py, collect: py-spy"
    summary = project.run(f"{HOSTS.replace('/py-spy', '/kept-out')}apps: {{a: {{{app}}}}}", exit=4)
    assert collector(summary, "node1", "a", "py-spy")["status"] == "failed"
    assert "may not read other processes" in notes(summary, "node1", "a", "py-spy")
