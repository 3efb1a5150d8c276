"""All that an app wrote comes home, or is named; and the host's copy goes only after that."""

import json
import os
import shutil
import subprocess

import pytest

from tests.bed import CONTROLLER, wait_for

OURS = {"launch.sh", "stdout", "stderr", "setup.sh", "setup.log", "teardown.sh", "teardown.log"}


def fetched(folder):
    found = (path for path in folder.rglob("*") if not path.is_dir() and path.name not in OURS)
    return {str(path.relative_to(folder)): path.read_text() for path in found}


def run(project, cluster, *args, **how):
    return project.run(cluster, "--collect=none", *args, **how)


def test_what_the_command_wrote_comes_home_and_nothing_else(project):
    for name in ("input", "edited", "conf.j2"):
        project.write("old\n", name)
    cluster = """
        hosts: node1
        apps:
          a:
            files: [input, edited]
            render: {conf: conf.j2}
            setup: mkdir d; echo 1 >d/kept; echo 1 >d/redone
            run: |
              echo 2 >d/redone; echo new >edited; echo 42 >results.csv; echo mine >stdout
              echo x >.part; echo y >.fleetprof-part
              (trap 'echo late >late; exit' TERM; touch /tmp/up; sleep 60 & wait) >/dev/null 2>&1 &
              until [ -e /tmp/up ]; do sleep 0.01; done; rm /tmp/up
          b: {run: echo 1 >x, fetch: none}
          c: {run: echo 1 >x; echo 2 >y, fetch: [y, nothing*]}
    """
    summary = run(project, cluster)
    assert fetched(project.path("node1", "a")) == {
        "d/redone": "2\n",
        "edited": "new\n",
        "results.csv": "42\n",
        "late": "late\n",
        ".part": "x\n",
        ".fleetprof-part": "y\n",
    }
    assert project.text("node1", "a/fetched/stdout") == "mine\n"
    assert fetched(project.path("node1", "b")) == {}
    assert fetched(project.path("node1", "c")) == {"y": "2\n"}
    assert "node1: c: fetch brought nothing for nothing*" in summary["warnings"]
    assert summary["hosts"]["node1"]["clean"] is True
    assert not project.scratch("node1")


def test_each_round_and_task_keeps_its_own_files(project):
    project.write("", "shared/input")
    cluster = """
        hosts: node1
        apps:
          a: echo {{ v }} >out; [ -e once ] || echo {{ v }} >once
          b: {run: 'echo {{ v }} >out; [ -e once ] || echo {{ v }} >once', fetch: o*}
          p:
            files: shared
            run: echo {{ v }}{{ item }} | tee out >shared/{{ item }}
            pool: {items: [x, y]}
    """
    run(project, cluster, "--sweep=v=1,2")
    first, second = (
        one["id"] for one in json.loads((project.latest / "manifest.json").read_text())["rounds"]
    )
    for app in "ab":
        expected = {f"{first}/out": "1\n", f"{first}/once": "1\n", f"{second}/out": "2\n"}
        assert fetched(project.path("node1", app)) == expected
    for v, name in enumerate((first, second), 1):
        assert fetched(project.path("node1", f"p/{name}")) == {
            "task-0/out": f"{v}x\n",
            "task-1/out": f"{v}y\n",
            "shared/x": f"{v}x\n",
            "shared/y": f"{v}y\n",
        }


def test_what_ranks_wrote_comes_home_from_each_host(project, need):
    need("root", "mpirun")
    cluster = """
        hosts: node[1-2]
        apps:
          m: {run: 'echo $FLEETPROF_RANK >out.$FLEETPROF_RANK', mpi: {args: [--oversubscribe]}}
    """
    run(project, cluster)
    assert fetched(project.path("node1", "m")) == {"out.0": "0\n"}
    assert fetched(project.path("node2", "m")) == {"out.1": "1\n"}


