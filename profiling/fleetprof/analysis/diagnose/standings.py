"""What an execution was doing in the last stretch before a timeout."""

from dataclasses import dataclass, replace
from typing import Literal

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account import running
from fleetprof.analysis.account.entries import Account, Entry, account_of
from fleetprof.analysis.diagnose.explain import Explanation, limit_of
from fleetprof.analysis.diagnose.pace import Pace
from fleetprof.model.arrays import np
from fleetprof.model.profile_choice import cpu_profiles, profiles_in
from fleetprof.model.profiles import Span
from fleetprof.model.run import Execution
from fleetprof.model.selection import grouped
from fleetprof.model.wall_profiles import wall_times


@dataclass(frozen=True, eq=False)
class Standing:
    account: Account  # of that stretch. Without waits it is empty, and only cuts the profile.
    # `still` uses no CPU time to speak of, and `polling` a little.
    state: Literal["working", "spinning", "polling", "still"]
    function: str | None = None  # that has nearly all of its CPU time, or in which it waits
    wait: Explanation | None = None

    @property
    def execution(self) -> Execution:
        return self.account.executions[0]

    @property
    def is_stuck(self) -> bool:
        return self.state in ("still", "spinning")

    @property
    def spot(self) -> tuple[object, ...]:
        """Equal for those that wait in the same place."""
        return self.state == "spinning", self.wait and self.wait.cause, self.function


def standing_of(execution: Execution, deadline: float) -> Standing | None:
    """None if nothing was recorded that could tell."""
    start, end = execution.start or deadline, deadline - limits.DYING
    length = min(
        max(limits.HANG_TAIL * (deadline - start), limits.SHORTEST_TAIL), limits.LONGEST_TAIL
    )
    tail, earlier = (end - length, end), (start, end - length)
    if tail[0] < start:
        return None
    account = account_of([execution], span=tail)
    if account is None and not _has_timed_profile(execution):
        return None
    account = account or profiled(execution, tail)
    cores = _cores(account)
    if cores > limits.WAITING_CORES:
        return _on_cpu(account)
    if cores > limits.STUCK_CORES:
        before = account_of([execution], span=earlier) or profiled(execution, earlier)
        if cores > limits.STANDSTILL_PACE * _cores(before):
            return _waiting(account, "polling")
    still = _waiting(account, "still")
    is_ticking = cores > 0 and still.wait is not None and still.wait.cause == "sleep"
    return replace(still, state="polling") if is_ticking else still


def profiled(execution: Execution, span: Span) -> Account:
    """An account with no entries, which cuts CPU profiles to a span."""
    return Account({}, span[1] - span[0], [execution], span=span)


def shares_of(account: Account) -> dict[str, float]:
    """Of its CPU time, by function."""
    whole = running.cpu_time_of(account).seconds
    return {name: spent / whole for name, spent in running.by_function(account).items()}


def still_since(execution: Execution, until: float) -> float | None:
    """When it last used CPU time to speak of."""
    for wall in (one for one in wall_times([execution]) if one.span):
        pace = Pace.of(wall)
        least = max(limits.STUCK_CORES, limits.STANDSTILL_PACE * float(pace.cores.mean()))
        busy = np.flatnonzero((pace.cores > least) & (pace.edges[1:] <= until))
        return float(pace.edges[busy[-1] + 1 if len(busy) else 0])
    times = [one.time[one.time < until] for one in cpu_profiles(execution)]
    return max((float(one[-1]) for one in times if len(one)), default=None)


def _has_timed_profile(execution: Execution) -> bool:
    """A damaged one may just lack its end, and would pass for an app that has stopped."""
    found = [one for one in profiles_in([execution]) if one.profile.is_cpu_time]
    return bool(found) and all(
        len(one.profile.time) and one.capture.reading.status == "ok" for one in found
    )


def _cores(account: Account) -> float:
    """That it used, or would have if it had got them."""
    if not account.seconds:
        return running.cpu_time_of(account).seconds / max(account.length, limits.SHORTEST_TAIL)
    return account.total(lambda entry: entry.activity.state != "blocked") / account.length


def _on_cpu(account: Account) -> Standing:
    time = running.cpu_time_of(account)
    if time.spinning and time.spinning_seconds >= limits.ONE_PLACE * time.seconds:
        return Standing(account, "spinning", max(time.spinning, key=time.spinning.__getitem__))
    shares = shares_of(account)
    function = next((name for name, share in shares.items() if share >= limits.ONE_PLACE), None)
    return Standing(account, "working", function)


def _waiting(account: Account, state: Literal["polling", "still"]) -> Standing:
    wait = _main_wait(account)
    return Standing(account, state, wait and wait.function, wait)


def _main_wait(account: Account) -> Explanation | None:
    """Of threads that all wait for work, one that does so in the program's own code."""
    tiers = grouped((e for e in account.seconds if e.activity.state == "blocked"), _tier)
    for _, entries in sorted(tiers.items()):
        taken = {e._replace(is_idle=False, is_passive=False): account.seconds[e] for e in entries}
        if sum(taken.values()) >= limits.FAIR_PART * account.length:
            return limit_of(replace(account, seconds=taken))
    return None


def _tier(entry: Entry) -> int:
    if entry.is_active:  # whoever holds a lock may well be asleep
        return 1 if entry.activity.cause == "sleep" else 0
    return 4 if entry.is_passive else 2 if entry.function else 3
