"""Following the code of a JVM that we started, by snapshots that cost it next to nothing."""

import os
import re
import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from fleetprof.agent.jit import hotspot
from fleetprof.agent.jit.feeds import Feeds
from fleetprof.agent.jit.home import Home, open_file
from fleetprof.agent.jit.hotspot import NO_STUBS, Attachment, NoAnswer
from fleetprof.agent.jit.leftovers import MAP, Leftover
from fleetprof.agent.jit.map_file import EVER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.jit.map_file import Change

    Code = tuple[int, int, str]  # its start, end and name

_LISTED = re.compile(r"\d+ -?\d+ (?:-?\d+ )?([^(]+)\(.* \[\w+, (0x[0-9a-f]+) - (0x[0-9a-f]+)\]$")
_MAPPED = re.compile(r"((?:0x)?[0-9a-f]+) ((?:0x)?[0-9a-f]+) (.+)")
_LARGEST_MAP = 64 << 20
_MOST_KEPT, _FEWEST_FOR_STUBS = 10_000, 5  # sampled addresses
_BUSY_SECONDS, _IDLE_SECONDS = 0.04, 1.0
_LEAST_CPU = 0.15  # a JVM that has used less would feel the start of its listener
# A JVM's time for a snapshot is reckoned, since on a busy host most of the wait is for a core.
_SECONDS_TO_ASK, _SECONDS_A_METHOD = 3e-4, 2e-6
_SHARE, _ADVANCE = 0.005, 0.01  # of its CPU time; and seconds that a short life may need
_RARER = 10  # while nothing shows that it has compiled more


