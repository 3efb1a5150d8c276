"""Among the hosts or ranks of one app: which is slow, in which function, and by how much."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from fleetprof.analysis.culprit import (
    Excess,
    Peers,
    PeerStats,
    by_share_alone,
    in_one_function,
    largest_own,
    overall,
)
from fleetprof.analysis.differences import differences
from fleetprof.analysis.findings import Finding
from fleetprof.analysis.peers import (
    CROWD,
    Group,
    Member,
    app_groups,
    host_group,
    nearly_equal,
    peers_of,
    window_groups,
)
from fleetprof.analysis.rules.slow_text import Evidence, MetricGap, describe
from fleetprof.analysis.series_stats import stats_of
from fleetprof.analysis.spins import Spins, own_busy_waits, sounds_like_waiting
from fleetprof.analysis.stats import z_threshold
from fleetprof.analysis.tally import Tally, tallies
from fleetprof.model.run import StoredRun
from fleetprof.model.selection import grouped, mark

_RISK = 0.004  # of blaming an innocent host because of sampling, over all tests of one group
_TESTS_PER_MEMBER = 4
_ACROSS_THE_BOARD = 1.3
# Wall time needs a wider margin than CPU time: where equal hosts compete for cores, as virtual
# machines do, it differed by up to 1.37x.
_BY_THE_CLOCK = 1.4
_BY_THE_CLOCK_ALONE = 1.5  # when CPU time does not bear it out, or there is only one peer
_GOOD_ROUNDS = 0.25  # the share in which a slow host's metric may be as good as its peers'
# Equal wrk clients can differ twofold in one of the kernel's functions, but far less in all.
_IN_THE_KERNEL = 1.5
_IN_A_KERNEL_FUNCTION = 4


class _Setting(NamedTuple):
    run: StoredRun
    group: Group
    together: bool  # all ran equally long: a barrier, a fixed duration, a service or a window
    on_demand: bool  # the work comes from outside, so more CPU time does not mean more done
    spins: Spins
    z: float


def slow_hosts(run: StoredRun) -> Iterator[Finding]:
    groups = list(app_groups(run)) if run.apps else [host_group(run)]
    found: list[Finding] = []
    for group in groups:
        found += _in_group(run, group, tests=len(groups))
    # A host that is slow in one query of fifty is lost in the whole run's sums.
    for group in groups:
        windows = list(window_groups(run, group))
        for part in windows:
            found += _in_group(run, part, tests=len(groups) * len(windows))
    yield from one_for_each_host(found)


def one_for_each_host(found: list[Finding]) -> Iterator[Finding]:
    ordered = sorted(found, key=lambda f: (f.kind != "slow-host", bool(f.window), -f.weight))
    seen = set()
    for first, *more in grouped(ordered, lambda finding: finding.host).values():
        if first.kind != "slow-host" and first.hosts in seen:
            continue
        seen.add(first.hosts)
        also = [f"Also: {other.text}" for other in more if other.kind == first.kind == "slow-host"]
        if len(also) > 4:
            also[3:] = [f"Also slow in {len(also) - 3} more apps, ranks, variants or windows."]
        yield replace(first, evidence=(*first.evidence, *also))


def _in_group(run: StoredRun, group: Group, tests: int) -> Iterator[Finding]:
    profiled = [member for member in group.members if member.profiles]
    walls = [member.wall for member in group.members if member.wall]
    together = not walls or nearly_equal(walls)
    served = group.app is not None and group.app.kind in ("service", "attach")
    on_demand = served or not walls
    spins = Spins()
    # Hosts that meet at a barrier still start and exit a little apart.
    met = together or (len(walls) > 2 and nearly_equal(walls, 0.12))
    if met and not served and len(profiled) > 1:
        spins = own_busy_waits(profiled)
    z = z_threshold(_RISK, tests * len(group.members) * _TESTS_PER_MEMBER)
    setting = _Setting(run, group, together, on_demand, spins, z)
    tallied = tallies(profiled, spins.functions) if len(profiled) > 1 else []
    tally_of = {tally.member: tally for tally in tallied}
    everyone = Peers(tallied) if len(tallied) > CROWD else None
    gaps = _gaps(setting)
    for member in group.members:
        evidence = None
        if tally := tally_of.get(member):
            peers = everyone or Peers([tally_of[peer] for peer in peers_of(member, profiled)])
            evidence = _by_profile(setting, tally, peers, gaps[member])
        if evidence is None or not evidence.certain:
            evidence = _by_the_clock(member, gaps[member], tally is not None) or evidence
        # Where all were cut off, only a function's place in the profile says something.
        in_a_function = evidence and evidence.excess and evidence.excess.cost
        if evidence and (in_a_function or not any(mark(run, one) for one in member.executions)):
            others = [peer.executions[0] for peer in peers_of(member, group.members)]
            yield describe(evidence, group, differences(run, member.executions, others))


def _gaps(setting: _Setting) -> dict[Member, list[MetricGap]]:
    """Each member's wall time and the user's own metrics, beside its peers'."""
    group = setting.group
    gaps: dict[Member, list[MetricGap]] = {member: [] for member in group.members}
    if group.app is None or group.windows:
        return gaps
    measures: list[tuple[str | None, str, bool]] = [] if setting.on_demand else [(None, "s", False)]
    measures += [(m.name, m.unit, m.better == "higher") for m in group.app.metrics if m.better]
    for metric, unit, higher_is_better in measures:
        values = {m: m.metric(metric) if metric else _active(m) for m in group.members}
        known = {member: value for member, value in values.items() if value and value > 0}
        members = list(known)
        crowd = PeerStats.of(list(known.values())) if len(members) > CROWD else None
        for member in members if len(members) > 1 else []:
            usual = crowd or PeerStats.of([known[peer] for peer in peers_of(member, members)])
            gaps[member].append(MetricGap(metric, unit, higher_is_better, known[member], usual))
    return gaps


