"""`check` by itself."""

from fleetprof.plan.preview import preview
from fleetprof.plan.request import Request
from fleetprof.plan.units import Planner
from fleetprof.run.checks import Checked, check_host
from fleetprof.run.conductor import fleet_for
from fleetprof.run.fleet import View
from fleetprof.run.lane import Lane

Results = dict[str, list[tuple[str, str, str]]]  # by host: topic, level, text


def inspect(request: Request, view: View) -> Results:
    preview(request)
    planner, hosts = Planner(request, "check"), {host.name: host for host in request.cluster.hosts}
    checked: dict[str, Checked] = {}

    def work(lane: Lane) -> None:
        lane.connect()
        checked[lane.name] = check_host(
            lane.session, planner, hosts[lane.name], thorough=True, survey_tools=True
        )

    with fleet_for(request, view) as fleet:
        fleet.progress.phase = "check"
        fleet.start(work)
        fleet.wait(lambda: not fleet.busy)
    return {
        host: list(checked[host].results)
        if host in checked
        else [("reach", "failed", fleet.troubles[host]["text"])]
        for host in hosts
    }
