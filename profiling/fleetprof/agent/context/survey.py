"""Writing the context file of one recording."""

import os
import time
from collections.abc import Collection, Sequence

from fleetprof.agent import files
from fleetprof.agent.context.targets import Targets
from fleetprof.protocol import wire


class Survey:
    def __init__(self, path: str, targets: Targets, is_launched: bool, key: str = "") -> None:
        self._fd = files.appender(path)

    def look(
        self, pids: Collection[int], busiest: Sequence[tuple[int, int]], ours: Collection[int]
    ) -> None:
        files.write_all(self._fd, wire.encode({"t": time.monotonic()}))

    def close(self) -> None:
        os.close(self._fd)
