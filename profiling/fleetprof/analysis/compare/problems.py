"""What a candidate broke or a base never measured. No difference in speed makes up for these."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from fleetprof.analysis.compare.changes import FEWEST_ROUNDS, Change
from fleetprof.analysis.compare.pairs import counterparts, in_unit, is_reversed
from fleetprof.analysis.compare.samples import CUT, Quantity, Sample, Samples, hosts_in, place_of
from fleetprof.analysis.compare.sentences import named
from fleetprof.analysis.compare.sides import Side
from fleetprof.analysis.wording import listed
from fleetprof.model.figures import usable
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import grouped, mark, measured_rounds, spoiled_rounds
from fleetprof.text import count, fold_hosts

RUN = "run"  # the name of a problem that is not of one quantity
_ENDINGS = {"running": "is still running", "interrupted": "was interrupted", "failed": "failed"}
_TOGETHER = 1.0  # seconds, within which an app's end counts as what stopped another


class Problem(NamedTuple):
    outcome: Literal["failed", "error"]  # the candidate is at fault, or nothing can be said of it
    name: str
    app: str | None
    text: str  # a sentence, without its full stop


def breakage(base: Side, run: Side) -> list[Problem]:
    """Why either side did not run as planned."""
    ours, theirs = _fault(base), _fault(run)
    if base.run.id != run.run.id:
        ours, theirs = ours or _shortfall(base), theirs or _shortfall(run)
    elif not ours and not theirs:
        if run.run.status in ("interrupted", "running"):
            return [Problem("error", RUN, None, f"The run {_shortfall(run)}")]
        if run.run.status != "failed":
            theirs = _shortfall(run) or _shortfall(base)
        elif after := _unbegun(run.run) or _unbegun(base.run):
            # Another variant's crash is no fault of these two.
            text = f"{run.label} was cut short by a failure elsewhere in the run{after}"
            return [Problem("error", RUN, None, text)]
    found = [Problem("failed", RUN, None, f"{run.label} {theirs}")] if theirs else []
    return found + [Problem("error", RUN, None, f"The base, {base.label}, {ours}")] * bool(ours)


def lost_hosts(base: Side, run: Side) -> list[Problem]:
    """A candidate may be what brought a host down, unless the base lost that one too."""
    ours, theirs = (
        [name for name, host in side.run.hosts.items() if host.is_lost or host.lost_at]
        for side in (base, run)
    )
    if own := [name for name in theirs if name not in ours]:
        return [Problem("failed", RUN, None, f"{run.label} lost {fold_hosts(own)}")]
    who = "The run" if base.run.id == run.run.id else f"The base, {base.label},"
    return [Problem("error", RUN, None, f"{who} lost {fold_hosts(ours)}")] if ours else []


def _fault(side: Side) -> str | None:
    run = side.run
    if raised := [window for window in side.timed if window.error]:
        more = f" (and in {len(raised) - 1:,} more)" if raised[1:] else ""
        first = min(raised, key=lambda window: window.end)
        name = ",".join([first.name, *map("=".join, first.all_labels.items())])
        return f"failed in window {name}{more}: {first.error}"
    # With --window, a measured round that was not chosen is none of this side's.
    others = {window.id for window in measured_rounds(run)} - set(side.rounds)
    failed = [
        one
        for id, one in spoiled_rounds(run, side.without).items()
        if id not in others and one.status in ("failed", "timeout")
    ]
    if not failed:
        return None
    one = min(failed, key=lambda one: one.end or 0)
    where = f" in {_rounds_named(run, [one.round])}" if one.round else ""
    where += f" (and in {len(failed) - 1:,} more)" if failed[1:] else ""
    return f"failed{where}: {_what_of(run, one)}"


def _what_of(run: StoredRun, one: Execution) -> str:
    return f"{one.app} on {one.host}: {one.reason or mark(run, one)}"


def _shortfall(side: Side) -> str | None:
    """Where no app of its own is to blame."""
    run, after = side.run, _unbegun(side.run)
    if run.status in _ENDINGS:
        return _ENDINGS[run.status] + after
    for id, one in spoiled_rounds(run, side.without).items():
        where = f" {_rounds_named(run, [id])}" if id else ""
        return f"did not finish{where}: {_what_of(run, one)}"
    return f"ended{after}" if after else None


def _unbegun(run: StoredRun) -> str:
    begun = len(measured_rounds(run))
    planned = begun + sum(str(id).startswith("repeat") for id in run.unbegun)
    return f", with {begun} of {count(planned, 'round')} begun" if begun < planned else ""


def _rounds_named(run: StoredRun, ids: list[str | None]) -> str:
    """`rounds 2 and 4`: each by its place among its variant's."""
    places = {
        window.id: str(n)
        for rounds in grouped(measured_rounds(run), lambda window: window.variant).values()
        for n, window in enumerate(rounds, 1)
    }
    if not ids[1:] and (id := ids[0] or "") not in places:
        planned = re.match(r"(repeat|warmup)-(\d+)", id)
        kind = "warm-up" if planned and planned[1] == "warmup" else "round"
        return f"{kind} {planned[2]}" if planned else id
    return f"round{'s' * bool(ids[1:])} {listed([places.get(id or '', id or '') for id in ids])}"


