"""Which entry of an account holds a gap: what is left once the usual account is taken from it."""

import re
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account import running
from fleetprof.analysis.account.entries import Account, Entry
from fleetprof.analysis.diagnose.usual import Part, Usual, detail_of, part_of, running_process
from fleetprof.model.context import Context
from fleetprof.model.wall_profiles import context_of, short_target
from fleetprof.model.wall_time import RUNNING, Activity, TimeCause

LEAST_WORK = 0.01  # as a share of the usual, for one that got nothing done
_KINDS_OF_TARGET = ("pipe", "mutex", "condition", "semaphore")  # which name no one thing
_TUNES_GC = re.compile(
    r"^(?:GOGC|GOMEMLIMIT|RUBY_GC_\w+|DOTNET_(?:gc|GC)\w+)=|-Xm[nx]|--max.(?:old|semi).space"
)


_RUNS, _CHILD = Part("running", "cpu"), Part("child", "child")
_QUEUES = Part("queued", "contention")
_SLEEPS, _LOCKED = Part("vague", "sleep"), Part("blocked", "lock")
_TWINS: dict[str, Literal["vague", "idle"]] = {"vague": "idle", "idle": "vague"}


class Explanation(NamedTuple):
    """Seconds are as they were measured, whatever share of the usual work was done in them."""

    cause: TimeCause
    seconds: float  # of `function`, on the activity's target
    usual: float | None  # those of the whole cause in the usual account; None if there is none
    in_all: float  # those of the whole cause in this account
    activity: Activity | None = None  # None: no entry holds a fair part
    process: str | None = None
    function: str | None = None
    culprit: str | None = None  # the process, file, peer or setting behind the cause
    # Each cause that was measured and holds no fair part, with its own and its usual seconds.
    ruled_out: tuple[tuple[TimeCause, float, float], ...] = ()
    is_summed: bool = False  # `seconds` are of several threads, and more than the time that passed

    @property
    def is_unseen_contention(self) -> bool:
        """It queued for a core, and no process was seen to take one."""
        return self.cause == "contention" and self.activity is not None and not self.activity.holder


def explain(
    own: Account, usual: Usual, work: float = 1.0, lost: float | None = None
) -> Explanation:
    """Why `own` took longer than is usual, or did only the share `work` of the usual work.

    For a stretch of a run, scale the usual accounts to its length. `lost` is the gap in
    thread-seconds, for the usual work, where the accounts' lengths do not give it.
    """
    parts = {part: seconds / work for part, seconds in own.sums(part_of).items()}
    length = own.length / work
    if lost is None:
        awake = sum(s for part, s in usual.parts.items() if part.kind in ("running", "queued"))
        gap = length - usual.length
        is_given = length >= limits.CONFIRMED * usual.length
        lost = (gap if is_given else limits.LEAST_LOSS * usual.length) * max(
            1.0, awake / usual.length
        )
    part = _holder_of_gap(parts, usual.parts, length / usual.length, lost)
    if part and work < 1 and _only_got_less_done(own, usual, part, work):
        part = _QUEUES if _is_crowded_out(own, usual) else None
    if part is None:
        return _unexplained(own, usual)
    found = _in_detail(own, usual, part, work)
    # An extra program is itself the cause, unless one thing holds it up nearly all the time.
    child = _extra_child(own, usual, found.process, work)
    if child and found.seconds < limits.WHOLE_CHILD * child.seconds:
        found = child
    elif child and found.cause == "sleep":
        found = found._replace(culprit=_extra_parent(own, usual, found.process) or found.process)
    return _marked(own, found)


def _marked(own: Account, found: Explanation) -> Explanation:
    return found._replace(is_summed=found.seconds > limits.ONE_THREAD * own.length)


def _only_got_less_done(own: Account, usual: Usual, part: Part, work: float) -> bool:
    """For less work, each part of an unchanged account looks too large. One must dominate."""
    typical = usual.parts.get(part, 0.0)
    parts = own.sums(part_of)
    growth = parts[part] / own.length - typical / usual.length
    if growth >= limits.SHARE_GREW:
        return False
    if growth <= -limits.SHARE_GREW and part != _RUNS:
        return True
    # A timer that holds work back leaves less to run, too.
    held_back = work**limits.LESS_TO_RUN * usual.parts.get(_RUNS, 0.0)
    if part == _SLEEPS and parts.get(_RUNS, 0.0) > held_back:
        return True
    if part == _RUNS:
        typical += sum(s for other, s in usual.parts.items() if other.kind == "queued")
    return part.kind == "idle" or typical < limits.WHOLE_WORK * usual.active


