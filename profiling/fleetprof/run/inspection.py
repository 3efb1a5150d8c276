"""`check` by itself."""

from fleetprof.plan.request import Request
from fleetprof.plan.units import Planner
from fleetprof.run.conductor import fleet_for
from fleetprof.run.links.checks import CheckResult, check_host
from fleetprof.run.links.link import HostLink
from fleetprof.run.progress import NoView

Results = dict[str, list[tuple[str, CheckResult, str]]]  # by host: topic, result, text


def inspect(request: Request) -> Results:
    planner, hosts = Planner(request), {host.name: host for host in request.cluster.hosts}
    found: Results = {}

    def work(link: HostLink) -> None:
        link.connect()
        found[link.name] = check_host(
            link.session, planner, hosts[link.name], thorough=True, survey_tools=True
        ).results

    with fleet_for(planner, NoView()) as fleet:
        fleet.start(work)
        fleet.wait(lambda: not fleet.busy)
    return {host: found.get(host) or [("reach", "failed", fleet.troubles[host])] for host in hosts}
