from pathlib import Path

import pytest

from fleetprof.analysis.cpu_time import cpu_time, hottest
from fleetprof.analysis.diagnose.tally import Callers
from fleetprof.model.profiles import Frame, StackTable
from fleetprof.model.readings import Reading
from fleetprof.model.run import Capture, Execution, Window
from tests.synthetic import START, profile_from, synthetic_run, unit_of

TABLE = StackTable()


def unit(seconds, modules=None, rank=None):
    frames = {name: Frame(name, module) for name, module in (modules or {}).items()}
    stacks = profile_from(TABLE, seconds, frames=frames)
    captures = [Capture("perf-record", Reading(profiles=[stacks]))]
    return Execution("node1", "app", Path(), rank=rank, captures=captures)


def test_recursion_counts_once():
    profile = cpu_time([unit({"app;main;walk;walk": 2, "app;main;walk;visit": 1})])
    assert profile.own == {"walk": 2, "visit": 1}
    total = {cost.function: spent for cost, spent in Callers([profile]).seconds(profile).items()}
    assert total == {"main": 3, "walk": 3, "visit": 1}


@pytest.mark.parametrize(
    "stack",
    [
        "app;main;PMPI_Allreduce;memcpy",
        "app;MAIN__;mpi_barrier_",
        "app;__sched_yield;do_syscall_64",
        "app;gomp_team_barrier_wait_end",
        "app;[libopen-pal.so.40.30.2]",
        "app;progress_engine",  # known only by its library
        "app;epoll_wait;do_epoll_wait",
    ],
)
def test_spinning_in_a_rank_is_set_apart(stack):
    modules = {"progress_engine": "libmpi.so.40"}
    profile = cpu_time([unit({stack: 2, "app;main;mpi_setup_mesh": 1}, modules, rank=0)])
    assert (profile.working_seconds, profile.spinning_seconds) == (1, 2)


def test_a_servers_event_loop_is_work():
    assert cpu_time([unit({"app;main;epoll_wait": 2})]).spinning == {}


def test_a_namesake_of_a_function_in_an_mpi_library_is_work():
    ours, theirs = (unit({"app;step": 1}, {"step": module}) for module in ("app", "libmpi.so.40"))
    both = cpu_time([ours, theirs])
    assert (both.own, both.spinning) == ({"step": 1}, {"step": 1})


def test_of_two_cpu_profiles_the_first_sound_one_counts():
    both = unit({"app;main": 2})
    both.captures.append(Capture("vtune", unit({"app;main": 2.1}).captures[0].reading))
    assert cpu_time([both]).seconds == 2
    both.captures[0].reading.status = "damaged"
    assert cpu_time([both]).seconds == 2.1


def test_a_window_takes_its_own_part():
    own = unit_of(synthetic_run(1, noise=0), "node1")
    half = Window("w", "w", START - 0.1, START + 0.9)
    assert cpu_time([own], half).seconds == pytest.approx(1, rel=0.02)


def test_an_apps_spinning_is_one_hot_entry():
    hot = hottest(synthetic_run(3, ranks=1, wait="mpi", slow={0: {"*": 4}}), 2)
    assert [h.function for h in hot] == ["waiting in MPI", "compute_flux"]
