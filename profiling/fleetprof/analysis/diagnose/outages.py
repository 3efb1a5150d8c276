"""A link that delivers nothing for a while, and holds up MPI ranks.

They spin meanwhile, so their pace shows no lull and their account no wait.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.entries import account_of
from fleetprof.analysis.account.running import cpu_time_of
from fleetprof.analysis.diagnose.explain import Explanation
from fleetprof.analysis.diagnose.links import Traffic
from fleetprof.analysis.diagnose.pace import least_stall, measuring_began
from fleetprof.analysis.diagnose.sentences import next_step
from fleetprof.analysis.diagnose.subjects import with_variant
from fleetprof.analysis.findings import Finding, first_lines
from fleetprof.analysis.wording import amount, listed, seconds
from fleetprof.model.profiles import Span
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import Selection, grouped, rounds_of
from fleetprof.model.wall_profiles import context_of

_MOST_OUTAGES = 4  # of one job that are looked into, the longest first


class _Silence(NamedTuple):
    span: Span
    sender: Execution
    receiver: str  # a host

    @property
    def seconds(self) -> float:
        return self.span[1] - self.span[0]

    def overlaps(self, other: "_Silence") -> bool:
        return self.span[0] < other.span[1] and other.span[0] < self.span[1]


def outages(run: StoredRun) -> Iterator[Finding]:
    ranks = (e for e in Selection(run, without=run.lost_hosts).executions if e.rank is not None)
    jobs = grouped(ranks, lambda one: (one.app, one.round)).values()
    found = [finding for job in jobs for finding in _in_job(run, job)]
    for alike in grouped(found, lambda one: (one.app, one.variant, one.hosts)).values():
        first, *others = sorted(alike, key=lambda one: -one.weight)
        also = first_lines([f"Also: {one.text}" for one in others], 4)
        yield replace(first, evidence=(*first.evidence, *also))


def _silences(traffic: Traffic) -> Iterator[_Silence]:
    for rank in traffic.executions:
        context = context_of(rank)
        least = least_stall(rank)
        for connection in context.connections if context else ():
            for span in connection.silences:
                host = traffic.host_at(connection.remote.address, rank)
                if host and host != rank.host and span[1] - span[0] >= least:
                    yield _Silence(span, rank, host)


def _in_job(run: StoredRun, job: list[Execution]) -> Iterator[Finding]:
    left = sorted(_silences(Traffic(run, job)), key=lambda one: -one.seconds)
    for _ in range(_MOST_OUTAGES):
        if not left:
            return
        at_once = grouped(left, left[0].overlaps)
        account, left = account_of(job, span=left[0].span), at_once.get(False, [])
        time = cpu_time_of(account) if account else None
        spinning = time.spinning_seconds / time.seconds if time and time.seconds else 0.0
        if spinning >= limits.OUTAGE_SPINNING:
            yield _finding(run, at_once[True], spinning)


def _finding(run: StoredRun, silences: list[_Silence], spinning: float) -> Finding:
    (start, end), sender, receiver = longest = silences[0]
    links = {frozenset((one.sender.host, one.receiver)): one for one in reversed(silences)}
    # A host that is cut off has a part in each silent link. Of one link, either end may be.
    ends = Counter(host for link in links for host in link)
    most = max(ends.values())
    hosts = tuple(host for host in run.hosts if ends[host] == most)
    where = listed(hosts, 3)
    origin, variant = measuring_began(run), run.variants.get(sender.round)
    share = longest.seconds / max(sender.seconds or 0.0, longest.seconds)
    others = [
        f"Nor did {one.receiver} acknowledge what was sent from {one.sender.host}."
        for one in links.values()
        if one is not longest
    ]
    return Finding(
        kind="stall",
        severity="critical" if share >= limits.GRAVE_STALL else "warning",
        text=f"{sender.app} stalled from {seconds(max(0.0, start - origin))} to "
        f"{seconds(end - origin)}{with_variant(variant)}: "
        f"{receiver} acknowledged nothing that rank {sender.rank} sent it from {sender.host}",
        next_step=next_step(Explanation("network", 0.0, None, 0.0), where),
        evidence=(
            f"Meanwhile its ranks spent {amount(100 * spinning, '%')} of their CPU time "
            "waiting in MPI.",
            *first_lines(others, 4),
        ),
        hosts=hosts,
        app=sender.app,
        variant=variant,
        rounds=rounds_of([sender]),
        cause="network",
        culprit=f"the link of {where}",
        start=max(0.0, start - origin),
        end=end - origin,
        weight=1 + share,
    )
