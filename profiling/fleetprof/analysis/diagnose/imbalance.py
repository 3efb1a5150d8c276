"""A straggler that moves between hosts or ranks, so that all lose time though nobody is slow."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.entries import WORKING, Account, account_of, roles_of_rows
from fleetprof.analysis.account.running import cpu_time_of
from fleetprof.analysis.account.totals import totals_of
from fleetprof.analysis.diagnose.explain import Explanation, explain, on_cpu
from fleetprof.analysis.diagnose.pace import marked, measuring_began
from fleetprof.analysis.diagnose.sentences import next_step, phrase
from fleetprof.analysis.diagnose.spins import sounds_like_waiting
from fleetprof.analysis.diagnose.subjects import named, with_variant
from fleetprof.analysis.diagnose.usual import Usual
from fleetprof.analysis.findings import Finding, first_lines
from fleetprof.analysis.wording import amount, seconds
from fleetprof.model.arrays import FloatArray, IntArray, np, run_starts
from fleetprof.model.profile_choice import cpu_profiles
from fleetprof.model.profiles import Span, numbered
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import Selection, grouped
from fleetprof.model.spinning import spins
from fleetprof.model.wall_profiles import context_of, wall_times
from fleetprof.text import count

_MOST_STEPS = 2000
_SAMPLE = 8  # of the members, who show whether there is any waiting to look into


class _Turns(NamedTuple):
    """Shares of each step's time, by member and then by step: a slice, or a whole round."""

    spans: list[Span]
    members: list[Sequence[Execution]]  # of each step
    waiting: FloatArray  # for the others
    queued: FloatArray  # NaN where that is not known


def imbalances(run: StoredRun) -> Iterator[Finding]:
    selection, waits = Selection(run, without=run.lost_hosts), {}
    for (app, variant), executions in selection.by_app_and_variant().items():
        if run.apps[app].kind not in ("command", "mpi") or not selection.counts(executions[0]):
            continue
        rounds = _whole_rounds(executions)
        if not rounds:
            continue
        if _end_together(rounds[0]):
            in_mpi = executions[0].rank is not None
            if in_mpi not in waits:
                waits[in_mpi] = _waiting_stacks(run, in_mpi)
            turns = _by_slice(rounds, waits[in_mpi])
        else:
            turns = _by_round(rounds)
        if turns and (finding := _judged(run, turns, variant)):
            yield finding


def _whole_rounds(executions: list[Execution]) -> list[list[Execution]]:
    """Those with all members, each in the same order."""
    timed = (one for one in executions if one.seconds)
    ordered = sorted(timed, key=lambda one: (one.rank or 0, one.host))
    rounds = sorted(grouped(ordered, lambda one: one.round).values(), key=lambda r: r[0].start or 0)
    members = len({(one.host, one.rank) for one in executions})
    return [own for own in rounds if len(own) == members > 1]


def _span_of(members: Sequence[Execution]) -> Span:
    return min(one.start or 0.0 for one in members), max(one.end or 0.0 for one in members)


def _end_together(members: list[Execution]) -> bool:
    """Hosts that we stopped at one instant need have nothing to do with one another."""
    start, end = _span_of(members)
    if members[0].rank is not None:
        return True
    is_together = end - min(one.end or 0.0 for one in members) <= limits.ENDED_TOGETHER * (
        end - start
    )
    return is_together and not any(one.was_cut for one in members)


def _by_round(rounds: list[list[Execution]]) -> _Turns | None:
    """A round lasts until its last host has ended."""
    if len(rounds) < limits.FEWEST_STEPS or any(one.was_cut for own in rounds for one in own):
        return None
    took = np.array([[one.seconds for one in own] for own in rounds], float).T
    longest = took.max(axis=0)
    if np.median(longest) < limits.SHORTEST_STEP:
        return None
    turns = _Turns([*map(_span_of, rounds)], [*rounds], 1 - took / longest, took * np.nan)
    if _stragglers(turns, with_sharing=False) is None:
        return None
    totals = [[totals_of([one]) for one in own] for own in rounds]
    queued = [[sum(one.queued.values()) if one else np.nan for one in own] for own in totals]
    return turns._replace(queued=np.array(queued).T / longest)


