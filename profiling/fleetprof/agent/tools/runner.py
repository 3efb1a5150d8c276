"""Running a collector's scripts. Those of a window's recording are in its workload's folder."""

import os
from collections.abc import Callable

from fleetprof.agent import loop
from fleetprof.agent.processes import spawn
from fleetprof.agent.processes.children import Child, Children
from fleetprof.agent.processes.output import Output
from fleetprof.agent.scratch import Scratch
from fleetprof.agent.tools.progress import while_working
from fleetprof.agent.tools.recording import Recording
from fleetprof.protocol.events import OfRecording

_LEAST_SECONDS = 5


def identity(key: OfRecording) -> tuple[str, str, str | None]:
    return key["unit"], key["collector"], key["window"]


def key_of(event: OfRecording) -> OfRecording:
    return {"unit": event["unit"], "collector": event["collector"], "window": event["window"]}


class Runner:
    def __init__(
        self,
        scratch: Scratch,
        children: Children,
        output: Output,
        patience: loop.Patience,
        env: dict[str, str],
    ) -> None:
        self.scratch, self.children, self.patience = scratch, children, patience
        self.output = output
        self.shell, self.env = spawn.find_shell(env), spawn.tool_environment(env)
        self.sole: Recording | None = None  # the last exclusive tool to start

    def folder(self, key: OfRecording) -> str:
        return "/".join(filter(None, [self.scratch.data, key["unit"], key["window"]]))

    def stem(self, key: OfRecording) -> str:
        return f"{self.folder(key)}/{key['collector']}"

    def log(self, key: OfRecording) -> str:
        return self.stem(key) + ".log"

    def script(self, key: OfRecording, suffix: str) -> str:
        return f"{self.scratch.data}/{key['unit']}/{key['collector']}{suffix}"

    def start(
        self, key: OfRecording, suffix: str, env: dict[str, str], fds: dict[int, int]
    ) -> Child:
        """Its errors and its output go to the log, unless `fds` has other places."""
        log = fds[2] if 2 in fds else self.output.open(self.log(key))
        argv = [*self.shell, self.script(key, suffix)]
        return self.children.start(
            argv, {**self.env, **env}, {1: log, 2: log, **fds}, self.folder(key), is_helper=True
        )

    def fork(self, work: Callable[[], None], key: OfRecording) -> Child:
        return self.children.fork(work, os.open(os.devnull, os.O_RDONLY), self.log(key))

    def run(self, key: OfRecording, suffix: str, env: dict[str, str]) -> loop.Steps[int | None]:
        """Its exit code; None if it had to be ended, as it made no progress."""
        child = self.start(key, suffix, env, {})
        if not (yield from self.await_work(key, [child], _LEAST_SECONDS)):
            yield from self.children.end({child.family})
            return None
        yield from self.output.flush()
        return child.code

    def await_work(self, key: OfRecording, workers: list[Child], least: float) -> loop.Steps[bool]:
        """Whether they all ended."""
        return while_working(
            lambda: all(child.has_ended() for child in workers),
            lambda: [
                one for child in workers for one in self.children.census.members(child.family)
            ],
            self.log(key),
            self.patience,
            least,
        )
