"""An account: thread-seconds by thread, by what it did, and by the function that waited."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from ipaddress import ip_address
from typing import NamedTuple, TypeVar

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.frames import own_frames
from fleetprof.model.arrays import FloatArray, IntArray, np
from fleetprof.model.context import Context
from fleetprof.model.profiles import ALWAYS, Span
from fleetprof.model.run import Execution, Window
from fleetprof.model.selection import elapsed, grouped
from fleetprof.model.wall_profiles import context_of, wall_times
from fleetprof.model.wall_time import Activity, WallTime

_Key = TypeVar("_Key", bound=Hashable)
_NUMBERS = re.compile(r"[-_#:/ ]*\d+")
_MUTEX_CALLS = (None, "futex", "futex_waitv", "semop", "semtimedop")
WORKING, IDLE, PASSIVE = range(3)


class Entry(NamedTuple):
    process: str
    thread: str  # without its numbers, so that a pool's threads are one
    activity: Activity
    function: str | None  # the deepest of the program's own in which it is blocked
    is_idle: bool  # it waits for work, or is a background thread
    is_passive: bool  # it waits for another part of the same execution, which has its own entries

    @property
    def is_active(self) -> bool:
        return not (self.is_idle or self.is_passive)


@dataclass(frozen=True, eq=False)
class Account:
    seconds: dict[Entry, float]
    length: float  # the wall time that it covers, summed over its executions
    executions: Sequence[Execution] = ()
    window: Window | None = None
    span: Span = ALWAYS
    scale: float = 1.0  # by which what was recorded has been multiplied

    @cached_property
    def active(self) -> dict[Entry, float]:
        return {entry: seconds for entry, seconds in self.seconds.items() if entry.is_active}

    def sums(self, key: Callable[[Entry], _Key | None]) -> dict[_Key, float]:
        """Entries whose key is None are left out."""
        found: defaultdict[_Key, float] = defaultdict(float)
        for entry, seconds in self.seconds.items():
            if (group := key(entry)) is not None:
                found[group] += seconds
        return dict(found)

    def total(self, is_taken: Callable[[Entry], object]) -> float:
        return sum(seconds for entry, seconds in self.seconds.items() if is_taken(entry))

    def scaled(self, factor: float) -> "Account":
        seconds = {entry: spent * factor for entry, spent in self.seconds.items()}
        return replace(
            self, seconds=seconds, length=self.length * factor, scale=self.scale * factor
        )


def account_of(
    executions: Iterable[Execution], window: Window | None = None, span: Span = ALWAYS
) -> Account | None:
    """Their sum, within the window and the span. None if `waits` recorded nothing there."""
    seconds: defaultdict[Entry, float] = defaultdict(float)
    recorded, length = [], 0.0
    for execution in executions:
        for whole in wall_times([execution], window):
            background, wall = background_threads(execution, whole), whole.within(span)
            if covered := wall.span:
                recorded.append(execution)
                length += covered[1] - covered[0]
                roles = _roles(execution, whole)
                for entry, spent in _entries(wall, roles, background):
                    seconds[entry] += spent
    return Account(dict(seconds), length, recorded, window, span) if length > 0 else None


def mean_account(executions: Sequence[Execution]) -> Account | None:
    """Of one of these: a round's, a host's or a task's."""
    account = account_of(executions)
    count = len(account.executions) if account else 0
    return account.scaled(1 / count) if account and count > 1 else account


