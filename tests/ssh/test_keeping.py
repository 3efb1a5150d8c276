"""Results are safe from whatever runs next, and from a colleague under the same login."""

import json
import sys
from pathlib import Path

import pytest

from tests.ssh.test_fetching import WAIT, fetched, orphan, run


@pytest.mark.parametrize("rounds", [["."], ["repeat-1", "repeat-2"]], ids=["once", "rounds"])
def test_a_later_app_may_delete_move_and_replace_files(project, rounds):
    cluster = """
        hosts: node1
        apps:
          a:
            run: |
              rm -rf o; mkdir -p o/d; for f in d/gone moved replaced; do echo a >o/$f; done
              echo a >$FLEETPROF_STAGING/x; ln -s $FLEETPROF_STAGING/x o/linked
            teardown: echo a >o/last
            fetch: [o, o/moved]
          b:
            after: a
            run: |
              cd ../a/o; rm -r d last replaced; mv moved ../../b; echo b >linked
              mkdir replaced; echo b >replaced/x
    """
    summary = run(project, cluster, *([f"--repeat={len(rounds)}"] if rounds[1:] else []))
    assert not summary["warnings"]
    for name in rounds:
        names = ("d/gone", "moved", "replaced", "linked", "last")
        assert fetched(project.path("node1", f"a/{name}/o")) == dict.fromkeys(names, "a\n")
    assert not project.scratch("node1")


def test_tasks_that_share_a_folder_each_keep_their_own_version(project):
    project.write("", "shared/input")
    cluster = """
        hosts: node1
        apps:
          p:
            files: shared
            run: rm -f shared/*.txt; echo {{ item }} | tee shared/out.txt >shared/{{ item }}.txt
            pool: {items: [x, y], slots: 1}
            fetch: shared/*.txt
    """
    run(project, cluster)
    for task, item in enumerate("xy"):
        expected = dict.fromkeys(("out.txt", f"{item}.txt"), f"{item}\n")
        assert fetched(project.path("node1", f"p/task-{task}/shared")) == expected


@pytest.mark.parametrize("args", [[], ["--repeat=2"]], ids=["once", "rounds"])
def test_what_an_app_left_running_is_heard_to_its_end(project, args):
    cluster = """
        hosts: node1
        apps:
          a:
            run: |
              rm -f up new.txt; echo 1 >old.txt
              (trap 'echo 2 >new.txt; echo 2 >>old.txt; exit' TERM; touch up; sleep 60 & wait) &
              until [ -e up ]; do sleep 0.01; done
            fetch: '*.txt'
    """
    run(project, cluster, *args)
    folder = project.path("node1", "a/repeat-1" if args else "a")
    assert fetched(folder) == {"old.txt": "1\n2\n", "new.txt": "2\n"}


def test_a_colleagues_run_is_fetched_but_left_for_them(project, need):
    need("root")
    orphan(project, f"hosts: node1\napps: {{a: '{WAIT}; echo 1 >f'}}", "--collect=none")
    elsewhere = ["unshare", "--uts", "sh", "-c", 'hostname laptop && exec "$@"', "-"]
    argv = [Path(sys.executable).with_name("fleetprof"), "collect", "--hosts=node1", "--out=other"]
    assert "left alone" in project.bed.run([*elsewhere, *argv], cwd=project.folder).stderr
    for args in ([f"--run={project.latest.resolve().name}"], []):
        done = project.bed.run([*elsewhere, *argv, *args, "--json"], cwd=project.folder)
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["hosts"]["node1"]["clean"] is None
    assert "another user or machine" in project.fleetprof("clean", "--out=other").stdout
    assert project.json("collect")["hosts"]["node1"]["clean"] is True
    for out in ("runs", "other"):
        assert (project.folder / out / "latest/hosts/node1/a/f").read_text() == "1\n"
    assert not project.scratch("node1")
