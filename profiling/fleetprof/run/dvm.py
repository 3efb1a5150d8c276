"""PRRTE's virtual machines: one for each app that asks for it, for all rounds."""

from collections.abc import Callable

from fleetprof.plan import launchers, tasks
from fleetprof.plan.request import Round
from fleetprof.plan.units import Placement
from fleetprof.run.apps import Stage, Units
from fleetprof.run.links.session import Message
from fleetprof.spec.model import App

_ECHO_SECONDS = 3.0


class Dvms:
    """Ours is a service, and ends with the run like any other. The user's is only used."""

    def __init__(self, stage: Stage) -> None:
        self._stage, self._units = stage, Units(stage)
        self._expecting: set[str] = set()
        self._unheard: set[str] = set()
        self._reason = ""

    def start(self, is_cut_short: Callable[[], bool]) -> list[tuple[str, str]]:
        """Returns once each DVM has run something on each of its hosts, or with why one has not."""
        for name, app in self._stage.planner.cluster.apps.items():
            is_wanted = launchers.launcher_of(app) == "prrte" and not is_cut_short()
            if is_wanted and (problem := self._start(name, app, is_cut_short)):
                return [(app.hosts[0], f"{name}: {problem}")]
        return []

    def _start(self, name: str, app: App, is_cut_short: Callable[[], bool]) -> str | None:
        stage, planner, units = self._stage, self._stage.planner, self._units
        host_plans = [stage.host_plans[host] for host in app.hosts if host in stage.host_plans]
        if app.hosts[0] not in stage.host_plans:
            return "the DVM needs this host."
        place, pool = Placement(name, host_plans[0], Round()), app.pool
        layout = [
            (
                one,
                pool.ranks * tasks.slots_on(pool, one.host)
                if pool
                else launchers.ranks_on(app, one.host),
            )
            for one in host_plans
        ]
        if given := launchers.dvm_uri_of(app):
            with planner.blaming("apps", name):
                uri = planner.renderer.text(given, planner.context(host_plans[0]))
            uri = f"file:{uri}" if uri.startswith("/") else uri
        else:
            uri = f"file:{launchers.uri_file(planner, place)}"
            units.add(app.hosts[0], launchers.dvm(planner, place, layout))
            stage.fleet.wait(lambda: units.all("ready") or is_cut_short())
            if units.failure:
                return f"the DVM did not start ({self._reason}). See {name}/_dvm/stderr in the run."
        greeting = launchers.greeting(planner, place, layout, uri)
        self._expecting = {host_plan.host.name for host_plan in host_plans}
        for host in self._expecting:
            stage.command(host, "expect", job=greeting["id"], ranks={}, adopt=not given, hello=True)
        stage.fleet.wait(lambda: not self._expecting or is_cut_short())
        self._unheard = {host_plan.host.name for host_plan in host_plans} & stage.host_plans.keys()
        units.add(app.hosts[0], greeting)
        stage.fleet.wait(
            lambda: (app.hosts[0], greeting["id"]) not in units.awaited["done"] or is_cut_short()
        )
        stage.dvms[name] = uri
        if not units.failure:
            # prun may exit 0 whatever happened, so only the hosts' own word counts.
            if stage.fleet.wait(lambda: not self._unheard or is_cut_short(), _ECHO_SECONDS):
                return None
            self._reason = f"it started nothing on {', '.join(sorted(self._unheard))}"
        return (
            f"no DVM answers for all its hosts at {uri} ({self._reason}). "
            "The URI is missing or stale: start one with `prte --report-uri`, or remove dvm_uri."
            if given
            else f"the DVM cannot start a process ({self._reason}). See {name}/_greeting/stderr."
        )

    def on_event(self, host: str, event: Message) -> None:
        if event["e"] == "expecting":
            self._expecting.discard(host)
        elif event["e"] == "enrolled":
            self._unheard.discard(host)
        had_failed = self._units.failure
        self._units.on_event(host, event)
        if self._units.failure and not had_failed:
            self._reason = str(event.get("reason"))

    def on_gone(self, host: str) -> None:
        self._expecting.discard(host)
        self._unheard.discard(host)
        self._units.on_gone(host)
