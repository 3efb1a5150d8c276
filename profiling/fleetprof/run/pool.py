"""A pool: many short tasks, each sent to a host only when that has a free slot.

So a task that was sent may have started, and one that was not sent certainly has not.
"""

from collections import Counter, deque
from dataclasses import dataclass, field

from fleetprof.errors import UsageError
from fleetprof.plan import launchers, tasks
from fleetprof.plan.request import Round
from fleetprof.plan.units import Placement
from fleetprof.run.apps import AppRun, Key, Stage
from fleetprof.run.links.clock import now
from fleetprof.run.links.session import Message
from fleetprof.run.mpi import expect, unexpect
from fleetprof.store.blame import CANCELLED
from fleetprof.store.outcome import WORST_FIRST

# On each host. Two perfs for every one of many short tasks would cost more than the tasks do.
_PROFILED_BY_DEFAULT = 3


@dataclass(slots=True)
class _Attempt:
    place: Placement
    host: str
    is_cancelled: bool = False
    # The rest is for a task that a launcher starts.
    job: launchers.Job | None = None
    parts: set[Key] = field(default_factory=set)
    results: list[Message] = field(default_factory=list)


class PoolRun(AppRun):
    def __init__(self, stage: Stage, name: str, round: Round) -> None:
        super().__init__(stage, name, round)
        assert self.app.pool
        self._pool, self._launcher = self.app.pool, launchers.launcher_of(self.app)
        self._total = tasks.task_count(self._pool)
        self._next = self._finished = 0
        self._again: deque[tuple[int, int, float]] = deque()  # task, attempt, when it was queued
        self._cancelled: set[int] = set()
        self._sent: Counter[str] = Counter()
        self._free: dict[str, int] = {}
        self._running: dict[str, _Attempt] = {}
        self._began = 0.0
        self._is_stopped = False
        self._failed = 0

    def prepare(self) -> None:
        self._free = {
            h: tasks.slots_on(self._pool, self.stage.host_plans[h].host) for h in self.hosts
        }

    def on_release(self) -> None:
        self._began = now()
        self.stage.recorder.add("pool", app=self.name, slots=self._free)
        self._fill()

    def all(self, reached: str) -> bool:
        if reached not in ("exited", "done"):
            return True
        has_more = self._next < self._total or self._again
        return not self._running and not (
            has_more and self._free and self.is_released and not self._is_stopped
        )

    def _fill(self) -> None:
        # One task to each host in turn, so that a short pool is spread too.
        while not self._is_stopped and (hosts := [h for h, free in self._free.items() if free]):
            for host in hosts:
                if not self._send_next(host):
                    self._note_progress()
                    return
        self._note_progress()

    def _note_progress(self) -> None:
        self.stage.fleet.progress.pools[self.name] = self._finished, self._total, self._began
        if self.all("done") and self.is_released:
            self.any_exited = True
            # Its other tasks have run, but apps that come after it must not.
            if self._failed and any(
                self.name in a.after for a in self.stage.planner.cluster.apps.values()
            ):
                self.failure = f"tasks of {self.name} failed"

    def _send_next(self, host: str) -> bool:
        while True:
            if self._again:
                task, attempt, queued = self._again.popleft()
            elif self._next < self._total:
                task, attempt, queued = self._next, 1, self._began
                self._next += 1
            else:
                return False
            if task not in self._cancelled:
                break
        place = tasks.placed(
            self.name, self._pool, self.stage.host_plans[host], self.round, task, attempt
        )
        self._sent[host] += 1
        if self.app.collect is None and self._sent[host] > _PROFILED_BY_DEFAULT:
            place = place.moved(profiled=False)
        try:
            spec = tasks.task_unit(self.stage.planner, place)
        except UsageError as error:
            self.stage.recorder.warn(f"task {task}: {error}")
            self.stage.recorder.add("failure")
            self._finished, self._failed = self._finished + 1, self._failed + 1
            return True
        spec["about"] |= {"queued": round(queued, 6), "scheduled": round(now(), 6)}
        self._free[host] -= 1
        self._running[place.id] = _Attempt(place, host)
        self.stage.prepare(host, spec)
        return True

    def on_event(self, host: str, event: Message) -> None:
        kind, unit = event["e"], event.get("unit") or event["job"]
        if attempt := self._running.get(unit):
            if kind == "done":
                self._end(attempt, event["status"])
            elif kind == "started" and self._launcher and not attempt.job:
                self._expect_ranks(attempt)
            elif kind == "expecting":
                self._launch(attempt)
        elif kind == "done" and (attempt := self._running.get(unit.rpartition("/")[0])):
            self._on_part_done(attempt, (host, unit), event)

    def _launch_host(self, attempt: _Attempt) -> str:
        # A DVM takes requests only on the host where it was started.
        return self.app.hosts[0] if self._launcher == "prrte" else attempt.host

    def _expect_ranks(self, attempt: _Attempt) -> None:
        stage, place = self.stage, attempt.place
        if at := stage.host_plans.get(self._launch_host(attempt)):
            layout = [(place.host_plan, self._pool.ranks)]
            try:
                dvm = stage.dvms.get(self.name)
                attempt.job = launchers.job(stage.planner, place, at, layout, dvm)
            except UsageError as error:  # a template that fails only for this item
                self._conclude(attempt, {"status": "failed", "reason": str(error)})
                return
            expect(stage, attempt.job, adopt=False)

    def _launch(self, attempt: _Attempt) -> None:
        if (job := attempt.job) and not (attempt.parts or attempt.is_cancelled or self._is_stopped):
            attempt.parts = {
                (attempt.host, spec["id"]) for spec in job.ranks[attempt.host].values()
            }
            attempt.parts.add((self._launch_host(attempt), job.launcher["id"]))
            self.stage.prepare(self._launch_host(attempt), job.launcher)

    def _on_part_done(self, attempt: _Attempt, key: Key, event: Message) -> None:
        if key not in attempt.parts or not attempt.job:
            return
        attempt.parts.remove(key)
        is_launcher = key[1] == attempt.job.launcher["id"]
        attempt.results.append(event | {"is_launcher": is_launcher})
        if is_launcher:
            unexpect(self.stage, attempt.job, event)
            if event["status"] != "ok":
                self.stage.to_units(
                    attempt.parts, "stop", status="killed", reason="its launcher ended"
                )
        elif event["status"] != "ok":  # the others may be waiting for it
            why = f"{key[1].rpartition('/')[2]} did not succeed"
            self.stage.to_units(attempt.parts, "stop", status="killed", reason=why)
        if not attempt.parts:
            worst = min(attempt.results, key=_blame)
            result = {name: worst.get(name) for name in ("status", "reason", "exit")}
            starts = [r["start"] for r in attempt.results if "start" in r and not r["is_launcher"]]
            # Launch latency includes the launcher's.
            self._conclude(attempt, result | ({"start": min(starts)} if starts else {}))

    def _conclude(self, attempt: _Attempt, result: Message) -> None:
        task = [(attempt.host, attempt.place.id)]
        self.stage.to_units(task, "stop", status="ok", reason=None, result=result)

    def _end(self, attempt: _Attempt, status: str) -> None:
        place = attempt.place
        del self._running[place.id]
        if attempt.host in self._free:
            self._free[attempt.host] += 1
        assert place.task is not None
        is_bad = status != "ok" and not attempt.is_cancelled
        if is_bad and place.attempt <= self._pool.retries and not self._is_stopped:
            self._again.append((place.task, place.attempt + 1, now()))
        else:
            self._finished, self._failed = self._finished + 1, self._failed + is_bad
        self._fill()

    def on_gone(self, host: str) -> None:
        self._free.pop(host, None)
        if self._launcher == "prrte" and host == self.app.hosts[0] and not self.all("done"):
            self.failure = f"{self.name} lost the host of its DVM"
        for attempt in [one for one in self._running.values() if one.host == host]:
            self._end(attempt, "lost")

    def stop(self, status: str, reason: str) -> None:
        self._is_stopped = True
        for attempt in self._running.values():
            self._stop(attempt, status, reason)

    def _stop(self, attempt: _Attempt, status: str, reason: str) -> None:
        keys = attempt.parts or [(attempt.host, attempt.place.id)]
        self.stage.to_units(keys, "stop", status=status, reason=reason)

    def cancel(self, task: int) -> str:
        if not 0 <= task < self._total:
            raise UsageError(f"--task: {self.name} has the tasks 0 to {self._total - 1}.")
        for attempt in self._running.values():
            if attempt.place.task == task:
                attempt.is_cancelled = True
                self._stop(attempt, "killed", CANCELLED)
                return f"task {task} is being ended on {attempt.host}."
        is_waiting = task >= self._next or any(task == again for again, _, _ in self._again)
        if is_waiting and task not in self._cancelled:
            self._cancelled.add(task)
            self._finished += 1
            if task >= self._next:
                self.stage.recorder.add("cancelled", app=self.name, task=task)
        return (
            f"task {task} will not be started." if is_waiting else f"task {task} has already ended."
        )


def _blame(result: Message) -> tuple[bool, int, bool, bool, float]:
    """The first rank to fail explains a task best; a launcher's exit code only echoes it."""
    is_stopped = result["status"] == "timeout" or result.get("reason") == CANCELLED
    rank = WORST_FIRST.index(result["status"])
    when = result.get("end") or result["t"]
    return not is_stopped, rank, result["is_launcher"], result.get("exit") is None, when
