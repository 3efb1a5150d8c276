"""Hosts, logins, file systems, apps and clocks as they really are."""

import json
import os
import sys
import time
from pathlib import Path

import pytest

from tests.bed import PASSWORD, wait_for
from tests.ssh.clocks import shift_wall_clock

HELLO = "apps: {a: echo hello}"


def test_odd_logins(project, need):
    need("root", "tcsh", "fish", "busybox", "perf")
    bed = project.bed
    users = [
        bed.user("tcsh", {".cshrc": "echo welcome"}),
        bed.user("fish", {".config/fish/config.fish": "echo -n welcome; echo warning >&2"}),
        bed.user("dash"),
        bed.user("busybox"),
    ]
    entries = [{"name": user, "address": "node1", "user": user} for user in users]
    summary = project.run(
        json.dumps({"hosts": entries, "apps": {"a": "id -un; seq 2000000 | tail -1"}})
    )
    for user in users:
        assert project.text(user, "a/stdout").split()[0] == user
        assert summary["hosts"][user]["apps"]["a"]["collectors"]["perf-stat"]["status"] == "ok"


def test_python_36(project, split, python36, need):
    need("perf")
    summary = project.run(
        f"""
        hosts: node1
        tools: {{python: {python36}}}
        apps:
          server: {{run: "echo é up; sleep 99", ready: {{log: é up}}, timestamps: true}}
          work: {{files: [split], run: ./split 0.2 >é.txt, fetch: [é.txt]}}
          tasks: {{run: "true", pool: {{count: 2}}}}
        """
    )
    manifest = json.loads((project.latest / "manifest.json").read_text())
    assert manifest["hosts"]["node1"]["facts"]["python"].startswith("3.6")
    assert summary["hosts"]["node1"]["collectors"]["system"]["status"] == "ok"
    assert project.leaves("node1", "work/perf-record.folded")["heavy"] > 30
    assert "ops/s" in project.text("node1", "work/é.txt")


def test_a_tool_on_the_login_shells_path_only(project):
    user = project.bed.user(
        rc={".profile": "PATH=$HOME/opt:$PATH", "opt/mytool": "#!/bin/sh\necho found"}
    )
    project.bed.path("node1", f"/home/{user}/opt/mytool").chmod(0o755)
    project.run(f"hosts: node1\nssh: {{user: {user}}}\napps: {{a: mytool}}", "--collect=none")
    assert project.text("node1", "a/stdout") == "found\n"


def test_sudo(project, need):
    need("root", "perf")
    user = project.bed.user(sudo="password")
    cluster = f"""
        hosts: node1
        ssh: {{user: {user}}}
        collect: [perf-stat]
        apps:
          plain: id -un; echo $HOME >>/dev/stdout; cat /proc/[0-9]*/cmdline /proc/self/environ; true
          raised: {{run: id -un; mkdir d; touch d/f; chmod 0 d, sudo: true}}
    """
    assert "--ask-sudo" in project.run(cluster, exit=2)["errors"][0]
    assert "refused" in project.run(cluster, "--ask-sudo", input="wrong\n", exit=2)["errors"][0]
    project.run(cluster, "--ask-sudo", input=PASSWORD + "\n")
    assert project.text("node1", "plain/stdout").startswith(f"{user}\n/home/{user}\n")
    assert project.text("node1", "raised/stdout") == "root\n"
    files = [path for path in project.latest.rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in path.read_bytes() for path in files)
    assert {path.stat().st_uid for path in files} == {os.getuid()}
    assert not project.scratch("node1")


def test_a_killed_agent_that_ran_under_sudo(project, need):
    need("root")
    bed, user = project.bed, project.bed.user(sudo="nopasswd")
    cluster = f"hosts: node1\nssh: {{user: {user}}}\napps: {{a: {{run: sleep 600, sudo: true}}}}"
    with project.start(cluster, "--collect=none") as controller:
        wait_for(lambda: project.running("node1", "sleep 600"))
        controller.kill()
    agents = [process.pid for process in bed.processes("node1") if process.name == "fleetprof"]
    bed.on("node1", ["kill", "-KILL", *map(str, sorted(agents))], check=False)
    assert "sleep 600" in project.fleetprof("kill-stragglers").stdout
    project.json("collect", exit=4)
    assert not project.scratch("node1")


