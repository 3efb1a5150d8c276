"""Among the hosts or ranks of one app: which is slow, by how much, and why."""

from collections.abc import Iterator
from dataclasses import replace

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.diagnose.by_profile import MoreCpu, Profiles, had_no_slack
from fleetprof.analysis.diagnose.explain import explain, on_cpu
from fleetprof.analysis.diagnose.follow import Source, follow_among_peers
from fleetprof.analysis.diagnose.links import Traffic
from fleetprof.analysis.diagnose.outcomes import Gap, Outcomes, work_done
from fleetprof.analysis.diagnose.overdue import overdue_hosts
from fleetprof.analysis.diagnose.servers import awaited_servers, has_clients, is_served_alike
from fleetprof.analysis.diagnose.slow_text import Case, describe
from fleetprof.analysis.findings import Finding
from fleetprof.analysis.peers import Member, app_groups, peers_of, window_groups
from fleetprof.analysis.shared_programs import program_groups
from fleetprof.model.run import StoredRun
from fleetprof.model.selection import Selection, grouped, mark

_MOST_ALSO = 4


def slow_hosts(run: StoredRun) -> Iterator[Finding]:
    groups = list(app_groups(run) if run.apps else program_groups(run))
    variants = Selection(run, without=run.lost_hosts).by_variant()
    traffic = {name: Traffic(run, part.shown) for name, part in variants.items()}
    found: list[Finding] = []
    compared: list[tuple[Outcomes, Profiles]] = []
    for group in groups:
        around = traffic.get(group.variant) or Traffic(run, ())
        whole = Outcomes(group, around)
        compared.append((whole, Profiles(whole, tests=len(groups))))
        found += _in_group(*compared[-1])
        # A host that is slow in one query of fifty is lost in the whole run's sums.
        windows = list(window_groups(run, group))
        for part in (Outcomes(one, around) for one in windows):
            found += _in_group(part, Profiles(part, tests=len(groups) * len(windows)))
    found += [one for pair in compared for one in _servers_beside(*pair, found)]
    yield from _one_for_each_host([*found, *overdue_hosts(run)])


def _is_vague(finding: Finding) -> bool:
    """So is a function that took no more time than elsewhere, and only got less done in it."""
    is_named = finding.culprit or (finding.function and not finding.metric)
    return finding.cause in ("peer", "unknown", None) or (finding.cause == "cpu" and not is_named)


def _servers_beside(
    outcomes: Outcomes, profiles: Profiles, found: list[Finding]
) -> Iterator[Finding]:
    """A client that shares a host with its server may queue or spin, and never wait for it."""
    group = outcomes.group
    slow = (one for one in found if one.kind == "slow-host" and one.variant == group.variant)
    by_host = grouped(slow, lambda one: one.host) if outcomes.served else {}
    for member in (one for one in group.members if one.host in by_host):
        there, server = by_host[member.host], member.executions[0]
        is_open = all(map(_is_vague, there)) and any(
            outcomes.traffic.is_called(server, one.app) for one in there
        )
        more = profiles.more_cpu(member) if is_open else None
        if more and more.excess.cost and is_served_alike(outcomes, member):
            case = Case(member, None, None, more._replace(cost_time=True))
            yield describe(outcomes.traffic.run, case, outcomes)


def _one_for_each_host(found: list[Finding]) -> Iterator[Finding]:
    def rank(one: Finding) -> tuple[object, ...]:
        return one.kind != "slow-host", bool(one.window), _is_vague(one), -one.weight

    seen = set()
    for first, *more in grouped(sorted(found, key=rank), lambda finding: finding.host).values():
        if first.kind != "slow-host" and first.hosts in seen:
            continue
        seen.add(first.hosts)
        # Each client of a slow server leads to it, and says nothing new.
        others = {_subject(one): one for one in reversed(more) if one.kind == "slow-host"}
        others.pop(_subject(first), None)
        also = [f"Also: {other.text}" for other in reversed(others.values())]
        if len(also) > _MOST_ALSO:
            rest = len(also) - _MOST_ALSO + 1
            also[-rest:] = [f"Also slow in {rest} more apps, ranks, variants or windows."]
        yield replace(first, evidence=(*first.evidence, *also))