def lacking(
    base: Side, run: Side, ours: Samples, theirs: Samples, suffix: str
) -> Iterator[Problem]:
    """What decides in the base, and the candidate did not measure in full."""
    label = run.label
    if apps := [name for name in base.run.apps if name not in run.run.apps]:
        yield Problem("failed", RUN, None, f"{label} did not run {listed(apps)}, as the base did")
    for key, (quantity, samples) in ours.values.items():
        if not quantity.decides or quantity.app in apps:
            continue
        name = quantity.name + suffix
        what = name if quantity.app is None else f"{name} of {quantity.app}"
        own = theirs.values.get(key)
        # A sweep may vary an app's hosts, and each variant then answers for its own.
        is_swept = base.run.id == run.run.id and not ours.is_placed_as(theirs, quantity.app)
        if quantity.window and quantity.kind == "metric" and not _iterations(theirs, quantity):
            continue  # that it lacks the window says it all
        if own is None:
            text = f"{label} has no {what}, which the base has"
        elif lack := _lack(quantity, samples, *own, run, is_swept):
            text = f"{label} {lack.replace('{}', what, 1)}"
        elif missing := _unrecorded(quantity, ours, theirs, len(samples), len(own[1])):
            text = f"{label} has no {what} in {count(missing, 'iteration')}; the base has it in all"
        elif silent := _silent_tasks(run, quantity) - _silent_tasks(base, quantity):
            text = f"{label} has no {what} in {count(len(silent), 'task')} in which the base has it"
        else:
            continue
        yield Problem("failed", name, quantity.app, text)


def _iterations(side: Samples, quantity: Quantity) -> int:
    length = side.values.get(("runtime", None, f"window {quantity.window}"))
    return len(length[1]) if length else 0


def _unrecorded(quantity: Quantity, base: Samples, run: Samples, ours: int, theirs: int) -> int:
    """The iterations that lack a harness's number, if the base has it in every one."""
    is_recorded = quantity.window is not None and quantity.app is None
    is_always = is_recorded and ours == _iterations(base, quantity)
    return _iterations(run, quantity) - theirs if is_always else 0


