"""The order of one round: services start and prove ready, then the rest go at one instant."""

from collections.abc import Callable

from fleetprof.plan.request import Round
from fleetprof.run.apps import AppRun, Key, Stage, Units, by_host
from fleetprof.run.links.clock import now
from fleetprof.run.links.session import Message
from fleetprof.run.mpi import MpiRun
from fleetprof.run.pool import PoolRun

# Time for the command to reach every host before the instant that it names.
_LEAD_SECONDS = 0.02
_LEAD_PER_HOST = 0.002
_HUSH_PER_HOST = 0.002
_LONGEST_HUSH = 0.25


class RoundRun:
    def __init__(
        self, stage: Stage, round: Round, hosts: Units, is_cut_short: Callable[[], bool]
    ) -> None:
        self._stage, self._hosts, self._is_cut_short = stage, hosts, is_cut_short
        self._request = stage.planner.request
        self.apps = {
            name: (PoolRun if app.pool else MpiRun if app.mpi else AppRun)(stage, name, round)
            for name, app in stage.planner.cluster.apps.items()
        }
        self.began: float | None = None  # when measuring did
        self.any_released = False
        self._stranded: str | None = None

    @property
    def failure(self) -> str | None:
        return next((app.failure for app in self.apps.values() if app.failure), self._stranded)

    def on_event(self, host: str, event: Message) -> None:
        if app := self.apps.get(str(event.get("unit") or event.get("job")).partition("/")[0]):
            app.on_event(host, event)

    def on_gone(self, host: str) -> None:
        for app in self.apps.values():
            app.on_gone(host)

    def play(self, is_held_open: Callable[[], bool], on_measuring: Callable[[], None]) -> None:
        """Returns when the round's work is over; `stop` then ends what is left."""
        while not self._is_over(is_held_open):
            self._stage.fleet.wait(lambda: self._next_step() or self._is_over(is_held_open))
            if (step := self._next_step()) and not self._is_over(is_held_open):
                had_begun = self.began is not None
                step()
                if self.began is not None and not had_begun:
                    self._stage.fleet.wait(lambda: self._is_under_way() or self._must_stop())
                    on_measuring()

    def stop(self, status: str, reason: str) -> None:
        for app in self.apps.values():
            app.stop("ok" if app.is_background else status, reason)

    def is_done(self) -> bool:
        return all(app.all("done") for app in self.apps.values())

    def _must_stop(self) -> bool:
        return bool(self.failure) or self._is_cut_short()

    def _is_under_way(self) -> bool:
        released = (app for app in self.apps.values() if app.is_released and not app.app.pool)
        return all(units.all("started") for units in (self._hosts, *released))

    def _is_over(self, is_held_open: Callable[[], bool]) -> bool:
        if self._must_stop():
            return True
        if self.began is None:
            return False
        seconds, apps = self._request.seconds, self.apps.values()
        if seconds is not None and now() >= self.began + seconds:
            return True
        if self._stage.planner.cluster.until == "first-exit" and any(
            app.any_exited for app in apps
        ):
            return True
        awaited = [app for app in apps if not (app.is_background and self._request.has_natural_end)]
        return bool(apps) and all(app.has_ended() for app in awaited) and not is_held_open()

    def _are_services_up(self) -> bool:
        """Until they are, what runs only prepares for them, and the round's time has not begun."""
        return all(app.is_released for app in self.apps.values() if app.is_background)

    def _next_step(self) -> Callable[[], object] | None:
        apps = self.apps.values()
        for app in apps:
            if not app.is_prepared and all(self.apps[o].lets_others_start() for o in app.app.after):
                return lambda: self._prepare(app)
        held = [app for app in apps if app.is_prepared and not app.is_released]
        if not all(units.all("armed") for units in (self._hosts, *held)):
            return None
        if services := [app for app in held if app.app.ready]:
            return lambda: self._release(services)
        running = [app for app in apps if app.app.ready and app.is_released]
        if not all(app.all("ready") for app in running):
            return None
        unmeasured = [app for app in running if not app.is_measured]
        if held or unmeasured or (self.began is None and self._are_services_up()):
            return lambda: self._measure_and_release(unmeasured, held)
        return None

    def _prepare(self, app: AppRun) -> None:
        for other in app.app.after:
            if not self.apps[other].hosts:
                self._stranded = f"{other}, which {app.name} needs, has no host left"
                return
        app.is_prepared = True
        app.prepare()

    def _measure_and_release(self, services: list[AppRun], held: list[AppRun]) -> None:
        stage, hosts = self._stage, self._hosts
        if not self.apps:
            self.began = self._open_gates(hosts.awaited["started"])
            return
        # Ahead of the apps, so that nothing of ours competes with them at their instant.
        stage.to_units(hosts.awaited["started"], "release", at=0)
        for service in services:
            service.is_measured = True
            stage.to_units(service.awaited["measuring"], "measure")
        stage.fleet.wait(
            lambda: (
                self._must_stop()
                or (hosts.all("started") and all(service.all("measuring") for service in services))
            )
        )
        if not self._must_stop():
            instant = self._release(held)
            if self.began is None and self._are_services_up():
                self.began = instant
                for app in self.apps.values():
                    app.any_exited = False

    def _release(self, apps: list[AppRun]) -> float:
        instant = self._open_gates({key for app in apps for key in app.awaited["started"]})
        for app in apps:
            app.is_released = self.any_released = True
            app.on_release()
        return instant

    def _open_gates(self, keys: set[Key]) -> float:
        lanes, units = self._stage.fleet.lanes, by_host(keys)
        if not units:
            return now()
        self._stage.recorder.add("wave", units=units)
        syncs = {host: sync for host in units if (sync := lanes[host].sync)}
        slowest = max(sync.error for sync in syncs.values())
        instant = now() + _LEAD_SECONDS + _LEAD_PER_HOST * len(units) + 3 * slowest
        # Hosts that share cores would delay the last starts with their work on the first.
        hush = min(_HUSH_PER_HOST * len(units), _LONGEST_HUSH)
        for host, sync in syncs.items():
            at = instant - sync.shift
            self._stage.command(host, "release", units=units[host], at=at, hush=at + hush)
        self._stage.fleet.flush()
        return instant