def _waiting_stacks(run: StoredRun, in_mpi: bool) -> IntArray:
    marks = [
        spins(frame, in_mpi) or (not frame.kernel and sounds_like_waiting(frame.plain_name))
        for frame in run.stacks.frames
    ]
    return run.stacks.outermost(marks) >= 0


def _by_slice(rounds: list[list[Execution]], is_waiting: IntArray) -> _Turns | None:
    spans, members, shares = list[Span](), list[Sequence[Execution]](), list[FloatArray]()
    step = max(
        limits.SHORTEST_STEP, sum(end - start for start, end in map(_span_of, rounds)) / _MOST_STEPS
    )
    for own in rounds:
        start, end = max(one.start or 0.0 for one in own), min(one.end or 0.0 for one in own)
        edges = np.arange(start, end, step)
        if len(edges) < 2:
            continue
        some = (_shares(one, edges, is_waiting)[0].mean() for one in own[:_SAMPLE])
        if not shares and max(some) < limits.STRAGGLER_LEAD * limits.STRAGGLING:
            return None
        shares.append(np.array([_shares(one, edges, is_waiting) for one in own]))
        spans += zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True)
        members += [own] * (len(edges) - 1)
    if len(spans) < limits.FEWEST_STEPS:
        return None
    waiting, queued = np.concatenate(shares, axis=2).transpose(1, 0, 2)
    # One that was not recorded would seem never to wait.
    return None if np.isnan(waiting).any() else _Turns(spans, members, waiting, queued)


def _shares(execution: Execution, edges: FloatArray, is_waiting: IntArray) -> FloatArray:
    """Of each slice: waiting for others, by spinning or blocked; and queued."""
    widths, (sampled, spun) = np.diff(edges), np.zeros((2, len(edges) - 1))
    for profile in (one for one in cpu_profiles(execution) if len(one.time)):
        sampled += np.histogram(profile.time, edges, weights=profile.weight)[0]
        spun += np.histogram(
            profile.time, edges, weights=profile.weight * is_waiting[profile.stack]
        )[0]
    spinning = spun / np.maximum(sampled, 1e-12)
    wall = next(wall_times([execution]), None)
    if wall is None:
        return np.array([spinning if sampled.all() else widths * np.nan, widths * np.nan])
    context = context_of(execution)
    strangers = {one.party for one in context.neighbours if not one.is_ours} if context else ()
    states = [("running", "queued", "blocked").index(one.state) for one in wall.activities]
    kind = np.array(states, np.int8)[wall.activity]
    # A quota or another process holds up one host, where sharing cores holds up all alike.
    is_imposed = (one.cause == "quota" or one.holder in strangers for one in wall.activities)
    kind[(kind == 1) & marked(wall, is_imposed)] = 4
    is_for_peers = marked(wall, (one.cause in ("peer", "network") for one in wall.activities))
    is_left_out = (
        is_for_peers | is_waiting[wall.stack] | (roles_of_rows(execution, wall) != WORKING)
    )
    kind[(kind == 2) & is_left_out] = 3
    running, queued, blocked, _, imposed = wall.binned(edges, kind, 5)
    busy = (running + queued + imposed) * (1 - spinning) + blocked
    whole = np.maximum(running + queued + imposed + blocked, widths)
    return np.array([1 - busy / whole, queued * (1 - spinning) / whole])


def _stragglers(turns: _Turns, with_sharing: bool = True) -> "IntArray | None":
    """Of each step, or -1 where there is none. None if no straggler moves."""
    steps, last = np.arange(len(turns.spans)), turns.waiting.argmin(axis=0)

    def of_others(shares: FloatArray) -> FloatArray:
        others = np.arange(len(shares))[:, None] != last
        return np.asarray(np.median(shares.T[others.T].reshape(len(steps), -1), axis=1))

    is_clear = of_others(turns.waiting) - turns.waiting[last, steps] >= limits.STRAGGLER_LEAD
    busy, queued = 1 - turns.waiting, turns.queued
    if with_sharing and not queued.sum() < limits.SHARED_CORES * busy.sum():
        # Whoever gets a shared core last is late, with no more work than the others.
        work = busy - np.nan_to_num(queued)
        is_clear &= work[last, steps] >= limits.STRAGGLER_WORK * of_others(work)
    lengths = np.diff(turns.spans).ravel()
    held = np.bincount(last[is_clear], lengths[is_clear], len(turns.waiting))
    if held.sum() < limits.STRAGGLING * lengths.sum():
        return None
    moves = np.count_nonzero(np.diff(last[is_clear]))
    if moves < limits.STRAGGLER_MOVES or held.max() > limits.ONE_STRAGGLER * held.sum():
        return None
    return np.where(is_clear, last, -1)


