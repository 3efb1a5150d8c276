"""Fold the text of `perf script` into stacks. Hosts and `import` both use this."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

from .frames import is_jit_map, parse_frame, parse_source_line
from .owners import NOBODY
from .perf_tasks import PerfTasks
from .table import DEEPEST_STACK, ID_BYTES, SAMPLE_BITS, Stacks, Table, packed

if TYPE_CHECKING:
    from .owners import Owner

CHUNK_BYTES = 1 << 18
_CACHE_BYTES = 16_000_000
_MOST_EVENTS = 64
_MOST_OPEN_ROWS = 50_000
_TASK = rb"\s+-?\d+(?:/-?\d+)?(?:\s+\[-?\d+\])?"
# A thread's name can hold spaces and digits, so only what follows it says where it ends.
_WHO = re.compile(rb" {0,32}(.{0,64}?)" + _TASK + rb" *$")
# A number alone is a thread's, unless perf was told otherwise.
_IDS = re.compile(rb"\s(-?\d{1,9})/(-?\d{1,9})(?:\s+\[-?\d+\])? *$")
_TIMED = re.compile(rb"(.{0,160}?) (\d{1,12}\.\d{1,9}):(?: |$)")
_UNTIMED = re.compile(rb"( {0,32}\S.{0,63}?" + _TASK + rb") +(?=(?:\d+ +)?[A-Za-z]\S*:(?: |$))")
_WHAT = re.compile(rb" *(?:(\d{1,19})(?: +|$))?(?:(\S+):(?: +|$))?")
_LOST = re.compile(rb" *PERF_RECORD_LOST\w*.*?lost\D{0,12}(\d{1,18})")
_FREQUENCY = re.compile(rb"# event : .*sample_freq \} = (\d{1,9}),.* freq = 1")
# A CPU's event may bear its PMU's name, and a hybrid CPU has one PMU for each kind of core.
_OF_PMU = re.compile(r"(?:cpu(?:_\w+)?|armv\d\w*|apple_\w+|software)/([\w.-]+)(?![\w.=-])(.*)")
_TERMS = re.compile(r"([\w.-]+)(/(?:[\w-]+=[^/]*)?/.*)")
_MODIFIERS = re.compile(r"[:/]([ukhpPGHSDIWeb]+)/?$")


def fold_to_files(
    stream: BinaryIO,
    stem: str,
    edges: Sequence[float],
    limit_bytes: int,
    tasks: PerfTasks | None = None,
) -> dict[str, Any]:
    """Write `<stem>.folded` and `<stem>.stacks`, and return their counts (`samples`, `lost`, ...).

    No time bucket straddles one of `edges`. To keep both files within `limit_bytes`, stacks lose
    their callers; every sample still counts.
    """
    table = Table(edges, limit_bytes)
    folder = Folder(table, tasks=tasks)
    for chunk in iter(lambda: stream.read(CHUNK_BYTES), b""):
        folder.feed(chunk)
    facts = folder.finish()
    del folder  # writing takes the most memory, and can reuse that of its caches
    facts = table.write_stacks(stem, facts)
    table.write_folded(stem)
    return facts


def is_sample_header(line: bytes) -> bool:
    return bool(_TIMED.match(line) or _UNTIMED.match(line))


def _plain_event(text: str) -> tuple[str, str]:
    """Its name, and the modes to which it was limited: `cpu/cycles/Pu` is `cycles` and `u`."""
    given = _MODIFIERS.search(text)
    modes = "".join(mode for mode in "ukh" if given and mode in given.group(1))
    dressed = _OF_PMU.match(text) or _TERMS.match(text)
    if dressed and "event=" not in text:
        return dressed.group(1), modes
    return text[: given.start() + ("/" in text)] if given else text, modes


class Folder:
    keeps_addresses = False

    def __init__(self, table: Stacks, rest: bytes = b"", tasks: PerfTasks | None = None) -> None:
        self._table, self._rest, self._tasks = table, rest, tasks or PerfTasks()
        self._event_ids: dict[tuple[str, str], bytes] = {}
        self._with_periods: set[bytes] = set()
        self._dropped = 0
        self._frequency: int | None = None
        self._has_times = False
        self._lost = self._recordings = 0
        self._unreadable = 0
        # Most text has been seen before: these map it to what it meant then.
        self._threads: dict[bytes, tuple[bytes, Owner | None]] = {}
        self._tallies: dict[bytes, tuple[bytes, int]] = {}
        self._chains: dict[bytes, bytes] = {}
        self._frames: dict[bytes, bytes] = {}
        self._events: dict[bytes, bytes] = {}
        self._chain_bytes = 0
        self._frame_bytes = 0
        # The bucket being filled.
        self._start, self._end, self._first = 0.0, 0.0, 0.0
        self._bucket: dict[int, int] = {}
        # The sample being read line by line: (event and thread, time, tally, owner); its frames.
        self._open: tuple[bytes, float, int, Owner | None] | None = None
        self._open_frames: list[bytes] = []
        self._header_frame = b""

    def feed(self, chunk: bytes) -> None:
        text = self._rest + chunk
        if b"\r" in text:
            # A last \r may be half of a pair.
            text = text.replace(b"\r\n", b"\n")
            text = text[:-1].replace(b"\r", b"\n") + text[-1:]
        *records, self._rest = text.split(b"\n\n")
        self.read_records(records)
        if len(self._rest) > CHUNK_BYTES:
            # Samples without call chains have no blank lines between them.
            *lines, last = self._rest.split(b"\n")
            if self._rest.count(b")\n") == len(lines) and b"\n\t" not in self._rest:
                self.read_records(lines)
            else:
                self.read_lines(lines)
            self._rest = last[:CHUNK_BYTES]
        if len(self._bucket) > _MOST_OPEN_ROWS:  # text without times is all one bucket
            self._flush()

    def take_rest(self) -> bytes:
        """The text of a sample that may be yet to end, for another folder to go on with."""
        lines = self._rest.split(b"\n")
        whole = max(0, len(lines) - 2)
        while whole and lines[whole].startswith(b"\t"):
            whole -= 1
        self.read_lines(lines[:whole])
        self._close_sample()
        self._rest = b""
        return b"\n".join(lines[whole:])

    def on_sideband(self, what: bytes) -> None:
        """A line of perf's that is no sample, from its `PERF_RECORD_` on."""

    def ids_of(self, names: list[str], binary: str, kernel: bool, address: bytes) -> bytes:
        return b"".join([self._table.frame(name, binary, kernel) for name in names[::-1]])

    def read_records(self, records: list[bytes]) -> None:
        """The fast path, for a header and its call chain. Anything odd goes line by line."""
        threads, tallies, chains = self._threads, self._tallies, self._chains
        stacks, owners = self._table.stacks, self._table.owners
        for record in records:
            header, _, chain = record.partition(b"\n")
            before, _, what = header.partition(b": ")
            who, _, stamp = before.rpartition(b" ")
            if not chain:
                what, _, chain = what.partition(b": ")
                what, chain = what + b":", b"\t" + chain
            thread = threads.get(who)
            frames = None
            if thread and self._open is None and stamp.replace(b".", b"", 1).isdigit():
                event, tally = tallies.get(what) or self._plain_tally(what)
                if tally and len(stamp) < 24:
                    frames = chains.get(chain) or self._chain(chain)
            if not frames or not thread:
                self.read_lines(record.split(b"\n"))
                self._close_sample()
                continue
            time, (root, owner) = float(stamp), thread
            if not owner:
                continue
            if not self._first <= time < self._end:
                self._move_to(time)
            stack = stacks.get(event + root + frames)
            if stack is None:
                stack = self._table.add_stack(event + root + frames)
            bucket, key = self._bucket, owners[owner] | stack
            bucket[key] = bucket.get(key, 0) + tally

    def _plain_tally(self, what: bytes) -> tuple[bytes, int]:
        """The event and the tally for `PERIOD EVENT:`; a tally of 0 for anything else."""
        period, _, name = what.strip().rpartition(b" ")
        event = self._events.get(name[:-1]) if name[-1:] == b":" else None
        if not event or (period and not (period.isdigit() and len(period) < 20)):
            return b"", 0
        found = event, int(period or 1) << SAMPLE_BITS | 1
        if len(self._tallies) < 4096 and len(what) < 256:
            self._tallies[what] = found
        return found

    def _chain(self, chain: bytes) -> bytes | None:
        lines = chain.split(b"\n")[::-1]
        try:
            frames = b"".join(map(self._frames.__getitem__, lines))
        except KeyError:
            known = self._frames.get
            ids = [known(line) or (line[:1] == b"\t" and self._frame(line)) for line in lines]
            if not all(ids):
                return None
            frames = b"".join([one for one in ids if one])
        self._chain_bytes += len(chain) + 200
        if self._chain_bytes > _CACHE_BYTES:
            self._chains.clear()
            self._chain_bytes = 0
        self._chains[chain] = frames
        return frames

    def _frame(self, line: bytes) -> bytes | None:
        self._frame_bytes += len(line) + 200
        if self._frame_bytes > _CACHE_BYTES:
            self._frames.clear()
            self._frame_bytes = 0
        # Many addresses lie in one function, so look it up without its address and offset.
        address, _, symbol = line.lstrip().partition(b" ")
        name, plus, offset = symbol.rpartition(b"+0x")
        key = b"\n" + (name + offset.lstrip(b"0123456789abcdef") if plus else symbol)
        ids = None if address.strip(b"0123456789abcdef") else self._frames.get(key)
        if ids is None:
            frame = parse_frame(line.decode("utf-8", "replace"))
            if frame is None:
                return None
            names, binary, kernel = frame
            ids = self.ids_of(names, binary, kernel, line.split(None, 1)[0])
            if binary and not is_jit_map(binary) and (kernel or not self.keeps_addresses):
                self._frames[key] = ids
                self._frame_bytes += len(key) + 200
        self._frames[line] = ids
        return ids

    def read_lines(self, lines: list[bytes]) -> None:
        for line in lines:
            ids = self._frames.get(line)
            if ids is None:
                if not line.strip():
                    self._close_sample()
                    continue
                if not line.startswith(b"\t") and self._read_header(line):
                    continue
                ids = self._frame(line)
                if ids is None and self._read_source_line(line):
                    continue
            if ids is None or self._open is None or len(self._open_frames) > DEEPEST_STACK:
                self._unreadable += 1
            else:
                self._open_frames.append(ids)

    def _read_source_line(self, line: bytes) -> bool:
        place = parse_source_line(line.decode("utf-8", "replace"))
        if place is None or self._open is None:
            return False
        frames = self._open_frames.pop() if self._open_frames else self._header_frame
        if frames:
            leaf = self._table.at_line(frames[-ID_BYTES:], *place)
            self._open_frames.append(frames[:-ID_BYTES] + leaf)
        return True

    def _read_header(self, line: bytes) -> bool:
        timed = _TIMED.match(line)
        if line.startswith(b"#") and not (timed and _WHO.match(timed.group(1))):
            self._recordings += line.startswith(b"# captured on")
            frequency = _FREQUENCY.match(line)
            if frequency and self._frequency is None:
                self._frequency = int(frequency.group(1))
            return True
        match = timed or _UNTIMED.match(line)
        if not match:
            return False
        self._close_sample()
        what = line[match.end() :]
        if what.lstrip().startswith(b"PERF_RECORD_"):
            self.on_sideband(what)
            self._tasks.on_sideband(what)
            self._forget_old_names()
            lost = _LOST.match(what)
            self._lost += int(lost.group(1)) if lost else 0
            return True
        fields = _WHAT.match(what)
        assert fields  # all of the pattern is optional
        period, name = fields.groups()
        event, tally = self._event(name or b""), 0
        if event:
            tally = int(period or 1) << SAMPLE_BITS | 1
            if period:
                self._with_periods.add(event)
            self._has_times |= bool(timed)
        root, owner = self._threads.get(match.group(1)) or self._thread(match.group(1))
        self._open = (event + root, float(timed.group(2)) if timed else self._first, tally, owner)
        # Without call chains the one frame ends the header; so does a tracepoint's payload.
        tail = what[fields.end() :].rstrip()
        if tail.endswith(b")"):
            self._header_frame = self._frames.get(tail) or self._frame(tail) or b""
        elif tail and not tail.partition(b" ")[0].strip(b"0123456789abcdef"):
            self._header_frame = self._frame(b"\t" + tail) or b""
        return True

    def _thread(self, who: bytes) -> "tuple[bytes, Owner | None]":
        """Its stacks' first frame, and their owner."""
        match, ids = _WHO.match(who), _IDS.search(who)
        name = (match.group(1) if match else who).strip().decode("utf-8", "replace")
        owner = self._tasks.owner(name, *map(int, ids.groups())) if ids and name else NOBODY
        self._forget_old_names()
        code = self._table.frame(name.replace(" ", "_").replace(";", ":") or "[unknown]")
        self._threads[who] = code, owner
        return code, owner

    def _forget_old_names(self) -> None:
        if self._tasks.has_changed or len(self._threads) > 20_000:
            self._threads.clear()
            self._tasks.has_changed = False

    def _event(self, raw: bytes) -> bytes:
        """Its id; nothing once there are too many."""
        if raw not in self._events:
            if len(self._events) >= _MOST_EVENTS:
                self._dropped += 1
                return b""
            name = _plain_event(raw[:200].decode("utf-8", "replace"))
            self._events[raw] = self._event_ids.setdefault(name, packed(len(self._event_ids)))
        return self._events[raw]

    def _close_sample(self) -> None:
        if self._open is None:
            return
        root, time, tally, owner = self._open
        if tally and owner:
            ids = root + (b"".join(self._open_frames[::-1]) or self._header_frame)
            if not self._first <= time < self._end:
                self._move_to(time)
            key = self._table.owners[owner] | self._table.number(ids)
            self._bucket[key] = self._bucket.get(key, 0) + tally
        self._open, self._open_frames, self._header_frame = None, [], b""

    def _move_to(self, time: float) -> None:
        if not self._start <= time < self._end:
            self._flush()
            self._start, self._end = self._table.span(time)
        self._first = time

    def _flush(self) -> None:
        if self._bucket:
            self._table.add(self._first, self._bucket)
            self._bucket = {}

    def finish(self) -> dict[str, Any]:
        rest = self._rest.replace(b"\r", b"\n")
        lines = rest.split(b"\n")
        last = lines.pop()
        self.read_lines(lines)
        # perf ends every line. An editor may not, but then the line is at least whole.
        cut = bool(last.strip()) and not last.rstrip().endswith(b")")
        if not cut:
            self.read_lines([last] if last.strip() else [])
        # A last chain without its blank line may lack its outer frames. stackcollapse-perf.pl drops
        # it and inferno keeps it. Their published results agree with one rule, which we follow:
        # keep it if the frames have offsets, as by default from perf 4.8 on.
        unfinished = None
        if not self._header_frame and (self._open_frames or (self._open and cut)):
            unfinished = "kept" if b"+0x" in rest and not cut else "left out"
        if unfinished == "left out":
            self._open = None
        self._close_sample()
        self._flush()
        self._table.replace_owners(list(map(self._tasks.corrected, self._table.owners)))
        return {
            "events": [
                {"name": name, "modes": modes, "has_periods": event in self._with_periods}
                for (name, modes), event in self._event_ids.items()
            ],
            "dropped_events": {"further events": self._dropped} if self._dropped else {},
            "frequency": self._frequency,
            "has_times": self._has_times,
            "recordings": self._recordings,
            "lost": self._lost,
            "unreadable": self._unreadable,
            "cut_short": cut,
            "unfinished": unfinished,
        }
