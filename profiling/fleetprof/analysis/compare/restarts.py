"""What a daemon's restarts take out of a comparison, in words."""

from collections.abc import Iterator, Sequence

from fleetprof.analysis.compare.explained import iterations_of
from fleetprof.analysis.compare.sides import Side
from fleetprof.model.profile_choice import cpu_profiles
from fleetprof.model.run import Execution, Window
from fleetprof.model.selection import grouped, recorded_whole
from fleetprof.text import count


def unsampled(side: Side, window: str | None) -> Iterator[str]:
    """`window`: the one whose functions are given, if they are not those of a round."""
    restarted = [one for one in side.executions if one.restarts]
    for app, own in grouped(restarted, lambda one: one.app).items():
        if not any(cpu_profiles(one) for one in side.executions if one.app == app):
            continue
        if window is None and side.windows is None:
            noun = "round" if side.rounds != (None,) else ""
            yield _left_out(
                app, len({one.round for one in own}), len(side.rounds), noun, side.label
            )
        for name, repeats in iterations_of(side).items():
            if (name == window or side.windows is not None) and (hit := _hit(own, repeats)):
                where = f"window {name} in {side.label}"
                yield _left_out(app, hit, len(repeats), "iteration", where)


def _hit(executions: list[Execution], repeats: Sequence[Window]) -> int:
    return len(repeats) - len(recorded_whole(executions, repeats))


def _left_out(app: str | None, hit: int, every: int, noun: str, where: str) -> str:
    if hit < every:
        return (
            f"Left out of the functions and the sampled CPU time of {app}: {hit:,} of "
            f"{count(every, noun)} of {where}, in which it restarted."
        )
    where = f"every {noun} of {where}" if noun else where
    what = f"The functions and the sampled CPU time of {app}"
    return f"{what} are not compared: it restarted in {where}."