def test_noexec_scratch_and_spaces_in_paths(project, split, need):
    need("root", "perf")
    project.bed.disk("node1", "/var/tmp/no exec", size="300m", noexec=True)
    project.bed.on("node2", ["mkdir", "/var/tmp/it's here"])
    summary = project.run(
        """
        hosts:
          - {name: node1, workdir: /var/tmp/no exec}
          - {name: node2, workdir: /var/tmp/it's here}
          - {name: twin, address: node2, workdir: /var/tmp/it's here}
        apps: {a: {files: [split], run: ./split 0.1}}
        """,
        "--out=my runs",
    )
    assert "node1: /var/tmp/no exec is mounted noexec" in summary["warnings"][0]
    for host in summary["hosts"].values():
        assert host["apps"]["a"]["collectors"]["perf-record"]["samples"] > 20
    assert not project.scratch("node2")


def test_apps_that_misbehave(project):
    odd = [
        "",
        "a b",
        "{{ x }}",
        "$HOME",
        "it's",
        "line\nbreak\n",
        "é",
        os.fsdecode(b"\xff\xfe"),
        "--json",
    ]
    project.json("run", "--hosts=node1", "--collect=none", "--", "printf", "%s|", *odd)
    assert project.path("node1", "main/stdout").read_bytes() == os.fsencode("|".join(odd) + "|")
    summary = project.run("""
        hosts: node1
        apps:
          loud: head -c 100000000 /dev/zero >&2
          reader: cat; echo "eof ${LC_ALL-unset} ${LC_CTYPE-unset}"
          holder: {run: sleep 600 & echo left, timestamps: true}
          piped: yes | head -1; echo ${PIPESTATUS[0]}
          binary: printf '\\377\\033[31m[red]'
    """)
    assert summary["status"] == "ok"
    assert project.path("node1", "loud/stderr").stat().st_size == 100_000_000
    assert project.text("node1", "reader/stdout") == "eof unset unset\n"
    assert project.text("node1", "piped/stdout") == "y\n141\n"
    assert project.path("node1", "binary/stdout").read_bytes() == b"\xff\x1b[31m[red]"
    shown = project.fleetprof("logs", "--app=binary", "--stream=stdout").stdout
    assert shown == "\\xff\\x1b[31m[red]"


def test_a_hosts_words_are_not_markup(project):
    script = r"printf '[bold]\033[2J\033c[/x]' >&2; exit 1"
    done = project.fleetprof("run", "--hosts=node1", "--", "sh", "-c", script, exit=3)
    # A cursor's code is dropped, as a colour is. Any other is spelled out.
    assert "[bold]\\x1bc[/x]" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr


def test_clocks_that_are_apart_and_step(project, split, need):
    need("root", "faketime", "perf")
    prefix = shift_wall_clock(project, "node2", 300)
    python = project.bed.path("node2", "/tmp/python")
    python.write_text(f'#!/bin/sh\nTZ=Asia/Tokyo exec {prefix} python3 "$@"\n')
    python.chmod(0o755)
    began = time.time()
    summary = project.run("""
        hosts: [node1, {name: node2, tools: {python: /tmp/python}}]
        apps: {a: "sleep 0.3; echo -3600 >/tmp/offset; sleep 1"}
    """)
    assert summary["hosts"]["node2"]["clock_offset_ms"] == pytest.approx(300_000, abs=100)
    assert summary["hosts"]["node2"]["apps"]["a"]["seconds"] == pytest.approx(1.3, abs=1)
    (row,) = project.query("select min(time) a, max(time) b from series where host = 'node2'")
    assert began < row["a"] < row["b"] < time.time()


def test_a_slow_link(project):
    project.bed.delay("node2", 0.05)
    summary = project.run("hosts: node[1-2]\n" + HELLO)
    slow = summary["hosts"]["node2"]
    assert slow["clock_error_ms"] >= 25 > abs(slow["clock_offset_ms"])
    assert project.text("node2", "a/stdout") == "hello\n"


