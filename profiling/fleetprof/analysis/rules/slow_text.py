"""The case against a host, put into words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fleetprof.analysis.culprit import Excess, Usual
from fleetprof.analysis.finding import Finding
from fleetprof.analysis.peers import Group, Member, peers_of
from fleetprof.analysis.wording import amount, factor, listed, seconds


@dataclass(frozen=True, slots=True)
class Lag:
    """A member's wall time (metric None) or a metric of the user's, beside its peers'."""

    metric: str | None
    unit: str
    higher_is_better: bool
    value: float
    usual: Usual

    @property
    def slowdown(self) -> float:
        ratio = self.value / self.usual.median
        return 1 / ratio if self.higher_is_better else ratio

    def stands_out(self, least: float) -> bool:
        return self.slowdown >= least and math.log(self.slowdown) >= 3.5 * self.usual.spread


@dataclass(frozen=True, slots=True)
class Case:
    member: Member
    excess: Excess | None  # None: only `lag` shows it
    certain: bool = True  # False: it differs, but that need not be slowness
    lag: Lag | None = None
    lags: Sequence[Lag] = ()
    largest: Sequence[Excess] = ()
    peers_waited: float | None = None
    spins: Sequence[str] = ()


def describe(case: Case, group: Group, differences: list[str]) -> Finding:
    member, excess = case.member, case.excess
    function = excess.place.function if excess and excess.place else None
    if excess is not None:
        what = f"{function or 'CPU time'} {_cpu(excess, member, group)}"
        ratio, weight = excess.ratio, excess.extra / max(member.working, excess.seconds)
    else:
        assert case.lag is not None
        what = _lag(case.lag, member, group)
        ratio, weight = case.lag.slowdown, 1 - 1 / case.lag.slowdown
    verdict = "is slow across the board" if excess and not function else "is slow"
    rank = "" if member.rank is None else f", in rank {member.rank}"
    text = f"{member.host} {verdict if case.certain else 'differs'}: {what}{rank}{group.where}"
    if differences and not function:
        text += f"; there, {listed(differences, 2)}"
    pair = not case.certain and len(group.members) == 2
    return Finding(
        kind="slow-host" if case.certain else "hosts-differ",
        severity="critical" if case.certain else "info",
        text=text,
        next_step=_next_step(case, function, differences),
        evidence=tuple(_evidence(case, group, differences)),
        host=member.host,
        hosts=tuple(dict.fromkeys(m.host for m in group.members)) if pair else (),
        app=group.app.name if group.app else None,
        function=function,
        rank=member.rank,
        window=group.windows[0].id if group.windows else None,
        metric=case.lag.metric if case.lag else None,
        ratio=ratio,
        weight=weight,
    )


def _against(usual: Usual, shown: str, member: Member, group: Group) -> str:
    if usual.count > 1:
        return f"against a median of {shown}"
    others = [m for m in peers_of(member, group.members) if m is not member]
    if len(others) > 1:
        return f"against {shown} on the only other one measured"
    other = others[0]
    return f"against {shown} " + (
        f"on {other.host}" if other.rank is None else f"in rank {other.rank}"
    )


def _cpu(excess: Excess, member: Member, group: Group) -> str:
    if excess.shares and excess.ratio:
        own, usual = excess.shares
        against = _against(excess.usual, f"{usual:.0%}", member, group)
        return f"{own:.0%} of CPU time {against} ({factor(excess.ratio)} for the same other work)"
    against = _against(excess.usual, seconds(excess.usual.median), member, group)
    ratio = f" ({factor(excess.ratio)})" if excess.ratio else ""
    return f"{seconds(excess.seconds)} {against}{ratio}"


def _lag(lag: Lag, member: Member, group: Group) -> str:
    if lag.metric is None:
        name = "wall time" if member.rank is None or not member.profiles else "time outside MPI"
        own, usual = seconds(lag.value), seconds(lag.usual.median)
    else:
        name, own, usual = (
            lag.metric,
            amount(lag.value, lag.unit),
            amount(lag.usual.median, lag.unit),
        )
    ratio = factor(lag.value / lag.usual.median)
    return f"{name} {own} {_against(lag.usual, usual, member, group)} ({ratio})"


def _evidence(case: Case, group: Group, differences: list[str]) -> Iterator[str]:
    member, excess = case.member, case.excess
    if excess and excess.place and excess.place.depth is not None:
        yield f"The time of {excess.place.function} includes what it calls."
    for own in [other for other in case.largest if not excess or other.place != excess.place][:3]:
        assert own.place is not None
        yield f"In {own.place.function} itself: {_cpu(own, member, group)}."
    for lag in case.lags:
        if lag is not case.lag:
            yield f"On {member.host}, {_lag(lag, member, group)}."
    if case.peers_waited is not None:
        where = f"in {listed(case.spins)}, which looks like waiting" if case.spins else "waiting"
        yield f"The others spent a median of {seconds(case.peers_waited)} of CPU time {where}."
    elif excess and not any(lag.slowdown >= 1.1 for lag in case.lags):
        yield "It ran no longer than the others, so check that it was not given more work."
    if excess is None and member.profiles:
        yield f"Its profile, with {seconds(member.working)} of CPU time, does not explain this."
    if (rounds := len(member.profiles if excess else member.units)) > 1:
        yield f"Figures are medians of {rounds} {'windows' if group.windows else 'rounds'}."
    if len(group.members) == 2:
        yield "With only two to compare, nothing says which of them is the usual one."
    for difference in differences[:8]:
        yield f"On {member.host}, {difference}."
    if not differences and not (excess and excess.place):
        yield "No recorded fact or load sets this host apart."


def _next_step(case: Case, function: str | None, differences: list[str]) -> str:
    host = case.member.host
    if not case.certain:
        return "Give the app a metric with better: higher or lower, to tell slow from busy."
    if function:
        return f"Look at {function} in the flame graph of {host} against its peers."
    if differences:
        return f"Make {host} like the others, and run again."
    if case.excess is not None:
        return f"Compare the input and the clock speed of {host} with the others'."
    if case.member.profiles:
        return (
            f"Look at I/O, the network and locks on {host}; strace: true shows what it waits for."
        )
    return "Collect perf-record to learn in which function."
