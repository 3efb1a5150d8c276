"""What whole hosts are doing, as the terminal tells it, with a link to each program's profile."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from fleetprof.model.run import StoredRun
from fleetprof.report.look import Summary
from fleetprof.report.page.links import View, of_process


class Program(NamedTuple):
    name: str
    doing: str  # the rest of its sentence
    details: list[str]
    view: View


class Fold(NamedTuple):
    """Hosts with the same picture."""

    hosts: list[str]
    text: str
    troubles: list[str]
    programs: list[Program]
    view: View


def is_narrowed(pictures: Sequence[Summary]) -> bool:
    """To the programs that were attached to."""
    return any(program["app"] for one in pictures for program in one["programs"])


def folds_of(pictures: Sequence[Summary], profile: dict[str, Any] | None) -> list[Fold]:
    """The odd ones first."""
    seen = Counter(name for one in pictures for name in {own["process"] for own in one["programs"]})
    kinds = profile["kinds"] if profile else []
    waits = next(({"kind": n} for n, one in enumerate(kinds) if one["shows"] == "waits"), {})

    def program(hosts: list[str], one: Summary) -> Program:
        name = one["process"]
        # Where it is odd on some hosts, a sum over all would hide the difference.
        view = of_process(None if hosts[1:] and seen[name] == 1 else hosts[0], name)
        view |= {"app": f"app:{one['app']}"} if one["app"] else {}
        view |= waits if one["is_held_up"] else {}
        return Program(name, one["text"].removeprefix(name), one["details"], view)

    return [
        Fold(
            one["hosts"],
            one["text"],
            one["troubles"],
            [program(one["hosts"], own) for own in one["programs"]],
            of_process(one["hosts"][0], "") | ({"app": ""} if is_narrowed(pictures) else {}),
        )
        for one in pictures
    ]


def opening_view(run: StoredRun, folds: Sequence[Fold]) -> View:
    """Hosts that do different things make no sense as one graph, so it opens on the oddest."""
    busy = next((one for one in folds if one.programs), None)
    return {"place": busy.view["place"]} if busy and folds[1:] and not run.apps else {}