def _subject(finding: Finding) -> tuple[object, ...]:
    return finding.app, finding.rank, finding.variant, finding.window, finding.cause


def _in_group(outcomes: Outcomes, profiles: Profiles) -> Iterator[Finding]:
    run = outcomes.traffic.run
    awaited = {one.member: one for one in awaited_servers(outcomes)}
    for member in outcomes.group.members:
        more = profiles.more_cpu(member)
        if server := awaited.get(member):
            more = more and more._replace(cost_time=True)
            is_own_cpu = server.source.explanation.cause == "cpu" and more and more.excess.cost
            case: Case | None = Case(
                member, server.gap, server.source, more if is_own_cpu else None
            )
        else:
            case = _case(outcomes, member, more)
        if case is None or outcomes.does_other_work(member):
            continue
        # Where all were cut off, only a function's place in the profile says something.
        in_a_function = case.more_cpu and case.more_cpu.excess.cost
        if in_a_function or not any(mark(run, one) for one in member.executions):
            yield describe(run, case, outcomes)


def _case(outcomes: Outcomes, member: Member, more: MoreCpu | None) -> Case | None:
    gap = outcomes.widest(member, limits.EXPLAINED_GAP)
    source = _source(outcomes, member, gap) if gap else None
    found = source and source.explanation
    if gap and source and found and found.activity and found.cause != "cpu":
        if not found.is_unseen_contention or gap.stands_out(limits.UNSEEN_CONTENTION):
            return Case(member, gap, source)
        gap = None
    if gap and source and source.trail:
        return Case(member, gap, source)
    if more and (more.cost_time or (gap and found and found.cause == "cpu")):
        return _on_cpu(outcomes, member, more._replace(cost_time=True))
    is_alone = bool(member.profiles) or (gap is not None and gap.usual.count == 1)
    least = limits.UNEXPLAINED_GAP if is_alone else limits.UNPROFILED_GAP
    if gap and (wide := outcomes.widest(member, least)):
        is_brief = (
            is_alone and not wide.metric and wide.value - wide.usual.median < limits.TRIFLE_OF_TWO
        )
        if not is_brief:
            return Case(member, wide, source)
    return Case(member, None, None, more) if more and _may_be_slow(outcomes, member) else None


def _may_be_slow(outcomes: Outcomes, member: Member) -> bool:
    """Whether the run lacks the outcome that would tell what its extra CPU time cost."""
    if outcomes.served:  # a server's clients have outcomes of their own
        return not has_clients(outcomes, member) and is_served_alike(outcomes, member)
    if any(gap.metric for gap in outcomes.gaps[member]):
        return False
    # One that also slept, and ended with the others, had the time to spare.
    was_pressed = had_no_slack(member) and not outcomes.ended_sooner(member)
    return outcomes.group.app is None or not outcomes.account(member) or was_pressed


def _on_cpu(outcomes: Outcomes, member: Member, more: MoreCpu) -> Case:
    """The time may be a garbage collector's, or that of a program which the peers do not run."""
    own, usual = outcomes.account(member), outcomes.usual(member)
    found = on_cpu(own, usual, more.excess.extra) if own and usual else None
    gap = max(outcomes.gaps[member], key=lambda gap: gap.slowdown, default=None)
    if own and usual and found and found.cause != "cpu" and gap and gap.slowdown > 1:
        # The function that stands out most clearly may hold only a little of the extra time.
        grown = own.total(lambda e: e.activity.state == "running") - sum(usual.processes.values())
        found = on_cpu(own, usual, max(grown, more.excess.extra))
        return Case(member, gap, Source(member.host, member.executions[0].app, found))
    return Case(member, None, None, more)


def _source(outcomes: Outcomes, member: Member, gap: Gap) -> Source | None:
    own, usual = outcomes.account(member), outcomes.usual(member)
    if not own or not usual:
        return None
    others = [one for one in peers_of(member, outcomes.group.members) if one is not member]
    found = explain(own, usual, work_done(member, gap, others))
    if found.activity is None and gap.metric and not gap.higher_is_better:
        # No share of its time grew, so each request took more of the same.
        again = explain(own, usual, 1 / gap.slowdown)
        found = again if again.activity and again.cause not in ("sleep", "lock") else found
    return follow_among_peers(outcomes.traffic, own, usual, found)
