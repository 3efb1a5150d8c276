"""The case against a host, put into words."""

from collections.abc import Iterator
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.frames import is_nameless
from fleetprof.analysis.diagnose import sentences
from fleetprof.analysis.diagnose.by_profile import MoreCpu
from fleetprof.analysis.diagnose.follow import Source
from fleetprof.analysis.diagnose.functions import Excess, PeerStats
from fleetprof.analysis.diagnose.outcomes import Gap, Outcomes
from fleetprof.analysis.differences import differences, only_setting
from fleetprof.analysis.findings import Finding
from fleetprof.analysis.peers import Group, Member, peers_of
from fleetprof.analysis.sight import WHOLE
from fleetprof.analysis.wording import amount, factor, listed, seconds
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import rounds_of
from fleetprof.model.wall_time import TimeCause


class Case(NamedTuple):
    """It has a gap, more CPU time, or both."""

    member: Member
    gap: Gap | None
    source: Source | None  # None: there are no waits to go by
    more_cpu: MoreCpu | None = None


class _Verdict(NamedTuple):
    words: str  # after the host's name
    cause: TimeCause
    function: str | None
    ratio: float | None
    value: float
    usual: float
    unit: str
    weight: float


def describe(run: StoredRun, case: Case, outcomes: Outcomes) -> Finding:
    member, gap, source, more = case
    group, host = outcomes.group, source.host if source else member.host
    app = source.app if source else member.executions[0].app
    own, others = _sides(case, outcomes)
    differs = differences(run, own, others) if own else []
    verdict = _by_cpu(more, member, group) if more else _by_gap(case, group)
    is_elsewhere = (host, app) != (member.host, member.executions[0].app)
    rank = None if is_elsewhere else member.rank
    text = f"{host} {verdict.words}{'' if rank is None else f', in rank {rank}'}{group.where}"
    culprit = source.explanation.culprit if source and not more else None
    if differs and not (verdict.function or culprit):
        text += f"; there, {listed(differs, 2)}"
    if not culprit and own and verdict.cause in ("cpu", "gc", "unknown", "sleep", "lock"):
        culprit = only_setting(own, others)
    is_slow = bool(gap or (more and more.cost_time))
    among = [one for one in group.members if _has_figure(one, None if more else gap)]
    pair = not is_slow and len(group.members) == 2
    return Finding(
        kind="slow-host" if is_slow else "hosts-differ",
        severity="critical" if is_slow else "info",
        text=text,
        next_step=_next_step(case, verdict, host, differs),
        evidence=tuple(_lines(case, outcomes, host, differs)),
        host=host,
        hosts=tuple(dict.fromkeys(m.host for m in group.members)) if pair else (),
        app=app,
        process=group.program,
        function=verdict.function,
        rank=rank,
        window=group.windows[0].id if group.windows else None,
        metric=gap.metric if gap else None,
        ratio=verdict.ratio,
        variant=group.variant,
        rounds=tuple(w.id for w in group.windows) or rounds_of(member.executions),
        peers=tuple(dict.fromkeys(one.host for one in others))
        if is_elsewhere
        else tuple(dict.fromkeys(p.host for p in peers_of(member, among) if p is not member)),
        value=verdict.value,
        peers_value=verdict.usual,
        unit=verdict.unit,
        cause=verdict.cause,
        culprit=culprit,
        weight=verdict.weight,
    )


def _has_figure(member: Member, gap: Gap | None) -> bool:
    if gap is None:
        return bool(member.profiles)
    return bool(member.metric(gap.metric) if gap.metric else member.wall)


def _sides(case: Case, outcomes: Outcomes) -> tuple[list[Execution], list[Execution]]:
    """The executions that are blamed, and one of each of their peers."""
    member, source = case.member, case.source
    if not source or (source.host, source.app) == (member.host, member.executions[0].app):
        peers = peers_of(member, outcomes.group.members)
        return member.executions, [peer.executions[0] for peer in peers]
    alike = [one for one in outcomes.traffic.executions if one.app == source.app]
    others = {one.host: one for one in alike if one.host != source.host}
    return [one for one in alike if one.host == source.host], list(others.values())


def _by_cpu(more: MoreCpu, member: Member, group: Group) -> _Verdict:
    excess = more.excess
    function = excess.cost.function if excess.cost else None
    if function and is_nameless(function):
        function, what = None, "code that has no name"
    else:
        what = function or "CPU time"
    verb = "differs" if not more.cost_time else "is slow" + " across the board" * (not excess.cost)
    figures = (excess.seconds, excess.usual.median, "s")
    if excess.shares:
        figures = (100 * excess.shares[0], 100 * excess.shares[1], "%")
    words, weight = f"{verb}: {what} {_cpu(excess, member, group)}", excess.extra
    weight /= max(member.working, excess.seconds)
    return _Verdict(words, "cpu", function, excess.ratio, *figures, weight)


