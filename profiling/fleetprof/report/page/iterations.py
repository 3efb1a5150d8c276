"""The comparison page's profiles of a harness's windows: a mean iteration of each, on each side."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleetprof.analysis.compare import Comparison
from fleetprof.analysis.compare.explained import iterations_of
from fleetprof.analysis.compare.sides import Side
from fleetprof.model.profile_choice import overlap
from fleetprof.model.profiles import Profile
from fleetprof.model.run import Window
from fleetprof.model.selection import grouped, recorded_whole
from fleetprof.report.page.sources import Origin, Source, sources_of

MOST_NAMES = 200


def names_of(comparisons: Sequence[Comparison]) -> list[str]:
    """In the order in which they came. Of too many, those that decided or changed most."""
    sizes = {n: 0.0 for one in comparisons for s in (one.base, one.run) for n in iterations_of(s)}
    for one in comparisons:
        for change in one.changes:
            if change.window in sizes and change.decides and change.ratio:
                sizes[change.window] = max(sizes[change.window], abs(math.log(change.ratio)))
        if one.functions_of:
            sizes[one.functions_of.window] = math.inf
    kept = set(sorted(sizes, key=lambda name: -sizes[name])[:MOST_NAMES])
    return [name for name in sizes if name in kept]


def mean_iterations(side: Side, label: str, names: Sequence[str]) -> Iterator[Source]:
    repeats = iterations_of(side)
    sources = sources_of(side.run, [side]) if repeats else []
    # Some collectors make a recording for each window.
    for origin, own in grouped(sources, lambda source: source[0]._replace(window=None)).items():
        can_be_cut = origin.timed or any(one.window for one, _ in own)
        its = [e for e in side.executions if (e.host, e.app) == (origin.host, origin.app)]
        for name in names if can_be_cut else ():
            if windows := recorded_whole(its, repeats.get(name, [])):
                parts = [part for source in own for part in _cut(*source, windows)]
                # With no part, it still says that this side was profiled, and did nothing there.
                parts = parts or [own[0][1][0].within((math.inf, math.inf))]
                means = [replace(part, weight=part.weight / len(windows)) for part in parts]
                counts = [part.sample_count for part in parts if len(part.weight)]
                samples = None if None in counts else sum(filter(None, counts))
                merged = name, len(windows), samples
                whole = origin._replace(variant=label, timed=False, restarted_in=None)
                yield whole._replace(merged=merged), means


def _cut(origin: Origin, parts: list[Profile], windows: list[Window]) -> Iterator[Profile]:
    for window in windows:
        if how := overlap(window, origin.round, origin.window, origin.timed):
            span = window.span(origin.host)
            yield from (part.within(span) if how == "cut" else part for part in parts)
