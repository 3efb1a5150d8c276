"""The runtimes in a recording by perf, which tells of them late, and by their mappings."""

import re
import time

from fleetprof.agent.jit.runtime import Reader
from fleetprof.agent.stacks.jit_maps import LAST_ANSWER_SECONDS, LOOK_SECONDS, JitMaps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A brief Node has a map, though it may never have made code.
_MAPPING = re.compile(rb" *PERF_RECORD_MMAP2 (\d+)/.*: ..x. (//anon|.*/(lib)?node(js)?(\.so\S*)?)$")


class JitStream:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._maps = reader, JitMaps()
        self._names: set[str] = set()  # since the last slice

    def on_sideband(self, line: bytes) -> None:
        found = _MAPPING.match(line) if self._reader.removes_maps else None
        if found:
            self._names.add(self._maps.note(int(found.group(1))))

    def saw(self, name: str, address: int) -> None:
        if name not in self._names:
            self._names.add(self._maps.note(int(name[len("/tmp/perf-") : -len(".map")])))
        self._maps.saw(name, address)

    def look(self, seconds: float) -> float:
        """Returns how many of `seconds` may pass before the next."""
        self._maps.look(lambda pid: [self._reader])
        return min(seconds, LOOK_SECONDS) if self._maps else seconds

    def news(self, is_last: bool) -> "dict[str, Any]":
        """For a slice."""
        maps, folder = self._maps, self._reader.folder
        maps.look(lambda pid: [self._reader], is_last=True)
        deadline = time.monotonic() + LAST_ANSWER_SECONDS
        if is_last:
            maps.hurry(folder)
        while is_last and not maps.is_settled(folder) and time.monotonic() < deadline:
            time.sleep(0.002)
        news = maps.places((), folder)
        maps.tidy(folder)
        maps.keep_only(self._names)
        self._names = set()
        if is_last:
            maps.close()
        return news
