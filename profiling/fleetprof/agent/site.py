"""What every part of a supervisor works with: the folder, the journal and the children."""

from __future__ import annotations

import os

from . import files, loop, spawn
from .children import Children

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..protocol.replies import Live
    from ..protocol.requests import Login, Orders
    from .children import Child
    from .journal import Journal
    from .loop import Loop, Steps
    from .processes import Census
    from .scratch import Scratch


def find_shell(environment: dict[str, str]) -> list[str]:
    for folder in [*environment.get("PATH", "").split(":"), "/bin", "/usr/bin"]:
        if folder.startswith("/") and os.access(folder + "/bash", os.X_OK):
            return [folder + "/bash", "--norc"]
    return ["/bin/sh"]


class Site:
    def __init__(
        self,
        scratch: Scratch,
        login: Login,
        plan: Orders,
        events: Loop,
        journal: Journal,
        census: Census,
        live: Callable[[Live], None],
    ) -> None:
        self.scratch, self.plan, self.loop, self.journal = scratch, plan, events, journal
        self.login = login
        self.children = Children(census, journal)
        self.live, self.born = live, loop.now()
        self.holder = os.path.basename(scratch.path)
        self.wait: float = plan["wait"]  # for collectors to flush
        self.hurry = False  # a second Ctrl-C: leave stacks to be folded by `collect`
        self.observed: set[int] = set()  # the pids of attached daemons
        self.shell = find_shell(login["env"])
        self.app_cpus: list[int] | None = None
        if plan["collector_cpus"]:
            allowed = os.sched_getaffinity(0)
            os.sched_setaffinity(0, plan["collector_cpus"])
            self.app_cpus = sorted(allowed - os.sched_getaffinity(0) or allowed)

    def start_app(
        self, script: str, env: dict[str, str], fds: dict[int, int], cwd: str, sudo: bool
    ) -> Child:
        login = self.login
        user = None if sudo or login["uid"] == os.geteuid() else login
        env = dict(login["env"], PWD=cwd, **env)
        return self.children.start(
            [*self.shell, script], env, fds, cwd=cwd, user=user, cpus=self.app_cpus
        )

    def start_tool(self, script: str, env: dict[str, str], fds: dict[int, int], cwd: str) -> Child:
        env = dict(spawn.tool_environment(self.login["env"]), PWD=cwd, **env)
        return self.children.start([*self.shell, script], env, fds, cwd=cwd)

    def run_tool(self, script: str, env: dict[str, str], cwd: str, log: str) -> Steps[int | None]:
        """Its exit code; None if it had to be ended after the time allowed for flushing."""
        fd = files.appender(log)
        child = self.start_tool(script, env, {1: fd, 2: fd}, cwd)
        if not (yield from self.patiently(child.has_ended, least=5)):
            yield from self.children.end({child.family})
            return None
        return child.code

    def patiently(self, condition: Callable[[], object], least: float = 0) -> Steps[bool]:
        """Wait up to `self.wait`, which a later command may shorten."""
        began = loop.now()
        while not condition() and not self.hurry:
            allowed = self.wait
            left = began + max(allowed, least) - loop.now()
            if left <= 0:
                break
            yield (lambda: condition() or self.wait != allowed or self.hurry), loop.now() + left  # noqa: B023
        return bool(condition())
