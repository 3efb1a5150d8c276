"""One recording's samples, until they are written as a slice."""

from collections.abc import Callable

from fleetprof.agent.errors import explain
from fleetprof.agent.profiler.binaries import Binaries
from fleetprof.agent.profiler.kernel import KernelSymbols
from fleetprof.agent.stacks.owners import NOBODY, STACK_BITS
from fleetprof.agent.stacks.slices import Slice
from fleetprof.agent.stacks.table import INCOMPLETE, at_address, packed
from fleetprof.agent.stacks.walk import BROKEN, ELSEWHERE, TOO_DEEP, TOO_LONG, WHOLE, Site

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # Its time and period in nanoseconds; the thread's name, the process's and its pid; the
    # kernel's addresses and the program's sites, leaf first; and how the walk ended.
    Sample = tuple[int, int, str, str, int, list[int], list[Site], str]

NEVER = 1 << 63
_AT_A_TIME = 100
_EVENT = packed(0)


class _Ids(dict):  # type: ignore[type-arg]  # Python 3.6 cannot subscript it
    """Frames' ids in one slice."""

    def __init__(self, part: Slice, kernel: KernelSymbols) -> None:
        self._slice, self._kernel = part, kernel

    def __missing__(self, key: "Site | int | str") -> bytes:
        if isinstance(key, Site):
            frames = at_address(key.frame, key.address), *key.inlined
            found = b"".join(map(self._slice.id_of, frames))
        elif isinstance(key, int):
            found = self._slice.id_of(self._kernel.frame(key))
        else:
            name = key.encode("utf-8", "surrogateescape").decode("utf-8", "replace")
            found = self._slice.frame(name.replace(" ", "_").replace(";", ":") or "[unknown]")
        self[key] = found
        return found


class Tally:
    def __init__(
        self, folder: str, is_whole_host: bool, facts: dict[str, "Any"], kernel: KernelSymbols
    ) -> None:
        self._kernel = kernel
        self.folder, self.is_whole_host, self.facts = folder, is_whole_host, facts
        self.is_foreign = False  # we did not start it, so it may be an ancestor of ours
        self.since = self.until = NEVER  # samples count from and to these times
        self.samples: list[Sample] = []
        self.frames = self.lost = self.on_cpu = 0
        self.cpu = 0.0  # its share of the sampler's own time
        self.failure: str | None = None

    def write(self, binaries: Binaries, pause: Callable[[], None]) -> None:
        """Every name must be at hand by now. What comes during a `pause` is for the next."""
        samples, self.samples, self.frames, part = self.samples, [], 0, Slice()
        ids = _Ids(part, self._kernel).__getitem__
        endings = dict.fromkeys((WHOLE, TOO_DEEP, TOO_LONG, BROKEN, ELSEWHERE), 0)
        for time, period, thread, process, pid, kernel, sites, ending in samples:
            endings[ending] += 1
            if len(part.stack) % _AT_A_TIME == _AT_A_TIME - 1:
                pause()
            root = _EVENT + ids(thread) + (b"" if ending == WHOLE else ids(INCOMPLETE))
            frames = b"".join(map(ids, sites[::-1])) + b"".join(map(ids, kernel[::-1]))
            part.stack.append(part.number(root + frames))
            owner = process or NOBODY[0], pid or None, thread or None
            part.owner.append(part.owners[owner] >> STACK_BITS)
            part.time.append(time / 1e9)
            part.weight.append(period)
        part.samples.extend([1] * len(samples))
        troubles, jit = binaries.troubles(), {one[1] for one in part.frames if not one[0]}
        places = binaries.jit_maps.places(jit, self.folder)
        paths = {frame[1] for frame in part.frames if frame[0].startswith("[")}
        part.facts = dict(self.facts, lost=self.lost, on_cpu=self.on_cpu, jit_maps=places)
        del endings[WHOLE]
        part.facts.update(endings)
        part.facts["unnamed_files"] = {path: troubles[path] for path in paths & set(troubles)}
        if samples:
            part.facts["lowest_frequency"] = round(1e9 / max(sample[1] for sample in samples))
        self.lost = self.on_cpu = 0
        try:
            part.write(self.folder)
        except OSError as error:
            self.lost, self.failure = len(samples), explain(error)
