"""Everything that a run would render, for hosts that are taken to have all that it needs."""

from collections.abc import Iterator

from fleetprof.plan import launchers, tasks
from fleetprof.plan.outfit import Outfit, assumed
from fleetprof.plan.quoting import Verbatim
from fleetprof.plan.request import Request, Round
from fleetprof.plan.units import Placement, Planner, Spec
from fleetprof.spec.problems import Problems


def preview(request: Request) -> list[tuple[str, Spec]]:
    """(host, unit) for each variant's first round. A UsageError lists every template's mistakes."""
    planner, problems = Planner(request, "RUN-ID"), Problems()
    outfits = {host.name: assumed(request, host) for host in request.cluster.hosts}
    for outfit in outfits.values():
        for program in ("mpirun", "srun", "prte", "prun"):
            outfit.programs[program] = outfit.host.tools.get(program, program)
    found = []
    for host, outfit in outfits.items():
        with problems.gathering():
            found.append((host, planner.host_unit(outfit)))
    variants = {round.variant: round for round in reversed(request.rounds) if round.profiled}
    for round in sorted(variants.values(), key=request.rounds.index):
        for name, app in request.cluster.apps.items():
            on_hosts = [outfits[host] for host in app.hosts]
            for outfit in on_hosts:
                with problems.gathering():
                    found += _units(planner, name, round, outfit, on_hosts)
    problems.raise_any()
    return found


def _units(
    planner: Planner, name: str, round: Round, outfit: Outfit, on_hosts: list[Outfit]
) -> Iterator[tuple[str, Spec]]:
    app, host = planner.cluster.apps[name], outfit.host.name
    place = Placement(name, outfit, round)
    layout = [(one, launchers.ranks_on(app, one.host)) for one in on_hosts] if app.mpi else []
    if app.pool:
        place = tasks.placed(name, app.pool, outfit, round, 0)
        layout = [(outfit, app.pool.ranks)] if launchers.launcher_of(app) else []
        yield host, tasks.task_unit(planner, place)
    elif not app.mpi or outfit is not on_hosts[0]:
        yield host, planner.unit(place, Verbatim("") if app.mpi else None)
        return
    if layout:
        job = launchers.job(planner, place, outfit, layout, "DVM-URI")
        yield host, job.launcher
        for rank_host, ranks in job.ranks.items():
            yield rank_host, next(iter(ranks.values()))
