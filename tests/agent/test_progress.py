"""Work after measuring is awaited while it goes on, on a clock that the test turns."""

from types import SimpleNamespace

import pytest

from fleetprof.agent import loop
from fleetprof.agent.tools import progress


def awaited(monkeypatch, cpu=0.0, moved=0, state=b"S", is_firm=False, takes=1000):
    """Whether it was let finish, and when, with a --wait of 10 s. Rates are per second."""
    clock, patience = SimpleNamespace(now=0.0), loop.Patience(10)
    patience.is_firm = is_firm
    monkeypatch.setattr(loop, "now", lambda: clock.now)
    monkeypatch.setattr(progress, "_bytes_moved", lambda _: moved * clock.now)
    steps = progress.while_working(
        lambda: clock.now >= takes,
        lambda: [SimpleNamespace(cpu=cpu * clock.now, state=state)],
        "/no/log",
        patience,
    )
    try:
        while True:
            clock.now = next(steps)[1]
    except StopIteration as end:
        return end.value, clock.now


@pytest.mark.parametrize(
    ("tool", "outcome"),
    [
        ({"moved": 10_000}, (True, 1000)),
        ({"cpu": 0.1, "takes": 200}, (True, 200)),
        ({"state": b"D", "takes": 200}, (True, 200)),
        ({}, (False, 10)),
        ({"cpu": 0.001, "moved": 100}, (False, 10)),
        ({"cpu": 1}, (False, 300)),
        ({"moved": 10_000, "is_firm": True}, (False, 10)),
    ],
    ids=["reads", "computes", "slow disk", "hangs", "hangs and polls", "spins", "Slurm's end"],
)
def test_a_tool_is_awaited_while_it_makes_progress(monkeypatch, tool, outcome):
    assert awaited(monkeypatch, **tool) == outcome
