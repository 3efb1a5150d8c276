"""Starting a program in a clean state, and running a short one to its end."""

from __future__ import annotations

import fcntl
import os
import resource
import select
import signal
import sys
import time

from . import files, processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any, NoReturn

    from ..protocol.requests import Login

# Those that the agent, or Python for it, ignores. A handler ends with exec; ignoring does not.
_IGNORED = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)
_LOGIN_FILES = resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def allow_open_files(count: int | None = None) -> None:
    """By default all that we may have: each slot and collector needs some. Apps get the login's."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if count is None else count, hard))
    except (ValueError, OSError):
        pass


def login_environment() -> dict[str, str]:
    """As the login made it. os.environ also holds a locale that Python chose for itself."""
    entries = os.fsdecode(files.read_bytes("/proc/self/environ")).split("\0")
    found = {name: value for name, _, value in (entry.partition("=") for entry in entries) if name}
    return found or dict(os.environ)


def tool_environment(environment: dict[str, str]) -> dict[str, str]:
    return dict(environment, LC_ALL="C", LANG="C", LANGUAGE="C")


def exit_code(status: int) -> int:
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def spawn(
    argv: Sequence[str],
    env: dict[str, str],
    fds: dict[int, int],
    cwd: str | None = None,
    tag: int | None = None,
    user: Login | None = None,
    cpus: Iterable[int] | None = None,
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
        if tag is not None:
            processes.set_tag(tag)
        if cpus:
            os.sched_setaffinity(0, cpus)
        if user:
            os.setgroups(user["groups"])
            os.setgid(user["gid"])
            os.setuid(user["uid"])
        if cwd:
            os.chdir(cwd)
        os.execve(argv[0], list(argv), env)
    except BaseException as error:
        _give_up(argv[0], error)


def _spawn_without_fork(
    argv: Sequence[str], env: dict[str, str], fds: dict[int, int], cwd: str | None, tag: int | None
) -> int | None:
    """Copying Python costs more than a short task does. None: fork has to do it, or to say why not.

    posix_spawn sets neither a folder nor a limit, so the child inherits ours for the moment.
    """
    if sys.version_info[1] < 8 or set(fds) != {1, 2} or min(fds.values()) < 3:
        return None
    actions: list[tuple[Any, ...]] = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDWR, 0)]
    actions += [(os.POSIX_SPAWN_DUP2, fd, to) for to, fd in fds.items()]
    here, own_tag = os.getcwd(), resource.getrlimit(processes.RLIMIT_LOCKS)[0]
    try:
        os.chdir(cwd or here)
        allow_open_files(_LOGIN_FILES)
        processes.set_tag(own_tag if tag is None else tag)
        return os.posix_spawn(
            argv[0], list(argv), env, file_actions=actions, setsid=True, setsigdef=_IGNORED
        )
    except (OSError, ValueError, NotImplementedError):
        return None
    finally:
        processes.set_tag(own_tag)
        allow_open_files()
        os.chdir(here)


def _arrange(fds: dict[int, int]) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    wanted = {0: null, 1: null, 2: null}
    wanted.update(fds)
    # Out of the way first: a source may have the number of another's target.
    moved = {to: fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 10) for to, fd in wanted.items()}
    for to, fd in moved.items():
        os.dup2(fd, to)


def _give_up(program: str, error: BaseException) -> NoReturn:
    try:
        os.write(2, os.fsencode(f"fleetprof: cannot start {program}: {error}\n"))
    finally:
        os._exit(127)


def capture(
    argv: Sequence[str], env: dict[str, str], seconds: float, given: bytes = b""
) -> tuple[int | None, str]:
    """The exit code (None after `seconds`) and the end of all output. It blocks."""
    (output, theirs), (source, ours) = os.pipe(), os.pipe()
    os.write(ours, given)
    os.close(ours)
    pid = spawn(argv, env, {0: source, 1: theirs, 2: theirs}, "/")
    os.close(theirs)
    os.close(source)
    watch = select.poll()  # select() fails above descriptor 1023
    watch.register(output, select.POLLIN)
    text, deadline, is_open = b"", time.monotonic() + seconds, True
    while time.monotonic() < deadline:
        if not is_open:
            select.select([], [], [], 0.001)
        elif watch.poll(50):
            data = os.read(output, 65536)
            text, is_open = (text + data)[-65536:], bool(data)
            if data:
                continue
        if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            break
    os.close(output)
    try:
        os.killpg(pid, signal.SIGKILL)  # unreaped, it still holds its group's number
    except OSError:
        pass
    in_time = time.monotonic() < deadline
    status = os.waitpid(pid, 0 if in_time else os.WNOHANG)[1]
    return exit_code(status) if in_time else None, os.fsdecode(text)
