"""The switch to an agent under sudo, on the same connection, holds when either end is slow."""

import contextlib

import pytest

from fleetprof.protocol.requests import Ran
from fleetprof.run.links import session as sessions
from fleetprof.transports.connector import Connector
from tests.bed import PASSWORD
from tests.ssh.links import both_transports, ssh_route


@contextlib.contextmanager
def logged_in(bed, route):
    with bed.inside(), contextlib.closing(Connector([route])) as connector:
        yield sessions.Session.open(connector, route, None)


def user_whose_sudo_begins(bed, line, sudo="nopasswd"):
    script = f'#!/bin/sh\n{line}\nexec /usr/bin/sudo "$@"'
    user = bed.user(rc={".profile": "PATH=$HOME/opt:$PATH", "opt/sudo": script}, sudo=sudo)
    bed.path("node1", f"/home/{user}/opt/sudo").chmod(0o755)
    return user


def user_of(session):
    return session.ask({"op": "run", "argv": ["/usr/bin/id", "-un"], "seconds": 30}, Ran)["output"]


@both_transports
def test_the_old_agents_answer_and_the_new_ones_greeting_come_in_one_read(
    bed, transport, monkeypatch
):
    route = ssh_route("node1", transport, user=bed.user(sudo="nopasswd"))
    with logged_in(bed, route) as session:
        read = session._stream.read

        def read_late(seconds):
            data = b""
            while b"fleetprof-agent" not in data:
                data += read(30) or pytest.fail(f"it ended after {data}")
            monkeypatch.setattr(session._stream, "read", read)
            return data

        monkeypatch.setattr(session._stream, "read", read_late)
        session.elevate(None)
        assert user_of(session).strip() == "root"


@pytest.mark.parametrize("sudo", ["nopasswd", "password"])
def test_no_heartbeat_is_taken_for_the_password_or_the_agents_code(bed, sudo, monkeypatch):
    # As one that asks a directory server: the agent's own heartbeats wake the controller meanwhile.
    user = user_whose_sudo_begins(bed, "[ -e ~/asked ] || { touch ~/asked; sleep 2; }", sudo)
    with (bed.folder / "etc/sudoers").open("a") as sudoers:
        print(f"Defaults:{user} passwd_tries=1", file=sudoers)  # a wrong one may lock an account
    monkeypatch.setattr(sessions, "_BEAT_SECONDS", 0.1)
    with logged_in(bed, ssh_route("node1", user=user)) as session:
        session.elevate(PASSWORD)
        assert bed.path("node1", f"/home/{user}/asked").exists()
        assert user_of(session).strip() == "root"


def test_heartbeats_go_on_after_sudo_has_refused(bed, monkeypatch):
    monkeypatch.setattr(sessions, "_BEAT_SECONDS", 0.0)
    with logged_in(bed, ssh_route("node1", user=bed.user(sudo="password"))) as session:
        with pytest.raises(sessions.Refused, match="wants a password"):
            session.elevate(None)
        written = []
        monkeypatch.setattr(session._stream, "write", written.append)
        session.keep_alive()
        assert written == [b"{}\n"]


def test_a_password_that_sudo_does_not_read_is_passed_over(bed):
    # As where PAM admits a user by a key, with no prompt.
    user = user_whose_sudo_begins(bed, '[ "$1" != -n ] || exit 1')
    with logged_in(bed, ssh_route("node1", user=user)) as session:
        session.elevate(PASSWORD)
        assert user_of(session).strip() == "root"


@pytest.mark.parametrize("op", ["serve_for", "fetch", "remove"])
def test_root_s_files_come_home_and_go_though_the_connection_drops(project, op):
    # Only an agent's command line mentions marshal. Its input ends at this request, once.
    cut = f"""case $* in *marshal*) [ -e ~/cut ] || {{
        touch ~/cut; LC_ALL=C sed -u '/"op":"{op}"/Q' | /usr/bin/sudo "$@"; exit; }}
    esac"""
    user = user_whose_sudo_begins(project.bed, cut)
    app = "sudo sh -c 'umask 077; mkdir d; echo 1 >d/f'"
    summary = project.run(f'hosts: {user}@node1\napps: {{a: "{app}"}}', "--collect=none")
    assert '"e":"back"' in (project.latest / "controller.jsonl").read_text()
    assert summary["hosts"]["node1"]["clean"] is True
    assert project.text("node1", "a/d/f") == "1\n"
    assert not project.scratch("node1")


def test_a_sudo_that_refuses_only_the_agent_is_quoted_and_the_files_stay(project):
    user = user_whose_sudo_begins(
        project.bed, "case $* in *marshal*) echo not by policy >&2; exit 1; esac"
    )
    app = "sudo sh -c 'umask 077; mkdir d; echo 1 >d/f'"
    cluster = f'hosts: {user}@node1\nreconnect: 1s\napps: {{a: "{app}"}}'
    summary = project.run(cluster, "--collect=none", exit=None)
    assert summary["exit"] and "not by policy" in summary["hosts"]["node1"]["error"]
    assert project.bed.on("node1", "cat /var/tmp/fleetprof-*/work/a/d/f").stdout == "1\n"
