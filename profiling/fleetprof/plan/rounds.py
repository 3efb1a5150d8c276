"""A run's rounds, in the order in which they are played."""

from dataclasses import dataclass, field
from typing import Any

from fleetprof.errors import UsageError
from fleetprof.plan.names import window_folder
from fleetprof.plan.secrets import sweep_labels
from fleetprof.spec.model import Cluster
from fleetprof.spec.sweep import MOST_ROUNDS, TOO_MANY_ROUNDS, variants_of


@dataclass(frozen=True)
class Round:
    """One pass over all the apps."""

    id: str | None = None  # None: the run has only this one
    labels: dict[str, str] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)
    variant: str | None = None
    warmup: bool = False
    profiled: bool = True


def rounds_of(
    cluster: Cluster, repeat: int | None, warmup: int | None, overhead: bool
) -> tuple[Round, ...]:
    """The flags overrule the file."""
    axes, repeats = cluster.sweep, repeat or cluster.repeat or (5 if overhead else 1)
    warmups = (cluster.warmup or 0) if warmup is None else warmup
    if overhead and axes:
        raise UsageError("--overhead cannot go with a sweep. Measure one variant, set with --var.")
    if repeats == 1 and not (warmups or axes or overhead):
        return (Round(),)
    sides = [
        (one, profiled) for one in variants_of(axes) for profiled in (True, False)[: 1 + overhead]
    ]
    if len(sides) * (repeats + warmups) > MOST_ROUNDS:
        raise UsageError(TOO_MANY_ROUNDS)
    rounds = []
    shown = sweep_labels(cluster)
    for turn in range(-warmups, repeats):
        name, number = ("warmup", turn + warmups + 1) if turn < 0 else ("repeat", turn + 1)
        # Every other turn runs backwards, so that a steady drift favours no side.
        for variables, profiled in sides[:: -1 if turn > 0 and turn % 2 else 1]:
            named = {key: shown[key][str(value)] for key, value in variables.items()}
            labels = named | ({} if profiled else {"collectors": "none"})
            rounds.append(
                Round(
                    window_folder(f"{name}-{number}", labels, is_round=True),
                    labels | {name: str(number)},
                    variables,
                    ",".join(f"{key}={value}" for key, value in named.items()) or None,
                    warmup=turn < 0,
                    profiled=profiled,
                )
            )
    return tuple(rounds)
