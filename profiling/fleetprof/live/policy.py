"""Power capping as a pure policy: samples in, actions out. Runs and `replay` both use it."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from fleetprof.live.samples import Sample
from fleetprof.spec.model import PowerCap

RELEASED = 100.0


class Action(NamedTuple):
    host: str
    percent: float


class Meter:
    """A host's watts at the policy's interval. Its source may tick faster, and windows cut it."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._due: float | None = None
        self._pieces: list[Sample] = []

    def add(self, piece: Sample) -> Sample | None:
        if piece.values.get("power") is None and self._due is None:
            return None  # a counter's first reading
        self._due = piece.start + self._interval if self._due is None else self._due
        self._pieces.append(piece)
        early = min(piece.end - piece.start, self._interval) / 4
        if piece.end < self._due - early:
            return None
        self._due += self._interval * (1 + (piece.end + early - self._due) // self._interval)
        pieces, self._pieces = self._pieces, []
        known = [(w, p.end - p.start) for p in pieces if (w := p.values.get("power")) is not None]
        watts = fmean(*zip(*known, strict=True)) if len(known) == len(pieces) else None
        return Sample(pieces[0].start, piece.end, {"power": watts})


def _mean(watts: Iterable[float]) -> float:
    """To a microwatt, so that binary fractions decide no tie and no threshold."""
    return round(fmean(watts), 6)


class Policy:
    def __init__(self, hosts: Sequence[str], rule: PowerCap) -> None:
        self._rule = rule
        self._watts = {host: deque[float](maxlen=rule.window) for host in hosts}
        self._totals: deque[float] = deque(maxlen=rule.window)
        self.caps: dict[str, float] = {}  # in the order in which hosts were capped

    def observe(self, watts: Mapping[str, float | None]) -> list[Action]:
        """The one action to take, followed by what to try if it fails."""
        known = {host: value for host in self._watts if (value := watts.get(host)) is not None}
        for host, value in known.items():
            self._watts[host].append(value)
        if len(known) < len(self._watts) or not known:
            return []
        self._totals.append(sum(known.values()))
        rule, mean = self._rule, _mean(self._totals)
        is_progressive = rule.policy == "progressive"
        if mean > rule.high or (is_progressive and mean == rule.high):
            # Sorting is stable, so ties go to the host declared first.
            hottest = sorted(self._watts, key=lambda host: -_mean(self._watts[host]))
            return [Action(host, rule.percent) for host in hottest if host not in self.caps] + [
                Action(host, max(self.caps[host] / 2, rule.floor))
                for host in hottest
                if is_progressive and self.caps.get(host, 0) > rule.floor
            ]
        if mean >= rule.low:
            return []
        if not is_progressive:
            return [Action(host, RELEASED) for host in reversed(self.caps)]
        tightest = sorted(
            (host for host in self._watts if host in self.caps), key=self.caps.__getitem__
        )
        return [Action(host, min(2 * self.caps[host], RELEASED)) for host in tightest]

    def commit(self, action: Action) -> None:
        if action.percent >= RELEASED:
            self.caps.pop(action.host, None)
        else:
            self.caps[action.host] = action.percent

    def forget(self, host: str) -> None:
        """A host has left the run. Earlier totals counted it, so they no longer compare."""
        del self._watts[host]
        self.caps.pop(host, None)
        self._totals.clear()


def replay(
    hosts: Sequence[str], rows: Iterable[Sequence[float | None]], rule: PowerCap
) -> list[tuple[int, Action]]:
    """Each action with its sample's number. Counters' first readings are no sample."""
    policy, actions, number = Policy(hosts, rule), [], 0
    for row in rows:
        if number == 0 and all(value is None for value in row):
            continue
        for action in policy.observe(dict(zip(hosts, row, strict=True)))[:1]:
            policy.commit(action)
            actions.append((number, action))
        number += 1
    return actions
