"""Where each of the page's profiles came from, and whether it may go into a mean."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any, Literal, NamedTuple

from fleetprof.analysis.compare import Comparison
from fleetprof.analysis.compare.sides import Side
from fleetprof.model.profile_choice import overlap, profiles_in
from fleetprof.model.profiles import Profile
from fleetprof.model.run import Capture, Execution, StoredRun, Window
from fleetprof.model.selection import Selection, grouped, has_restart, measured_rounds
from fleetprof.report.page.marks import mark_of
from fleetprof.report.page.slices import Slices


class Label(NamedTuple):
    """What the page calls a profile. Only profiles with one label are ever added up."""

    name: str
    unit: str
    is_cpu_time: bool
    collector: str
    shows: Literal["waits", "wall"] | None = None  # where it is made from the threads' wall time


WAITS = Label("waits", "s", False, "waits", "waits")
# Its own sources have only the running time. The page adds those of WAITS.
WALL = Label("wall time", "s", False, "waits", "wall")


class Origin(NamedTuple):
    """Where stacks came from: all that the reader can choose them by."""

    label: Label
    host: str
    app: str | None
    rank: int | None
    round: str | None
    window: str | None
    variant: str | None
    measured: bool  # False in a warm-up
    mark: str | None  # why no mean may include it: "failed", "lost", "damaged", ...
    compared: bool  # whether the verdict on its variant rests on it
    pooled: bool  # of a pool, whose tasks go to other hosts in every round
    tasks: tuple[int, int] | None  # where only so many of so many were profiled
    timed: bool
    # Of a daemon that restarted in a run without rounds, the windows that it did so in. The page
    # marks it only where it has no whole one to show.
    restarted_in: tuple[str, ...] | None = None
    # Where it is a mean iteration of a window: its name, and how many iterations and samples.
    merged: tuple[str, int, int | None] | None = None
    idle: bool = False  # the waits of idle threads, which are shown only when asked for


class Labelled(NamedTuple):
    execution: Execution
    capture: Capture
    label: Label
    profile: Profile
    idle: bool = False


Source = tuple[Origin, list[Profile]]  # several for a pool, one for each task


def sources_of(
    run: StoredRun, sides: Sequence[Side] = (), slices: Slices | None = None
) -> list[Source]:
    """Every profile of the run. `sides` are those of its comparisons."""
    sampled = (
        Labelled(execution, capture, _label(execution, capture, profile), profile)
        for execution, capture, profile in profiles_in(run.executions)
    )
    return sources_from(run, sides, chain(sampled, _of_wall_time(slices or Slices(run))))


def _of_wall_time(slices: Slices) -> Iterator[Labelled]:
    for one in slices:
        yield Labelled(one.execution, one.capture, WAITS, one.waits(idle=False))
        if one.is_idle.any():
            yield Labelled(one.execution, one.capture, WAITS, one.waits(idle=True), idle=True)
        for running in one.running():
            yield Labelled(one.execution, one.capture, WALL, running)


def sources_from(run: StoredRun, sides: Sequence[Side], found: Iterable[Labelled]) -> list[Source]:
    sources: dict[Origin, list[Profile]] = defaultdict(list)
    selection, variants = Selection(run), run.variants
    rounds = {window.id: window for window in run.windows if window.is_round}
    measured = {None, *(window.id for window in measured_rounds(run))}
    is_sweep = any(variants.values())
    judged = {round: side.without for side in sides for round in side.rounds}
    for execution, capture, label, whole, idle in found:
        status = capture.reading.status
        for round, profile in _by_round(execution, whole, rounds.values()):
            mark = mark_of(selection, execution, rounds.get(round or ""))
            if round is None and is_sweep:
                mark = mark or "all variants together"
            hit = None
            if execution.restarts and execution.round is None:
                hit = tuple(one.id for one in run.windows if has_restart([execution], one))
            elif execution.restarts:
                mark = mark or "restarted"
            origin = Origin(
                label=label,
                host=execution.host,
                app=execution.app,
                rank=execution.app_rank,
                round=round,
                window=capture.window,
                variant=variants.get(round),
                measured=round in measured,
                mark=mark or (None if status == "ok" else status),
                compared=not sides or (round in judged and execution.host not in judged[round]),
                pooled=execution.task is not None,
                tasks=capture.tasks,
                timed=len(profile.time) > 0,
                restarted_in=hit,
                idle=idle,
            )
            sources[origin].append(profile)
    return list(sources.items())


def describe(
    origins: Sequence[Origin], entries: list[dict[str, Any]], windows: Sequence[Window]
) -> list[list[tuple[str, str]]]:
    """Add each origin to its entry. Those of one round and window share a "placing".

    Returns, for each placing, the windows that it lies in, and how.
    """
    with_apps = {(one.label, one.host) for one in origins if one.app is not None}
    placings: dict[tuple[str | None, str | None, bool], int] = {}
    for origin, entry in zip(origins, entries, strict=True):
        entry |= origin._asdict()
        del entry["label"]
        placing = origin.round, origin.window, origin.timed
        entry["placing"] = placings.setdefault(placing, len(placings))
        # A whole host's profile holds its apps' samples again.
        entry["repeats_apps"] = origin.app is None and (origin.label, origin.host) in with_apps
    return list(_overlaps(windows, placings))


def _overlaps(
    windows: Sequence[Window], placings: Iterable[tuple[str | None, str | None, bool]]
) -> Iterator[list[tuple[str, str]]]:
    by_id, opened = {one.id: one for one in windows}, [one for one in windows if not one.is_round]
    for round, recorded_for, timed in placings:
        # Trying every window for every round would take time in the square of their number.
        around = accumulate((recorded_for or "").split("/"), "{}/{}".format)
        near = [by_id[id] for id in (round, *around) if id in by_id]
        if recorded_for is None:
            near += windows if round is None else opened
        yield [(one.id, how) for one in near if (how := overlap(one, round, recorded_for, timed))]


def sources_of_sides(
    comparisons: Sequence[Comparison], windows_of: Callable[[Side, str], Iterable[Source]]
) -> tuple[list[Source], list[list[tuple[str, str]]]]:
    """Without a time axis, which runs do not share. Each side's variant gets a name of its own.

    Also returns, for each comparison, the pairs of a base's name and a candidate's.
    """
    found: dict[str, list[Source]] = {}
    pairs = []
    for one in comparisons:
        is_same = one.base.label == one.run.label
        labels = one.base.label + " (base)" * is_same, one.run.label
        shared = [variant for variant in one.run.variants if variant in one.base.variants]
        apart = shared if len(shared) > 1 else []
        for side, label in zip((one.base, one.run), labels, strict=True):
            if label not in found:
                whole = _sources_of_side(side, label, apart) if side.windows is None else ()
                found[label] = [*whole, *windows_of(side, label)]
        named = [(f"{labels[0]} · {variant}", f"{labels[1]} · {variant}") for variant in apart]
        pairs.append(named or [labels])
    return [source for own in found.values() for source in own], pairs


def _sources_of_side(side: Side, label: str, apart: Collection[str | None]) -> Iterator[Source]:
    # With no round left, its failed ones are still there to look at.
    rounds = [window for window in side.run.windows if window.is_round]
    kinds = {window.variant: side.kind_of(window) for window in rounds}
    variants = set(side.variants or kinds.values() or [None])
    for origin, parts in sources_of(side.run, [side]):
        if origin.measured and kinds.get(origin.variant) in variants:
            name = f"{label} · {kinds.get(origin.variant)}" if apart else label
            yield origin._replace(variant=name, timed=False), parts


def have_other_hosts(sides: Sequence[Side]) -> bool:
    """Then each side is summed over its own hosts, and not over those that all have."""
    places = [{(e.app, e.host) for e in side.executions if e.task is None} for side in sides]
    hosts = {frozenset(side.run.hosts) for side in sides}
    return len(hosts) > 1 or len({frozenset(own) for own in places if own}) > 1


class Place(NamedTuple):
    app: str | None
    host: str
    rank: int | None
    mark: str | None  # of one that never finished


def places_of(run: StoredRun, apps: Collection[str | None]) -> list[Place]:
    """Each app, host and rank that could have a profile, so that one without it is not missed."""
    of_apps = (one for one in run.executions if one.app in apps)
    expected = (one for one in of_apps if one.captures or one.app_rank is None)
    selection, places = Selection(run), []
    for key, own in grouped(expected, lambda one: (one.app, one.host, one.app_rank)).items():
        is_marked = all(mark_of(selection, one) for one in own)
        places.append(Place(*key, mark_of(selection, own[0]) if is_marked else None))
    ranked = {place.app for place in places if place.rank is not None}
    return [place for place in places if place.rank is not None or place.app not in ranked]


def _label(execution: Execution, capture: Capture, profile: Profile) -> Label:
    name, is_time = capture.collector, profile.seconds_per_weight is not None
    # With Python's functions in it, the native profile still belongs with those of other apps.
    native = next((one for one in execution.captures if one.reading.in_interpreter), None)
    if native and native.reading.is_repeat and (capture is native or capture.reading.interpreted):
        name = native.collector + (": without Python" if capture is native else "")
        return Label(name, "s", True, native.collector)
    if is_time and profile.kind != "cpu":
        name += f": {profile.kind}"
    elif not is_time or sum(one.is_cpu_time for one in capture.reading.profiles) > 1:
        name += f": {profile.event}"
    return Label(name, "s" if is_time else "", profile.is_cpu_time, capture.collector)


def _by_round(
    execution: Execution, profile: Profile, rounds: Iterable[Window]
) -> list[tuple[str | None, Profile]]:
    """A whole host is recorded through all rounds. Uncut, it would blend their variants."""
    if execution.round is None and len(profile.time):
        parts = ((one.id, profile.within(one.span(execution.host))) for one in rounds)
        if found := [(id, part) for id, part in parts if len(part.weight)]:
            return list(found)
    return [(execution.round, profile)]