def _judged(run: StoredRun, turns: _Turns, variant: str | None) -> Finding | None:
    if (last := _stragglers(turns)) is None:
        return None
    lengths, steps = np.diff(turns.spans).ravel(), np.flatnonzero(last >= 0)
    # With the work shared out evenly, a step would take as long as its mean member needs.
    losses = (turns.waiting.mean(axis=0) - turns.waiting.min(axis=0)) * lengths
    lost, whole = float(losses[steps].sum()), float(lengths.sum())
    held, members = np.bincount(last[steps], lengths[steps]), turns.members[0]
    places = sorted(np.flatnonzero(held).tolist(), key=lambda place: -held[place])
    lines = list(
        first_lines(
            [
                f"{named(one.app, [one.host], one.rank)} is last for {seconds(held[place])}."
                for place, one in ((place, members[place]) for place in places)
            ]
        )
    )
    straggler, span, others = _longest_turn(turns, last)
    if found := _explained(straggler, span, others):
        when = seconds(max(0.0, span[0] - measuring_began(run)))
        lines.append(f"In the longest turn, from {when} on {straggler.host}, {phrase(found)}.")
    between = count(len(places), "host" if straggler.rank is None else "rank")
    hosts = {members[place].host for place in places}
    step = "No one host is at fault: share the work out more evenly, or in smaller pieces."
    if found and found.cause in ("quota", "contention") and found.culprit:
        step = next_step(found, "each host")
    return Finding(
        kind="imbalance",
        severity="warning",
        text=f"{straggler.app} loses {seconds(lost)} of {seconds(whole)} "
        f"({amount(100 * lost / whole, '%')}) to a straggler that moves between {between}"
        + with_variant(variant),
        next_step=step,
        evidence=tuple(lines),
        hosts=tuple(host for host in run.hosts if host in hosts),
        app=straggler.app,
        function=found and found.function,
        variant=variant,
        cause=found.cause if found else "unknown",
        culprit=found and found.culprit,
        weight=1 + lost / whole,
    )


def _longest_turn(turns: _Turns, last: IntArray) -> tuple[Execution, Span, list[Execution]]:
    """Its straggler, its span, and some of those that waited."""
    rounds = numbered(map(id, turns.members))
    firsts = run_starts(np.where(last < 0, -1, last + rounds * len(turns.waiting)))
    lengths = np.add.reduceat(np.diff(turns.spans).ravel() * (last >= 0), firsts)
    first, end = np.append(firsts, len(last))[lengths.argmax() :][:2].tolist()
    members = turns.members[first]
    others = [one for one in members[:_SAMPLE] if one is not members[last[first]]]
    return members[last[first]], (turns.spans[first][0], turns.spans[end - 1][1]), others


def _explained(straggler: Execution, span: Span, others: list[Execution]) -> Explanation | None:
    own = account_of([straggler], span=span)
    usual = Usual([account for one in others if (account := account_of([one], span=span))])
    if not own or not usual.accounts:
        return None
    found = explain(own, usual)
    # On shared cores, whoever works rather than yields also queues for longer.
    if found.activity and found.cause != "cpu" and not found.is_unseen_contention:
        return found
    # Those that spin run just as much, so only the profiles show its extra work.
    extra = _working_seconds(own) - usual.of(_working_seconds)
    return on_cpu(own, usual, extra) if extra > 0 else found if found.activity else None


def _working_seconds(account: Account) -> float:
    return cpu_time_of(account).working_seconds
