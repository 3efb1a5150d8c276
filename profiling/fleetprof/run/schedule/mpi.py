"""One MPI job across an app's hosts."""

from fleetprof.plan import launchers
from fleetprof.plan.rounds import Round
from fleetprof.plan.units import Placement
from fleetprof.protocol.blanks import result
from fleetprof.protocol.causes import Reason
from fleetprof.protocol.events import Over
from fleetprof.run.schedule.context import OVER, RunContext, Step, Workloads


def unexpect(context: RunContext, job: launchers.Job, launcher: Over) -> None:
    """The launcher has ended: ranks that it did not start get their result, whatever its own."""
    reason: Reason = {"cause": "unlaunched", "name": launcher["unit"]}
    unstarted = result("failed" if launcher["status"] == "ok" else "killed", reason)
    for host in job.ranks:
        context.send(host, {"op": "unexpect", "job": job.id, "result": unstarted})


class MpiJob(Workloads):
    """The first host's workload is the launcher. The others' only set up and tear down."""

    def __init__(self, context: RunContext, name: str, round: Round) -> None:
        super().__init__(context)
        planner, app = context.planner, context.planner.cluster.apps[name]
        self._name, (self._head, *self._others) = name, planner.form(name, round).hosts
        self._has_launcher_ended = False
        hosts = [context.hosts[host] for host in (self._head, *self._others)]
        place = Placement(name, hosts[0], round)
        self._job = job = launchers.job(planner, place, hosts[0], hosts, context.dvm_uris.get(name))
        # Each host takes commands in order, so it expects its ranks before its workload is armed.
        for host, ranks in job.ranks.items():
            context.expect(host, job.id, ranks, adopt=app.launcher == "mpirun")
        self.add(self._head, job.launcher)
        for one in hosts[1:]:
            self.add(one.host.name, planner.workload(Placement(name, one, round)))
        self._ranks = job.rank_keys()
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