def _by_gap(case: Case, group: Group) -> _Verdict:
    member, gap, source, _ = case
    assert gap is not None
    figures = (gap.slowdown, gap.value, gap.usual.median, gap.unit, 1 - 1 / gap.slowdown)
    if source is None or source.explanation.activity is None:
        return _Verdict(f"is slow: {_gap(gap, member, group)}", "unknown", None, *figures)
    how = factor(gap.slowdown) if gap.value else f"{gap.name} is 0"
    words = f"is slow ({how}): {source.placed_phrase}"
    found = source.explanation
    # Where the peers do much of the same, the figure alone would overstate it.
    if found.usual and found.usual >= limits.FAIR_PART * found.in_all and not source.link:
        more = " for more work" * gap.higher_is_better
        is_whole = found.seconds >= limits.WHOLE_WORK * found.in_all
        words += f"; {sentences.about(found.usual)} is usual{more}" * is_whole
    return _Verdict(words, found.cause, source.function, *figures)


def _against(usual: PeerStats, shown: str, member: Member, group: Group) -> str:
    if usual.count > 1:
        return f"against a median of {shown}"
    others = [m for m in peers_of(member, group.members) if m is not member]
    if len(others) > 1:
        return f"against {shown} on the only other one with a figure"
    where = f"on {others[0].host}" if others[0].rank is None else f"in rank {others[0].rank}"
    return f"against {shown} {where}"


def _cpu(excess: Excess, member: Member, group: Group) -> str:
    if excess.shares and excess.ratio:
        own, usual = excess.shares
        against = _against(excess.usual, f"{usual:.0%}", member, group)
        return f"{own:.0%} of CPU time {against} ({factor(excess.ratio)} for the same other work)"
    against = _against(excess.usual, seconds(excess.usual.median), member, group)
    ratio = f" ({factor(excess.ratio)})" if excess.ratio else ""
    return f"{seconds(excess.seconds)} {against}{ratio}"


def _gap(gap: Gap, member: Member, group: Group) -> str:
    if gap.metric is None:
        own, usual = seconds(gap.value), seconds(gap.usual.median)
    else:
        own, usual = amount(gap.value, gap.unit), amount(gap.usual.median, gap.unit)
    ratio = factor(gap.value / gap.usual.median)
    return f"{gap.name} {own} {_against(gap.usual, usual, member, group)} ({ratio})"


def _lines(case: Case, outcomes: Outcomes, host: str, differs: list[str]) -> Iterator[str]:
    member, gap, source, more = case
    group, is_explained = outcomes.group, bool(source and source.explanation.activity)
    if more:
        yield from _cpu_lines(more, member, group)
    told = None if more or is_explained else gap
    for one in dict.fromkeys([*filter(None, [gap]), *outcomes.gaps[member]]):
        if one is not told:
            yield f"On {member.host}, {_gap(one, member, group)}."
    if source:
        yield from source.trail
        yield from () if more or source.seen_on else sentences.evidence(source.explanation)
    if more and more.peers_waited is not None:
        where = f"in {listed(more.spins)}, which looks like waiting" if more.spins else "waiting"
        yield f"The others spent a median of {seconds(more.peers_waited)} of CPU time {where}."
    elif more and not gap and all(g.slowdown < limits.CONFIRMED for g in outcomes.gaps[member]):
        yield "It ran no longer than the others, so check that it was not given more work."
    if not (more or source) and member.profiles:
        yield f"Its profile, with {seconds(member.working)} of CPU time, does not explain this."
    if member.profiles and group.sight != WHOLE:
        yield group.sight.sentence()
    if (rounds := len(member.profiles if more else member.executions)) > 1:
        over = f"{rounds} {'windows' if group.windows else 'rounds'}"
        yield f"Figures are medians of {over}{', and waits are means' * is_explained}."
    if len(group.members) == 2:
        yield "With only two to compare, nothing says which of them is the usual one."
    for difference in differs[:8]:
        yield f"On {host}, {difference}."
    if not (differs or is_explained or (more and more.excess.cost)):
        yield "No recorded fact or load sets this host apart."


def _cpu_lines(more: MoreCpu, member: Member, group: Group) -> Iterator[str]:
    cost = more.excess.cost
    if cost and cost.depth is not None:
        yield f"The time of {cost.function} includes what it calls."
    others = [(one.cost.function, one) for one in more.largest if one.cost and one.cost != cost]
    for function, own in [pair for pair in others if not is_nameless(pair[0])][:3]:
        yield f"In {function} itself: {_cpu(own, member, group)}."


def _next_step(case: Case, verdict: _Verdict, host: str, differs: list[str]) -> str:
    member, gap, source, more = case
    if more and member.executions[0].app and not (gap or more.cost_time):
        return "Give the app a metric with better: higher or lower, to tell slow from busy."
    if verdict.cause == "cpu" and verdict.function:
        return f"Look at {verdict.function} in the flame graph of {host} against its peers."
    if source and verdict.cause not in ("cpu", "unknown"):
        return source.next_step
    if differs:
        return f"Make {host} like the others, and run again."
    if verdict.cause == "cpu":
        return f"Compare the input and the clock speed of {host} with the others'."
    if source:
        return source.next_step
    if member.profiles:
        return f"Collect waits, to learn what it waits for on {host}."
    return "Collect perf-record and waits, to learn where its time goes."
