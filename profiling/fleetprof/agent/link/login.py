"""The login that the agent serves: what its profile adds, and what its end does."""

import os
import select
import signal
import sys
import time
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.processes import census, procfs, spawn

PROFILE_SECONDS = 30
_USUAL_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")
_MARK = b"fleetprof-path="
# It goes to the shell's input, since tcsh takes -l only as its sole argument.
_PRINT_PATH = b"exec /bin/sh -c 'echo \"" + _MARK + b"$PATH\"'\n"
_LOGIND = ["org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager"]


def is_own() -> bool:
    """Whether the transport logged in for us. Otherwise the environment is one that was chosen."""
    return sys.argv[1:] == ["login"]


def whole_path(environment: dict[str, str]) -> tuple[str, str | None]:
    """Modules and version managers extend PATH only in a login shell, and sshd starts none.

    Also why that shell gave none, if so.
    """
    given = environment.get("PATH", "").split(":")
    path = _path_after_profile(environment)
    trouble = f"took more than {PROFILE_SECONDS} s" if path is None else "ended its shell"
    profile = (path or "").split(":")
    first = given
    if is_own():  # /etc/profile may reset PATH, and so lose what an rc file has put in front
        front = next((n for n, folder in enumerate(given) if folder in _USUAL_PATH), len(given))
        first = [folder for folder in given[:front] if folder not in profile]
    folders = [*first, *profile, *given, *filter(os.path.isdir, _USUAL_PATH)]
    return ":".join(dict.fromkeys(filter(None, folders))), None if path else trouble


def _path_after_profile(environment: dict[str, str]) -> str | None:
    run_tag = 1 << 32 | int.from_bytes(os.urandom(4), "big")  # below that of any run
    tag, before = run_tag << census.FAMILY_BITS, set(procfs.all_pids())
    (its_input, typed), (printed, its_output) = os.pipe(), os.pipe()
    os.write(typed, _PRINT_PATH)
    os.close(typed)
    shell = os.fork()
    if not shell:
        os.setsid()
        argv = [environment.get("SHELL") or "/bin/sh", "-l"]
        fds = {0: its_input, 1: its_output, 2: os.open(os.devnull, os.O_WRONLY)}
        home = environment.get("HOME", "")
        marked = {**environment, census.MARKER: str(tag)}
        spawn.become(argv, marked, fds, home if os.path.isdir(home) else "/", tag, None, None)
    os.close(its_input)
    os.close(its_output)
    path = _marked_line(printed)
    os.close(printed)
    os.kill(shell, signal.SIGKILL)
    os.waitpid(shell, 0)
    if set(procfs.all_pids()) - before:  # many a profile starts an ssh-agent
        for process in census.Census(run_tag, ()).living(None):
            with suppress(OSError):
                os.kill(process.pid, signal.SIGKILL)
    return path


def _marked_line(fd: int) -> str | None:
    """Its end is not awaited, since what the profile started may hold it open."""
    seen, deadline = b"", time.monotonic() + PROFILE_SECONDS
    while time.monotonic() < deadline:
        if select.select([fd], [], [], 0.5)[0]:
            data = os.read(fd, 1 << 16)
            seen = seen[-(1 << 17) :] + data
            line, end, _ = seen.partition(_MARK)[2].partition(b"\n")
            if end or not data:
                return os.fsdecode(line)
    return None


def is_killed_at_logout(cgroups: str = "/proc/self/cgroup") -> bool:
    """With KillUserProcesses, logind ends all in a session's scope, which setsid does not leave."""
    groups = (line.rpartition("/")[2] for line in files.peek_text(cgroups).splitlines())
    if not any(name.startswith("session-") and name.endswith(".scope") for name in groups):
        return False
    import pwd

    # Its files cannot say, since the default is chosen when systemd is built.
    asked = ["KillUserProcesses", "KillOnlyUsers", "KillExcludeUsers"]
    argv = ["busctl", "get-property", *_LOGIND, *asked]
    code, output = spawn.capture(argv, spawn.login_environment(), 5)
    answers = [line.split()[1:] for line in output.splitlines() if line.startswith(("b ", "as "))]
    if code != 0 or len(answers) != len(asked):
        return False
    kills, only, spared = answers[0], answers[1][1:], answers[2][1:]  # a list has its length first
    user = f'"{pwd.getpwuid(os.getuid()).pw_name}"'
    if user in (spared or ['"root"']):
        return False
    return user in only if only else kills == ["true"]
