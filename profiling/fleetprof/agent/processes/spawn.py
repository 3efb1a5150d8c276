"""Starting a program in a clean state, and running a short one to its end.

It needs nothing else of the agent, since a launcher's stub runs it too.
"""

from __future__ import annotations

import fcntl
import os
import resource
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from fleetprof.protocol.requests import Login

# Those that Python or a login may have left ignored. A handler ends with exec; ignoring does not.
_IGNORED = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)
RLIMIT_LOCKS = 10
# A Python built on old headers refuses the last one, RLIMIT_RTTIME, which sudo leaves alone.
_LIMITS = [number for number in range(15) if number != RLIMIT_LOCKS]
_login_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
_login_umask: int | None = None  # None: it is our own


def own_login() -> Login:
    umask = os.umask(0o077)
    os.umask(umask)
    return {
        "uid": os.getuid(),
        "gid": os.getgid(),
        "groups": os.getgroups(),
        "env": login_environment(),
        "umask": umask,
        "limits": [list(resource.getrlimit(number)) for number in _LIMITS],
    }


def adopt(login: Login) -> None:
    """sudo has given us root's limits and umask. All that we start is to have the login's."""
    global _login_files, _login_umask
    for number, (soft, hard) in zip(_LIMITS, login["limits"]):
        try:
            resource.setrlimit(number, (soft, hard))
        except (ValueError, OSError):  # in a container, even root may not raise a hard limit
            most = resource.getrlimit(number)[1]
            resource.setrlimit(number, (soft if 0 <= soft < most else most, most))
    # Root's own files must not become as open as the login's may be.
    _login_files, _login_umask = resource.getrlimit(resource.RLIMIT_NOFILE)[0], login["umask"]


def allow_open_files(count: int | None = None) -> None:
    """By default all that we may have: each slot and collector needs some. Apps get the login's."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if count is None else count, hard))


def login_environment() -> dict[str, str]:
    """As the login made it. os.environ also holds a locale that Python chose for itself."""
    with suppress(OSError), open("/proc/self/environ", "rb") as file:
        entries = (entry.partition("=") for entry in os.fsdecode(file.read()).split("\0"))
        return {name: value for name, _, value in entries if name}
    return dict(os.environ)


def tool_environment(environment: dict[str, str]) -> dict[str, str]:
    return dict(environment, LC_ALL="C", LANG="C", LANGUAGE="C")


def find_shell(environment: dict[str, str]) -> list[str]:
    for folder in [*environment.get("PATH", "").split(":"), "/bin", "/usr/bin"]:
        if folder.startswith("/") and os.access(folder + "/bash", os.X_OK):
            return [folder + "/bash", "--norc"]
    return ["/bin/sh"]


def become(
    argv: Sequence[str],
    env: dict[str, str],
    fds: dict[int, int],
    cwd: str,
    tag: int,
    user: Login | None,
    cpus: list[int] | None,
) -> NoReturn:
    """For a fresh child. `fds` maps the program's descriptors to ours."""
    try:
        # Out of the way first: a source may have the number of another's target.
        moved = {to: fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 10) for to, fd in fds.items()}
        for to, fd in moved.items():
            os.dup2(fd, to)
        allow_open_files(_login_files)
        if _login_umask is not None:
            os.umask(_login_umask)
        for number in _IGNORED:
            signal.signal(number, signal.SIG_DFL)
        set_tag(tag)
        if cpus:
            os.sched_setaffinity(0, cpus)
        if user and user["uid"] != os.geteuid():
            os.setgroups(user["groups"])
            os.setgid(user["gid"])
            os.setuid(user["uid"])
        os.chdir(cwd)
        os.execve(argv[0], list(argv), env)
    except Exception as error:
        os.write(2, os.fsencode(f"fleetprof: cannot start {argv[0]}: {error}\n"))
    finally:
        os._exit(127)


def without_fork(
    argv: Sequence[str], env: dict[str, str], fds: dict[int, int], cwd: str, tag: int
) -> int | None:
    """Copying Python costs more than a short task does. None: fork has to do it, or to say why not.

    `benchmarks.pool` shows the gain. posix_spawn sets neither a folder nor a limit, so the child
    inherits ours for the moment.
    """
    if sys.version_info[1] < 8 or set(fds) != {1, 2} or min(fds.values()) < 3:
        return None
    actions: list[tuple[Any, ...]] = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDWR, 0)]
    actions += [(os.POSIX_SPAWN_DUP2, fd, to) for to, fd in fds.items()]
    own_tag = resource.getrlimit(RLIMIT_LOCKS)[0]
    own_umask = None if _login_umask is None else os.umask(_login_umask)
    try:
        os.chdir(cwd)
        allow_open_files(_login_files)
        set_tag(tag)
        return os.posix_spawn(
            argv[0], list(argv), env, file_actions=actions, setsid=True, setsigdef=_IGNORED
        )
    except (OSError, ValueError, NotImplementedError):
        return None
    finally:
        if own_umask is not None:
            os.umask(own_umask)
        set_tag(own_tag)
        allow_open_files()
        os.chdir("/")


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
    try:
        with suppress(TimeoutExpired):
            output = process.communicate(given, seconds)[0]
        code = process.poll()  # it may have ended, and left a child that holds the pipe
    except ConnectionError:  # a heartbeat found the controller gone; let it remove its files
        with suppress(OSError, TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(0.5)
        raise
    finally:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    if output is None:
        with suppress(TimeoutExpired):
            output = process.communicate(timeout=1)[0]
    return 128 - code if code and code < 0 else code, os.fsdecode(output or b"")[-65536:]


def set_tag(tag: int) -> None:
    with suppress(ValueError, OSError, OverflowError):
        resource.setrlimit(RLIMIT_LOCKS, (tag, resource.getrlimit(RLIMIT_LOCKS)[1]))
