"""An app's working folder on a host, and the scripts that run there as the app's user."""

import os
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile

from fleetprof.agent import files, loop
from fleetprof.agent.errors import explain
from fleetprof.agent.processes.children import Child
from fleetprof.agent.supervise import fetch
from fleetprof.agent.supervise.context import HostContext
from fleetprof.protocol import wire
from fleetprof.protocol.events import Result
from fleetprof.protocol.requests import Login
from fleetprof.protocol.workloads import LaunchedSpec

# In the run's folder: the spec of each app that is owed a teardown, for whoever takes over.
# An earlier release may have written one, and left out the keys that had no value.
UNFINISHED = "unfinished"
_TEARDOWN_SECONDS = 600


class Sandbox:
    def __init__(self, host: HostContext, spec: LaunchedSpec) -> None:
        self._host, self.spec = host, spec
        self.cwd = host.scratch.work + "/" + spec["cwd"]
        self.results = host.scratch.data + "/" + spec["id"]
        self.families: set[int] = set()
        self.is_made = False
        self.added = dict(spec.get("added", {}))
        self._note = f"{host.scratch.path}/{UNFINISHED}/{spec['id'].replace('/', '%')}"
        self._is_owed = "teardown.sh" in spec["scripts"]

    def make(self) -> None:
        scratch = self._host.scratch
        scratch.make(self.cwd)
        self.is_made = True
        for name in self.spec["links"]:
            if not os.path.islink(self.cwd + "/" + name):
                os.symlink("../" + name, self.cwd + "/" + name)
        for name, text in self.spec["rendered"].items():
            path = self.cwd + "/" + name
            scratch.make(os.path.dirname(path))
            files.write(path, os.fsencode(text), 0o755 if text.startswith("#!") else 0o644)
            scratch.hand_over(path)
        if self._is_owed:
            scratch.make(os.path.dirname(self._note))
            files.write(self._note, wire.encode(self.spec), 0o600)
        if self.spec["fetch"]:
            fetch.claim_matches(scratch, self.spec)
        elif self.spec["fetch"] is None and self.spec["about"]["task"] is not None:
            fetch.claim_pool(scratch, self.spec)

    def note_contents(self) -> loop.Steps[None]:
        """Just before the command, so that what it writes can be told from what was there."""
        if self.spec["fetch"] is None:
            yield from fetch.claim_changes(self._host.scratch, self.spec)

    def command(self, name: str) -> list[str]:
        return [*self._host.tools.shell, f"{self.results}/{name}.sh"]

    def variables(self, name: str) -> dict[str, str]:
        """Those of a script. A step is not recorded, so nobody would remove its runtimes' maps."""
        own = dict(self.spec["env"])
        for key, value in self.added.items() if name == "launch" else ():
            own[key] = f"{own.get(key, self._host.login['env'].get(key, ''))} {value}".lstrip()
        return own

    def user(self) -> Login | None:
        """None if it is our own."""
        login = self._host.login
        return None if self.spec["sudo"] or login["uid"] == os.geteuid() else login

    def start(self, name: str, fds: dict[int, int]) -> Child:
        host, login, user = self._host, self._host.login, self.user()
        env = {**login["env"], **self.variables(name)}
        argv, is_task = self.command(name), self.spec["about"].get("task") is not None
        child = host.children.start(argv, env, fds, self.cwd, user, host.app_cpus, is_task)
        self.families.add(child.family)
        return child

    def run(
        self, name: str, seconds: float, is_stopped: Callable[[], object]
    ) -> loop.Steps[int | None]:
        """The exit code of `<name>.sh`. None: it had to be ended."""
        log = self._host.output.open(f"{self.results}/{name}.log")
        child, patience = self.start(name, {1: log, 2: log}), self._host.patience
        yield from loop.until(lambda: child.has_ended() or patience.hurry or is_stopped(), seconds)
        code = child.code
        if code is None:
            yield from self._host.children.end({child.family}, self.spec["id"])
        yield from self._host.output.flush()
        return code

    def keep_results(self) -> loop.Steps[None]:
        host = self._host
        if self.spec["fetch"]:
            lives_on = not self.spec["sweep"] and any(map(host.census.members, self.families))
            steps = fetch.keep_matches(host.scratch, self.spec, host.orders["max_bytes"], lives_on)
            with suppress(OSError):  # the relay still sends whatever stays in place
                yield from fetch.paced(takewhile(lambda _: not host.patience.hurry, steps))

    def tear_down(self, result: Result) -> loop.Steps[None]:
        """In a hurry the note is left, so that whoever attaches next does this."""
        if self._host.patience.hurry or not (self._is_owed or self.spec.get("fetch")):
            return
        try:
            if self.spec.get("fetch") and not self.is_made:  # an earlier release claimed nothing
                fetch.claim_matches(self._host.scratch, self.spec)
            if self._is_owed:
                code = yield from self.run("teardown", _TEARDOWN_SECONDS, lambda: False)
                if code is None and self._host.patience.hurry:
                    return
                if code != 0:
                    how = "was cut short" if code is None else f"exited {code}"
                    result["note"] = f"teardown {how}; see teardown.log"
            files.remove(self._note)
        except OSError as error:
            self._host.journal.add({"e": "problem", "text": f"{self.spec['id']}: {explain(error)}"})
