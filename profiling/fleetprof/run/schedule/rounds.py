"""The order of one round: services start and prove ready, then the rest go at one instant."""

from collections.abc import Callable

from fleetprof.plan.rounds import Round
from fleetprof.plan.units import Placement
from fleetprof.protocol.causes import Reason
from fleetprof.run.schedule.context import (
    AppRun,
    Key,
    RunContext,
    Steps,
    Verdict,
    Workloads,
    by_host,
)
from fleetprof.run.schedule.mpi import MpiJob
from fleetprof.run.schedule.pool import Pool

# Time for the command to reach every host before the instant that it names.
_LEAD_SECONDS = 0.02
_LEAD_PER_HOST = 0.002
_QUIET_PER_HOST = 0.002
_LONGEST_QUIET = 0.25


class RoundRun:
    def __init__(self, context: RunContext, round: Round, whole_hosts: Workloads) -> None:
        self._context, self._round, self._whole_hosts = context, round, whole_hosts
        self._request, self._apps = context.planner.request, context.planner.cluster.apps
        self._services = {name for name, app in self._apps.items() if app.is_background}
        self.prepared: dict[str, AppRun] = {}
        # From the start, since a task may be cancelled before its pool is due.
        self.pools = {
            name: Pool(context, name, round) for name, app in self._apps.items() if app.pool
        }
        self.began: float | None = None  # when measuring did
        self.any_released = False
        self._stranded: Reason | None = None

    @property
    def failure(self) -> Reason | None:
        failures = (one.work.failure for one in self.prepared.values())
        return next(filter(None, failures), self._stranded)

    def play(
        self, is_held_open: Callable[[], bool], on_measuring: Callable[[], None]
    ) -> Steps[None]:
        """Ends when the round's work is over; `stop` then ends what is left."""
        while True:
            yield lambda: self._is_over(is_held_open) or self._can_prepare() or self._can_release()
            if self._is_over(is_held_open):
                return
            if name := self._can_prepare():
                self._prepare(name)
            elif services := [one for one in self._held() if one.app.is_service]:
                yield from self._release(services)
            elif (yield from self._measure_and_release()):
                yield self._is_under_way
                on_measuring()

    def stop(self, verdict: Verdict) -> None:
        for one in self.prepared.values():
            one.work.stop(verdict._replace(status="ok") if one.app.is_background else verdict)

    def is_done(self) -> bool:
        return all(one.work.have("done") for one in self.prepared.values())

    def _is_under_way(self) -> bool:
        released = (one.work for one in self.prepared.values() if one.is_released)
        return all(work.have("started") for work in (self._whole_hosts, *released))

    def _is_over(self, is_held_open: Callable[[], bool]) -> bool:
        if self.began is None:
            return False
        request, prepared = self._request, self.prepared
        if request.seconds is not None and self._context.now() >= self.began + request.seconds:
            return True
        any_ended = any(one.work.any_exited and one.has_ended() for one in prepared.values())
        if any_ended and request.cluster.until == "first-exit":
            return True
        awaited = self._apps.keys() - (self._services if request.has_natural_end else ())
        have_ended = all(name in prepared and prepared[name].has_ended() for name in awaited)
        return bool(self._apps) and have_ended and not is_held_open()

    def _are_services_up(self) -> bool:
        """Until they are, what runs only prepares for them, and the round's time has not begun."""
        return self._services <= {name for name, one in self.prepared.items() if one.is_released}

    def _held(self) -> list[AppRun]:
        return [one for one in self.prepared.values() if not one.is_released]

    def _unmeasured(self) -> list[AppRun]:
        released = (one for one in self.prepared.values() if one.is_released)
        return [one for one in released if one.app.is_service and not one.is_measured]

    def _can_prepare(self) -> str | None:
        free = {name for name, one in self.prepared.items() if one.lets_others_start()}
        waiting = (name for name in self._apps if name not in self.prepared)
        return next((name for name in waiting if free.issuperset(self._apps[name].after)), None)

    def _can_release(self) -> bool:
        held, unmeasured = self._held(), self._unmeasured()
        if not all(work.have("armed") for work in (self._whole_hosts, *(one.work for one in held))):
            return False
        if any(one.app.is_service for one in held):
            return True
        is_due = held or unmeasured or (self.began is None and self._are_services_up())
        return bool(is_due) and all(one.work.have("ready") for one in unmeasured)

    def _prepare(self, name: str) -> None:
        context, planner, app = self._context, self._context.planner, self._apps[name]
        hosts = planner.form(name, self._round).hosts
        for other in app.after:
            if not context.hosts.keys() & planner.form(other, self._round).hosts:
                self._stranded = {"cause": "host-lost", "name": other, "host": "all its hosts"}
                return
        work: Workloads
        if app.pool:
            work = self.pools[name]
        elif app.mpi:
            if lost := [host for host in hosts if host not in context.hosts]:
                self._stranded = {"cause": "host-lost", "name": name, "host": lost[0]}
                return
            work = MpiJob(context, name, self._round)
        else:
            work = Workloads(context)
            for host in filter(context.hosts.__contains__, hosts):
                work.add(host, planner.workload(Placement(name, context.hosts[host], self._round)))
        self.prepared[name] = AppRun(app, work)

    def _measure_and_release(self) -> Steps[bool]:
        """Whether the round's time has begun with this."""
        context, hosts = self._context, self._whole_hosts
        if not self._apps:
            self.began = self._open_gates(hosts.awaited["started"])
            return True
        # Ahead of the apps, so that nothing of ours competes with them at their instant.
        for host, units in by_host(hosts.awaited["started"]).items():
            context.send(host, {"op": "release", "units": units, "at": 0.0, "quiet_until": 0.0})
        services = self._unmeasured()
        for service in services:
            service.is_measured = True
            for host, units in by_host(service.work.awaited["measuring"]).items():
                context.send(host, {"op": "measure", "units": units})
        yield lambda: hosts.have("started")
        yield lambda: all(one.work.have("measuring") for one in services)
        instant = yield from self._release(self._held())
        if self.began is not None or not self._are_services_up():
            return False
        self.began = instant
        return True

    def _release(self, apps: list[AppRun]) -> Steps[float]:
        instant = self._open_gates({key for one in apps for key in one.work.awaited["started"]})
        for one in apps:
            one.is_released = self.any_released = True
        if self.began is None:  # what ended while services were starting does not end the round
            for one in self.prepared.values():
                one.work.any_exited = False
        yield lambda: True  # these commands have an instant to meet, and go out before any task
        for one in apps:
            if isinstance(one.work, Pool):
                one.work.start()
        return instant

    def _open_gates(self, keys: set[Key]) -> float:
        context, units = self._context, by_host(keys)
        if not units:
            return context.now()
        context.record({"e": "wave", "units": units})
        slowest = max(context.clocks[host]["error"] for host in units)
        instant = context.now() + _LEAD_SECONDS + _LEAD_PER_HOST * len(units) + 3 * slowest
        # Hosts may share cores, as containers do. An agent that went back to work once its own app
        # had started would then delay the start of the others'.
        quiet = min(_QUIET_PER_HOST * len(units), _LONGEST_QUIET)
        for host in units:
            at = instant - context.clocks[host]["shift"]
            context.send(
                host, {"op": "release", "units": units[host], "at": at, "quiet_until": at + quiet}
            )
        return instant
