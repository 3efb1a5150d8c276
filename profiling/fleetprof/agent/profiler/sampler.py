"""The sampler's process. Its link to the supervisor is descriptor 0; with that, it ends."""

import errno
import gc
import os
import resource
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from fleetprof.agent import files
from fleetprof.agent.errors import Refusal, explain
from fleetprof.agent.processes import procfs
from fleetprof.agent.profiler.budget import LOWEST_FREQUENCY, Budget
from fleetprof.agent.profiler.clocks import Clock
from fleetprof.agent.profiler.decoder import Decoder
from fleetprof.agent.profiler.events import Events
from fleetprof.agent.profiler.kernel import KernelSymbols, is_core_idle
from fleetprof.agent.profiler.ring import open_rings, stack_bytes
from fleetprof.agent.profiler.tally import NEVER, Tally
from fleetprof.agent.stacks import slices
from fleetprof.protocol import onhost, wire

_NAME_SUFFIX = "-cpu"
_LOOK_MS = 50  # a new binary is pinned this soon, however few samples there are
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
    gc.disable()  # a search for garbage would copy the supervisor's pages
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    procfs.set_own_name(_NAME_SUFFIX)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):
        os.nice(-10)  # behind busy apps it would lose samples; its budget still holds
    try:
        sampler = _Sampler()
    except (OSError, Refusal) as error:
        with open(0, "rb") as orders:
            for line in orders:
                _reply({"key": wire.decode(line)["key"], "failure": explain(error), "cpu": None})
    else:
        sampler.serve()


def _reply(message: onhost.SamplerReply) -> None:
    with suppress(ConnectionError):
        files.write_all(0, wire.encode(message))


class _Sampler:
    def __init__(self) -> None:
        self._events, self._budget = Events(), Budget()
        self._rings, self._lead = open_rings(self._events), int(procfs.clock_lead() * 1e9)
        self._decoder = Decoder(self._rings, self._events.is_per_cpu, self._lead)
        self._tasks, self._tallies = self._decoder.tasks, self._decoder.tallies
        self._kernel = KernelSymbols()
        self._clocks: dict[int, Clock] = {}  # of each recording
        self._running: dict[Clock, float] = {}  # with the time at which each last lost a recording
        self._retired: list[int] = []  # the ids of closed events, whose last samples may be unread
        self._orders, self._is_linked = wire.Decoder(), True
        self._reviewed = self._written = time.monotonic()
        self._reviewed_cpu = self._shared_cpu = 0.0

    def serve(self) -> None:
        poll = select.poll()
        for fd in (0, *(ring.holder for ring in self._rings)):
            poll.register(fd, select.POLLIN)
        binaries = self._tasks.binaries
        while self._is_linked:
            # It takes 50 ms, which a spare core can give before the end of the run waits for it.
            is_early = self._needs_kernel() and is_core_idle()
            if is_early:
                self._kernel.load_some()
            is_busy = is_early or binaries.loading
            ready = poll.poll(0 if is_busy else _LOOK_MS if self._running else None)
            self._step(self._take_orders() if 0 in dict(ready) else [])
            binaries.work(_LOADING_SECONDS)
            now = time.monotonic()
            if now >= self._reviewed + _REVIEW_SECONDS:
                self._review(now)
            is_full = sum(one.frames for one in self._tallies.values()) > _MOST_FRAMES
            if (is_full or now >= self._written + slices.SECONDS) and not binaries.loading:
                self._write_all(now)
        self._write(list(self._tallies))

    def _needs_kernel(self) -> bool:
        return self._decoder.has_seen_kernel and not self._kernel.is_loaded()

    def _take_orders(self) -> list[onhost.ToSampler]:
        try:
            data = os.read(0, 1 << 20)
        except ConnectionError:
            data = b""
        self._is_linked = bool(data)
        self._orders.feed(data)
        return [order for order, _ in iter(self._orders.take, None)]  # type: ignore[misc]

    def _step(self, orders: list[onhost.ToSampler]) -> None:
        """Times come before the samples that they decide on, and a new app after its fork."""
        for order in orders:
            tally = self._tallies.get(order["key"])
            if order["op"] == "enable":
                self._enable(order)
            elif tally and order["op"] == "close":
                tally.until = int(order["at"] * 1e9) - self._lead
        self._drain()
        while self._retired:
            self._decoder.clocks.pop(self._retired.pop(), None)
        began = time.process_time() if orders else 0.0
        for order in orders:
            if order["op"] == "open":
                failure, is_per_task = self._open(order), not self._events.is_per_cpu
                _reply(
                    {
                        "key": order["key"],
                        "failure": failure,
                        "cpu": None,
                        "is_per_task": is_per_task,
                    }
                )
            elif order["op"] == "enable":  # it came with its `open`
                self._enable(order)
            elif order["op"] == "storm" and order["key"] in self._tallies:
                self._tallies[order["key"]].facts["switches"] = order["switches"]
                if order["may_slow_down"]:
                    clock = self._clocks[order["key"]]
                    clock.frequency = min(clock.frequency, _GENTLE_FREQUENCY)
            elif order["op"] == "close":
                _reply(self._close(order["key"]))
        self._reviewed_cpu += time.process_time() - began if orders else 0.0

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
        decoder, cpu = self._decoder, time.process_time()
        if decoder.lost:
            self._tasks.on_loss()
        if self._running:
            # A lower rate would not make forks, mappings and new recordings any cheaper.
            spent = max(0, cpu - self._reviewed_cpu - decoder.sideband_seconds)
            frequency = max(clock.frequency for clock in self._running)
            sampled = decoder.nanoseconds / 1e9
            self._budget.spend(now - self._reviewed, spent, sampled, frequency, decoder.lost > 0)
        decoder.nanoseconds = decoder.lost = decoder.sideband_seconds = 0
        self._reviewed, self._reviewed_cpu = now, cpu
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
        self._write(list(self._tallies))
        self._written = now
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
            self._tallies[key].write(binaries, self._tasks.jit_maps(key), self._drain)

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

    def _close(self, key: int) -> onhost.SamplerReply:
        tally = self._tallies.get(key)
        if tally:
            self._write([key])
            self._forget(key)
        return {
            "key": key,
            "failure": tally.failure if tally else None,
            "cpu": tally.cpu if tally else 0.0,
        }

    def _forget(self, key: int) -> None:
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
