"""The apps whose profiles saw different things on the two sides, and what both could see."""

from collections import defaultdict
from collections.abc import Iterator

from fleetprof.analysis.compare.samples import HostKey, Sights, place_of
from fleetprof.analysis.compare.sides import Side
from fleetprof.analysis.sight import WHOLE, Sight, Source, source_of
from fleetprof.analysis.wording import listed
from fleetprof.model.profile_choice import without_repeats
from fleetprof.model.selection import grouped

_Places = dict[HostKey, set[Source]]


def sights_of(base: Side, run: Side) -> Sights:
    ours, theirs = _sources(base), _sources(run)
    found = {app: _common(ours[app], theirs[app]) for app in ours if app in theirs}
    return {app: sight for app, sight in found.items() if sight != WHOLE}


def _sources(side: Side) -> dict[str | None, _Places]:
    found: defaultdict[str | None, _Places] = defaultdict(dict)
    for execution in without_repeats([*side.executions, *side.whole_hosts], source_of):
        if source := source_of(execution):
            app, host = place_of(execution)
            found[app].setdefault(host, set()).add(source)
    return found


def _common(base: _Places, run: _Places) -> Sight:
    """Hosts may differ from each other, so long as each is set against its like."""
    if base.keys() != run.keys():
        return Sight.common_to(set[Source]().union(*base.values(), *run.values()))
    return Sight.narrowest([Sight.common_to(base[host] | run[host]) for host in base])


def narrowed(sights: Sights) -> Iterator[str]:
    for sight, apps in grouped(sights, sights.__getitem__).items():
        yield sight.sentence(f"The profiles of {listed([app or 'whole hosts' for app in apps])}")