def test_beyond_100_mib_the_rest_is_named_and_waits_for_a_higher_limit(project):
    summary = run(project, "hosts: node1\napps: {a: truncate -s 101M big; echo 1 >small}")
    (warning,) = summary["warnings"]
    assert "not fetched: a/big (101 MiB)" in warning
    assert "`collect --max-bytes 102MiB`" in warning
    assert summary["hosts"]["node1"]["clean"] is None
    assert set(os.listdir(project.path("node1", "a"))) - OURS == {"small"}
    assert project.scratch("node1")
    assert not project.json("collect", "--max-bytes=102MiB")["warnings"]
    assert project.path("node1", "a/big").stat().st_size == 101 << 20
    assert not project.scratch("node1")
    assert not project.path("node1", "_host/left-behind.tsv").exists()


def test_a_file_over_max_bytes_keeps_no_other_on_the_host(project):
    cluster = """
        hosts: node1
        max_bytes: 1MiB
        apps: {a: {run: 'echo precious; truncate -s 100M out; echo 1 >z', fetch: [out, z]}}
    """
    assert "a/out (100 MiB)" in run(project, cluster, exit=4)["hosts"]["node1"]["error"]
    assert project.text("node1", "a/stdout") + project.text("node1", "a/z") == "precious\n1\n"
    assert project.text("node1", "_host/left-behind.tsv") == f"too-large\t{100 << 20}\ta/out\n"
    assert "is not a size" in project.fleetprof("collect", "--max-bytes=lots", exit=1).stderr
    project.fleetprof("clean")
    assert not project.scratch("node1")
    assert "has since been removed" in project.json("collect", exit=4)["hosts"]["node1"]["error"]


ODD = """
        rm -rf out real
        mkdir -p out/empty real; echo 1 >real/x; mkfifo out/pipe
        ln -s ../real out/dirlink; ln -s nowhere out/dangling; ln -s /etc out/away
        p=out/$(printf 'e/%.0s' $(seq 62)); mkdir -p $p; echo 1 >${p}deep
        umask 077; mkdir out/private; echo k >out/private/id
"""


@pytest.mark.parametrize("fetch", ["", "fetch: out"], ids=["default", "pattern"])
def test_links_modes_and_odd_files(project, fetch):
    summary = run(project, f"hosts: node1\napps:\n  a:\n    {fetch}\n    run: |{ODD}", "--repeat=2")
    out = project.path("node1", "a/repeat-1/out")
    assert (out / "dirlink/x").read_text() == (out / ("e/" * 62) / "deep").read_text() == "1\n"
    assert os.readlink(out / "dangling") == "nowhere"
    assert (out / "empty").is_dir()
    assert [(out / name).stat().st_mode & 0o777 for name in ("private", "private/id")] == [
        0o700,
        0o600,
    ]
    said = " ".join(summary["warnings"])
    assert "out/away -> /etc" in said
    assert "out/pipe" in said
    assert not os.path.lexists(out / "away")
    sums = ["sha256sum", "--quiet", "-c", "_host/checksums.txt"]
    subprocess.run(sums, cwd=project.path("node1", ""), check=True)


def test_what_cannot_be_read_is_named_and_stays_until_it_can(project):
    cluster = f"""
        hosts: {project.bed.user()}@node1
        apps: {{a: {{run: 'mkdir -p out/shut; echo 1 >out/shut/f; chmod 0 out/shut', fetch: out}}}}
    """
    assert "a/out/shut" in run(project, cluster, exit=4)["hosts"]["node1"]["error"]
    (project.scratch("node1")[0] / "work/a/out/shut").chmod(0o500)
    assert project.json("collect")["status"] == "ok"
    assert project.text("node1", "a/out/shut/f") == "1\n"
    assert not project.scratch("node1")


def test_a_tree_of_any_depth_is_removed_unless_a_file_is_down_there(project):
    dig = "python3 -c \"import os; [(os.mkdir('d'), os.chdir('d')) for _ in range(3000)]; %s\""
    apps = {
        "a": {"hosts": "node1", "run": dig % "pass"},
        "b": {"hosts": "node2", "run": dig % "open('f', 'w')"},
    }
    said = run(project, json.dumps({"hosts": "node[1-2]", "apps": apps}))["warnings"]
    assert ["empty folders" in said[0], "It stays in" in said[1]] == [True, True]
    assert not project.scratch("node1")
    assert project.scratch("node2")
    project.fleetprof("clean")
    assert not project.scratch("node2")