def _is_crowded_out(own: Account, usual: Usual) -> bool:
    """By a process that the usual account lacks. All its other waits then grow as well."""

    def rival(entry: Entry) -> str | None:
        holder = entry.activity.holder
        return holder.process if holder and part_of(entry) == _QUEUES else None

    known = {name for account in usual.accounts for name in account.sums(rival)}
    queued = (seconds for name, seconds in own.sums(rival).items() if name not in known)
    return sum(queued) >= limits.FAIR_PART * own.length


def limit_of(own: Account) -> Explanation | None:
    """What most of an account's active time goes to; None if it has none."""
    parts = {part: s for part, s in own.sums(part_of).items() if part.kind not in ("idle", "child")}
    if not parts:
        return None
    return _marked(own, _in_detail(own, Usual([]), max(parts, key=parts.__getitem__), 1.0))


def _holder_of_gap(
    own: Mapping[Part, float], usual: Mapping[Part, float], longer: float, lost: float
) -> Part | None:
    def beyond(factor: float) -> dict[Part, float]:
        more = {p: own.get(p, 0.0) - factor * usual.get(p, 0.0) for p in {*own, *usual}}
        # The same waits may pass for a background thread's on one side only.
        twins = {p: p._replace(kind=_TWINS[p.kind]) for p in own if p.kind in _TWINS}
        return {p: more[p] + min(0.0, more.get(twins[p], 0.0) if p in twins else 0.0) for p in own}

    extra, grown = beyond(1.0), beyond(longer)
    # More work brings more queueing with it, on a host that is no busier than the others.
    if usual.get(_RUNS) and (more := own.get(_RUNS, 0.0) / usual[_RUNS] - 1) > 0:
        for part in (part for part in own if part.kind == "queued"):
            brought = min(max(extra[part], 0.0), more * usual.get(part, 0.0))
            extra[part] -= brought
            extra[_RUNS] += brought

    def of_kinds(seconds: Mapping[Part, float], *kinds: str) -> dict[Part, float]:
        return {part: spent for part, spent in seconds.items() if part.kind in kinds}

    resources = of_kinds(extra, "running", "queued", "blocked")
    idle = of_kinds(grown, "idle")
    for suspects, share in (
        (resources, limits.MOST_OF_A_GAP),
        (resources | of_kinds(grown, "vague"), limits.FAIR_PART),
        (of_kinds(extra, "vague"), limits.FAIR_PART),
        # A pool's threads wait for work whatever holds up the one that hands it out.
        ({part: s for part, s in idle.items() if part.cause == "sleep"}, limits.FAIR_PART),
        (idle, limits.FAIR_PART),
    ):
        if suspects and max(suspects.values()) >= share * lost:
            part = max(suspects, key=suspects.__getitem__)
            # Whoever holds a lock may well be asleep.
            is_behind_it = part == _SLEEPS and suspects.get(_LOCKED, 0.0) >= share * lost
            return _LOCKED if is_behind_it else part
    # Children that were too brief to be recorded show only in their parent's wait.
    recorded = sum(max(seconds, 0.0) for part, seconds in extra.items() if part != _CHILD)
    is_unrecorded = extra.get(_CHILD, 0.0) - recorded >= limits.MOST_OF_A_GAP * lost
    return _CHILD if is_unrecorded and _CHILD in extra else None


def _unexplained(own: Account, usual: Usual) -> Explanation:
    by_cause = own.sums(lambda entry: entry.activity.cause if entry.is_active else None)
    ruled_out = tuple(
        (cause, seconds, _of_cause(usual.parts, cause))
        for cause, seconds in sorted(by_cause.items(), key=lambda pair: -pair[1])
    )
    return Explanation("unknown", 0.0, None, 0.0, ruled_out=ruled_out)


def _of_cause(parts: Mapping[Part, float], cause: TimeCause) -> float:
    return sum(s for part, s in parts.items() if part.cause == cause and part.kind != "idle")