class Jvm:
    look_seconds = 0.05

    def __init__(self, home: Home, now: Callable[[], float]) -> None:
        self._home, self._now, self._link = home, now, Attachment(home)
        self.feeds = Feeds(self._so_far)
        self.own_folder: str | None = None  # that of a recording whose app it is
        self.options = self._link.options()
        self.trouble: str | None = hotspot.STARTING
        self._methods: set[Code] = set()
        self._stubs: set[Code] = set()
        self._spans: list[Code] = []  # of both, in order
        self._taken = self._stubs_taken = EVER  # when the last snapshot of each was begun
        self._unnamed: set[int] = set()
        self._compiles: tuple[int | None, int | None] = (None, None)  # just before it, and after
        self._map_seen: tuple[int, int] | None = None
        self._has_unnamed = self._is_sampled = False
        process = home.process()
        self._began = self._asked = now(), process.own_cpu if process else 0.0
        self._cost = self._spent = 0.0
        self._looked = EVER

    def saw(self, addresses: Iterable[int]) -> None:
        for address in addresses:
            self._is_sampled = True
            if not self._knows(address):
                self._has_unnamed = True
                self._unnamed.update([address] if len(self._unnamed) < _MOST_KEPT else [])

    def step(self, is_last: bool) -> bool:
        """Whether it still lives."""
        now, compiles = self._now(), self._link.compiles()
        is_known = compiles is not None and bool(self._methods)
        is_current = is_known and compiles == self._compiles[0]
        self._taken = now if is_current else self._taken
        has_news = self._has_unnamed or (is_known and not is_current)
        if now < self._looked + (0 if is_last else _BUSY_SECONDS if has_news else _IDLE_SECONDS):
            return True
        self._looked, process = now, self._home.process()
        self._read_map(is_whole=not process or is_last)
        is_stale = has_news or not is_current
        if process and is_stale and self._is_due(process.own_cpu, is_last, has_news):
            self._asked = self._now(), process.own_cpu
            self._ask()
        return bool(process)

    def tidy(self) -> None:
        self._link.tidy()

    def _knows(self, address: int) -> bool:
        place = bisect_right(self._spans, (address + 1,))
        return place > 0 and address < self._spans[place - 1][1]

    def _is_due(self, cpu: float, is_last: bool, has_news: bool) -> bool:
        if not self._is_sampled or cpu < _LEAST_CPU:
            return False
        if not self._spent:
            return True
        # In its CPU time, so that an idle or stopped JVM is left alone.
        age, gap = (min(self._now() - at, cpu - used) for at, used in (self._began, self._asked))
        if is_last:
            return gap > 0
        if not has_news:
            return gap >= max(_IDLE_SECONDS, _RARER * self._cost / _SHARE)
        is_affordable = self._spent + self._cost <= _ADVANCE + _SHARE * age
        return gap >= self._cost / _SHARE or (is_affordable and gap >= max(0.1, age / 4))

    def _ask(self) -> None:
        self._has_unnamed = False
        try:
            if not self._link.is_listening():
                if not self.own_folder:
                    raise NoAnswer(hotspot.STARTING)
                self._link.start_listener(self.own_folder)
            self.options = self.options if self._methods else self._link.options()
            began, before = self._now(), self._link.compiles()
            methods = set(_listed(self._link.run("Compiler.codelist")))
        except NoAnswer as error:
            self._on_failure(error.args[0])
            return
        # Much code came and went unseen, and may have lain wherever the two snapshots differ.
        compiled, came = (before or 0) - (self._compiles[1] or 0), len(methods - self._methods)
        is_blurred = compiled > 1.5 * came and bool(self._methods - methods)
        self._replace(methods, began, self._now(), is_blurred)
        self._compiles = before, self._link.compiles()
        self._cost = _SECONDS_TO_ASK + _SECONDS_A_METHOD * len(methods)
        self._spent += self._cost
        self.trouble = None if self.trouble != NO_STUBS else NO_STUBS
        self._unnamed = {address for address in self._unnamed if not self._knows(address)}
        if self.trouble != NO_STUBS and (
            not self._stubs or len(self._unnamed) >= _FEWEST_FOR_STUBS
        ):
            self._unnamed.clear()
            self._ask_for_stubs()

    def _on_failure(self, why: str) -> None:
        if not self._home.process():
            return
        # As it exits, it gives other reasons.
        why = hotspot.SILENT if self._methods else why
        self.trouble = why if self.trouble in (None, hotspot.STARTING) else self.trouble
        self._has_unnamed = why not in (hotspot.DISABLED, hotspot.OLD)
        if why == hotspot.STARTING and self._now() < self._began[0] + _IDLE_SECONDS:
            return
        self._cost = self._spent = min(max(2 * self._cost, _SHARE), 1.0)
        self._spent += _ADVANCE
        if why == hotspot.SILENT and self._methods:  # nothing tells us what becomes of its code
            self._replace(set(), self._now(), self._now())

    def _ask_for_stubs(self) -> None:
        """The interpreter and the stubs are only in the map that it writes."""
        folder = self.own_folder
        if not folder or os.path.lexists(self._home.map[0]):  # that one is somebody else's
            return
        leftover = Leftover(folder, self._home, MAP, self._home.map)
        self._spent, self._cost = self._spent + 2 * self._cost, 3 * self._cost
        try:
            self._link.run("Compiler.perfmap")
            self._read_map(is_whole=True, has_methods=False)
        except NoAnswer as error:
            if error.args[0] == hotspot.SILENT:  # it may yet write it, or its own as it exits
                if b"+DumpPerfMapAtExit" in self.options:
                    leftover.forget()
                return
            self.trouble = NO_STUBS
        leftover.remove()

    def _read_map(self, is_whole: bool, has_methods: bool = True) -> None:
        """A JVM writes it all at once: when it is asked to, or as it exits."""
        with suppress(OSError), open(open_file(self._home.map), "rb") as file:
            status = os.fstat(file.fileno())
            age, seen = time.time() - status.st_mtime, (status.st_mtime_ns, status.st_size)
            if seen == self._map_seen or not (is_whole or age > _IDLE_SECONDS):
                return
            self._map_seen, written = seen, self._now() - age
            code = set(_mapped(file.read(_LARGEST_MAP)))
            methods = {one for one in code if one[2].endswith("()") or "::" in one[2]}
            self.feeds.tell((self._stubs_taken, written, "", _text(code - methods - self._stubs)))
            self._stubs, self._stubs_taken = code - methods, written
            if has_methods and written > self._taken:
                self._replace(methods, written, written)
            self._spans = sorted(self._methods | self._stubs)

    def _replace(
        self, methods: "set[Code]", began: float, ended: float, is_blurred: bool = False
    ) -> None:
        gone, new = _text(self._methods - methods), _text(methods - self._methods)
        if is_blurred:
            self.feeds.tell((self._taken, self._taken, gone, ""))
            self.feeds.tell((ended, ended, "", new))
        else:
            self.feeds.tell((self._taken, ended, gone, new))
        self._methods, self._taken = methods, began
        if gone or new:
            self._spans = sorted(methods | self._stubs)

    def _so_far(self) -> "Change":
        return EVER, max(self._taken, self._stubs_taken), "", _text(self._methods | self._stubs)


def _lines(text: bytes) -> list[str]:
    """The last is whole only if a newline ends it."""
    return [line for line in text.decode("utf-8", "replace").split("\n")[:-1] if len(line) < 8192]


def _listed(text: bytes) -> "Iterator[Code]":
    for found in filter(None, map(_LISTED.match, _lines(text))):
        yield int(found.group(2), 16), int(found.group(3), 16), found.group(1) + "()"


def _mapped(text: bytes) -> "Iterator[Code]":
    for found in filter(None, map(_MAPPED.match, _lines(text))):
        start, name = int(found.group(1), 16), found.group(3)
        method = name.partition("(")[0].rpartition(" ")[2]
        is_method = name.endswith(")") and "." in method
        yield start, start + int(found.group(2), 16), method + "()" if is_method else name


def _text(code: "set[Code]") -> str:
    return "".join([f"{start:x} {end - start:x} {name}\n" for start, end, name in code])
