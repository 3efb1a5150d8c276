"""One MPI job across an app's hosts."""

from dataclasses import replace

from fleetprof.plan import launchers
from fleetprof.plan.quoting import Verbatim
from fleetprof.plan.request import Round
from fleetprof.plan.units import Placement, Planner
from fleetprof.protocol.blanks import result
from fleetprof.protocol.events import Over
from fleetprof.run.schedule.apps import Step, Workloads
from fleetprof.run.schedule.context import OVER, RunContext


def expect(context: RunContext, job: launchers.Job, adopt: bool) -> None:
    for host, ranks in job.ranks.items():
        context.send(
            host, {"op": "expect", "job": job.id, "ranks": ranks, "adopt": adopt, "hello": False}
        )


def unexpect(context: RunContext, job: launchers.Job, launcher: Over) -> None:
    """The launcher has ended: ranks that it did not start get their result, whatever its own."""
    is_ok = launcher["status"] == "ok"
    unstarted = result(
        "failed" if is_ok else "killed", {"cause": "unlaunched", "name": launcher["unit"]}
    )
    for host in job.ranks:
        context.send(host, {"op": "unexpect", "job": job.id, "result": unstarted})


class MpiJob(Workloads):
    """The first host's workload is the launcher. The others' only set up and tear down."""

    def __init__(
        self, context: RunContext, planner: Planner, name: str, round: Round, dvm: str | None
    ) -> None:
        super().__init__(context)
        app = planner.cluster.apps[name]
        self._name, (self._head, *self._others) = name, app.hosts
        self._has_launcher_ended = False
        hosts = [context.hosts[host] for host in app.hosts]
        place = Placement(name, hosts[0], round)
        layout = [(one, launchers.ranks_on(app, one.host)) for one in hosts]
        self._job = job = launchers.job(planner, place, hosts[0], layout, dvm)
        # Each host takes commands in order, so it expects its ranks before its workload is armed.
        expect(context, job, adopt=launchers.launcher_of(app) == "mpirun")
        self.add(self._head, job.launcher)
        for one in hosts[1:]:
            self.add(one.host.name, planner.launched(replace(place, host=one), Verbatim("")))
        self._ranks = {
            (host, spec["id"]) for host, ranks in job.ranks.items() for spec in ranks.values()
        }
        self.awaited["exited"] |= self._ranks
        self.awaited["done"] |= self._ranks

    def on_step(self, host: str, event: Step) -> None:
        super().on_step(host, event)
        if event["e"] == "exited" or event["e"] == "done":
            if (host, event["unit"]) == (self._head, self._job.id) and not self._has_launcher_ended:
                unexpect(self._context, self._job, event)
                self._has_launcher_ended = True
            if self._has_launcher_ended and not self._ranks & self.awaited["exited"]:
                self._context.stop(((other, self._job.id) for other in self._others), OVER)

    def on_gone(self, host: str) -> None:
        if any(key[0] == host for key in self.awaited["exited"]):
            self.failure = self.failure or {"cause": "host-lost", "name": self._name, "host": host}
        super().on_gone(host)
