"""Starting a program in a clean state, and running a short one to its end."""

from __future__ import annotations

import fcntl
import os
import resource
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.processes import census

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fleetprof.protocol.requests import Login

# Those that Python or a login may have left ignored. A handler ends with exec; ignoring does not.
_IGNORED = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)
_LOGIN_FILES = resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def allow_open_files(count: int | None = None) -> None:
    """By default all that we may have: each slot and collector needs some. Apps get the login's."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if count is None else count, hard))


def login_environment() -> dict[str, str]:
    """As the login made it. os.environ also holds a locale that Python chose for itself."""
    entries = os.fsdecode(files.peek("/proc/self/environ")).split("\0")
    found = {name: value for name, _, value in (entry.partition("=") for entry in entries) if name}
    return found or dict(os.environ)


def tool_environment(environment: dict[str, str]) -> dict[str, str]:
    return dict(environment, LC_ALL="C", LANG="C", LANGUAGE="C")


def find_shell(environment: dict[str, str]) -> list[str]:
    for folder in [*environment.get("PATH", "").split(":"), "/bin", "/usr/bin"]:
        if folder.startswith("/") and os.access(folder + "/bash", os.X_OK):
            return [folder + "/bash", "--norc"]
    return ["/bin/sh"]


def spawn(
    argv: Sequence[str],
    env: dict[str, str],
    fds: dict[int, int],
    cwd: str,
    tag: int,
    user: Login | None,
    cpus: list[int] | None,
) -> int:
    """`fds` maps the child's descriptors to ours; 0, 1 and 2 are /dev/null unless given."""
    is_plain_task = "FLEETPROF_TASK_ID" in env and not (user or cpus)
    pid = (is_plain_task and _spawn_without_fork(argv, env, fds, cwd, tag)) or os.fork()
    if pid:
        return pid
    try:
        os.setsid()
        _arrange(fds)
        allow_open_files(_LOGIN_FILES)
        for number in _IGNORED:
            signal.signal(number, signal.SIG_DFL)
        census.set_tag(tag)
        if cpus:
            os.sched_setaffinity(0, cpus)
        if user:
            os.setgroups(user["groups"])
            os.setgid(user["gid"])
            os.setuid(user["uid"])
        os.chdir(cwd)
        os.execve(argv[0], list(argv), env)
    except Exception as error:
        os.write(2, os.fsencode(f"fleetprof: cannot start {argv[0]}: {error}\n"))
    finally:
        os._exit(127)


def _spawn_without_fork(
    argv: Sequence[str], env: dict[str, str], fds: dict[int, int], cwd: str, tag: int
) -> int | None:
    """Copying Python costs more than a short task does. None: fork has to do it, or to say why not.

    posix_spawn sets neither a folder nor a limit, so the child inherits ours for the moment.
    """
    if sys.version_info[1] < 8 or set(fds) != {1, 2} or min(fds.values()) < 3:
        return None
    actions: list[tuple[Any, ...]] = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDWR, 0)]
    actions += [(os.POSIX_SPAWN_DUP2, fd, to) for to, fd in fds.items()]
    own_tag = resource.getrlimit(census.RLIMIT_LOCKS)[0]
    try:
        os.chdir(cwd)
        allow_open_files(_LOGIN_FILES)
        census.set_tag(tag)
        return os.posix_spawn(
            argv[0], list(argv), env, file_actions=actions, setsid=True, setsigdef=_IGNORED
        )
    except (OSError, ValueError, NotImplementedError):
        return None
    finally:
        census.set_tag(own_tag)
        allow_open_files()
        os.chdir("/")


def _arrange(fds: dict[int, int]) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    wanted = {0: null, 1: null, 2: null, **fds}
    # Out of the way first: a source may have the number of another's target.
    moved = {to: fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 10) for to, fd in wanted.items()}
    for to, fd in moved.items():
        os.dup2(fd, to)


def capture(
    argv: Sequence[str], env: dict[str, str], seconds: float, given: bytes = b""
) -> tuple[int | None, str]:
    """The exit code (None after `seconds`) and the end of all output. It blocks."""
    from subprocess import PIPE, STDOUT, Popen, TimeoutExpired

    try:
        process = Popen(
            argv, stdin=PIPE, stdout=PIPE, stderr=STDOUT, cwd="/", env=env, start_new_session=True
        )
    except OSError as error:
        return 127, f"fleetprof: cannot start {argv[0]}: {error}\n"
    output = None
    with suppress(TimeoutExpired):
        output = process.communicate(given, seconds)[0]
    code = process.poll()  # it may have ended, and left a child that holds the pipe
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    if output is None:
        with suppress(TimeoutExpired):
            output = process.communicate(timeout=1)[0]
    return 128 - code if code and code < 0 else code, os.fsdecode(output or b"")[-65536:]