def test_roots_files_are_fetched_and_removed_with_sudo(project):
    cluster = f"""
        hosts: {project.bed.user(sudo="nopasswd")}@node1
        apps: {{a: "sudo sh -c 'umask 077; mkdir d; echo 1 >d/f'", b: sudo mkdir -p d/e}}
    """
    assert run(project, cluster)["hosts"]["node1"]["clean"] is True
    assert project.text("node1", "a/d/f") == "1\n"
    assert not project.scratch("node1")


def test_a_folder_that_cannot_be_removed_is_not_clean(project):
    app = "touch /tmp/up; until [ -e d/f ]; do sleep 0.02; done"
    cluster = f"hosts: {project.bed.user()}@node1\napps: {{a: '{app}'}}"
    with project.start(cluster, "--collect=none") as controller:
        wait_for(project.bed.path("node1", "/tmp/up").exists)
        project.bed.on("node1", "cd /var/tmp/fleetprof-*/work/a && mkdir d && touch d/f")
        controller.communicate()
    host = json.loads((project.latest / "summary.json").read_text())["hosts"]["node1"]
    assert (controller.returncode, host["clean"]) == (5, False)
    assert "sudo rm -rf /var/tmp/fleetprof-" in host["error"]
    assert "sudo rm -rf /var/tmp/fleetprof-" in project.fleetprof("clean", exit=5).stdout
    project.bed.on("node1", "rm -r /var/tmp/fleetprof-*/work/a/d")
    assert project.json("collect")["hosts"]["node1"]["clean"] is True
    assert project.text("node1", "a/d/f") == ""
    assert "a/stdout" in project.text("node1", "_host/checksums.txt")
    assert not project.scratch("node1")


def orphan(project, cluster, *args):
    """Kill the controller of a run once its app has made /tmp/up. The app waits for /tmp/go."""
    with project.start(cluster, *args) as controller:
        wait_for(project.bed.path("node1", "/tmp/up").exists)
        controller.kill()
    project.bed.path("node1", "/tmp/go").touch()


WAIT = "touch /tmp/up; until [ -e /tmp/go ]; do sleep 0.02; done"


def test_a_run_with_no_local_record_is_collected_from_its_hosts(project, need):
    need("root")
    cluster = f"""
        hosts: node[1-2]
        vars: {{password: HUSH1234}}
        apps:
          a:
            run: |
              echo {{{{ n }}}} ops {{{{ password }}}} | tee out
              if [ {{{{ n }}}}$FLEETPROF_HOST = 2node1 ]; then {WAIT}; fi
            metrics: {{ops: {{pattern: '(\\d+) ops'}}}}
    """
    orphan(project, cluster, "--collect=system", "--sweep=n=1,2", "--tag=mine")
    shutil.rmtree(project.folder / "runs")
    half = project.json("collect", "--hosts=node1", exit=4)
    assert "collect --hosts" in half["hosts"]["node2"]["error"]
    summary = project.json("collect", "--hosts=node[1-2]")
    assert (summary["status"], summary["tag"]) == ("ok", "mine")
    rows = project.query("select host, value from scalars where metric = 'ops' order by 1, 2")
    assert [row["value"] for row in rows] == [1, 2, 1, 2]
    folder = project.latest
    assert len(list(folder.glob("hosts/*/a/*/out"))) == 4
    assert "HUSH" not in project.fleetprof("logs").stdout
    assert (folder / "report.html").exists()
    assert not project.scratch("node1") + project.scratch("node2")


def test_a_run_that_a_copy_has_collected_is_only_said_to_be_gone(project, need):
    need("root")
    orphan(project, f"hosts: node1\napps: {{a: '{WAIT}'}}", "--collect=system")
    subprocess.run(["cp", "-a", "runs", "copy"], cwd=project.folder, check=True)
    project.fleetprof("collect", "--out=copy")
    said = project.fleetprof("collect", exit=4).stdout
    assert "is gone from this host" in said
    assert "still on the host" not in said


