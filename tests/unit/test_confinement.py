"""What logind and Slurm will do to a run is known before it starts."""

import os
import pwd

import pytest

from fleetprof.agent.link import login
from fleetprof.agent.processes import spawn
from fleetprof.run.links.confinement import confinements
from fleetprof.transports import Route

SESSION = "0::/user.slice/user-1000.slice/session-4.scope\n"


@pytest.mark.parametrize(
    ("cgroup", "user", "answer", "is_killed"),
    [
        (SESSION, "ann", "b true\nas 0\nas 0", True),
        (SESSION, "ann", "b false\nas 0\nas 0", False),
        (SESSION, "ann", 'b true\nas 0\nas 2 "root" "ann"', False),
        (SESSION, "ann", 'b false\nas 1 "ann"\nas 0', True),
        (SESSION, "ann", 'b true\nas 1 "joann"\nas 0', False),
        (SESSION, "root", "b true\nas 0\nas 0", False),
        (SESSION, "root", 'b true\nas 0\nas 1 "ann"', True),
        (SESSION, "ann", "Failed to connect to bus: No such file or directory", False),
        ("0::/system.slice/ssh.service\n", "ann", "b true\nas 0\nas 0", False),
    ],
)
def test_whom_logind_kills(tmp_path, monkeypatch, cgroup, user, answer, is_killed):
    """The answers are busctl(1)'s, and the rules those of logind.conf(5)."""
    (tmp_path / "cgroup").write_text(cgroup)
    (tmp_path / "busctl").write_text(f"#!/bin/sh\necho '{answer}'\n")
    (tmp_path / "busctl").chmod(0o755)
    monkeypatch.setattr(spawn, "login_environment", lambda: {"PATH": str(tmp_path)})
    entry = pwd.struct_passwd((user, "x", os.getuid(), 0, "", "/", "/bin/sh"))
    monkeypatch.setattr(pwd, "getpwuid", lambda _: entry)
    assert login.is_killed_at_logout(str(tmp_path / "cgroup")) is is_killed


def found(route, allowed=4, ends=False, trouble=None):
    survey = {"allowed_cpus": [*range(allowed)], "facts": {"cpus": 32}, "ends_at_logout": ends}
    return list(confinements(route, survey | {"profile_trouble": trouble}))


def test_a_run_that_logind_would_end_has_the_remedy():
    assert found(Route("a")) == []
    assert "KillExcludeUsers" in found(Route("a"), ends=True)[0][1]


def test_a_profile_that_takes_too_long_is_named(tmp_path, monkeypatch):
    (tmp_path / ".profile").write_text("exec sleep 600")
    monkeypatch.setattr(login, "PROFILE_SECONDS", 0.1)
    path, trouble = login.whole_path({"SHELL": "/bin/sh", "HOME": str(tmp_path), "PATH": "/given"})
    assert path.startswith("/given:")
    assert "the login profile took more than 0.1 s" in found(Route("a"), trouble=trouble)[0][1]


def test_a_step_with_fewer_cpus_than_the_job_is_named(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_NODELIST", "n[08-09,11],big")
    monkeypatch.setenv("SLURM_JOB_CPUS_PER_NODE", "4(x2),8,64")
    assert found(Route("n09", "srun")) == found(Route("n11")) == []
    assert "only 4 of the job's 8 CPUs" in found(Route("n11", "srun"))[0][1]
    assert found(Route("big", "srun"), allowed=32) == []
