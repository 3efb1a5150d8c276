"""A quick set of the fault rounds; benchmarks/faults.py runs hundreds."""

import pytest

from tests import faults
from tests.project import compile_program


@pytest.fixture(scope="module")
def ranks(tmp_path_factory, need):
    return compile_program("ranks", tmp_path_factory.mktemp("mpi"), need("mpirun", "mpicc"))


@pytest.mark.parametrize(
    ("plan", "exits"),
    [
        ("apps measure SIGINT", {130}),
        ("apps ready SIGTERM", {130}),
        ("mpi setup SIGHUP", {130}),
        ("apps stage SIGKILL", {-9}),
        ("pool measure SIGKILL drop", {-9}),
        ("windows measure SIGKILL SIGKILL", {-9}),
        ("windows measure relay", {0}),
        ("mpi measure supervisor", {0, 3, 4}),
        ("pool measure stopped-supervisor", {0, 4}),
        ("apps stage stopped-agent", {0}),
        ("apps teardown agent", {0, 4}),
        ("apps measure collector", {0, 4}),
        ("apps measure sampler", {0, 4}),
        ("pool measure sampler", {0, 4}),
        ("mpi measure stopped-sampler", {0}),
        ("apps measure recorder", {0, 4}),
        ("apps finish drop", {0}),
        ("apps measure unplug", {4}),
        ("apps measure host-disk", {3, 4}),
        ("apps finish controller-disk controller-disk", {0, 4}),
    ],
)
def test_the_promise_holds(project, need, ranks, plan, exits):
    need("root", "perf")
    try:
        assert faults.Round(project, 1, faults.Plan(*plan.split()), ranks).play() in exits
    finally:
        project.bed.reset()