def _lack(
    quantity: Quantity,
    base: list[Sample],
    own: Quantity,
    samples: list[Sample],
    side: Side,
    is_swept: bool,
) -> str | None:
    if own.was_cut:
        cut = [sample.round for sample in samples if sample.was_cut]
        where = f" in {_rounds_named(side.run, cut)}" if cut[0] else ""
        return f"has no {{}}{where}: {CUT}, which the base reached"
    if in_unit(own, samples, quantity.unit) is None:
        return f"has {{}} in {own.unit}, and the base in {quantity.unit}"
    if is_reversed(quantity, own):
        return f"has {{}} as better when {own.better}, and the base when {quantity.better}"
    hosts = hosts_in(base)
    if is_swept:
        is_mpi = side.run.apps[own.app or ""].kind == "mpi"  # one rank may print for all
        ran = (place_of(one)[1] for one in side.executions if one.app == own.app)
        hosts = hosts_in(samples) if is_mpi else list(dict.fromkeys(ran))
    twins = counterparts(hosts, hosts_in(samples))
    if absent := [host for host in hosts if host and host not in twins]:
        return f"has no {{}} on {fold_hosts(absent)}" + ", where the base has it" * (not is_swept)
    if quantity.app is None or side.windows is not None or side.rounds == (None,):
        return None  # a harness's windows come as often as its loop goes round
    found = {sample.round: sample.by_host for sample in samples}
    holes = {id: [h for h in twins.values() if h not in found.get(id, {})] for id in side.rounds}
    if rounds := [id for id, some in holes.items() if some]:
        on = {host for some in holes.values() for host in some if host} if hosts[1:] else ()
        where = f" on {fold_hosts(sorted(on))}" if on else ""
        return f"has no {{}}{where} in {_rounds_named(side.run, rounds)}"
    return None


def _silent_tasks(side: Side, quantity: Quantity) -> set[str]:
    """A pool's value is that of the tasks which gave one, so the rest would go unnoticed."""
    if quantity.kind != "metric":
        return set()
    done = (one for one in side.executions if one.app == quantity.app and one.status == "ok")
    return {
        task
        for (_, task), ranks in grouped(done, lambda one: (one.round, one.task)).items()
        if task is not None and not any(usable(one.metrics.get(quantity.name)) for one in ranks)
    }


def unmeasured(base: Side, run: Side, changes: list[Change]) -> Iterator[Problem]:
    """What was meant to decide, and can on neither side."""
    deciding = [change for change in changes if change.decides]
    for app in run.run.apps.values() if run.windows is None else ():
        for metric in (one for one in app.metrics if one.better):
            read = [
                one.metrics[metric.name]
                for one in base.executions + run.executions
                if one.app == app.name and metric.name in one.metrics
            ]
            if read and all(value is None for value in read):
                text = f"Neither side has {metric.name} of {app.name}: its pattern finds nothing"
                yield Problem("error", metric.name, app.name, text)
    # Where none has rounds enough, the gate says so once for all.
    for change in deciding if any(one.has_rounds_enough for one in deciding) else ():
        fewest, most = sorted([change.base_rounds, change.run_rounds])
        if fewest < FEWEST_ROUNDS <= most:
            who = run.label if fewest == change.run_rounds else f"The base, {base.label},"
            has = f"has {named(change)} in only {count(fewest, 'round')}"
            text = f"{who} {has}, and it takes {FEWEST_ROUNDS} to fail"
            yield Problem("error", change.name, change.app, text)
    for (app_name, _), own in grouped(deciding, lambda one: (one.app, one.window)).items():
        rates = [one for one in own if one.kind == "metric" and one.better == "higher"]
        if rates and not any(one.base or one.run for one in rates):
            name = named(rates[0]._replace(host=None))
            text = f"{name} is 0 on both sides, so it could not get worse"
            yield Problem("error", rates[0].name, app_name, text)
    for change in (change for change in changes if change.why == CUT):
        if not any(_stands_for(other, change, run) for other in deciding):
            text = (
                f"The runtime of {change.app} decides nothing, as {CUT}. "
                "Let it finish, or give it a metric with `better`, or `decides: false`"
            )
            yield Problem("error", change.name, change.app, text)


def _stands_for(other: Change, cut: Change, side: Side) -> bool:
    """Whether it measures the work that went on until the cut. A brief helper's does not."""
    if other.app in (None, cut.app):
        return True
    # A load tool may well end some time before the server that it measures is stopped.
    early = cut.run / 2 if other.kind == "metric" else min(_TOGETHER, other.run / 2)
    for executions in grouped(side.executions, lambda one: one.round).values():
        ends = {one.app: one.end or 0 for one in sorted(executions, key=lambda one: one.end or 0)}
        if ends.get(cut.app, 0) - ends.get(other.app, 0) > early:
            return False
    return True