def test_an_unreachable_host(project, need):
    need("root")
    cluster = "hosts: [node1, {name: gone, address: node2, port: 1}]\napps: {a: touch /tmp/ran}\n"
    assert project.run(cluster, exit=2)["errors"][0].startswith("gone: ")
    assert not project.bed.path("node1", "/tmp/ran").exists()
    assert not (project.folder / "runs").exists()
    summary = project.run(cluster + "skip_unreachable: true", "--collect=none", exit=4)
    assert [host["status"] for host in summary["hosts"].values()] == ["ok", "unreachable"]
    assert project.json("collect", exit=4)["status"] == "partial"


def test_checks_name_each_failure_and_its_remedy(project, need):
    need("root", "perf")
    project.bed.disk("node3", "/var/tmp/full", size="1m", full=True)
    project.bed.on("node1", "cp /bin/true /tmp/tool")
    project.write("""
        hosts:
          - node1
          - {name: node2, tools: {perf: /bin/true}}
          - {name: node3, workdir: /var/tmp/full}
          - {name: old, address: node1, tools: {python: /no/python}}
        apps:
          a: {run: /tmp/tool --now, collect: [perf-record]}
    """)
    shown = project.fleetprof("check", "--hosts=cluster.yml", exit=2).stdout
    assert "node[2-3]: a: /tmp/tool is not installed" in shown
    assert "node2: perf runs, but records no samples" in shown
    assert "node3: /var/tmp/full has only 0.0 MB free" in shown
    assert "old: /no/python was not found" in shown
    assert "node[1-3]: VTune is not on PATH" in shown
    assert "node[1-3] " in project.fleetprof("check", "--hosts=node[1-3]").stdout


def test_without_perf_a_run_goes_on_unless_it_was_asked_for(project):
    cluster = "hosts: node1\ntools: {perf: /no/perf}\n" + HELLO
    collector = project.run(cluster)["hosts"]["node1"]["apps"]["a"]["collectors"]["perf-stat"]
    assert (collector["status"], collector["samples"]) == ("skipped", None)
    assert "/no/perf" in collector["notes"][0]
    assert "/no/perf" in project.run(cluster, "--collect=perf-stat", exit=2)["errors"][0]


def test_a_named_collector_that_cannot_arm_starts_no_app(project):
    cluster = "hosts: node[1-2]\ntools: {perf: /bin/true}\napps: {a: touch /tmp/ran}"
    assert "perf failed" in project.run(cluster, "--collect=perf-record", exit=2)["errors"][0]
    assert not project.bed.path("node1", "/tmp/ran").exists()
    assert not project.scratch("node1")


def test_secrets_stay_out_of_the_run(project):
    project.run(
        "hosts: node1\napps: {a: {run: 'test -n \"$DB\"', env: {DB: '{{ db_password }}'}}}",
        "--var=db_password=hunter2secret",
    )
    files = [path for path in project.latest.rglob("*") if path.is_file()]
    assert not [path for path in files if b"hunter2secret" in path.read_bytes()]


def test_a_run_in_a_terminals_background_is_not_suspended(project, need):
    """Reading the terminal would stop it, and `wait` would then give 149."""
    script = need("script")
    fleetprof = Path(sys.executable).with_name("fleetprof")
    project.write(
        f"set -m; {fleetprof} run --hosts cluster.yml --collect none & wait $!; echo exit $?",
        "job.sh",
    )
    project.write("hosts: [node1, {name: node2, transport: openssh}]\napps: {a: cat}")
    done = project.bed.run([script, "-qec", "bash job.sh", "/dev/null"], cwd=project.folder)
    assert "exit 0" in done.stdout


def test_without_perf_the_slow_host_is_still_named(project, split):
    summary = project.run("""
        hosts: [node1, {name: node2, vars: {factor: 6}}, node3]
        vars: {factor: 1}
        tools: {perf: /no/perf}
        apps: {a: {run: "./split 0.4 {{ factor }}", files: [split]}}
    """)
    finding = summary["findings"][0]
    assert (finding["kind"], finding["host"], finding["function"]) == ("slow-host", "node2", None)
