"""Following the code of a JVM that we did not start, and so may neither signal nor hold up.

Only what was sampled is looked up, and is then watched for being replaced.
"""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable

from fleetprof.agent.jit import hotspot
from fleetprof.agent.jit.code_cache import UNKNOWN_LAYOUT, Blob, CodeCache
from fleetprof.agent.jit.feeds import Feeds
from fleetprof.agent.jit.home import Home
from fleetprof.agent.jit.map_file import EVER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.jit.map_file import Change

_REVIEW_SECONDS, _RETRY_SECONDS = 0.25, 1.0
_SHARE = 0.002  # of a core, for reviews
_MOST_BLOBS, _MOST_UNNAMED = 50_000, 2000


class ForeignJvm:
    """The asker uses it as it does a `Jvm`."""

    look_seconds = _REVIEW_SECONDS

    def __init__(self, home: Home, now: Callable[[], float]) -> None:
        self._home, self._now = home, now
        self.feeds = Feeds(self._so_far)
        self.own_folder: str | None = None
        self.options = hotspot.Attachment(home).options()
        self.trouble: str | None = hotspot.STARTING
        self._cache: CodeCache | None = None
        self._starts: list[int] = []
        self._blobs: list[Blob] = []  # in order
        self._sampled: dict[Blob, list[int]] = {}  # the addresses in each
        self._new: list[int] = []
        self._unnamed: list[int] = []  # other code may yet come there
        self._reviewed, self._due = now(), EVER

    def saw(self, addresses: Iterable[int]) -> None:
        self._new += addresses

    def step(self, is_last: bool) -> bool:
        """Whether it still lives."""
        is_due = is_last or self._now() >= self._due
        if not (self._new or is_due):
            return True
        if not self._home.process():
            return False
        if not self._cache and is_due:
            self._open()
        if not self._cache:
            del self._new[:-_MOST_UNNAMED]
            return True
        if is_due:
            self._review(self._cache)
        new, self._new = self._new, []
        self.feeds.tell((EVER, self._now(), "", _text(self._look_up(self._cache, new))))
        return True

    def tidy(self) -> None:
        if self._cache:
            self._cache.close()

    def _open(self) -> None:
        try:
            self._cache, self.trouble = CodeCache(self._home.pid), None
        except UNKNOWN_LAYOUT as error:
            is_shut = isinstance(error, PermissionError)
            self.trouble = hotspot.SHUT if is_shut else hotspot.UNREADABLE
            self._due = self._now() + _RETRY_SECONDS

    def _review(self, cache: CodeCache) -> None:
        began, cpu = self._now(), time.process_time()
        gone = {blob for blob in self._blobs if not cache.still_has(blob)}
        process = self._home.process()
        if not process or process.is_exiting:  # its code stayed where it was to the last
            return
        if gone:
            self._blobs = [blob for blob in self._blobs if blob not in gone]
            self._starts = [blob.start for blob in self._blobs]
        vacant, self._unnamed = self._unnamed, []
        vacant += (address for blob in gone for address in self._sampled.pop(blob))
        came = self._look_up(cache, vacant)
        self.feeds.tell((self._reviewed, self._now(), _text(gone), _text(came)))
        self._reviewed = began
        self._due = began + max(_REVIEW_SECONDS, (time.process_time() - cpu) / _SHARE)

    def _look_up(self, cache: CodeCache, addresses: list[int]) -> list[Blob]:
        """The blobs that are new among those that hold them."""
        found = []
        for address in addresses:
            place = bisect_right(self._starts, address)
            if place and address < self._blobs[place - 1].end:
                self._sampled[self._blobs[place - 1]].append(address)
                continue
            blob = cache.blob_at(address) if len(self._blobs) < _MOST_BLOBS else None
            if blob and self._is_vacant(blob):
                self._starts.insert(place, blob.start)
                self._blobs.insert(place, blob)
                self._sampled[blob] = [address]
                found.append(blob)
            elif len(self._unnamed) < _MOST_UNNAMED:
                self._unnamed.append(address)
                # What it has displaced must be told first.
                self._due = min(self._due, self._reviewed + _RETRY_SECONDS) if blob else self._due
        return found

    def _is_vacant(self, blob: Blob) -> bool:
        """Whether it overlaps none that we know."""
        before = bisect_left(self._starts, blob.end)
        return not before or self._blobs[before - 1].end <= blob.start

    def _so_far(self) -> "Change":
        return EVER, self._now(), "", _text(self._blobs)


def _text(blobs: Iterable[Blob]) -> str:
    return "".join([f"{one.start:x} {one.end - one.start:x} {one.name}\n" for one in blobs])
