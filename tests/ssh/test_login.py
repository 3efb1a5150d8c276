"""Scripts get the login's limits, umask and PATH, with or without sudo."""

import sys
from pathlib import Path

import pytest

from tests.bed import PASSWORD

# sudo lowers the hard limit on core files, which root in a container may not raise again.
CAPABILITIES = int(Path("/proc/self/status").read_text().partition("CapBnd:")[2].split()[0], 16)
LEFT_OUT = "locks" if CAPABILITIES >> 24 & 1 else "locks|core"  # CAP_SYS_RESOURCE
STATE = f"grep -Ev '{LEFT_OUT}' /proc/self/limits; umask; echo $PATH; mytool"
PROFILE = {".profile": "PATH=$HOME/opt:$PATH", "opt/mytool": "#!/bin/sh\necho found"}


def user_with_tool(bed, rc=(), **how):
    user = bed.user(rc=PROFILE | dict(rc), **how)
    bed.path("node1", f"/home/{user}/opt/mytool").chmod(0o755)
    return user


def test_sudo_changes_nothing_about_a_script(project):
    bashrc = "ulimit -Sn 4096; ulimit -Ss 65536; ulimit -Sc 77; ulimit -Sl 48; umask 002"
    user = user_with_tool(project.bed, {".bashrc": bashrc}, sudo="nopasswd")
    cluster = f"""
        hosts: node1
        ssh: {{user: {user}}}
        apps:
          a:
            setup: &state {STATE}
            run: *state
            teardown: *state
          tasks: {{run: *state, pool: {{count: 1}}}}
    """
    logs = ["a/stdout", "a/setup.log", "a/teardown.log", "tasks/task-0/stdout"]
    project.run(cluster, "--collect=none")
    state = project.text("node1", "a/stdout")
    assert [
        state.partition(name)[2].split()[0] for name in ("open files", "stack size", "d memory")
    ] == ["4096", "67108864", "49152"]
    assert f"\n0002\n/home/{user}/opt:" in state and state.endswith("\nfound\n")
    assert {project.text("node1", log) for log in logs} == {state}

    cluster += "      root: {run: *state, sudo: true}\n"
    cluster += "          roots: {run: *state, sudo: true, pool: {count: 1}}"
    project.run(cluster, "--collect=none")
    logs += ["root/stdout", "roots/task-0/stdout"]
    assert {project.text("node1", log) for log in logs} == {state}


def test_the_profile_is_read_once_as_the_user_and_leaves_nothing(project):
    profile = "id -un >>/tmp/read; sleep 600 & setsid env -i sleep 601 & PATH=$HOME/opt:$PATH"
    rc = {".profile": profile, ".bashrc": "PATH=/from/rc:$PATH"}
    user = user_with_tool(project.bed, rc, sudo="nopasswd")
    apps = "{a: 'cd . && nice mytool; echo $PATH', b: mytool}"
    project.run(f"hosts: node1\nsudo: true\nssh: {{user: {user}}}\napps: {apps}", "--collect=none")
    assert project.text("node1", "a/stdout").startswith(f"found\n/from/rc:/home/{user}/opt:")
    assert project.bed.path("node1", "/tmp/read").read_text() == f"{user}\n"
    assert not project.running("node1", "sleep")


def test_a_local_host_keeps_the_path_that_the_controller_was_given(project, need):
    need("root")
    (project.bed.ssh_dir.parent / ".profile").write_text("PATH=/from/profile:$PATH\n")
    try:
        env = {"PATH": "/my/venv:/usr/bin:/bin", "SHELL": "/bin/bash"}
        project.run("hosts: local\napps: {a: echo $PATH}", "--collect=none", env=env)
    finally:
        (project.bed.ssh_dir.parent / ".profile").unlink()
    assert project.text("local", "a/stdout").startswith("/my/venv:/usr/bin:/bin:/from/profile:")


def test_requiretty_has_its_remedy(project):
    user = project.bed.user(sudo="nopasswd")
    with (project.bed.folder / "etc/sudoers").open("a") as sudoers:
        print(f"Defaults:{user} requiretty", file=sudoers)
    summary = project.run(f"hosts: node1\nsudo: true\nssh: {{user: {user}}}", exit=2)
    assert "!requiretty" in summary["errors"][0]


# sudo-rs refuses -n in the words of its src/common/error.rs, which do not mention a password.
SUDO_RS = """#!/bin/sh
[ "$1" != -n ] || { echo "sudo-rs: interactive authentication is required" >&2; exit 1; }
exec /usr/bin/sudo "$@"
"""


@pytest.mark.parametrize("has_password", [False, True])
def test_sudo_rs(project, has_password):
    user = project.bed.user(rc=PROFILE | {"opt/sudo": SUDO_RS}, sudo="password")
    project.bed.path("node1", f"/home/{user}/opt/sudo").chmod(0o755)
    cluster = f"hosts: node1\nssh: {{user: {user}}}\napps: {{a: {{run: id -un, sudo: true}}}}"
    if has_password:
        project.run(cluster, "--collect=none", "--ask-sudo", input=PASSWORD + "\n")
        assert project.text("node1", "a/stdout") == "root\n"
    else:
        assert "Add --ask-sudo" in project.run(cluster, exit=2)["errors"][0]


def test_the_limit_that_many_hosts_need_does_not_reach_local_apps(project):
    project.write("hosts: local\napps: {a: ulimit -Sn}")
    run = [Path(sys.executable).with_name("fleetprof"), "run", "--hosts=cluster.yml"]
    argv = ["sh", "-c", 'ulimit -Sn 200; exec "$@"', "sh", *run, "--collect=none"]
    assert project.bed.run(argv, cwd=project.folder).returncode == 0
    assert project.text("local", "a/stdout") == "200\n"
