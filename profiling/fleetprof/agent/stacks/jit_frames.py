"""Giving the JIT code in a recording's slices the names that it had when it was sampled."""

from array import array
from collections.abc import Iterable

from fleetprof.agent.jit.history import History
from fleetprof.agent.jit.hotspot import STARTING
from fleetprof.agent.jit.names import function_of
from fleetprof.agent.stacks.frames import names_in
from fleetprof.agent.stacks.slices import Slice
from fleetprof.agent.stacks.table import ID_BYTES, INCOMPLETE, at_address, frame_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fleetprof.agent.stacks.questions import Question
    from fleetprof.agent.stacks.table import Frame


class JitFrames:
    def __init__(
        self,
        parts: Iterable[Slice | None],
        is_final: bool,
        reads_maps: bool,
        questions: "Iterable[Question]" = (),
    ) -> None:
        """Until it `is_final`, an address of which nothing is known yet stays one."""
        self._is_final = is_final
        self._histories: dict[str, History] = {}
        self._followed: list[str] = []  # by the last slice
        self._frames: dict[tuple[str, str], list[Frame]] = {}
        wanted: dict[str, set[int]] = {}
        for name, place, _ in questions:
            wanted.setdefault(name, set()).add(place)
        last = 0.0
        for one in parts:
            if not one:  # it may have told of code that took other code's place
                for history in self._histories.values():
                    history.forget(last + 1e-6)
                continue
            self._followed = list(one.facts.get("jit_maps", ()))
            for name in self._followed:
                self._histories.setdefault(name, History()).add(one.facts["jit_maps"][name], last)
            for function, binary, *_, address in one.frames:
                if not function:
                    wanted.setdefault(binary, set()).add(address or 0)
            last = max(one.time, default=last) if self._histories else last
        for name in wanted.keys() & self._histories.keys():
            self._histories[name].resolve(wanted[name], reads_maps)

    def answers(self, questions: "Iterable[Question]") -> "list[Frame]":
        """For those that have one, the frame with its address."""
        found = []
        for name, address, time in questions:
            symbol = name in self._histories and self._histories[name].name_at(address, time)
            found += [at_address(frames_of_symbol(symbol, name)[0], address)] if symbol else []
        return found

    def for_later(self, limit_bytes: int) -> "dict[str, Any]":
        """What the slices that are yet to come need to know."""
        each = limit_bytes // max(1, len(self._followed))
        return {name: self._histories[name].summary(each) for name in self._followed}

    def jvm_trouble(self) -> str | None:
        """None if there was no JVM, and empty if all answered."""
        found = [one.news["jvm"] for one in self._histories.values() if "jvm" in one.news]
        return max(found, key=lambda why: (why not in ("", STARTING), why), default=None)

    def named(self, old: Slice) -> Slice:
        jit = {number for number, frame in enumerate(old.frames) if not frame[0]}
        if not jit or not old.time:
            return old
        new, first, last = Slice(), min(old.time), max(old.time)
        new.time, new.samples, new.weight, new.facts = old.time, old.samples, old.weight, old.facts
        new.owners, new.owner = old.owners, old.owner
        ids: list[bytes | None] = []  # None: it depends on the time
        ends = set()  # the frames beyond which a walk went astray
        for number, frame in enumerate(old.frames):
            history = self._histories.get(frame[1]) if number in jit else None
            is_steady = not history or history.is_steady(frame[-1] or 0, first, last)
            ids.append(self._ids(new, frame, first) if is_steady else None)
            if history and history.news.get("has_callers") is False:
                ends.add(number)
        ends = ends if old.facts.get("stack_bytes") != 8 else set()  # no callers were asked for
        stacks = list(old.stacks)
        newly_cut: set[int] = set()
        numbers: dict[int, int] = {}
        for time, stack, samples in zip(old.time, old.stack, old.samples):
            number = numbers.get(stack, -1)
            if number < 0:
                path, root = array("I", stacks[stack])[1:], stacks[stack][:ID_BYTES]
                cut = max((n for n, frame in enumerate(path) if frame in ends), default=0)
                if cut:
                    if old.frames[path[1]][0] != INCOMPLETE:
                        newly_cut.add(stack)
                    root += (ids[path[0]] or b"") + new.frame(INCOMPLETE)
                frames = [ids[n] or self._ids(new, old.frames[n], time) for n in path[cut:]]
                number = new.number(root + b"".join(frames))
                if all(map(ids.__getitem__, path[cut:])):
                    numbers[stack] = number
            new.stack.append(number)
            if stack in newly_cut:
                new.facts["broken"] = new.facts.get("broken", 0) + samples
        return new

    def _ids(self, part: Slice, frame: "Frame", time: float) -> bytes:
        function, binary, *_, address = frame
        history = None if function else self._histories.get(binary)
        symbol = history.name_at(address or 0, time) if history else None
        if function or (symbol is None and not self._is_final):
            return part.id_of(frame)
        key = symbol or "", binary
        if key not in self._frames:
            self._frames[key] = frames_of_symbol(*key)
        return b"".join(map(part.id_of, self._frames[key]))


def frames_of_symbol(symbol: str, binary: str) -> "list[Frame]":
    known = function_of(symbol)
    if known:
        return [frame_of(known[0].replace(";", ":"), binary, file=known[1], line=known[2])]
    return [frame_of(name, binary) for name in names_in(symbol, binary)[::-1]]