def typical_round(executions: Sequence[Execution]) -> list[Execution]:
    """Those of the round that took the median time."""
    rounds = grouped(executions, lambda one: one.round).values()
    return sorted(rounds, key=lambda own: elapsed(own) or 0.0)[len(rounds) // 2]


def roles_of_rows(execution: Execution, wall: WallTime) -> IntArray:
    """WORKING, IDLE or PASSIVE for each row, as the entries have it."""
    roles = np.array(_roles(execution, wall), np.int32)[wall.activity]
    is_blocked = np.array([one.state == "blocked" for one in wall.activities], bool)[wall.activity]
    is_behind = background_threads(execution, wall)[wall.thread] > 0
    return np.where((roles == WORKING) & is_blocked & is_behind, IDLE, roles)


@lru_cache(maxsize=4096)
def thread_group(name: str) -> str:
    return _NUMBERS.sub("", name) or name


def is_local(address: str, context: Context | None) -> bool:
    """Whether it is one of the host's own."""
    return _is_loopback(address) or (context is not None and address in context.addresses)


@lru_cache(maxsize=4096)
def _is_loopback(address: str) -> bool:
    try:
        return ip_address(address).is_loopback
    except ValueError:
        return False


def background_threads(execution: Execution, wall: WallTime) -> IntArray:
    """For each thread, 1 if it only ticks over while others do the work."""
    count, span = len(wall.threads), wall.span
    if count < 2 or not span:
        return np.zeros(count, np.int8)

    def spent(is_taken: list[bool]) -> FloatArray:
        seconds = wall.seconds * np.array(is_taken)[wall.activity]
        return np.asarray(np.bincount(wall.thread, seconds, count), float)

    doings, length = wall.activities, span[1] - span[0]
    life = np.bincount(wall.thread, wall.seconds, count)
    waiting = spent([is_vague(one) or one.is_idle for one in doings])
    reading = spent([one.state == "blocked" and one.cause in ("pipe", "peer") for one in doings])
    is_behind = (life >= limits.BACKGROUND_LIFE * length) & (
        (waiting >= limits.BACKGROUND_BLOCKED * life) | (reading >= limits.BACKGROUND_READER * life)
    )
    ran = spent([one.state == "running" for one in doings])
    is_behind &= ran <= limits.BACKGROUND_CPU * ran.sum()
    # A server that waits for requests is in the foreground too, or its timers would be.
    roles = _roles(execution, wall)
    own = spent([role != PASSIVE for role in roles])[~is_behind].sum()
    listening = spent([one.is_idle and one.cause == "peer" for one in doings]).sum()
    return np.asarray(is_behind & (own + listening >= limits.FOREGROUND_WORK * length), np.int8)


def is_vague(activity: Activity) -> bool:
    """A timer, a mutex or the like, on which a thread may as well wait because it has no work."""
    is_held = activity.holder or (activity.target or "").startswith("/")
    is_mutex = activity.cause == "lock" and activity.call in _MUTEX_CALLS and not is_held
    return activity.state == "blocked" and (is_mutex or activity.cause in ("sleep", "unknown"))


def _roles(execution: Execution, wall: WallTime) -> list[int]:
    """Of each activity."""
    pids, context = {thread.pid for thread in wall.threads}, context_of(execution)
    is_server = execution.app is None or bool(context and context.listening)

    def role(activity: Activity) -> int:
        holder, peer = activity.holder, activity.peer
        if activity.cause == "child":
            return PASSIVE
        # A program that serves nobody is at work in its event loop's timers, and between the
        # parts of an answer.
        if activity.is_idle and (
            is_server or not (activity.cause == "sleep" or (peer and peer.port))
        ):
            return IDLE
        if execution.app is None:  # daemons and shells are always asleep, or waiting for each other
            is_within = activity.cause == "pipe" or (activity.cause == "peer" and not peer)
            return IDLE if is_within or is_vague(activity) else WORKING
        if activity.cause not in ("pipe", "peer"):
            return WORKING
        if peer and context and peer.port in context.listening and is_local(peer.address, context):
            return PASSIVE
        if holder is None and activity.cause == "pipe":  # its other end was too brief to be found
            is_named = (activity.target or "").startswith("/")
            return WORKING if is_named or len(pids) == 1 else PASSIVE
        return PASSIVE if holder and holder.pid in pids else WORKING

    return list(map(role, wall.activities))


def _entries(
    wall: WallTime, roles: list[int], background: IntArray
) -> Iterator[tuple[Entry, float]]:
    table, threads, doings = wall.table, len(wall.threads), len(wall.activities)
    frames = own_frames(table)[wall.stack].astype(np.int64) + 1
    keys, which = np.unique(
        (frames * doings + wall.activity) * threads + wall.thread, return_inverse=True
    )
    for key, seconds in zip(keys.tolist(), np.bincount(which, wall.seconds).tolist(), strict=True):
        rest, number = divmod(key, threads)
        frame, doing = divmod(rest, doings)
        thread, activity, role = wall.threads[number], wall.activities[doing], roles[doing]
        is_blocked = activity.state == "blocked"
        function = table.frames[frame - 1].function if frame and is_blocked else None
        is_idle = role == IDLE or (role == WORKING and is_blocked and bool(background[number]))
        group = thread_group(thread.name)
        if seconds > 0:
            yield (
                Entry(thread.process, group, activity, function, is_idle, role == PASSIVE),
                seconds,
            )
