"""One MPI job across an app's hosts."""

from fleetprof.plan import launchers
from fleetprof.plan.quoting import Verbatim
from fleetprof.plan.request import Round
from fleetprof.run.apps import AppRun, Stage
from fleetprof.run.links.session import Message


def expect(stage: Stage, job: launchers.Job, adopt: bool) -> None:
    """`adopt`: the daemons that start the ranks are this run's to end."""
    for host, ranks in job.ranks.items():
        stage.command(
            host, "expect", job=job.id, ranks=ranks, adopt=adopt, once=f"_expect-{job.id}"
        )


def unexpect(stage: Stage, job: launchers.Job, launcher: Message) -> None:
    """The launcher has ended: ranks that it did not start get their result, whatever its own."""
    status = "failed" if launcher["status"] == "ok" else "killed"
    result = {
        "status": status,
        "reason": f"its launcher never started it. See {launcher['unit']}/stderr",
    }
    for host in job.ranks:
        stage.command(host, "unexpect", job=job.id, result=result)


class MpiRun(AppRun):
    """The first host's unit is the launcher. The others' only set up and tear down."""

    def __init__(self, stage: Stage, name: str, round: Round) -> None:
        super().__init__(stage, name, round)
        self._job: launchers.Job | None = None
        self._ranks: set[tuple[str, str]] = set()
        self._head = self.app.hosts[0]
        self._has_launcher_ended = False

    def prepare(self) -> None:
        stage = self.stage
        if len(self.hosts) < len(self.app.hosts):
            self.failure = f"{self.name} lacks one of its hosts"
            return
        layout = [
            (o, launchers.ranks_on(self.app, o.host))
            for o in map(stage.host_plans.__getitem__, self.hosts)
        ]
        place = self.place(self._head)
        self._job = job = launchers.job(
            stage.planner, place, place.host_plan, layout, stage.dvms.get(self.name)
        )
        # Each host takes commands in order, so it expects its ranks before its unit is armed.
        expect(stage, job, adopt=launchers.launcher_of(self.app) == "mpirun")
        self.add(self._head, job.launcher)
        for host in self.hosts[1:]:
            self.add(host, stage.planner.unit(self.place(host), Verbatim("")))
        self._ranks = {
            (host, spec["id"]) for host, ranks in job.ranks.items() for spec in ranks.values()
        }
        for name in ("exited", "done"):
            self.awaited[name] |= self._ranks

    def on_event(self, host: str, event: Message) -> None:
        super().on_event(host, event)
        job, is_end = self._job, event["e"] in ("exited", "done")
        if job and is_end and (host, event["unit"]) == (self._head, job.id):
            if not self._has_launcher_ended:
                unexpect(self.stage, job, event)
            self._has_launcher_ended = True
        if job and is_end and self._has_launcher_ended and not self._ranks & self.awaited["exited"]:
            self.stage.to_units(
                ((h, job.id) for h in self.hosts[1:]), "stop", status="ok", reason=None
            )

    def on_gone(self, host: str) -> None:
        if any(key[0] == host for key in self.awaited["exited"]):
            self.failure = self.failure or f"{self.name} lost {host}"
        super().on_gone(host)
