"""A verdict in words."""

import math

from fleetprof.analysis.compare.changes import FEWEST_ROUNDS, Change, Interval
from fleetprof.analysis.compare.repeats import advice
from fleetprof.analysis.wording import amount, listed, percent_change
from fleetprof.text import count

_NOISIER = 2.0  # a side is the noisy one if its rounds span this many times the other's


def named(change: Change) -> str:
    name = change.name if change.app is None else f"{change.name} of {change.app}"
    return f"{name} on {change.host}" if change.host else name


def figures(change: Change) -> str:
    run, base = amount(change.run, change.unit), amount(change.base, change.unit)
    text = f"{named(change)} {run} against {base}"
    if change.ratio is None:
        return text
    within = " to ".join(map(percent_change, change.interval or ()))
    return f"{text} ({percent_change(change.ratio)}{within and f'; 95% interval {within}'})"


def sentence(change: Change, subject: str, base: str) -> str:
    if change.decides and change.verdict != "inconclusive":
        how = "the same as" if change.verdict == "same" else f"{change.verdict} than"
        return f"{subject} is {how} {base}: {figures(change)}"
    ours = _side(change.base, change.base_rounds, change.base_range, change.unit)
    theirs = _side(change.run, change.run_rounds, change.run_range, change.unit)
    text = f"{named(change)} in {subject} ({theirs}) against {base} ({ours})"
    if change.interval:
        text += f" is between {' and '.join(map(_step, change.interval))}"
    elif change.ratio is not None:
        text += f" is {_step(change.ratio)}"
    why = change.why if change.decides else "no runtime or metric says which is faster"
    return f"Inconclusive: {text}; {why}"


def others(changes: list[Change], decider: Change) -> str:
    """What the other deciding quantities show, where the verdict alone would hide it."""
    text = ""
    for verdict in ("slower", "faster", "same", "inconclusive"):
        names = [named(one) for one in changes if one.decides and one.verdict == verdict]
        is_news = verdict != "same" or decider.verdict == "inconclusive"
        is_news &= (verdict, decider.verdict) != ("inconclusive", "slower")
        if names and verdict != decider.verdict and is_news:
            how = "the same" if verdict == "same" else verdict
            text += f"; {listed(names, 3)} {'are' if names[1:] else 'is'} {how}"
    return text


def unjudged(changes: list[Change], subject: str, base: str, why: str) -> str:
    """Figures without ratios, which would read as a verdict."""
    told = [
        f"{named(one)} is {amount(one.run, one.unit)} against {amount(one.base, one.unit)}"
        for one in changes
        if one.kind == "metric"
    ]
    return f"No verdict on {subject} against {base}, as {why}" + f": {listed(told, 3)}" * bool(told)


def with_reason(change: Change, subject: str, base: str, label: str | None = None) -> Change:
    """With `why` filled in, where it is noise or too few rounds that leave it inconclusive.

    `label` is the one that keeps its window from being repeated.
    """
    if change.why or not change.decides or change.verdict != "inconclusive":
        return change
    if not change.has_rounds_enough:
        rounds = count(min(change.base_rounds, change.run_rounds), "round")
        fix = f"open the window {FEWEST_ROUNDS} times" if change.window else "use --repeat 5"
        why = f"{rounds} cannot tell a change from noise"
        if label:
            return change._replace(why=f"{why}, and {advice(label)}; or else {fix} or more")
        return change._replace(why=f"{why}, so {fix} or more")
    ours, theirs = _width(change.base_range, change), _width(change.run_range, change)
    noisy = subject if theirs > _NOISIER * ours else base if ours > _NOISIER * theirs else None
    why = f"{noisy} is the noisy side" if noisy else "both sides are noisy"
    if change.rounds_needed:
        why += f", and about {change.rounds_needed} rounds a side would settle it"
    elif change.interval:
        why += ", too much so for any number of rounds worth running"
    else:
        why += ", so use more rounds"
    return change._replace(why=why)


def _width(span: Interval, change: Change) -> float:
    return math.log(span[1] / span[0]) if change.interval else span[1] - span[0]


def _side(value: float, rounds: int, span: Interval, unit: str) -> str:
    low, high = (amount(end, unit) for end in span)
    low = low.removesuffix(f" {unit}") if high.endswith(f" {unit}") else low
    within = f", {low} to {high}" if span[0] < span[1] else ""
    return f"{amount(value, unit)}, {count(rounds, 'round')}{within}"


def _step(ratio: float) -> str:
    return f"{percent_change(ratio)[1:]} {'lower' if ratio < 1 else 'higher'}"
