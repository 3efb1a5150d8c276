"""The notes below a verdict: what was left out, and what else differs between the sides."""

from collections.abc import Iterator

from fleetprof.analysis.compare import sentences
from fleetprof.analysis.compare.accounts import Accounts
from fleetprof.analysis.compare.changes import Change
from fleetprof.analysis.compare.experiments import experiment_differences
from fleetprof.analysis.compare.samples import Samples
from fleetprof.analysis.compare.sides import Side
from fleetprof.analysis.context_differences import context_differences
from fleetprof.analysis.cpu_time import own_weights
from fleetprof.analysis.differences import build_ids, fact_differences
from fleetprof.analysis.sight import WHOLE, common_sight
from fleetprof.analysis.wording import amount, listed
from fleetprof.function_names import short_names
from fleetprof.model.profile_choice import profiles_in
from fleetprof.model.run import StoredRun
from fleetprof.model.selection import captures_of, grouped
from fleetprof.text import by_outcome, count, fold_hosts

_LONGEST_FUNCTION = 60


def methods(changes: list[Change]) -> Iterator[str]:
    if (deciding := sum(change.decides and bool(change.interval) for change in changes)) > 1:
        yield f"The {deciding} intervals that decide are widened to hold together at 95%."
    for change in changes:
        if change.outliers:
            rounds = count(change.outliers, "round")
            yield f"Left out of {sentences.named(change)}: {rounds} far from all the others."


def unsound(side: Side) -> list[str]:
    return by_outcome(
        (one.host, f"left out {capture.collector} of {side.label} where it is {status}.")
        for one, capture in captures_of(side.executions)
        if (status := capture.reading.status) == "damaged"
        or (status == "empty" and one.task is None)
    )


def without_waits(base: Accounts, run: Accounts, change: Change) -> list[str]:
    """Where one side has waits and the other has not."""
    apps = [change.app] if change.app else list(run.by_app)
    lacking = [one for one in (base, run) if not any(one.of(app, change.host) for app in apps)]
    if len(lacking) != 1:
        return []
    return [
        f"Only CPU time is compared, as {lacking[0].side.label} has no whole record of waits. "
        "To compare those too, run it again with the collector `waits`."
    ]


def inexact(samples: list[Samples]) -> Iterator[str]:
    if names := sorted({name for one in samples for name in one.inexact["partial"]}):
        yield f"Left out where a part of it was not measured: {listed(names)}."
    if names := sorted({name for one in samples for name in one.inexact["estimated"]}):
        yield f"Estimated, not counted: {listed(names)}."


def differences(base: StoredRun, run: StoredRun) -> Iterator[str]:
    """What else changed between two runs, and could be the cause."""
    if base.hosts.keys() != run.hosts.keys():
        yield f"The hosts differ: {fold_hosts(run.hosts)}, against {fold_hosts(base.hosts)}."
    if alone := sorted(base.apps.keys() ^ run.apps.keys()):
        yield f"Only one side ran {listed(alone)}."
    yield from by_outcome(
        (name, f"{difference} in the base.")
        for name, host in run.hosts.items()
        if name in base.hosts
        for difference in fact_differences(host.facts, [base.hosts[name].facts])
    )[:8]
    # Hosts with no namesake are taken to stand in for one another, in their order.
    gone = (host for name, host in base.hosts.items() if name not in run.hosts)
    pairs = ((host, base.hosts.get(name) or next(gone, None)) for name, host in run.hosts.items())
    yield from by_outcome(
        (host.name, f"{key} is {own or 'unset'}, against {other or 'unset'} in the base.")
        for host, former in pairs
        if former
        for key in former.variables | host.variables
        if (own := host.variables.get(key)) != (other := former.variables.get(key))
    )[:8]
    yield from experiment_differences(base, run)
    collectors = [
        {c.collector for _, c in captures_of(one.executions) if c.reading.status != "skipped"}
        for one in (base, run)
    ]
    if alone := sorted(collectors[0] ^ collectors[1]):
        yield f"Only one side paid for collecting {listed(alone)}."
    before, after = build_ids(base.executions), build_ids(run.executions)
    if rebuilt := sorted(name for name in after if before.get(name, after[name]) != after[name]):
        yield f"Built anew since the base: {listed(rebuilt)}."


def circumstances(base: Side, run: Side) -> list[str]:
    """The limits and variables under which an app ran, on each host that has it on both sides."""
    before, after = (grouped(side.executions, lambda e: (e.host, e.app)) for side in (base, run))
    return by_outcome(
        (host, f"for {app}, {difference}{' in the base' * (', against ' in difference)}.")
        for (host, app), own in after.items()
        for difference in context_differences(own, before[host, app])
    )[:8]


def heaviest_changes(base: StoredRun, run: StoredRun) -> str:
    """Of profiles that have weights but no seconds, as folded stacks do. It ends a sentence."""
    events = {found.profile.event for one in (base, run) for found in profiles_in(one.executions)}
    sight = common_sight([*base.executions, *run.executions], in_seconds=False)
    before, after = own_weights(base.executions, sight), own_weights(run.executions, sight)
    if len(events) > 1 or not before or not after:
        return ""
    steps = {name: abs(after.get(name, 0) - before.get(name, 0)) for name in before | after}
    names = sorted(filter(steps.get, steps), key=lambda name: (-steps[name], name))[:3]
    told = [
        f"{short} ({amount(after.get(name, 0))} against {amount(before.get(name, 0))})"
        for name, short in zip(names, short_names(names, _LONGEST_FUNCTION), strict=True)
    ]
    caveat = "" if sight == WHOLE else f". {sight.sentence().removesuffix('.')}"
    return f"; own weight changed most in {listed(told)}{caveat}" if told else ""


def swept_hosts(base: Side, run: Side, changes: list[Change]) -> Iterator[str]:
    """Where a sweep varies the hosts of an app."""
    sides = [grouped(side.executions, lambda one: one.app or "") for side in (base, run)]
    for app in sides[0] if base.run.id == run.run.id else ():
        ours, theirs = ({one.host for one in side[app] if one.task is None} for side in sides)
        if not ours or not theirs or ours == theirs:
            continue
        text = f"{app} ran on {fold_hosts(theirs)}, against {fold_hosts(ours)} in {base.label}."
        rules = run.run.apps[app].metrics
        alone = [one.name for one in rules if one.better and not one.over_hosts]
        if alone and len(ours) != len(theirs) and any(change.decides for change in changes):
            text += f" Each host is judged alone for {listed(alone)}; `over_hosts` combines them."
        yield text


def novel(label: str, base: Samples, run: Samples) -> Iterator[str]:
    new = [one for key, (one, _) in run.values.items() if one.decides and key not in base.values]
    if new and base.values:
        yield f"Not judged, as only {label} has it: {listed([one.title for one in new])}."