def _in_detail(own: Account, usual: Usual, part: Part, work: float) -> Explanation:
    entries = {entry: s for entry, s in own.seconds.items() if part_of(entry) == part}
    in_all, typical = sum(entries.values()), usual.parts.get(part, 0.0) if usual.accounts else None
    if part == _RUNS:
        return on_cpu(own, usual, in_all - work * (typical or 0.0), work)
    # An idle thread's wait grows with the run's length, and that part of it says nothing.
    expected = own.length / usual.length if part.kind == "idle" else work
    details = own.sums(lambda entry: detail_of(entry) if entry in entries else None)
    extra = {key: s - expected * usual.details.get(key, 0.0) for key, s in details.items()}
    places: dict[tuple[object, ...], float] = {}
    for key, seconds in extra.items():
        places[key[:3]] = places.get(key[:3], 0.0) + seconds
    place = max(places, key=places.__getitem__)
    detail = max((key for key in extra if key[:3] == place), key=extra.__getitem__)
    is_named = detail[3] is not None and extra[detail] >= limits.NAMED_PART * places[place]
    taken = {
        entry: seconds
        for entry, seconds in entries.items()
        if (its := detail_of(entry)) and (its == detail if is_named else its[:3] == place)
    }
    first = max(taken, key=lambda entry: (entry.activity.holder is not None, taken[entry]))
    context = context_of(own.executions[0]) if own.executions else None
    return Explanation(
        part.cause,
        sum(taken.values()),
        typical,
        in_all,
        first.activity,
        first.process,
        first.function if is_named else None,
        _collector_setting(own, usual)
        if part.cause == "gc"
        else culprit_of(first.activity, context),
        _unexplained(own, usual).ruled_out if part.cause == "unknown" else (),
    )


def culprit_of(activity: Activity, context: Context | None) -> str | None:
    if activity.holder:
        return str(activity.holder)
    if activity.cause == "memory" and (setting := _memory_limit(context)):
        return setting
    return None if activity.target in _KINDS_OF_TARGET else short_target(activity)


def _memory_limit(context: Context | None) -> str | None:
    return context.cgroup.memory_setting if context and context.cgroup.memory_hits else None


def _collector_setting(own: Account, usual: Usual) -> str | None:
    """The one variable that tunes a garbage collector. Among peers, it is the one that differs."""
    context = context_of(own.executions[0]) if own.executions and not usual.accounts else None
    tuning = context.tuning if context else {}
    names = [name for name, value in tuning.items() if _TUNES_GC.search(f"{name}={value}")]
    return names[0] if len(names) == 1 else None


def on_cpu(own: Account, usual: Usual, extra: float, work: float = 1.0) -> Explanation:
    """What `extra` seconds of running went to."""
    processes = own.sums(running_process)
    more = {name: s - work * usual.processes.get(name, 0.0) for name, s in processes.items()}
    process, in_all = max(more, key=more.__getitem__, default=None), sum(processes.values())
    runs = usual.parts.get(_RUNS, 0.0) if usual.accounts else None
    whole = Explanation("cpu", processes.get(process or "", 0.0), runs, in_all, RUNNING, process)
    runtimes: tuple[tuple[TimeCause, Callable[[Account], float]], ...] = (
        ("gc", running.collecting_garbage),
        ("memory", running.reclaiming),
    )
    for cause, measure in runtimes:
        seconds = measure(own)
        typical = usual.of(measure) if seconds else 0.0
        if seconds and seconds - work * typical >= limits.RUNTIME_PART * extra:
            context = context_of(own.executions[0])
            setting = _collector_setting(own, usual) if cause == "gc" else _memory_limit(context)
            found = whole._replace(cause=cause, seconds=seconds, in_all=seconds, culprit=setting)
            return found._replace(usual=typical if usual.accounts else None)
    if child := _extra_child(own, usual, process, work):
        return child
    functions = running.by_function(own)
    grown = {name: s - work * usual.functions.get(name, 0.0) for name, s in functions.items()}
    function = max(grown, key=grown.__getitem__, default=None)
    if function and grown[function] >= limits.NAMED_PART * extra:
        return whole._replace(function=function, seconds=functions[function])
    return whole


def _extra_child(
    own: Account, usual: Usual, process: str | None, work: float
) -> Explanation | None:
    """The wait for a program that the usual account lacks, run on top of the usual work."""
    besides = own.total(lambda entry: running_process(entry) not in (None, process))
    least = limits.SAME_WORK_BESIDES * work * usual.parts.get(_RUNS, 0.0)
    if not usual.accounts or process in usual.processes or besides < least:
        return None
    waits = own.sums(lambda entry: entry.activity if _awaits(entry, process) else None)
    if not waits:
        return None
    activity, waited = max(waits, key=waits.__getitem__), sum(waits.values())
    return Explanation("child", waited, 0.0, waited, activity, culprit=str(activity.holder))


def _awaits(entry: Entry, process: str | None) -> bool:
    holder = entry.activity.holder
    return entry.activity.cause == "child" and holder is not None and holder.process == process


def _extra_parent(own: Account, usual: Usual, process: str | None) -> str | None:
    """The script that runs a program such as `sleep`, if the usual account lacks it too."""
    known = {entry.process for account in usual.accounts for entry in account.seconds}
    waits = own.sums(lambda e: e.process if _awaits(e, process) else None)
    return max(waits.keys() - known, key=waits.__getitem__, default=None)
