"""A pool's tasks."""

from fleetprof.plan.hosts import HostPlan
from fleetprof.plan.launchers import launcher_of
from fleetprof.plan.quoting import Verbatim
from fleetprof.plan.request import Round
from fleetprof.plan.units import Placement, Planner
from fleetprof.protocol.workloads import LaunchedSpec
from fleetprof.spec.host import Host
from fleetprof.spec.model import Pool


def task_count(pool: Pool) -> int:
    return pool.count or len(pool.items or ())


def slots_on(pool: Pool, host: Host) -> int:
    return pool.slots if "slots" in pool.model_fields_set else host.slots or 1


def placed(
    name: str, pool: Pool, host_plan: HostPlan, round: Round, task: int, attempt: int = 1
) -> Placement:
    item = pool.items[task] if pool.items else task
    return Placement(name, host_plan, round, task, attempt, variables={"item": item})


def task_workload(planner: Planner, place: Placement) -> LaunchedSpec:
    """With a launcher, it only sets up and tears down; the task's ranks do the work."""
    has_launcher = launcher_of(planner.cluster.apps[place.app]) is not None
    return planner.launched(place, Verbatim("") if has_launcher else None)
