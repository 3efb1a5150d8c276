from pathlib import Path

import pytest

from fleetprof.analysis.hottest import hottest
from fleetprof.analysis.profile import profile_of
from fleetprof.formats.stacks import stacks_from
from fleetprof.model.readings import Reading
from fleetprof.model.run import Capture, Execution, Window
from tests.synthetic import START, synthetic_run, unit_of


def unit(seconds, modules=None, rank=None):
    stacks = stacks_from(seconds, "cpu-clock", 1.0)
    stacks.modules = modules or {}
    captures = [Capture("perf-record", Reading(stacks=stacks))]
    return Execution("node1", "app", Path(), rank=rank, captures=captures)


def test_recursion_counts_once():
    profile = profile_of([unit({"app;main;walk;walk": 2, "app;main;walk;visit": 1})])
    assert profile.own == {"walk": 2, "visit": 1}
    assert profile.total == {"main": 3, "walk": 3, "visit": 1}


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
def test_waiting_in_a_rank_is_set_apart(stack):
    modules = {"progress_engine": "libmpi.so.40"}
    profile = profile_of([unit({stack: 2, "app;main;mpi_setup_mesh": 1}, modules, rank=0)])
    assert (profile.working_seconds, profile.waiting_seconds) == (1, 2)


def test_a_servers_event_loop_is_work():
    assert profile_of([unit({"app;main;epoll_wait": 2})]).waiting == {}


def test_two_profilers_on_one_unit_count_once():
    both = unit({"app;main": 2})
    both.captures.append(Capture("vtune", unit({"app;main": 2.1}).captures[0].reading))
    assert profile_of([both]).seconds == 2


def test_a_window_takes_its_own_part():
    own = unit_of(synthetic_run(1, noise=0), "node1")
    half = Window("w", "w", START - 0.1, START + 0.9)
    assert profile_of([own], half).seconds == pytest.approx(1, rel=0.02)


def test_an_apps_waiting_is_one_hot_entry():
    hot = hottest(synthetic_run(3, ranks=1, wait="mpi", slow={0: {"*": 4}}), 2)
    assert [(h.function, h.waiting) for h in hot] == [
        ("waiting in MPI", True),
        ("compute_flux", False),
    ]
