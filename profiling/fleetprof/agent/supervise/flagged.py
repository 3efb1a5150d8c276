"""An app whose runtimes are told to write maps: it must come to no harm, and leave none behind."""

from contextlib import suppress

from fleetprof.agent.jit import map_folder
from fleetprof.agent.jit.runtime import Reader
from fleetprof.agent.jit.stragglers import Stragglers
from fleetprof.agent.stacks.slices import Slice
from fleetprof.agent.supervise.context import HostContext
from fleetprof.agent.supervise.sandbox import Sandbox
from fleetprof.agent.tools.recording import Recording
from fleetprof.protocol import SLICES


class Flagged:
    def __init__(self, host: HostContext, sandbox: Sandbox, recording: Recording) -> None:
        """After its `setup`, and just before its command gets its variables."""
        self._host, self._folder = host, host.tools.stem(recording.key) + SLICES
        self._reader: Reader | None = None
        self._stragglers: Stragglers | None = None
        self._trouble = None
        if sandbox.added.get("NODE_OPTIONS") == map_folder.DEFAULT_FLAG:
            self._trouble = map_folder.obstacle(sandbox.user(), host.census.take())
        if self._trouble:
            del sandbox.added["NODE_OPTIONS"]

    def at_gate(self, pid: int) -> None:
        """Once its recording is armed."""
        if self._trouble:
            note = Slice()  # its facts become the profile's
            note.facts = {"events": [], "tmp_trouble": self._trouble}
            with suppress(OSError):
                note.write(self._folder)
        else:
            self._reader = Reader(self._folder, pid, True)

    def before_recording_ends(self, family: int) -> None:
        if self._reader and self._host.census.living({family}):
            host = self._host
            self._stragglers = Stragglers(host.children, host.loop, family, self._reader)

    def after_recording(self) -> None:
        if self._stragglers:
            self._host.loop.start(self._stragglers.outlive())
