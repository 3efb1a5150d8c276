"""What a case is: a workload, perhaps a fault on one of its hosts, and the truth about that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tests.bed import Host

HOSTS = ("node1", "node2", "node3", "node4", "node5")
THREE = HOSTS[:3]
SETS = ("tuning", "held-out")
Kind = Literal["slow-host", "stall", "hang", "bottleneck", "imbalance"]


def sized(count: int) -> str:
    """For a command: an amount of work, which the tests make smaller."""
    return f"{{{{ [1, ({count} * size) | int] | max }}}}"


@dataclass(frozen=True)
class Workload:
    """All that a healthy run and a faulty one have in common, the cluster file included."""

    name: str
    apps: Mapping[str, Any]  # as in a cluster file
    # By app, the causes that truly limit it when all is well. A `bottleneck` may name them.
    limits: Mapping[str, Sequence[str]]
    hosts: Sequence[str] = THREE
    needs: Sequence[str] = ()  # of supplies.py
    prepare: Callable[[Mapping[str, Host]], object] | None = None  # gets every host of the bed
    has_root: bool = True
    # What a slowdown is measured by: an app, by default the last, and its metric or its runtime.
    app: str | None = None
    metric: str | None = None


@dataclass(frozen=True)
class Truth:
    """Stated before any run. The host is the one that the fault is planted on."""

    kind: Kind
    causes: str  # one, or several with spaces between where each is truly right
    # A pattern for the finding's `function` or `culprit`; None if nothing can be named.
    # {host} stands for the slow host's name or address.
    names: str | None = None


@dataclass(frozen=True)
class Case:
    """Without `plant` and `truth`, it is a healthy set-up."""

    name: str
    workload: Workload
    plant: Callable[[Host], object] | None = None  # an imbalance is planted on each of `among`
    truth: Truth | None = None
    among: Sequence[str] = ()  # the hosts that may be slow; by default, any
    # What it is slower than: the other hosts, or, where all wait for it, a run without the fault.
    against: Literal["peers", "healthy"] = "peers"
    needs: Sequence[str] = ()
    set: Literal["tuning", "held-out"] = "tuning"
