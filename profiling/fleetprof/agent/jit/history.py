"""What lay at each address of a runtime's code, and when."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

from fleetprof.agent.jit.map_file import EVER, jit_symbols
from fleetprof.agent.jit.names import V8_LINE, function_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fleetprof.agent.jit.map_file import Change

_MOST_STEPS = 3_000_000  # each gives one address one name; a map that needs more is malformed
_LONGEST_NAME = 1 << 14
_EVERYTHING = f"0 {1 << 64:x} all"


def _entries(text: str) -> Iterator[tuple[int, int, str]]:
    for line in text.split("\n"):
        try:
            start, size, name = line.split(None, 2)
            yield int(start, 16), int(start, 16) + int(size, 16), name[:_LONGEST_NAME].rstrip()
        except ValueError:
            continue


class History:
    """Of one pid, from the news that slices hold of it."""

    def __init__(self) -> None:
        self.news: dict[str, Any] = {}  # the last
        self._changes: list[Change] = []
        self._is_v8 = False
        # For an address: the times at which its name changes, and the names around those.
        self._names: dict[int, tuple[list[float], list[str]]] = {}

    def add(self, news: "dict[str, Any]", slice_began: float) -> None:
        if self.news and self.news["start"] != news["start"]:  # another process has its pid
            self.forget(slice_began)
        self._changes += map(tuple, news["changes"])
        self.news = dict(news, changes=[])

    def forget(self, at: float) -> None:
        """From then on, nothing that was known can be trusted."""
        self._changes.append((at, at, _EVERYTHING, ""))

    def resolve(self, addresses: Iterable[int], reads_maps: bool) -> None:
        wanted, steps = sorted(addresses), 0
        self._changes.sort(key=lambda change: change[1])
        self._is_v8 = any(V8_LINE.search(change[3][:_LONGEST_NAME]) for change in self._changes)
        found: dict[int, list[tuple[float, float, str]]] = {}
        for since, at, gone, new in self._changes:
            now: dict[int, str] = {}
            for text in (gone, new):
                for start, end, name in _entries(text):
                    covered = wanted[bisect_left(wanted, start) : bisect_left(wanted, end)]
                    if covered:
                        now.update(dict.fromkeys(covered, name if text is new else ""))
                        steps += len(covered)
                    if steps > _MOST_STEPS:
                        self._names = dict.fromkeys(wanted, ([], [""]))
                        return
            for address, name in now.items():
                if name or address in found:
                    found.setdefault(address, []).append((since, at, name))
        self._names = {address: self._spans(changes) for address, changes in found.items()}
        # It may have been written after the recording was over, or have been too long to keep.
        is_untold = self.news["has_skipped"] or not (self._is_v8 or self.news.get("jvm") == "")
        if reads_maps and is_untold and self.news["place"]:
            late = jit_symbols(self.news["place"], set(wanted) - set(found))
            self._names.update((address, ([], [name])) for address, name in late.items())

    def _spans(self, changes: list[tuple[float, float, str]]) -> tuple[list[float], list[str]]:
        # Other runtimes may write their maps long after their code began to run.
        is_prompt = self._is_v8 or "jvm" in self.news
        times: list[float] = []
        names = ["" if is_prompt else changes[0][2]]
        for since, at, name in changes:
            old, since = names[-1], max([since, *times[-1:]])
            is_same = (function_of(old) or old) == (function_of(name) or name)
            if not is_same:
                # Where one function took another's place, a sample in between may be of either.
                times += [since, max(since, at)]
                names += ["" if old and name else old or name, name]
        return times, names

    def name_at(self, address: int, time: float) -> str | None:
        """Empty if it is known to have none; None if it may yet get one."""
        if address not in self._names:
            return None
        times, names = self._names[address]
        return names[bisect_right(times, time)]

    def is_steady(self, address: int, first: float, last: float) -> bool:
        times = self._names.get(address, ([], []))[0]
        return bisect_right(times, first) == bisect_right(times, last)

    def summary(self, limit_bytes: int) -> "dict[str, Any]":
        """News that stands for all so far, with the newest lines that fit."""
        live: dict[int, str] = {}
        for _, _, gone, new in self._changes:
            if gone == _EVERYTHING:
                live.clear()
            for start, _, _ in _entries(gone):
                live.pop(start, None)
            for start, end, name in _entries(new):
                live.pop(start, None)
                live[start] = f"{start:x} {end - start:x} {name}\n"
        text = "".join(live.values())
        is_cut = len(text) > limit_bytes
        text = text[len(text) - limit_bytes :].partition("\n")[2] if is_cut else text
        since, at = self._changes[-1][:2] if self._changes else (EVER, EVER)
        has_skipped = self.news["has_skipped"] or is_cut
        return dict(self.news, changes=[(since, at, "", text)], has_skipped=has_skipped)