def _active(member: Member) -> float | None:
    """Wall time. A single-threaded rank's is taken without its spinning, which evens ranks out."""
    if member.wall and member.rank is not None and member.profiles:
        one_thread = member.working + member.spinning <= 1.05 * member.wall
        return member.wall - member.spinning if one_thread else member.wall
    return member.wall


def _by_the_clock(member: Member, gaps: list[MetricGap], profiled: bool) -> Evidence | None:
    for gap in sorted(gaps, key=lambda gap: -gap.slowdown):
        alone = profiled or gap.usual.count == 1
        # Starting a process varies by tens of milliseconds.
        brief = gap.metric is None and gap.value - gap.usual.median < (0.25 if alone else 0.1)
        least = _BY_THE_CLOCK_ALONE if alone else _BY_THE_CLOCK
        if not brief and gap.stands_out(least) and _holds_over_rounds(member, gap):
            return Evidence(member, None, gap=gap, gaps=gaps)
    return None


def _holds_over_rounds(member: Member, gap: MetricGap) -> bool:
    """The median of a few rounds of a tail latency may well be twice a peer's by chance."""
    values, usual = member.rounds_of(gap.metric) if gap.metric else [], gap.usual.median
    no_worse = sum(value >= usual if gap.higher_is_better else value <= usual for value in values)
    return no_worse <= _GOOD_ROUNDS * len(values)


