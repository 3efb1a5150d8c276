"""A secret reaches no record or derived file, by whichever way it came."""

import json
import re
import stat

import pytest

CLUSTER = """
    hosts: node1
    vars: {db: {password: "HUSH1'x$y", port: 5432}, urls: ["amqp://me:HUSH2@broker"]}
    apps:
      a:
        run: |
          echo {{ db.password }} -p{{ db.password }} {{ urls[0] }} {{ db.port }} threads=$N
          echo $A $B $C $D; true --api-key HUSH6
          sleep 600 --password=HUSH7 2>/dev/null || true
          (exec -a "daemon $B" sleep 600 &)
          test $N = 1000 || { echo "refused $D HUSH6" >&2; exit 1; }
        env:
          A: '{{ db.password }}'
          B: '{{ other }}'
          C: '{{ secret }}'
          D: HUSH8
          N: '{{ threads }}'
"""
RAW = re.compile(r"stdout|stderr|launch\.sh|journal\.jsonl")


def leaks(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert not [path for path in files if "HUSH" in str(path.relative_to(folder))]
    return [path for path in files if b"HUSH" in path.read_bytes()]


def is_private(path):
    return not stat.S_IMODE(path.stat().st_mode) & 0o077


def test_secrets_are_only_in_private_raw_files(project):
    project.write(CLUSTER)
    flags = ["--hosts=cluster.yml", "--collect=none", "--var", "other=HUSH3"]
    flags += ["--sweep=threads=1000,2000", "--sweep", "secret=HUSH4,HUSH5"]
    said = [project.fleetprof("run", *flags, "--dry")]
    said.append(project.fleetprof("run", *flags, "--verbose", exit=3))
    # These know the secrets only by their fingerprints.
    said += [project.fleetprof(task, exit=None) for task in ("report", "collect", "logs", "status")]
    said.append(project.fleetprof("query", "--json", "--sql=select * from events"))
    assert not [done.args for done in said if "HUSH" in done.stdout + done.stderr]

    holders = leaks(project.latest)
    assert holders
    assert all(RAW.fullmatch(path.name) and is_private(path) for path in holders), holders
    page = (project.latest / "report.html").read_text()
    assert "*** -p*** amqp://me:***@broker 5432 threads=1000" in page
    summary = json.loads((project.latest / "summary.json").read_text())
    assert summary["windows"][1]["labels"] == {
        "threads": "1000",
        "secret": "hidden-2",
        "repeat": "1",
    }
    assert "refused *** ***" in summary["hosts"]["node1"]["apps"]["a"]["reason"]
    manifest = json.loads((project.latest / "manifest.json").read_text())
    assert manifest["hosts"]["node1"]["vars"] == {
        "db": "{'port': 5432}",
        "urls": "['amqp://me:***@broker']",
    }


def test_a_secret_that_no_file_holds_leaves_no_fingerprint_and_no_private_folder(project):
    project.run("hosts: node1\napps: {a: {run: echo fine, env: {A: HUSH1}}}", "--collect=none")
    assert leaks(project.latest) == []
    assert not (project.latest / "masks.json").exists()
    assert (project.latest / "hosts").stat().st_mode == project.latest.stat().st_mode


def test_a_detached_run_is_private_from_its_start_and_its_windows_are_masked(project):
    project.run(
        """
        hosts: node1
        apps:
          s:
            run: echo up; while :; do echo "with $TOKEN"; sleep 0.02; done
            env: {TOKEN: HUSH1}
            ready: {log: up}
        """,
        "--collect=none",
        "--detach",
    )
    assert is_private(project.latest / "hosts")
    project.fleetprof("begin", "--name=q", "--label=password=HUSH2")
    project.fleetprof("end")
    assert "with ***" in project.fleetprof("logs").stdout
    (window,) = project.json("collect")["windows"]
    assert "with ***\n" in project.text("node1", f"s/{window['id']}/stdout")
    assert leaks(project.latest) == [project.path("node1", "s/stdout")]


@pytest.mark.parametrize("attach", ["{name: sleep}", "{name: slee}"])
def test_the_arguments_of_a_process_that_we_did_not_start_are_not_kept(project, need, attach):
    need("root")
    start = "setsid bash -c 'exec -a \"sleep -x HUSH\" sleep 600' >/dev/null 2>&1 & echo $!"
    pid = int(project.bed.on("node1", start).stdout)
    project.write(f"hosts: node1\napps: {{d: {{attach: {attach}}}}}")
    done = project.fleetprof("run", "--hosts=cluster.yml", "--duration=0.2", exit=None)
    project.bed.kill("node1", pid)
    assert done.returncode == (0 if "sleep" in attach else 2)
    assert "HUSH" not in done.stdout + done.stderr
    assert leaks(project.folder) == []


def test_logs_masks_a_secret_that_only_the_output_names(project):
    project.run("hosts: node1\napps: {a: {run: echo password=HUSH$$}}", "--collect=none")
    assert project.fleetprof("logs", "--stream=stdout").stdout == "password=***\n"
