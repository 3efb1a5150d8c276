"""One thread's account: the kernel's counts of running and queued time, and samples of the rest."""

from fleetprof.agent import files
from fleetprof.agent.waits.log import GONE, OURS, READY, Log
from fleetprof.agent.waits.proc_file import ProcFile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.waits.looks import Recent
    from fleetprof.agent.waits.naming import Path

TICK = 0.01  # the longest for which the kernel leaves time on a core uncounted


class Thread:
    """Its open row runs from `since`, and is written at the end of a slice in which it woke."""

    def __init__(self, pid: int, tid: int, now: float) -> None:
        self.tid, self._folder = tid, f"/proc/{pid}/task/{tid}/"
        self.schedstat, self.stat, self.syscall, self.wchan = (
            ProcFile(self._folder + name) for name in ("schedstat", "stat", "syscall", "wchan")
        )
        self.name = ""
        self.number: int | None = None  # in the log, from its first row on
        self.text = b""  # its schedstat at the last look
        self.running = self.queued = 0.0  # by that, in seconds
        self.wait = READY  # what that look found
        self.recent: dict[bytes, dict[Path, Recent]] = {}  # by the text of its `syscall`
        self.born = self.since = self.looked = self.asked = self.changed = now
        self.has_woken = True  # since its last row
        self.is_restless = False  # it has woken since it was first seen
        self.is_ready_since: float | None = None  # for so long its counts have stood still
        self._written = 0.0, 0.0
        self._samples: dict[int, float] = {}
        self._wait_since = now
        self._sleeps: int | None = None  # how often it had slept at `since`, if that is known
        self._uncounted = 0.0  # while it never slept

    def count(self, text: bytes, now: float) -> bool:
        """Take a new schedstat. False: it is no longer this thread's.

        One that runs another program takes its leader's id, and brings its own counts.
        """
        fields = text.split()
        if not fields or int(fields[0]) / 1e9 < self.running or int(fields[1]) / 1e9 < self.queued:
            return False
        self.text, self.running, self.queued = text, int(fields[0]) / 1e9, int(fields[1]) / 1e9
        self.changed, self.has_woken, self.is_ready_since = now, True, None
        return True

    def begin(self, at: float, is_born: bool = False) -> None:
        """Count from its birth, or else from the counts that it has now."""
        self.born = self.since = self.looked = self._wait_since = at
        self._written = (0.0, 0.0) if is_born else (self.running, self.queued)
        self._sleeps = 0 if is_born else self._count_sleeps() if self.wait == READY else None
        self._samples, self.has_woken = {}, True

    def unwritten(self) -> tuple[float, float]:
        """Seconds running and queued."""
        return self.running - self._written[0], self.queued - self._written[1]

    def next_question(self, soonest: float, latest: float) -> float:
        """When to ask again what it waits for. The pauses grow for as long as it sleeps."""
        pause = min(latest, max(soonest, 3 * (self.asked - self.changed)))
        return max(self.asked, self.changed) + pause

    def sample(self, wait: int, now: float) -> None:
        """Each moment goes to the look that is nearest to it."""
        if wait != self.wait:
            self._weigh(max(self._wait_since, (self.looked + now) / 2))
            self.wait, self.has_woken = wait, True

    def leave_wrapper(self) -> None:
        """Our shell has become the app, none of whose waits are ours."""
        self._samples.pop(OURS, None)
        self.wait = READY if self.wait == OURS else self.wait

    def add_stop(self, wait: int, start: float, end: float) -> None:
        self._weigh(max(self._wait_since, start))
        self._samples[wait] = self._samples.get(wait, 0.0) + end - start
        self._wait_since = self.looked = end
        self.has_woken = True

    def pass_slice(self, now: float) -> None:
        """It has not woken, so its last row says all."""
        self.since = self._wait_since = now

    def write(self, log: Log, now: float, is_last: bool) -> None:
        running, queued = self.unwritten()
        sleeps = self._count_sleeps() if self.wait == READY else None
        has_slept = sleeps is None or sleeps != self._sleeps
        # The kernel counts a spell in the queue when it ends, and time on a core at its ticks.
        # What those cannot make up for was taken by the hypervisor, or by interrupts.
        stolen = max(0.0, self._uncounted - queued - TICK) if running else 0.0
        rest = now - self.since - running - queued
        self._uncounted = 0.0 if has_slept else self._uncounted - stolen + rest
        if is_last and has_slept and self.is_ready_since is not None:
            queued += max(0.0, self.looked - self.is_ready_since - TICK)
        self._weigh(now)
        span, counts = (self.since, now), (running, queued + stolen)
        then = GONE if is_last else self.wait
        log.row(self.number or 0, span, counts, has_slept, then, self._samples)
        self.since, self._written, self._sleeps = now, (self.running, self.queued), sleeps
        self._samples, self.has_woken = {}, self.wait == READY

    def rest(self) -> None:
        """Close the files that are read only when it has woken."""
        for file in (self.stat, self.syscall, self.wchan):
            file.close()

    def close(self) -> None:
        self.rest()
        self.schedstat.close()

    def _weigh(self, until: float) -> None:
        if self.wait != READY:
            self._samples[self.wait] = self._samples.get(self.wait, 0.0) + until - self._wait_since
        self._wait_since = until

    def _count_sleeps(self) -> int | None:
        status = files.peek(self._folder + "status")
        count = status.partition(b"\nvoluntary_ctxt_switches:")[2].split(None, 1)
        return int(count[0]) if count else None