def _by_profile(
    setting: _Setting, tally: Tally, peers: Peers, gaps: list[MetricGap]
) -> Evidence | None:
    member = tally.member
    if any(gap.slowdown < (0.9 if gap.metric else 0.7) for gap in gaps):
        return None  # it used more CPU to get more done
    confirmed = any(gap.slowdown >= 1.1 for gap in gaps if gap.metric or member.rank is None)
    waited = median(t.spinning + t.member.spinning for t in peers.tallies)
    awaited = waited - tally.spinning - member.spinning >= 0.05 * peers.working.median
    whole = overall(tally, peers, _ACROSS_THE_BOARD, setting.z)
    one = in_one_function(tally, peers, setting.z, setting.together and not awaited)
    if one and whole and _rest_is_slow_too(one, whole):
        one = None
    flat_out = setting.spins.flat_out and not setting.on_demand
    if one and flat_out and _matches_one_of_two(one, tally, peers):
        one = None
    if one is None and flat_out and not confirmed and len(peers.tallies) > 1:
        one = by_share_alone(tally, peers, setting.z)
    excess = one or whole
    if excess is None:
        return None
    if setting.together and not awaited and _is_kernel_noise(tally, peers, excess, gaps):
        return None
    if setting.group.app is None and excess.extra < 0.1 * (member.wall or 0):
        return None  # between nearly idle hosts, a large ratio is still little time
    largest = [] if excess.shares else largest_own(tally, peers)
    if one is None and largest and largest[0].extra >= 0.8 * excess.extra:
        excess = largest[0]  # it is nearly all of the extra time
    equally_long = setting.together or (flat_out and one is None)
    certain = confirmed or not equally_long or _certain(setting, tally, peers, one, awaited)
    spins = sorted(setting.spins.functions)
    return Evidence(
        member, excess, certain, None, gaps, largest, waited if awaited else None, spins
    )


def _is_kernel_noise(tally: Tally, peers: Peers, excess: Excess, gaps: list[MetricGap]) -> bool:
    """Whether a program that lives in system calls differs only as equal ones do.

    Which of them pays for a wake-up or a packet depends on where the kernel placed each.
    """
    time, cost = tally.member.profiles[0], excess.cost
    is_own_code = cost and cost.depth is None and cost.function not in time.in_kernel
    if is_own_code or sum(time.in_kernel.values()) < 0.5 * time.working_seconds:
        return False
    if cost and excess.seconds >= _IN_A_KERNEL_FUNCTION * excess.usual.median:
        return False
    growth = tally.working / max(peers.working.median, peers.resolution)
    return max([growth, *(gap.slowdown for gap in gaps)]) < _IN_THE_KERNEL


def _certain(
    setting: _Setting, tally: Tally, peers: Peers, one: Excess | None, awaited: bool
) -> bool:
    """When all ran equally long, more time in one place can also mean waiting, or more done."""
    growth = tally.working / max(peers.working.median, peers.resolution)
    function = tally.member.profiles[0].plain_name(one.cost.function) if one and one.cost else ""
    if setting.spins.hidden or sounds_like_waiting(function):
        return False
    by_luck = setting.spins.flat_out or (setting.spins.functions and one is None)
    if len(peers.tallies) == 1 and (growth < 1.08 or by_luck):
        return False  # with one peer, a gain in one function may just mirror its loss in another
    if one is not None:
        # What the others hardly run may be a loop in which this one waits for them.
        shared = one.shares is not None or one.usual.least >= 0.1 * peers.working.median
        return shared or (awaited and growth > 1) or (setting.on_demand and growth > 1.1)
    if awaited or setting.on_demand:
        return True
    if setting.spins.flat_out or setting.group.app is None:
        return False
    return _had_cpu_to_spare(setting.run, tally, growth)


def _had_cpu_to_spare(run: StoredRun, tally: Tally, growth: float) -> bool:
    """A load that is short of CPU uses what it can get, and that says nothing of its speed."""
    member = tally.member
    if tally.working >= 0.8 * (member.wall or 0):
        return False
    whole_host = [one for one in run.executions if one.host == member.host and one.app is None]
    busy = stats_of(whole_host, "cpu.busy")
    return growth >= 1.75 or (busy is not None and busy.mean < 80)


def _matches_one_of_two(one: Excess, tally: Tally, peers: Peers) -> bool:
    """In a fixed time a slow peer has less of every other function, and drags a median of two."""
    shares = [peer.of(one.cost) / peer.working for peer in peers.tallies if one.cost]
    return len(shares) == 2 and one.seconds / tally.working <= 1.05 * max(shares)


def _rest_is_slow_too(one: Excess, whole: Excess) -> bool:
    usual = whole.usual.median - one.usual.median
    rest = (whole.seconds - one.seconds) / usual if usual > 0 else 0.0
    return rest >= _ACROSS_THE_BOARD and one.ratio is not None and one.ratio / rest < rest
