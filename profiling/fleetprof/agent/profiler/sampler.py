"""The sampler's process. Its link to the supervisor is descriptor 0; with that, it ends."""

import errno
import os
import select
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from fleetprof.agent.errors import Refusal, explain
from fleetprof.agent.jit.runtime import Reader
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.orders import Orders, reply, settle_in
from fleetprof.agent.profiler.budget import LOWEST_FREQUENCY, Budget
from fleetprof.agent.profiler.clocks import Clock
from fleetprof.agent.profiler.decoder import Decoder
from fleetprof.agent.profiler.events import Events
from fleetprof.agent.profiler.kernel import KernelSymbols, is_core_idle
from fleetprof.agent.profiler.ring import open_rings, stack_bytes
from fleetprof.agent.profiler.tally import NEVER, Tally
from fleetprof.agent.stacks import slices
from fleetprof.agent.stacks.jit_maps import LAST_ANSWER_SECONDS
from fleetprof.protocol import onhost, wire

_NAME_SUFFIX = "-cpu"
_LOOK_MS = 50  # a new binary is pinned this soon, however few samples there are
_CLOSING_MS = 2
_REVIEW_SECONDS = 0.25
_MOST_FRAMES = 500_000  # in all unwritten slices, at 8 bytes each
_LOADING_SECONDS = 0.005
# A new clock first ticks after a whole period, and so would miss each of a pool's short tasks.
_LINGER_SECONDS = 0.5
# A thread's timer is then seldom due before the next tick, so a switch need not set the hardware's.
_GENTLE_FREQUENCY = 99
_NOT_OURS = "another user's processes need root. Set sudo: true."
_NO_DESCRIPTORS = (
    "it ran out of file descriptors, of which each thread takes one for each CPU. "
    "Raise `ulimit -n`, or set sudo: true."
)


def serve() -> None:
    settle_in(_NAME_SUFFIX)
    try:
        sampler = _Sampler()
    except (OSError, Refusal) as error:
        with open(0, "rb") as orders:
            for line in orders:
                reply({"key": wire.decode(line)["key"], "failure": explain(error), "cpu": None})
    else:
        sampler.serve()


