"""What a tool's output goes through to be folded while it records: a script, and our folder."""

import fcntl
import os
import signal
from contextlib import suppress
from functools import partial

from fleetprof.agent import loop
from fleetprof.agent.tools.runner import Runner
from fleetprof.protocol import SLICES
from fleetprof.protocol.events import OfRecording

_F_SETPIPE_SZ, _PIPE_BYTES = 1031, 1 << 20
_IDLE_SECONDS = 60  # at the least, whatever --wait is


class Pipeline:
    """Both end when the tool does, even if it is killed, and they need no supervisor."""

    def __init__(
        self,
        runner: Runner,
        key: OfRecording,
        pid: int | None,
        removes_maps: bool,
        is_foreign: bool,
    ) -> None:
        """`pid` is one of the app's, and None for a whole host."""
        self._runner, self._key = runner, key
        folder = runner.stem(key) + SLICES
        runner.scratch.make(folder)
        (raw, self.inlet), (text, outlet) = os.pipe(), os.pipe()
        with suppress(OSError):  # the script stops reading while it loads a binary's symbols
            fcntl.fcntl(raw, _F_SETPIPE_SZ, _PIPE_BYTES)
        # Apart from the tool's own, since it also complains when that has failed to start.
        self.log = runner.stem(key) + ".stream.log"
        errors = runner.output.open(self.log)
        self._reader = runner.start(key, ".stream.sh", {}, {0: raw, 1: outlet, 2: errors})
        self.folder = runner.children.fork(
            partial(_fold, folder, pid, removes_maps, is_foreign), text, self.log
        )

    def families(self) -> set[int]:
        return {self._reader.family, self.folder.family}

    def cpu(self) -> float:
        return (self._reader.cpu or 0) + (self.folder.cpu or 0)

    def finish(self) -> loop.Steps[bool]:
        """Once the tool has ended. Whether all that it wrote was folded."""
        runner = self._runner
        has_ended = yield from runner.await_work(self._key, [self._reader], _IDLE_SECONDS)
        # perf script leaves its addr2line behind, which is no straggler of the app's.
        yield from runner.children.end({self._reader.family}, self._key["unit"])
        yield from runner.await_work(self._key, [self.folder], _IDLE_SECONDS)
        yield from runner.children.end({self.folder.family}, self._key["unit"])
        return has_ended and self._reader.code == self.folder.code == 0


def _fold(folder: str, pid: int | None, removes_maps: bool, is_foreign: bool) -> None:
    from fleetprof.agent.jit.runtime import Reader
    from fleetprof.agent.stacks.streaming import fold_to_slices

    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # its last slice comes a moment later
    fold_to_slices(0, Reader(folder, pid, removes_maps, is_foreign))
