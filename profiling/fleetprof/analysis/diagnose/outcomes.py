"""Gaps in what users care about: a host's time, a metric of theirs, or others' wait for it."""

import math
from dataclasses import replace
from functools import cached_property
from statistics import median
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.entries import Account, Entry, mean_account
from fleetprof.analysis.diagnose.barriers import is_for_a_member
from fleetprof.analysis.diagnose.explain import LEAST_WORK
from fleetprof.analysis.diagnose.functions import PeerStats
from fleetprof.analysis.diagnose.links import Traffic
from fleetprof.analysis.diagnose.usual import Usual
from fleetprof.analysis.peers import CROWD, Group, Member, nearly_equal, peers_of


class Gap(NamedTuple):
    """A member's own time (metric None) or a metric of the user's, beside its peers'."""

    metric: str | None
    unit: str
    higher_is_better: bool
    value: float
    usual: PeerStats
    name: str  # in a sentence

    @property
    def slowdown(self) -> float:
        ratio = self.value / self.usual.median
        return (1 / ratio if ratio else math.inf) if self.higher_is_better else ratio

    def stands_out(self, least: float) -> bool:
        spread = limits.SPREADS * self.usual.spread
        return self.slowdown >= least and (math.log(self.slowdown) >= spread or self._is_far_out)

    @property
    def _is_far_out(self) -> bool:
        """Beyond the worse of two peers, whose spread is mostly chance."""
        usual = self.usual
        if usual.count != 2:
            return False
        if self.higher_is_better:
            return self.value * limits.BEYOND_TWO <= usual.least
        return self.value >= limits.BEYOND_TWO * (2 * usual.median - usual.least)


