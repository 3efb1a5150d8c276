"""A host that was still at work at its timeout, long after its peers had finished."""

from collections.abc import Iterator
from statistics import median

from fleetprof.analysis.account.entries import account_of
from fleetprof.analysis.diagnose import sentences
from fleetprof.analysis.diagnose import thresholds as limits
from fleetprof.analysis.diagnose.explain import Usual, explain
from fleetprof.analysis.diagnose.follow import follow
from fleetprof.analysis.diagnose.links import Traffic
from fleetprof.analysis.diagnose.subjects import with_variant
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
    commands = (one for one in there if one.rank is None and one.task is None)
    for (round, *_), alike in grouped(commands, lambda e: (e.round, e.app, e.command)).items():
        late, ended = ([e for e in alike if e.status == status] for status in ("timeout", "ok"))
        if not late or len(ended) < len(late):
            continue
        traffic = Traffic(run, rounds[round] + (rounds[None] if round else []))
        for one in late[:CROWD]:
            if (one.host, one.app) not in told and (found := _finding(traffic, one, ended[:CROWD])):
                told.add((one.host, one.app))
                yield found


def _finding(traffic: Traffic, late: Execution, ended: list[Execution]) -> Finding | None:
    took, usual = late.seconds or 0.0, median(one.seconds or 0.0 for one in ended)
    is_overdue = took >= max(limits.UNEXPLAINED_GAP * usual, usual + limits.TRIFLE_OF_TWO)
    own = account_of([late]) if is_overdue else None
    others = [account for one in ended if own and (account := account_of([one]))]
    if not own or not others:
        return None
    source = follow(traffic, own, explain(own, Usual(others)))
    found, variant = source.explanation, traffic.run.variants.get(late.round)
    if found.activity is None:  # the timeout's own finding has the times
        return None
    where = f"on {source.seen_on}, " if source.seen_on not in (None, source.host) else ""
    return Finding(
        kind="slow-host",
        severity="critical",
        text=f"{source.host} is slow (at least {factor(took / usual)}){with_variant(variant)}: "
        + where
        + source.phrase,
        next_step=sentences.next_step(found, source.host),
        evidence=(
            f"On {late.host}, {late.app} timed out after {seconds(took)}. "
            f"Those that finished took a median of {seconds(usual)}.",
            *source.trail,
            *(() if source.seen_on else sentences.evidence(found)),
        ),
        host=source.host,
        app=source.app,
        function=None if source.seen_on else found.function,
        variant=variant,
        rounds=rounds_of([late]),
        peers=tuple(one.host for one in ended),
        cause=found.cause,
        culprit=found.culprit,
        weight=1 - usual / took,
    )
