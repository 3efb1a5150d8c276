"""Findings with one cause become one."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.findings import Finding, first_lines
from fleetprof.model.selection import grouped
from fleetprof.text import fold_hosts

# Of two findings about one host and cause, that of the earlier kind stays.
_DIAGNOSES = ("hang", "slow-host", "imbalance", "stall", "bottleneck")
# The causes of which each shortage is a sign.
_SIGNS = {
    "cpu-saturated": {"cpu", "gc", "contention"},
    "cpu-steal": {"contention"},
    "other-processes": {"contention"},
    "throttling": {"quota"},
    "io-wait": {"disk", "memory"},
    "memory-pressure": {"memory"},
    "swap": {"memory"},
    "retransmits": {"network"},
}
_PID = re.compile(r" \(pid \d+\)")


def merged(findings: list[Finding]) -> list[Finding]:
    slow = grouped((one for one in findings if one.kind == "slow-host"), lambda one: one.host)
    diagnoses = [one for one in findings if one.kind in _DIAGNOSES]
    diagnoses.sort(key=lambda one: _precedence(one, slow))
    kept: list[Finding] = []
    places: dict[str, list[int]] = {}  # in `kept`, by host
    for finding in (*diagnoses, *(one for one in findings if one.kind not in _DIAGNOSES)):
        near = dict.fromkeys(at for host in finding.hosts for at in places.get(host, ()))
        covering = [at for at in near if _covers(kept[at], finding)]
        covered = {host for at in covering for host in kept[at].hosts}
        # Both ends of a lossy link send again, all ranks lose time to one straggler, and the only
        # peer of a slow host differs from it.
        is_shared = finding.kind in ("retransmits", "imbalance", "bottleneck", "hosts-differ")
        if covering and (is_shared or covered >= {*finding.hosts}):
            kept[covering[0]] = _absorbing(kept[covering[0]], finding)
            continue
        for host in finding.hosts if finding.kind in _DIAGNOSES else ():
            places.setdefault(host, []).append(len(kept))
        kept.append(finding)
    return list(_over_hosts(kept))


def _precedence(finding: Finding, slow: Mapping[str | None, list[Finding]]) -> tuple[float, float]:
    """A host that paused once is not slow, though it ends later."""
    is_pause = finding.kind == "stall" and (
        finding.cause in ("stopped", "unknown")
        or any(_is_all_of(finding, one) for host in finding.hosts for one in slow.get(host, ()))
    )
    return 0.5 if is_pause else _DIAGNOSES.index(finding.kind), -finding.weight


def _is_all_of(stall: Finding, slow: Finding) -> bool:
    """Whether the host lost no time to speak of outside that stall."""
    is_same = all(getattr(slow, key) == getattr(stall, key) for key in ("app", "cause", "rounds"))
    if not is_same or slow.metric or slow.unit != "s" or len(slow.rounds) > 1:
        return False
    lost = (slow.value or 0.0) - (slow.peers_value or 0.0)
    return (stall.end or 0.0) - (stall.start or 0.0) >= limits.ONE_STALL * lost


def _covers(kept: Finding, other: Finding) -> bool:
    if other.kind in _SIGNS:
        return kept.cause in _SIGNS[other.kind]
    if other.kind == "hosts-differ":
        return kept.kind != "bottleneck"
    if other.kind not in _DIAGNOSES or other.kind == kept.kind or kept.variant != other.variant:
        return False
    if {kept.kind, other.kind} == {"imbalance", "stall"}:
        return (kept.app, kept.cause) == (other.app, other.cause)
    if other.kind in ("bottleneck", "imbalance") or kept.kind == "hang":
        return kept.app == other.app or kept.cause == other.cause
    return kept.cause == other.cause or (other.cause == "unknown" and kept.app == other.app)


def _absorbing(kept: Finding, other: Finding) -> Finding:
    """It keeps the other's words, and a stall's times."""
    if other.kind == "hosts-differ":
        return kept
    kept = replace(kept, evidence=(*kept.evidence, f"Also: {other.text}"))
    if (kept.kind, kept.cause, other.cause) == ("hang", "cpu", "network"):
        # Ranks that spin seem stuck in a loop, when it is their link that is.
        kept = replace(kept, cause=other.cause, culprit=other.culprit, next_step=other.next_step)
        kept = replace(kept, host=other.host, hosts=other.hosts)
    if other.kind == "stall" and kept.start is None:
        return replace(kept, start=other.start, end=other.end)
    return kept


def _over_hosts(findings: list[Finding]) -> Iterator[Finding]:
    def key(one: Finding) -> object:
        culprit = _PID.sub("", one.culprit or "")
        is_told = one.kind == "slow-host" and one.cause != "unknown" and (one.function or culprit)
        return (
            (one.app, one.variant, one.window, one.cause, one.function, culprit)
            if is_told
            else id(one)
        )

    for alike in grouped(findings, key).values():
        first, *others = sorted(alike, key=lambda one: -one.weight)
        if not others:
            yield first
            continue
        hosts = tuple(host for one in (first, *others) for host in one.hosts)
        yield replace(
            first,
            text=f"{first.text}; likewise {fold_hosts(hosts[1:])}",
            evidence=(*first.evidence, *first_lines([f"Also: {one.text}" for one in others])),
            hosts=hosts,
            peers=tuple(peer for peer in first.peers if peer not in hosts),
        )