def test_a_run_whose_folder_was_moved_stays_on_the_host(project, need):
    need("root")
    with project.start(f"hosts: node1\napps: {{a: '{WAIT}; echo 1 >f'}}", "--collect=none") as one:
        wait_for(project.bed.path("node1", "/tmp/up").exists)
        (project.folder / "runs").rename(project.folder / "moved")
        project.bed.path("node1", "/tmp/go").touch()
        said = one.communicate()[1]
    assert "moved or deleted" in said
    assert "Make room" not in said
    project.fleetprof("collect", "--out=moved")
    assert (project.folder / "moved/latest/hosts/node1/a/f").read_text() == "1\n"


def test_a_full_disk_during_collect_loses_nothing(project):
    project.bed.disk(CONTROLLER, "/var/tmp/d", size="8m")
    disk = project.bed.path(CONTROLLER, "/var/tmp/d")
    (disk / "ballast").write_bytes(bytes(6 << 20))
    cluster = "hosts: node1\napps: {a: head -c 3M /dev/zero >big}"
    project.write(cluster)
    argv = ["--hosts=cluster.yml", "--out=/var/tmp/d/runs"]
    assert "Make room" in project.fleetprof("run", *argv, "--collect=none", exit=4).stderr
    (disk / "ballast").unlink()
    project.fleetprof("collect", argv[1])
    assert [path.stat().st_size for path in disk.glob("runs/2*/hosts/node1/a/big")] == [3 << 20]
    assert not project.scratch("node1")


def test_the_report_is_written_before_a_slow_removal_ends(project):
    """The host's Python is one in which removing a folder waits for /tmp/go."""
    hook = (
        "import os,time\n"
        "def rmdir(path, _=os.rmdir, **how):\n"
        " while path == 'slow' and not os.path.exists('/tmp/go'): time.sleep(0.05)\n"
        " _(path, **how)\n"
        "os.rmdir = rmdir\n"
    )
    python = project.bed.path("node1", "/tmp/python")
    python.write_text(f'#!/bin/sh\nexec python3 -I -S -c "{hook}$4"\n')
    python.chmod(0o755)
    cluster = "hosts: node1\ntools: {python: /tmp/python}\napps: {a: mkdir slow}"

    def clean():
        return json.loads((project.latest / "summary.json").read_text())["hosts"]["node1"]["clean"]

    with project.start(cluster, "--collect=none") as controller:
        wait_for(lambda: (project.latest / "report.html").exists(), 60)
        assert clean() is None
        project.bed.path("node1", "/tmp/go").touch()
        said = controller.communicate()[1]
    assert (controller.returncode, clean()) == (0, True)
    assert "Trying again" not in said
    assert not project.scratch("node1")


def test_a_detached_run_whose_record_was_deleted_is_taken_over_by_name(project):
    id = project.run("hosts: node1", "--collect=system", "--detach")["id"]
    project.fleetprof("begin", "--name=q1")
    project.fleetprof("end")
    shutil.rmtree(project.folder / "runs")
    assert "--hosts" in project.fleetprof("collect", exit=1).stderr
    assert project.json("collect", "--hosts=node1", f"--run={id}")["status"] == "ok"
    assert project.path("node1", "_host/q1/system.csv").exists()
    assert not project.scratch("node1")


def test_files_come_home_under_sudo_from_the_oldest_python(project, python36):
    cluster = f"""
        hosts: {project.bed.user(sudo="nopasswd")}@node1
        tools: {{python: {python36}}}
        apps:
          a: {{run: 'umask 077; mkdir -p d; echo 1 >d/f; ln -sfn d l', sudo: true, setup: touch s}}
          b: {{run: 'mkdir -p d/e; echo 2 >d/e/f', fetch: '**/f'}}
    """
    run(project, cluster, "--repeat=2")
    for name in ("repeat-1", "repeat-2"):
        assert project.text("node1", f"a/{name}/l/f") == "1\n"
        assert fetched(project.path("node1", f"b/{name}")) == {"d/e/f": "2\n"}
    assert not project.scratch("node1")
