"""The evidence against a host, put into words."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fleetprof.analysis.culprit import Excess, PeerStats
from fleetprof.analysis.findings import Finding
from fleetprof.analysis.peers import Group, Member, peers_of
from fleetprof.analysis.sight import WHOLE
from fleetprof.analysis.wording import amount, factor, listed, seconds
from fleetprof.model.selection import rounds_of


class MetricGap(NamedTuple):
    """A member's wall time (metric None) or a metric of the user's, beside its peers'."""

    metric: str | None
    unit: str
    higher_is_better: bool
    value: float
    usual: PeerStats

    @property
    def slowdown(self) -> float:
        ratio = self.value / self.usual.median
        return 1 / ratio if self.higher_is_better else ratio

    def stands_out(self, least: float) -> bool:
        return self.slowdown >= least and math.log(self.slowdown) >= 3.5 * self.usual.spread


class Evidence(NamedTuple):
    member: Member
    excess: Excess | None  # None: only `gap` shows it
    certain: bool = True  # False: it differs, but that need not be slowness
    gap: MetricGap | None = None
    gaps: Sequence[MetricGap] = ()
    largest: Sequence[Excess] = ()
    peers_waited: float | None = None
    spins: Sequence[str] = ()


def describe(evidence: Evidence, group: Group, differences: list[str]) -> Finding:
    member, excess = evidence.member, evidence.excess
    function = excess.cost.function if excess and excess.cost else None
    if excess is not None:
        what = f"{function or 'CPU time'} {_cpu(excess, member, group)}"
        ratio, weight = excess.ratio, excess.extra / max(member.working, excess.seconds)
        value, usual, unit = excess.seconds, excess.usual.median, "s"
        if excess.shares:
            (value, usual), unit = (100 * share for share in excess.shares), "%"
        among = [one for one in group.members if one.profiles]
    else:
        assert evidence.gap is not None
        what = _gap(evidence.gap, member, group)
        ratio, weight = evidence.gap.slowdown, 1 - 1 / evidence.gap.slowdown
        value, usual, unit = evidence.gap.value, evidence.gap.usual.median, evidence.gap.unit
        metric = evidence.gap.metric
        among = [one for one in group.members if (one.metric(metric) if metric else one.wall)]
    verdict = "is slow across the board" if excess and not function else "is slow"
    rank = "" if member.rank is None else f", in rank {member.rank}"
    text = f"{member.host} {verdict if evidence.certain else 'differs'}: {what}{rank}{group.where}"
    if differences and not function:
        text += f"; there, {listed(differences, 2)}"
    pair = not evidence.certain and len(group.members) == 2
    return Finding(
        kind="slow-host" if evidence.certain else "hosts-differ",
        severity="critical" if evidence.certain else "info",
        text=text,
        next_step=_next_step(evidence, function, differences),
        evidence=tuple(_lines(evidence, group, differences)),
        host=member.host,
        hosts=tuple(dict.fromkeys(m.host for m in group.members)) if pair else (),
        app=group.app.name if group.app else None,
        function=function,
        rank=member.rank,
        window=group.windows[0].id if group.windows else None,
        metric=evidence.gap.metric if evidence.gap else None,
        ratio=ratio,
        variant=group.variant,
        rounds=tuple(w.id for w in group.windows) or rounds_of(member.executions),
        peers=tuple(dict.fromkeys(p.host for p in peers_of(member, among) if p is not member)),
        value=value,
        peers_value=usual,
        unit=unit,
        weight=weight,
    )


def _against(usual: PeerStats, shown: str, member: Member, group: Group) -> str:
    if usual.count > 1:
        return f"against a median of {shown}"
    others = [m for m in peers_of(member, group.members) if m is not member]
    if len(others) > 1:
        return f"against {shown} on the only other one measured"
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


def _gap(gap: MetricGap, member: Member, group: Group) -> str:
    if gap.metric is None:
        name = "wall time" if member.rank is None or not member.profiles else "time outside MPI"
        own, usual = seconds(gap.value), seconds(gap.usual.median)
    else:
        name = gap.metric
        own, usual = amount(gap.value, gap.unit), amount(gap.usual.median, gap.unit)
    ratio = factor(gap.value / gap.usual.median)
    return f"{name} {own} {_against(gap.usual, usual, member, group)} ({ratio})"


def _lines(evidence: Evidence, group: Group, differences: list[str]) -> Iterator[str]:
    member, excess = evidence.member, evidence.excess
    if excess and excess.cost and excess.cost.depth is not None:
        yield f"The time of {excess.cost.function} includes what it calls."
    for own in [other for other in evidence.largest if not excess or other.cost != excess.cost][:3]:
        assert own.cost is not None
        yield f"In {own.cost.function} itself: {_cpu(own, member, group)}."
    for gap in evidence.gaps:
        if gap is not evidence.gap:
            yield f"On {member.host}, {_gap(gap, member, group)}."
    if evidence.peers_waited is not None:
        loops = listed(evidence.spins)
        where = f"in {loops}, which looks like waiting" if evidence.spins else "waiting"
        yield f"The others spent a median of {seconds(evidence.peers_waited)} of CPU time {where}."
    elif excess and not any(gap.slowdown >= 1.1 for gap in evidence.gaps):
        yield "It ran no longer than the others, so check that it was not given more work."
    if excess is None and member.profiles:
        yield f"Its profile, with {seconds(member.working)} of CPU time, does not explain this."
    if member.profiles and group.sight != WHOLE:
        yield group.sight.sentence()
    if (rounds := len(member.profiles if excess else member.executions)) > 1:
        yield f"Figures are medians of {rounds} {'windows' if group.windows else 'rounds'}."
    if len(group.members) == 2:
        yield "With only two to compare, nothing says which of them is the usual one."
    for difference in differences[:8]:
        yield f"On {member.host}, {difference}."
    if not differences and not (excess and excess.cost):
        yield "No recorded fact or load sets this host apart."


def _next_step(evidence: Evidence, function: str | None, differences: list[str]) -> str:
    host = evidence.member.host
    if not evidence.certain:
        return "Give the app a metric with better: higher or lower, to tell slow from busy."
    if function:
        return f"Look at {function} in the flame graph of {host} against its peers."
    if differences:
        return f"Make {host} like the others, and run again."
    if evidence.excess is not None:
        return f"Compare the input and the clock speed of {host} with the others'."
    if evidence.member.profiles:
        return (
            f"Look at I/O, the network and locks on {host}; strace: true shows what it waits for."
        )
    return "Collect perf-record to learn in which function."