class _Sampler:
    def __init__(self) -> None:
        self._events, self._budget = Events(), Budget()
        self._rings, self._lead = open_rings(self._events), int(procfs.clock_lead() * 1e9)
        self._decoder = Decoder(self._rings, self._events.is_per_cpu, self._lead)
        self._tasks, self._tallies = self._decoder.tasks, self._decoder.tallies
        self._kernel, self._jit = KernelSymbols(), self._tasks.binaries.jit_maps
        self._readers: dict[int, Reader] = {}  # of each recording
        self._awaited: set[int] = set()  # those whose apps are to outlive their last slice
        self._closing: dict[int, float] = {}  # with the time until which each waits for its JVMs
        self._closed: set[int] = set()  # their apps may yet start Nodes, which leave maps
        self._clocks: dict[int, Clock] = {}  # of each recording
        self._running: dict[Clock, float] = {}  # with the time at which each last lost a recording
        self._retired: list[int] = []  # the ids of closed events, whose last samples may be unread
        self._orders = Orders()
        self._reviewed = self._written = time.monotonic()
        self._budgeted_cpu = self._shared_cpu = 0.0

    def serve(self) -> None:
        poll = select.poll()
        for fd in (0, *(ring.holder for ring in self._rings)):
            poll.register(fd, select.POLLIN)
        binaries = self._tasks.binaries
        while self._orders.is_linked:
            # It takes 50 ms, which a spare core can give before the end of the run waits for it.
            is_early = self._needs_kernel() and is_core_idle()
            if is_early:
                self._kernel.load_some()
            is_busy = is_early or binaries.loading
            pause = _CLOSING_MS if self._closing else _LOOK_MS if self._running else None
            ready = poll.poll(0 if is_busy else pause)
            self._step(self._take_orders() if 0 in dict(ready) else [])
            with self._budgeted():
                binaries.work(_LOADING_SECONDS)
            now = time.monotonic()
            if now >= self._reviewed + _REVIEW_SECONDS:
                self._review(now)
            is_full = sum(one.frames for one in self._tallies.values()) > _MOST_FRAMES
            if (is_full or now >= self._written + slices.SECONDS) and not binaries.loading:
                with self._budgeted():
                    self._write_all(now)
        for key in set(self._tallies) - self._closed - set(self._closing):
            self._begin_closing(key)
        while self._closing:
            time.sleep(_CLOSING_MS / 1e3)
            self._step([])
        for key in list(self._closed):
            self._forget(key)
        self._jit.close()

    @contextmanager
    def _budgeted(self) -> Iterator[None]:
        """For work that grows with the samples. A lower rate would make no other any cheaper."""
        began = time.process_time()
        yield
        self._budgeted_cpu += time.process_time() - began

    def _needs_kernel(self) -> bool:
        return self._decoder.has_seen_kernel and not self._kernel.is_loaded()

    def _take_orders(self) -> list[onhost.ToSampler]:
        return self._orders.take()  # type: ignore[return-value]

    def _step(self, orders: list[onhost.ToSampler]) -> None:
        """Times come before the samples that they decide on, and a new app after its fork."""
        for order in orders:
            tally = self._tallies.get(order["key"])
            if order["op"] == "enable":
                self._enable(order)
            elif tally and order["op"] == "close":
                tally.until = int(order["at"] * 1e9) - self._lead
        with self._budgeted():
            self._drain()
        while self._retired:
            self._decoder.clocks.pop(self._retired.pop(), None)
        self._look_at_runtimes(any(order["op"] == "close" for order in orders))
        for order in orders:
            if order["op"] == "open":
                failure, is_per_task = self._open(order), not self._events.is_per_cpu
                reply(
                    {
                        "key": order["key"],
                        "failure": failure,
                        "cpu": None,
                        "is_per_task": is_per_task,
                    }
                )
            elif order["op"] == "enable":  # it came with its `open`
                self._enable(order)
            elif order["op"] == "join" and order["key"] in self._tallies:
                self._join(order["key"], order["pids"])
            elif order["op"] == "storm" and order["key"] in self._tallies:
                self._tallies[order["key"]].facts["switches"] = order["switches"]
                if order["may_slow_down"]:
                    clock = self._clocks[order["key"]]
                    clock.frequency = min(clock.frequency, _GENTLE_FREQUENCY)
            elif order["op"] == "close":
                self._begin_closing(order["key"])
        for key, deadline in list(self._closing.items()):
            if self._jit.is_settled(self._tallies[key].folder) or time.monotonic() > deadline:
                reply(self._close(key))

    def _look_at_runtimes(self, is_last: bool) -> None:
        def readers(pid: int) -> list[Reader]:
            task = self._tasks.by_pid.get(pid)
            keys = {*(task.owners if task else ()), *hosts} & self._readers.keys()
            found.update(keys)
            return [self._readers[key] for key in keys]

        found: set[int] = set()
        hosts = [key for key, one in self._readers.items() if not one.is_of_app]
        self._jit.look(readers, is_last)
        for key in found - self._awaited:
            if self._jit.needs_last_answer(self._readers[key].folder):
                self._awaited.add(key)
                reply({"key": key, "failure": None, "cpu": None, "asks_at_end": True})

    def _enable(self, order: onhost.RecordingEdge) -> None:
        tally = self._tallies.get(order["key"])
        if tally and tally.since == NEVER:
            tally.since = int(order["at"] * 1e9) - self._lead
            self._clocks[order["key"]].take_on_cpu()

    def _drain(self) -> None:
        self._decoder.drain(self._decoder.now())

    def _open(self, order: onhost.OpenRecording) -> str | None:
        """Why it cannot be recorded."""
        key, pids, events = order["key"], order["pids"], self._events
        size = stack_bytes(self._rings[0]) if order["has_callers"] else 8
        alike = (c for c in self._running if events.is_per_cpu and c.stack_bytes == size)
        clock = next((one for one in alike if one.frequency == order["frequency"]), None)
        clock = self._clocks[key] = clock or Clock(events, self._rings, order["frequency"], size)
        self._running.setdefault(clock, 0.0)
        modes = "" if events.sees_kernel else "u"
        facts = {
            "events": [{"name": "cpu-clock", "modes": modes, "has_periods": True}],
            **{"frequency": order["frequency"], "stack_bytes": size, "per_cpu": events.is_per_cpu},
        }
        clock.tallies[key] = self._tallies[key] = tally = Tally(
            order["folder"], pids is None, facts, self._kernel
        )
        first = None if pids is None else next(iter(pids), 0)
        tally.is_foreign = order.get("is_foreign", False)
        self._readers[key] = Reader(order["folder"], first, order["removes_maps"], tally.is_foreign)
        if order["removes_maps"]:
            self._tasks.map_writers.add(key)
        tally.since = 0 if order["is_enabled"] else NEVER

        def members() -> list[int]:
            """An app at its gate has yet to start anything."""
            known = procfs.look_up_all(pids or ())
            return [one.pid for one in (procfs.with_kin(known) if order["is_under_way"] else known)]

        try:
            if pids is None:
                events.need_whole_host()
                self._tasks.follows_all = True
            if not clock.period:
                self._tune(clock, members)
            denied = [not self._tasks.adopt(pid, key) for pid in members()]
            if denied and all(denied) and not events.is_per_cpu:
                raise PermissionError
        except (OSError, Refusal) as error:
            self._forget(key)
            if isinstance(error, OSError) and error.errno == errno.EMFILE:
                return _NO_DESCRIPTORS
            return _NOT_OURS if isinstance(error, PermissionError) else explain(error)
        return None

    def _join(self, key: int, pids: list[int]) -> None:
        new = [pid for pid in pids if key not in self._tasks.find(pid).owners]
        for process in procfs.with_kin(procfs.look_up_all(new)):
            self._tasks.adopt(process.pid, key)
        if new and not self._events.is_per_cpu:
            with suppress(OSError):  # it is another user's
                self._tune(self._clocks[key], partial(self._members, key))

    def _period(self, clock: Clock) -> int:
        slowed = clock.frequency / self._budget.stretch
        return round(1e9 / max(slowed, min(clock.frequency, LOWEST_FREQUENCY)))

    def _tune(self, clock: Clock, members: Callable[[], list[int]]) -> None:
        old = clock.ids
        self._count(clock)
        clock.open(self._period(clock), members)
        self._retired += old
        self._decoder.clocks.update(dict.fromkeys(clock.ids, (clock, clock.period)))

    def _count(self, clock: Clock) -> None:
        on_cpu = clock.take_on_cpu()
        for tally in clock.tallies.values() if on_cpu else ():
            tally.on_cpu += on_cpu if tally.since != NEVER else 0

    def _review(self, now: float) -> None:
        decoder = self._decoder
        if decoder.lost:
            self._tasks.on_loss()
        if self._running:
            spent = max(0, self._budgeted_cpu - decoder.sideband_seconds)  # forks and mappings
            frequency = max(clock.frequency for clock in self._running)
            sampled = decoder.nanoseconds / 1e9
            self._budget.spend(now - self._reviewed, spent, sampled, frequency, decoder.lost > 0)
        decoder.nanoseconds = decoder.lost = decoder.sideband_seconds = 0
        self._reviewed, self._budgeted_cpu = now, 0.0
        for key in [key for key in self._closed if not self._tasks.has_living(key)]:
            self._forget(key)
        self._stop_idle_clocks(_LINGER_SECONDS)
        for key, clock in self._clocks.items():
            if clock.wanted != self._period(clock):
                try:
                    self._tune(clock, partial(self._members, key))
                except OSError:  # one of its threads is no longer ours to touch
                    clock.wanted = self._period(clock)

    def _members(self, key: int) -> list[int]:
        self._drain()
        return self._tasks.living(key)

    def _write_all(self, now: float) -> None:
        self._write([key for key in self._tallies if key not in self._closed])
        self._written = now
        for tally in self._tallies.values():
            self._jit.tidy(tally.folder)
        self._tasks.forget_ended()
        self._tasks.tidy()

    def _write(self, keys: list[int]) -> None:
        self._learn_of_losses()
        binaries = self._tasks.binaries
        cpu, everyone = time.process_time(), self._tallies.values()
        weights = sum(len(one.samples) + 1 for one in everyone)
        for tally in everyone:
            tally.cpu += (cpu - self._shared_cpu) * (len(tally.samples) + 1) / weights
        self._shared_cpu = cpu
        for key in keys:
            while binaries.loading or self._needs_kernel():
                self._drain()
                if self._needs_kernel():
                    self._kernel.load_some()
                binaries.work(_LOADING_SECONDS)
            self._count(self._clocks[key])
            self._tallies[key].write(binaries, self._drain)

    def _learn_of_losses(self) -> None:
        """Make the kernel write to each ring that was full, since it then says what it dropped."""
        full = [ring for ring in self._rings if ring.was_full]
        allowed = os.sched_getaffinity(0) if full else set()
        for ring in full:
            with suppress(OSError):
                os.sched_setaffinity(0, [ring.cpu])
                procfs.set_own_name(_NAME_SUFFIX)
            ring.was_full = False
        if full:
            os.sched_setaffinity(0, allowed)
            self._drain()

    def _begin_closing(self, key: int) -> None:
        if key in self._tallies and key not in self._closed:
            tally = self._tallies[key]
            tally.until = min(tally.until, self._decoder.now())
            self._closing[key] = time.monotonic() + LAST_ANSWER_SECONDS
            self._jit.hurry(tally.folder)
        else:
            reply({"key": key, "failure": None, "cpu": 0.0})

    def _close(self, key: int) -> onhost.SamplerReply:
        tally = self._tallies[key]
        del self._closing[key]
        self._write([key])
        self._look_at_runtimes(True)
        if key in self._tasks.map_writers and self._tasks.has_living(key):
            self._closed.add(key)
            self._jit.tidy(tally.folder)
        else:
            self._forget(key)
        return {"key": key, "failure": tally.failure, "cpu": tally.cpu}

    def _forget(self, key: int) -> None:
        self._jit.leave(self._readers.pop(key).folder)
        for keys in (self._closed, self._awaited, self._tasks.map_writers):
            keys.discard(key)
        clock = self._clocks.pop(key)
        del clock.tallies[key], self._tallies[key]
        self._tasks.disown(key)
        self._tasks.follows_all = any(one.is_whole_host for one in self._tallies.values())
        self._running[clock] = time.monotonic()
        self._stop_idle_clocks(_LINGER_SECONDS if self._events.is_per_cpu and clock.period else 0)
        self._tasks.tidy()

    def _stop_idle_clocks(self, seconds: float) -> None:
        for clock, since in list(self._running.items()):
            if not clock.tallies and time.monotonic() >= since + seconds:
                del self._running[clock]
                clock.close()
                self._retired += clock.ids
        if not self._running:  # nothing tells us what becomes of them
            self._tasks.by_pid.clear()
