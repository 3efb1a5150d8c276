"""PRRTE's virtual machines: one for each app that asks for it, for all rounds."""

from fleetprof.plan import launchers
from fleetprof.plan.rounds import Round
from fleetprof.plan.units import Placement
from fleetprof.protocol.causes import sentence
from fleetprof.run.schedule.context import RunContext, Step, Steps, Workloads

_ECHO_SECONDS = 3.0


class Dvms(Workloads):
    """Ours is a service, and ends with the run like any other. The user's is only used."""

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        # The hosts that have yet to say that they expect a greeting, and that it came.
        self.unready: set[str] = set()
        self.ungreeted: set[str] = set()
        self._why = ""

    def start(self) -> Steps[list[tuple[str, str]]]:
        """Ends once each DVM has run something on each of its hosts, or with why one has not."""
        for name, app in self._context.planner.cluster.apps.items():
            if app.launcher == "prrte" and (problem := (yield from self._start(name))):
                return [(app.hosts[0], f"{name}: {problem}")]
        return []

    def _start(self, name: str) -> Steps[str | None]:
        context, planner = self._context, self._context.planner
        app = planner.cluster.apps[name]
        head = app.hosts[0]
        if head not in context.hosts:
            return "the DVM needs this host."
        place = Placement(name, context.hosts[head], Round())
        hosts = [context.hosts[host] for host in app.hosts if host in context.hosts]
        if given := app.dvm_uri:
            with planner.blaming("apps", name):
                uri = planner.renderer.text(given, planner.context(place.host))
            uri = f"file:{uri}" if uri.startswith("/") else uri
        else:
            uri = f"file:{launchers.uri_file(planner, place)}"
            self.add(head, launchers.dvm(planner, place, hosts))
            yield lambda: self.have("ready")
            if self.failure:
                return f"the DVM did not start ({self._why}). See {name}/_dvm/stderr in the run."
        greeting = launchers.greeting(planner, place, hosts, uri)
        self.unready = context.hosts.keys() & app.hosts
        for host in self.unready:
            context.expect(host, greeting["id"], {}, adopt=not given)
        yield lambda: not self.unready
        if head not in context.hosts:
            return "the DVM needs this host."
        self.ungreeted = context.hosts.keys() & app.hosts
        self.add(head, greeting)
        yield lambda: (head, greeting["id"]) not in self.awaited["done"]
        context.dvm_uris[name] = uri
        if not self.failure:
            # prun may exit 0 whatever happened, so only the hosts' own word counts.
            deadline = context.now() + _ECHO_SECONDS
            yield lambda: not self.ungreeted or context.now() > deadline
            if not self.ungreeted:
                return None
            self._why = f"it started nothing on {', '.join(sorted(self.ungreeted))}"
        return (
            f"no DVM answers for all its hosts at {uri} ({self._why}). "
            "The URI is missing or stale: start one with `prte --report-uri`, or remove dvm_uri."
            if given
            else f"the DVM cannot start a process ({self._why}). See {name}/_greeting/stderr."
        )

    def on_step(self, host: str, event: Step) -> None:
        super().on_step(host, event)
        if (event["e"] == "exited" or event["e"] == "done") and self.failure and event["reason"]:
            self._why = self._why or sentence(event["reason"])

    def on_gone(self, host: str) -> None:
        self.unready.discard(host)
        self.ungreeted.discard(host)
        super().on_gone(host)
