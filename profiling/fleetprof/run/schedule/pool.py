"""A pool: many short tasks, each sent to a host only when that has a free slot.

So a task that was sent may have started, and one that was not sent certainly has not.
"""

from collections import Counter, deque
from dataclasses import dataclass, field
from posixpath import dirname

from fleetprof.errors import UsageError
from fleetprof.plan import launchers
from fleetprof.plan.rounds import Round
from fleetprof.plan.units import Placement
from fleetprof.protocol.blanks import result
from fleetprof.protocol.causes import WORST_FIRST, Reason, Status
from fleetprof.protocol.commands import Command
from fleetprof.protocol.events import Over, Result
from fleetprof.run.schedule.context import Key, Milestone, RunContext, Step, Verdict, Workloads
from fleetprof.run.schedule.mpi import unexpect
from fleetprof.spec.model import TASKS_PROFILED_BY_DEFAULT


@dataclass(slots=True)
class _Attempt:
    place: Placement
    host: str
    is_cancelled: bool = False
    # The rest is for a task that a launcher starts.
    job: launchers.Job | None = None
    parts: set[Key] = field(default_factory=set)  # its launcher and ranks, until they are done
    results: list[Over] = field(default_factory=list)


class Pool(Workloads):
    """Tasks wait at no gate, so it tracks them itself, and none is ever `awaited`."""

    def __init__(self, context: RunContext, name: str, round: Round) -> None:
        super().__init__(context)
        self._planner, self._round = context.planner, round
        self.name, self._app = name, context.planner.cluster.apps[name]
        assert self._app.pool
        self._pool, self._launcher = self._app.pool, self._app.launcher
        self.total, self.finished, self.began = self._pool.size, 0, 0.0
        self._next = self._failed = 0
        self._again: deque[tuple[int, int, float]] = deque()  # task, attempt, when it was queued
        self._cancelled: set[int] = set()
        self._sent: Counter[str] = Counter()
        self._free: dict[str, int] = {}
        self._running: dict[str, _Attempt] = {}
        self._is_sending = False

    def start(self) -> None:
        names = self._planner.form(self.name, self._round).hosts
        hosts = filter(None, map(self._context.hosts.get, names))
        self._free = {one.host.name: self._app.slots_on(one.host) for one in hosts}
        self.began, self._is_sending = self._context.now(), True
        self._context.record({"e": "pool", "app": self.name, "slots": dict(self._free)})
        self._fill()

    def have(self, milestone: Milestone) -> bool:
        if milestone not in ("exited", "done"):
            return True
        has_more = self._next < self.total or self._again
        return not self._running and not (has_more and self._free and self._is_sending)

    def _fill(self) -> None:
        # One task to each host in turn, so that a short pool is spread too.
        while self._is_sending and (hosts := [host for host, free in self._free.items() if free]):
            if not all(map(self._send_next, hosts)):
                break
        if self.have("done"):
            self.any_exited = True
            # Its other tasks have run, but apps that come after it must not.
            apps = self._planner.cluster.apps.values()
            if self._failed and any(self.name in app.after for app in apps):
                self.failure = {"cause": "tasks-failed", "name": self.name}

    def _send_next(self, host: str) -> bool:
        while True:
            if self._again:
                task, attempt, queued = self._again.popleft()
            elif self._next < self.total:
                task, attempt, queued = self._next, 1, self.began
                self._next += 1
            else:
                return False
            if task not in self._cancelled:
                break
        context = self._context
        place = Placement(self.name, context.hosts[host], self._round, task, attempt)
        self._sent[host] += 1
        if self._app.collect is None and self._sent[host] > TASKS_PROFILED_BY_DEFAULT:
            place = place._replace(profiled=False)
        try:
            spec = self._planner.workload(place)
        except UsageError as error:
            context.record({"e": "warning", "text": f"task {task}: {error}"})
            context.record({"e": "failure"})
            self.finished, self._failed = self.finished + 1, self._failed + 1
            return True
        spec["about"].update({"queued": round(queued, 6), "scheduled": round(context.now(), 6)})
        self._free[host] -= 1
        self._running[place.id] = _Attempt(place, host)
        context.send(host, {"op": "prepare", "workload": spec})
        return True

    def on_step(self, host: str, event: Step) -> None:
        if attempt := self._running.get(event["unit"]):
            if event["e"] == "done":
                self._end(attempt, event["status"])
            elif event["e"] == "started" and self._launcher and not attempt.job:
                self._expect_ranks(attempt)
        elif event["e"] == "done" and (whole := self._running.get(dirname(event["unit"]))):
            self._on_part_done(whole, host, event)

    def _launch_host(self, attempt: _Attempt) -> str:
        # A DVM takes requests only on the host where it was started.
        return self._app.hosts[0] if self._launcher == "prrte" else attempt.host

    def _expect_ranks(self, attempt: _Attempt) -> None:
        if at := self._context.hosts.get(self._launch_host(attempt)):
            place, host, dvm = attempt.place, attempt.host, self._context.dvm_uris.get(self.name)
            try:
                attempt.job = job = launchers.job(self._planner, place, at, [place.host], dvm)
            except UsageError as error:  # a template that fails only for this item
                self._conclude(attempt, result("failed", {"cause": "other", "words": str(error)}))
                return
            self._context.expect(host, job.id, job.ranks[host], adopt=False)

    def on_expecting(self, task: str) -> None:
        """The task's host is ready for its ranks, so their launcher may start."""
        attempt = self._running.get(task)
        if attempt and attempt.job and self._is_sending and not attempt.is_cancelled:
            job, at = attempt.job, self._launch_host(attempt)
            attempt.parts = {(at, job.launcher["id"]), *job.rank_keys()}
            self._context.send(at, {"op": "prepare", "workload": job.launcher})

    def _on_part_done(self, attempt: _Attempt, host: str, event: Over) -> None:
        if (host, event["unit"]) not in attempt.parts or not attempt.job:
            return
        attempt.parts.remove((host, event["unit"]))
        attempt.results.append(event)
        launcher = attempt.job.launcher["id"]
        reason: Reason = {"cause": "rank-failed", "name": event["unit"].rpartition("/")[2]}
        if event["unit"] == launcher:
            unexpect(self._context, attempt.job, event)
            reason = {"cause": "launcher-ended"}
        if event["status"] != "ok":  # the others may be waiting for it
            self._context.stop(attempt.parts, Verdict("killed", reason))
        if not attempt.parts:
            worst = min(attempt.results, key=lambda one: _blame(one, one["unit"] == launcher))
            whole = result(worst["status"], worst["reason"])
            # A task starts with its first rank, so that its launch latency includes the launcher's.
            starts = (one["start"] for one in attempt.results if one["unit"] != launcher)
            whole["exit"], whole["start"] = worst["exit"], min(filter(None, starts), default=None)
            self._conclude(attempt, whole)

    def _conclude(self, attempt: _Attempt, whole: Result) -> None:
        command: Command = {"op": "conclude", "unit": attempt.place.id, "result": whole}
        self._context.send(attempt.host, command)

    def _end(self, attempt: _Attempt, status: Status) -> None:
        place = attempt.place
        del self._running[place.id]
        if attempt.host in self._free:
            self._free[attempt.host] += 1
        assert place.task is not None
        is_bad = status != "ok" and not attempt.is_cancelled
        if is_bad and place.attempt <= self._pool.retries and self._is_sending:
            self._again.append((place.task, place.attempt + 1, self._context.now()))
        else:
            self.finished, self._failed = self.finished + 1, self._failed + is_bad
        self._fill()

    def on_gone(self, host: str) -> None:
        self._free.pop(host, None)
        if self._launcher == "prrte" and host == self._app.hosts[0] and not self.have("done"):
            self.failure = {"cause": "host-lost", "name": self.name, "host": host}
        for attempt in [one for one in self._running.values() if one.host == host]:
            self._end(attempt, "lost")

    def stop(self, verdict: Verdict) -> None:
        self._is_sending = False
        for attempt in self._running.values():
            self._stop(attempt, verdict)

    def _stop(self, attempt: _Attempt, verdict: Verdict) -> None:
        self._context.stop(attempt.parts or [(attempt.host, attempt.place.id)], verdict)

    def cancel(self, task: int) -> str:
        if not 0 <= task < self.total:
            raise UsageError(f"--task: {self.name} has the tasks 0 to {self.total - 1}.")
        for attempt in self._running.values():
            if attempt.place.task == task:
                attempt.is_cancelled = True
                self._stop(attempt, Verdict("killed", {"cause": "cancelled"}))
                return f"task {task} is being ended on {attempt.host}."
        is_waiting = task >= self._next or any(task == again for again, _, _ in self._again)
        if is_waiting and task not in self._cancelled:
            self._cancelled.add(task)
            self.finished += 1
            if task >= self._next:
                self._context.record({"e": "cancelled", "app": self.name, "task": task})
        return (
            f"task {task} will not be started." if is_waiting else f"task {task} has already ended."
        )


def _blame(part: Over, is_launcher: bool) -> tuple[bool, int, bool, bool, float]:
    """The first rank to fail explains a task best; a launcher's exit code only echoes it."""
    is_cancelled = part["reason"] is not None and part["reason"]["cause"] == "cancelled"
    is_stopped = part["status"] == "timeout" or is_cancelled
    rank = WORST_FIRST.index(part["status"])
    return not is_stopped, rank, is_launcher, part["exit"] is None, part["end"] or part["t"]
