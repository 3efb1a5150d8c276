"""Windows whose lengths were taken in different ways on the two sides."""

from statistics import fmean

from fleetprof.analysis.compare.explained import iterations_of
from fleetprof.analysis.compare.problems import RUN, Problem
from fleetprof.analysis.compare.sides import Side
from fleetprof.analysis.padding import NEGLIGIBLE, edge_seconds, paddings
from fleetprof.analysis.wording import listed


def unlike_lengths(base: Side, run: Side) -> tuple[set[str], list[Problem]]:
    """The names of those too short for that to be negligible, and what to do about them."""
    if len({window.is_padded for window in (*base.timed, *run.timed)}) < 2:
        return set(), []
    names, problems = set[str](), []
    for padded, other in ((base, run), (run, base)):
        padding, theirs, own = paddings(padded.run), iterations_of(other), []
        for name, windows in iterations_of(padded).items():
            if any(w.is_padded for w in windows) and any(not w.is_padded for w in theirs[name]):
                most = max(edge_seconds(theirs[name]), *(padding.get(w.id, 0) for w in windows))
                own += [name] * (most > NEGLIGIBLE * fmean(w.seconds for w in windows))
        if own:
            names.update(own)
            text = (
                f"The length of window {listed(own, 3)} cannot be compared: in {padded.label} it "
                "includes fleetprof's own time, as from 0.1.0 or `begin` and `end`, and in "
                f"{other.label} it does not. Record a new base in the same way as the candidate"
            )
            problems.append(Problem("error", RUN, None, text))
    return names, problems
