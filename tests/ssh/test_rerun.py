"""A run is done again from its own folder, and `compare` says how two experiments differ."""

import hashlib
import json
import shutil

from tests.project import Project
from tests.ssh.test_secrets import leaks

CLUSTER = """
    hosts: [node1, {name: node2, vars: {word: own}}]
    groups: {servers: node1}
    vars: {word: "007", size: 1}
    apps:
      a:
        files: [../bin/*.sh, ../data]
        render: {conf: conf.j2}
        env: {MODE: fast}
        run: ./tell.sh {{ word }} {{ size }} {{ groups.servers }}; cat conf data/rows; ls data
      b: {hosts: node2, run: "echo {{ item }}", pool: {file: items.txt}}
"""


def fill(project):
    project.write("import fleetprof", "tasks.py")
    project.write(CLUSTER, "hosts/cluster.yml")
    project.write("conf {{ host.index }}\n", "hosts/conf.j2")
    project.write("only\n", "hosts/items.txt")
    project.write('#!/bin/sh\necho "$@" $MODE $SITE\n', "bin/tell.sh").chmod(0o755)
    project.write("rows\n", "data/rows")
    (project.folder / "data/empty").mkdir()
    launch = (
        '{% include "launch/settings.sh.j2" %}\n{% include "site" %}\n{{ gate }}\n{{ command }}'
    )
    project.write(launch, "templates/launch/app.sh.j2")
    project.write("export SITE=here\n", "templates/site")


def projects(bed, tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        yield Project(bed, tmp_path / name)


def test_a_run_needs_only_its_folder_and_so_does_its_rerun(bed, tmp_path):
    old, new = projects(bed, tmp_path)
    fill(old)
    first = old.json("run", "--hosts=cluster.yml", "--collect=none", "--var=size=2", "--commit=c1")
    files = json.loads((old.latest / "experiment.json").read_text())["files"]
    sums = {one["name"]: one["sha256"] for one in files}
    for name, path in {"a/tell.sh": "bin/tell.sh", "cluster.yml": "hosts/cluster.yml"}.items():
        assert sums[name] == hashlib.sha256((old.folder / path).read_bytes()).hexdigest()
    shutil.copytree(old.latest, new.folder / "kept")
    shutil.rmtree(old.folder)
    new.write("import fleetprof", "tasks.py")
    new.write("exit 9\n{{ gate }}\n{{ command }}", "templates/launch/app.sh.j2")

    again = new.json("rerun", "--run=kept")
    assert new.text("node1", "a/stdout") == "007 2 node1 fast here\nconf 0\nrows\nempty\nrows\n"
    assert new.text("node2", "b/task-0/stdout") == "only\n"
    assert again["commit"] == "c1"
    assert json.loads((new.latest / "manifest.json").read_text())["rerun_of"] == first["id"]
    assert new.json("compare", "--base=kept")["notes"] == []

    shutil.rmtree(new.folder / "kept")
    new.json("rerun", "--hosts=node[2-3]", "--var=size=3", "--tag=moved")
    new.json("rerun", "--run=moved")
    assert new.text("node2", "a/stdout").startswith("own 3 node3 fast here\n")
    assert new.text("node3", "a/stdout").startswith("007 3 node3 fast here\n")


def test_compare_says_what_differs_between_two_experiments(project):
    fill(project)
    project.json("run", "--hosts=cluster.yml", "--collect=none", "--tag=before")
    project.write('#!/bin/sh\necho "$@"\n', "bin/tell.sh")
    project.write("true", "bin/more.sh")
    project.write("export SITE=there\n", "templates/site")
    more = (
        "env: {MODE: slow, N: 4}\n        cpus: 0\n        sched: idle\n        ulimit: {core: 0}"
    )
    project.write("# a comment\n" + CLUSTER.replace("env: {MODE: fast}", more), "hosts/cluster.yml")
    project.json("run", "--hosts=cluster.yml", "--collect=none", "--var=size=5")
    assert set(project.json("compare", "--base=before")["notes"]) == {
        "node[1-2]: size is 5, against 1 in the base.",
        "Changed since the base: templates/site and a/tell.sh.",
        "The base did not have a/more.sh.",
        "apps.a.env.MODE has another value than in the base.",
        "apps.a.env.N is 4, against unset in the base.",
        "apps.a.cpus is 0, against unset in the base.",
        "apps.a.sched is idle, against unset in the base.",
        "apps.a.ulimit.core is 0, against unset in the base.",
    }


def test_secrets_are_asked_for_again_and_stay_text(bed, tmp_path):
    old, new = projects(bed, tmp_path)
    old.write("password = HUSH4x\n", "app.conf")
    old.write("h:5:d:me:HUSH5\n", ".pgpass")
    old.run(
        """
        hosts: node1  # the old password: HUSH6x
        vars: {db: {password: HUSH1}, unused_token: HUSH7}
        apps:
          a:
            files: [app.conf, .pgpass]
            env: {PGPASSWORD: HUSH2}
            run: |
              printf '%s\\n' {{ db.password }} "$PGPASSWORD" --api-key=HUSH3 >/tmp/got
              cat app.conf .pgpass >>/tmp/got
        """,
        "--collect=none",
    )
    assert not [path for path in leaks(old.latest) if "experiment" in str(path)]
    errors = new.json("rerun", "--run", old.latest, exit=1)["errors"]
    names = [text.partition("--var ")[2].partition("=")[0] for text in errors]
    assert names == ["db_password", "PGPASSWORD", "api_key", "password"]

    values = [f"NEW{n}x '; $(touch /tmp/ran) {{{{ 1 }}}}" for n in range(4)]
    given = [f"--var={name}={value}" for name, value in zip(names, values, strict=True)]
    (warning,) = new.json("rerun", "--run", old.latest, *given)["warnings"]
    assert "no copy or checksum of a/.pgpass" in warning
    assert bed.path("node1", "/tmp/got").read_text().splitlines() == [
        *(values[0], values[1], f"--api-key={values[2]}"),
        *(f"password = {values[3]}", "h:5:d:me:HUSH5"),
    ]
    assert not bed.path("node1", "/tmp/ran").exists()
    holders = [path for path in new.latest.rglob("*") if path.is_file()]
    holders = [path.name for path in holders if b"NEW" in path.read_bytes()]
    assert set(holders) <= {"launch.sh", "journal.jsonl"}


def test_a_file_past_the_limit_is_known_by_its_checksum(project):
    project.write("x" * 9000, "big")
    project.write("y", "small")
    cluster = "hosts: node1\nmax_kept_bytes: 8K\napps: {a: {files: [big, small], run: wc -c big}}"
    (warning,) = project.run(cluster, "--collect=none", "--tag=first")["warnings"]
    assert "only the checksum of 1 file (0.0 MiB: a/big)" in warning
    kept = project.latest / "experiment/files"
    assert sorted(path.name for path in kept.iterdir()) == ["cluster.yml", "small"]
    project.json("rerun")
    assert project.text("node1", "a/stdout") == "9000 big\n"

    project.write("z" * 9000, "big")
    (kept / "small").write_text("edited")
    project.write("edited", "small")
    large, changed = project.json("rerun", "--run=first", exit=1)["errors"]
    assert "big was too large to keep, and is no longer there as it was" in large
    assert "small is missing, or was changed" in changed


def test_a_run_that_a_harness_drove_is_refused(project):
    project.run("hosts: node1", "--collect=none", "--detach")
    project.fleetprof("collect")
    assert "driven by a harness" in project.json("rerun", exit=1)["errors"][0]
