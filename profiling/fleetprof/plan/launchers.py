"""Jobs that mpirun, srun or PRRTE start. Each rank is a stub that calls its host's agent."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from fleetprof.plan.hosts import HostPlan
from fleetprof.plan.quoting import Verbatim
from fleetprof.plan.units import Placement, Planner, bare, launching
from fleetprof.protocol.workloads import LaunchedSpec, Readiness
from fleetprof.spec.model import App

Hosts = Sequence[HostPlan]
Layout = Sequence[tuple[HostPlan, int]]  # each host's number of ranks, in the ranks' order
_DVM_SECONDS = 60
# Its arguments are the job, then for each host the end of its ranks and its run's folder.
_DISPATCH = (
    "r=${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${PMI_RANK:-${PMI_ID:-$SLURM_PROCID}}}}; "
    'j=$1; shift; while [ "$r" -ge "$1" ]; do shift 2; done; '
    '[ -e "$2/stub.sh" ] || echo "rank $r is on the wrong host. Keep ranks in host order." >&2; '
)
_CALL = '/bin/sh "$2/stub.sh" "$j" $r'  # PRRTE drops a quote that ends an argument
# A process that fails just as it is started can bring down a whole DVM.
_CALL_IN_DVM = f"trap : INT TERM; {_CALL}; exit 0"
# In a step of ours, these would describe that step and not the job.
_ALLOCATION = ("CONF", "JOB_ID", "JOBID", "NODELIST", "JOB_NODELIST", "TASKS_PER_NODE", "NNODES")


def programs_of(app: App, is_first: bool) -> list[str]:
    """The launcher's programs that one of its hosts needs."""
    launcher = app.launcher
    if launcher == "prrte":
        return (["prun"] if app.dvm_uri else ["prte", "prun"]) if is_first else []
    return [launcher] if launcher and (is_first or app.pool) else []


class Job(NamedTuple):
    id: str
    ranks: dict[str, dict[str, LaunchedSpec]]  # by host, then by rank
    launcher: LaunchedSpec

    def rank_keys(self) -> set[tuple[str, str]]:
        return {(host, spec["id"]) for host, own in self.ranks.items() for spec in own.values()}


def job(planner: Planner, place: Placement, at: HostPlan, hosts: Hosts, dvm: str | None) -> Job:
    """`place` is the job or task, and `at` the host on which its launcher runs."""
    app, ranks, first = planner.cluster.apps[place.app], {}, 0
    layout = [(one, app.pool.ranks if app.pool else app.slots_on(one.host)) for one in hosts]
    for host_plan, count in layout:
        ranks[host_plan.host.name] = {
            str(rank): planner.launched(place._replace(host=host_plan, rank=rank))
            for rank in range(first, first + count)
        }
        first += count
    context = planner.context_of(place, at)
    with planner.blaming("apps", place.app, "mpi"):
        args = [planner.renderer.text(word, context) for word in app.mpi.args] if app.mpi else []
        command = _command(planner, place, at, layout, place.id, {"dvm": dvm, "args": args})
    if place.task is None:
        launcher = planner.launched(place, command)
    else:
        launcher = _aside(place, f"{place.id}/launcher", command, app.timeout)
    launcher["env"] = _allocation() | launcher["env"]
    launcher["sudo"] = app.sudo
    return Job(place.id, ranks, launcher)


def dvm(planner: Planner, place: Placement, hosts: Hosts) -> LaunchedSpec:
    """A service that is PRRTE's distributed virtual machine. Its URI goes to `uri_file`."""
    app = planner.cluster.apps[place.app]
    layout = [(one, app.slots_on(one.host) * (app.pool.ranks if app.pool else 1)) for one in hosts]
    given = _hosts(layout) | {"programs": place.host.programs, "uri_file": uri_file(planner, place)}
    with planner.blaming("apps", place.app):
        command = planner.renderer.script("launch/prte.sh", given)
    ready: Readiness = {"by": "log", "text": "DVM ready", "timeout": _DVM_SECONDS}
    return {**_aside(place, f"{place.app}/_dvm", command, None), "ready": ready, "background": True}


def uri_file(planner: Planner, place: Placement) -> str:
    return f"{place.host.folder(planner.run)}/dvm-{place.app}.uri"


def greeting(planner: Planner, place: Placement, hosts: Hosts, uri: str) -> LaunchedSpec:
    """One stub on each host. It proves the DVM, and shows each agent the daemon there."""
    id, once = f"{place.app}/_greeting", [(host_plan, 1) for host_plan in hosts]
    with planner.blaming("apps", place.app):
        command = _command(planner, place, place.host, once, id, {"dvm": uri, "args": []})
    return _aside(place, id, command, _DVM_SECONDS)


def _allocation() -> dict[str, str]:
    names = (f"SLURM_{name}" for name in _ALLOCATION)
    return {name: os.environ[name] for name in names if name in os.environ}


def _aside(place: Placement, id: str, command: str, timeout: float | None) -> LaunchedSpec:
    base = bare(id, place.app, scripts={"launch.sh": command}, background=False)
    base["about"]["role"], base["auto"] = "aside", True
    return {**launching(base, place.app), "env": _allocation(), "sweep": True, "timeout": timeout}


def _hosts(layout: Layout, is_local: bool = False) -> dict[str, Any]:
    slots: Counter[str] = Counter()
    for host_plan, count in layout:
        route = host_plan.host.route
        slots["localhost" if is_local or route.is_local else route.address] += count
    return {
        "slots": ",".join(f"{address}:{count}" for address, count in slots.items()),
        "nodes": ",".join(slots.elements()),
        "ranks": slots.total(),
    }


def _command(
    planner: Planner, place: Placement, at: HostPlan, layout: Layout, id: str, given: dict[str, Any]
) -> Verbatim:
    name = planner.cluster.apps[place.app].launcher
    script = _DISPATCH + (_CALL_IN_DVM if name == "prrte" else f"exec {_CALL}")
    stub, end = ["/bin/sh", "-c", script, "sh", id], 0
    for host_plan, count in layout:
        end += count
        stub += [str(end), host_plan.folder(planner.run)]
    # A host may not know its own address, and mpirun would then log in to it.
    is_local = name == "mpirun" and len(layout) == 1
    given = given | _hosts(layout, is_local) | {"programs": at.programs, "stub": stub}
    template = "prun" if name == "prrte" else "hydra" if name == "mpirun" and at.is_hydra else name
    asked = {"args": "mpi.args"} if given["args"] else {}
    asked |= {"stub": "the program of the ranks"}
    return planner.renderer.script(f"launch/{template}.sh", given, asked=asked)
