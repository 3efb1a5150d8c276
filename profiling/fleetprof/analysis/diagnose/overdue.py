"""A host that was still at work at its timeout, long after its peers had finished."""

from collections.abc import Iterator
from statistics import median

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.entries import account_of
from fleetprof.analysis.diagnose import sentences
from fleetprof.analysis.diagnose.explain import explain
from fleetprof.analysis.diagnose.follow import follow_among_peers
from fleetprof.analysis.diagnose.links import Traffic, traffic_in
from fleetprof.analysis.diagnose.outcomes import runs_another_program
from fleetprof.analysis.diagnose.subjects import with_variant
from fleetprof.analysis.diagnose.usual import Usual
from fleetprof.analysis.findings import Finding
from fleetprof.analysis.peers import CROWD
from fleetprof.analysis.wording import factor, seconds
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import grouped, rounds_of


def overdue_hosts(run: StoredRun) -> Iterator[Finding]:
    """Its figures go into no comparison, being cut off, but its time is a lower bound."""
    lost = run.lost_hosts
    there = [one for one in run.executions if one.app and one.seconds and one.host not in lost]
    if not any(one.status == "timeout" for one in there):
        return
    rounds, told = grouped(there, lambda one: one.round), set[tuple[str, str | None]]()
    warm_ups = {window.id for window in run.windows if window.warmup}
    commands = (e for e in there if e.rank is None and e.task is None and e.round not in warm_ups)
    for (round, *_), alike in grouped(commands, lambda e: (e.round, e.app, e.command)).items():
        late, ended = ([e for e in alike if e.status == status] for status in ("timeout", "ok"))
        if not late or len(ended) < len(late):
            continue
        traffic = traffic_in(run, rounds, round)
        others = Usual([account for one in ended[:CROWD] if (account := account_of([one]))])
        for one in (one for one in late if others.accounts and (one.host, one.app) not in told):
            if found := _finding(traffic, one, others):
                told.add((one.host, one.app))
                yield found


def _finding(traffic: Traffic, late: Execution, others: Usual) -> Finding | None:
    ended = [account.executions[0] for account in others.accounts]
    took, usual = late.seconds or 0.0, median(one.seconds or 0.0 for one in ended)
    is_overdue = took >= max(limits.UNEXPLAINED_GAP * usual, usual + limits.TRIFLE_OF_TWO)
    own = account_of([late]) if is_overdue else None
    if not own or (late.host in (late.command or "") and runs_another_program(own, others)):
        return None
    source = follow_among_peers(traffic, own, others, explain(own, others))
    found, variant = source.explanation, traffic.run.variants.get(late.round)
    is_doubtful = found.is_unseen_contention and took < limits.UNSEEN_CONTENTION * usual
    if found.activity is None or is_doubtful:  # the timeout's own finding has the times
        return None
    return Finding(
        kind="slow-host",
        severity="critical",
        text=f"{source.host} is slow (at least {factor(took / usual)}){with_variant(variant)}: "
        + source.placed_phrase,
        next_step=source.next_step,
        evidence=(
            f"On {late.host}, {late.app} timed out after {seconds(took)}. "
            f"Those that finished took a median of {seconds(usual)}.",
            *source.trail,
            *(() if source.seen_on else sentences.evidence(found)),
        ),
        host=source.host,
        app=source.app,
        function=source.function,
        variant=variant,
        rounds=rounds_of([late]),
        peers=tuple(one.host for one in ended),
        value=took,
        peers_value=usual,
        unit="s",
        cause=found.cause,
        culprit=found.culprit,
        weight=1 - usual / took,
    )