class Outcomes:
    """Of one group's members. Accounts are made only as they are needed."""

    def __init__(self, group: Group, traffic: Traffic) -> None:
        self.group, self.traffic = group, traffic
        walls = [member.wall for member in group.members if member.wall]
        # All ran equally long: a barrier, a fixed duration, a service or a window.
        self.together = not walls or nearly_equal(walls)
        # Hosts that meet at a barrier still start and exit a little apart.
        self.met = self.together or (len(walls) > 2 and nearly_equal(walls, limits.MET))
        self.served = group.app is not None and group.app.kind in ("service", "attach")
        # The work comes from outside, so more CPU time does not mean more done.
        self.on_demand = self.served or not walls
        self._hosts = {member.host for member in group.members}
        self._accounts: dict[Member, Account | None] = {}

    def account(self, member: Member) -> Account | None:
        """Of a round, without the time in which it waited for the other members."""
        if member not in self._accounts:
            whole = None if self.group.windows else mean_account(member.executions)
            self._accounts[member] = whole and self._without_barriers(member, whole)
        return self._accounts[member]

    def usual(self, member: Member) -> Usual | None:
        if len(self.group.members) > CROWD:
            return self._of_crowd
        return self._usual(peers_of(member, self.group.members))

    @cached_property
    def _of_crowd(self) -> Usual | None:
        members = self.group.members
        return self._usual(members[:: math.ceil(len(members) / CROWD)])

    def _usual(self, members: list[Member]) -> Usual | None:
        accounts = [account for one in members if (account := self.account(one))]
        return Usual(accounts) if accounts else None

    @cached_property
    def gaps(self) -> dict[Member, list[Gap]]:
        group = self.group
        gaps: dict[Member, list[Gap]] = {member: [] for member in group.members}
        if group.app is None or group.windows:
            return gaps
        measures: list[tuple[str | None, str, bool]] = (
            [] if self.on_demand else [(None, "s", False)]
        )
        measures += [(m.name, m.unit, m.better == "higher") for m in group.app.metrics if m.better]
        for metric, unit, higher_is_better in measures:
            values = {m: m.metric(metric) if metric else self._own_time(m) for m in group.members}
            known = {member: value for member, value in values.items() if value and value > 0}
            members, name = list(known), metric or self._name_of_time(known)
            crowd = PeerStats.of(list(known.values())) if len(members) > CROWD else None
            # A rate of 0 is the worst there is, though no yardstick for the others.
            stopped = {m: 0.0 for m, value in values.items() if value == 0 and higher_is_better}
            for member, value in (known | stopped).items():
                if others := peers_of(member, members):
                    usual = crowd or PeerStats.of([known[peer] for peer in others])
                    gaps[member].append(Gap(metric, unit, higher_is_better, value, usual, name))
        return gaps

    def _name_of_time(self, times: dict[Member, float]) -> str:
        if all(time == member.wall for member, time in times.items()):
            return "wall time"
        is_mpi = any(member.rank is not None for member in times)
        return "time outside MPI" if is_mpi else "time without waits for the others"

    def _own_time(self, member: Member) -> float | None:
        """Wall time, less that at barriers, which evens the members out."""
        if not member.wall or not (member.rank is not None or self._meet_by_network):
            return member.wall
        if (account := self.account(member)) and (whole := mean_account(member.executions)):
            return member.wall - (whole.length - account.length)
        is_known = member.profiles and member.rank is not None
        if is_known and member.working + member.spinning <= limits.ONE_THREAD * member.wall:
            return member.wall - member.spinning
        return member.wall

    @cached_property
    def _meet_by_network(self) -> bool:
        return (
            self.met
            and not self.served
            and self.traffic.talk_among(self.group.members[0].host, self._hosts)
        )

    def _without_barriers(self, member: Member, account: Account) -> Account:
        if member.rank is None and not self._meet_by_network:
            return account
        waits = {e: s for e, s in account.seconds.items() if self._awaits_a_member(e, member)}
        busy = sum(s for e, s in account.active.items() if e not in waits)
        if busy > limits.ONE_THREAD * account.length:
            return account  # a thread's wait is then not the member's
        cpu = member.working + member.spinning if member.profiles else 0.0
        # It queued for a core in order to spin, too.
        kept = member.working / cpu if cpu else 1.0
        seconds = {
            entry: spent if entry.activity.state == "blocked" else spent * kept
            for entry, spent in account.seconds.items()
            if entry not in waits
        }
        waited = sum(account.seconds.values()) - sum(seconds.values())
        own = sum(spent for entry, spent in seconds.items() if entry.is_active)
        return replace(account, seconds=seconds, length=max(account.length - waited, own, 1e-3))

    def _awaits_a_member(self, entry: Entry, member: Member) -> bool:
        """A rank's helper threads poll the launcher's sockets all the time, and are not meant."""
        is_helper = member.rank is not None and entry.is_idle
        return not is_helper and is_for_a_member(self.traffic, member.executions[0], entry)

    def widest(self, member: Member, least: float) -> Gap | None:
        """Its own time before a rate, and that before a latency: each is steadier than the next."""
        gaps = self.gaps[member]
        rates = [gap.slowdown for gap in gaps if gap.higher_is_better]
        keeps_pace = bool(rates) and max(rates) < limits.EXPLAINED_GAP
        for gap in sorted(
            gaps, key=lambda g: (bool(g.metric), not g.higher_is_better, -g.slowdown)
        ):
            trifle = limits.TRIFLE if gap.usual.count > 1 else limits.TRIFLE_OF_TWO
            if gap.metric is None and gap.value - gap.usual.median < trifle:
                continue
            is_tail = keeps_pace and gap.metric and not gap.higher_is_better
            if gap.stands_out(limits.TAIL_ALONE if is_tail else least) and _holds(member, gap):
                return gap
        return None

    def ended_sooner(self, member: Member) -> bool:
        times = (gap for gap in self.gaps[member] if gap.metric is None)
        return any(gap.slowdown * limits.CONFIRMED < 1 for gap in times)

    def does_other_work(self, member: Member) -> bool:
        """Whether the cluster file gave it another job than its peers, as a coordinator has."""
        others = [one for one in peers_of(member, self.group.members)[:CROWD] if one is not member]
        first = member.executions[0]
        is_assigned = (
            self.met
            or any(one.executions[0].command != first.command for one in others)
            or member.host in (first.command or "")
        )
        own, usual = self.account(member), self.usual(member)
        return bool(is_assigned and own and usual and runs_another_program(own, usual))


def runs_another_program(own: Account, usual: Usual) -> bool:
    programs = own.sums(lambda e: e.process if e.activity.state == "running" else None)
    # Which brief processes were seen to run is chance.
    if min(sum(programs.values()), sum(usual.processes.values())) < limits.TRIFLE:
        return False
    mine, theirs = (max(one, key=one.__getitem__) for one in (programs, usual.processes))
    return mine not in usual.processes and theirs not in programs


def _holds(member: Member, gap: Gap) -> bool:
    """The median of a few rounds of a tail latency may well be twice a peer's by chance."""
    values, usual = member.rounds_of(gap.metric) if gap.metric else [], gap.usual.median
    no_worse = sum(value >= usual if gap.higher_is_better else value <= usual for value in values)
    return no_worse <= limits.GOOD_ROUNDS * len(values)


def work_done(member: Member, gap: Gap, peers: list[Member]) -> float:
    """As a share of its peers', where a rate tells it in runs of one length."""
    walls = [one.wall for one in peers if one.wall]
    is_longer = walls and (member.wall or 0.0) >= limits.CONFIRMED * median(walls)
    return max(1 / gap.slowdown, LEAST_WORK) if gap.higher_is_better and not is_longer else 1.0
