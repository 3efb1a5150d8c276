"""Everything that a run would render, for hosts that are taken to have all that it needs."""

from collections.abc import Iterator

from fleetprof.plan import launchers
from fleetprof.plan.hosts import HostPlan, assumed
from fleetprof.plan.rounds import Round
from fleetprof.plan.units import Placement, Planner
from fleetprof.protocol.workloads import WorkloadSpec
from fleetprof.spec.problems import Problems


def preview(planner: Planner) -> list[tuple[str, WorkloadSpec]]:
    """(host, workload) for each variant's first round. A UsageError lists every mistake."""
    request, problems = planner.request, Problems()
    host_plans = {host.name: assumed(request, host) for host in request.cluster.hosts}
    for host_plan in host_plans.values():
        for program in ("mpirun", "srun", "prte", "prun"):
            host_plan.programs[program] = host_plan.host.tools.get(program, program)
    found: list[tuple[str, WorkloadSpec]] = []
    for host, host_plan in host_plans.items():
        with problems.gathering():
            found.append((host, planner.whole_host(host_plan)))
    variants: dict[str | None, Round] = {}
    for round in (round for round in request.rounds if round.profiled):
        variants.setdefault(round.variant, round)
    for round in variants.values():
        for name in request.cluster.apps:
            on_hosts = [host_plans[host] for host in planner.form(name, round).hosts]
            for host_plan in on_hosts:
                with problems.gathering():
                    found += _workloads(planner, name, round, host_plan, on_hosts)
    problems.raise_any()
    return found


def _workloads(
    planner: Planner, name: str, round: Round, host_plan: HostPlan, on_hosts: list[HostPlan]
) -> Iterator[tuple[str, WorkloadSpec]]:
    app, host = planner.cluster.apps[name], host_plan.host.name
    place = Placement(name, host_plan, round, 0 if app.pool else None)
    is_head = bool(app.mpi) and host_plan is on_hosts[0]
    if not is_head:
        yield host, planner.workload(place)
    if is_head or (app.pool and app.launcher):
        hosts = on_hosts if is_head else [host_plan]
        job = launchers.job(planner, place, host_plan, hosts, "DVM-URI")
        yield host, job.launcher
        for rank_host, ranks in job.ranks.items():
            yield rank_host, next(iter(ranks.values()))
