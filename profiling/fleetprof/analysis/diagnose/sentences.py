"""An explanation in words. A sentence states only what was measured."""

from collections.abc import Iterator

from fleetprof.analysis.diagnose.explain import Explanation, culprit_of
from fleetprof.analysis.wording import listed, seconds
from fleetprof.model.wall_profiles import short_target
from fleetprof.model.wall_time import Activity, TimeCause

# As in "it spent 2 s ...".
DOINGS: dict[TimeCause, str] = {
    "cpu": "running",
    "gc": "collecting garbage",
    "quota": "held back by a CPU quota",
    "affinity": "queued on too few CPUs",
    "contention": "queued for a core",
    "memory": "paging",
    "disk": "waiting for a disk",
    "network": "waiting for the network",
    "peer": "waiting for a peer",
    "lock": "waiting for a lock",
    "pipe": "waiting on a pipe",
    "sleep": "asleep",
    "child": "waiting for a child",
    "stopped": "stopped",
    "unknown": "in waits of no known cause",
}
_STEPS: dict[TimeCause, str] = {
    "cpu": "Look at {function} in the flame graph of {host}.",
    "gc": "Give the heap on {host} more room, or allocate less.",
    "quota": "Raise the CPU quota on {host}, or run no more threads than it allows.",
    "affinity": "Let it use more CPUs on {host}: look at taskset, cpusets and cpus:.",
    "contention": "Stop what else runs on {host}, or keep the app apart from it with cpus:.",
    "memory": "Give it more memory on {host}, or shrink its working set.",
    "disk": "Look at that file's device on {host}, its I/O limits, and who else uses it.",
    "network": "Look at the link of {host} with `ss -ti`, `ip -s link` and `tc -s qdisc`.",
    "peer": "Profile what answers there, as an app with attach:.",
    "lock": "Look at who holds the lock on {host}, and for how long.",
    "pipe": "Look at the pipe's other end on {host}.",
    "sleep": "Look for a retry, a back-off or a rate limit on {host}.",
    "child": "Look at why that program is run on {host}.",
    "stopped": "Find what stops it on {host}: a signal, a debugger, or a paused container.",
    "unknown": "Look at the flame graph of wall time on {host}; strace: true shows its calls.",
}


def phrase(found: Explanation) -> str:
    """`append_row waits 2.6 s for the lock on /data/log, held by rsync (pid 4410)`."""
    who, long, activity = (
        found.function or found.process or "it",
        about(found.seconds),
        found.activity,
    )
    long += " over all its threads" * (found.is_summed and found.cause != "gc")
    if activity is None:
        return "nothing that was recorded explains it"
    if found.cause == "gc" and activity.state == "running":
        return f"{who} spends {long} of CPU time collecting garbage" + _if(
            ", as tuned by ", found.culprit
        )
    if activity.state == "running" and found.cause == "memory":
        return f"{who} spends {long} of CPU time on paging" + _if(", at ", found.culprit)
    if activity.state == "running":
        return f"{who} runs for {long}"
    if found.cause == "sleep":
        joint = ", in " if found.culprit == found.process else ", run by "
        return f"{who} sleeps {long}" + _if(joint, found.culprit != who and found.culprit)
    if found.cause == "stopped":
        return f"{who} is stopped for {long}" + _if(" by ", activity.holder or activity.target)
    return f"{who} waits {long} {_awaited(found, activity)}"


def about(sampled: float) -> str:
    """Waits are sampled, so a third figure would be noise."""
    return f"{sampled:.1f} s" if 1 <= sampled < 10 else seconds(sampled)


def awaited(activity: Activity) -> str:
    """What follows "it waits 2 s"."""
    if activity.cause == "sleep":
        return "for a timer"
    return _awaited(
        Explanation(activity.cause, 0.0, None, 0.0, culprit=culprit_of(activity, None)), activity
    )


def _awaited(found: Explanation, activity: Activity) -> str:
    cause, target, holder = found.cause, short_target(activity), activity.holder
    if activity.state == "queued":
        where = {"quota": ", throttled by ", "affinity": ", confined to "}.get(cause, ": ")
        return "for a core" + (f", beside {holder}" if holder else _if(where, target))
    if cause == "lock" and (holder or (target or "").startswith("/")):
        return "for the lock" + _if(" on ", target) + _if(", held by ", holder)
    if cause == "lock":
        return "on a condition variable or semaphore" if activity.is_idle else _lock(found.culprit)
    if cause == "gc":
        return "for the garbage collector" + _if(", as tuned by ", found.culprit)
    if cause == "disk":
        return "for " + (target or "a disk") + _if(", in ", activity.call)
    if cause == "memory":
        setting = found.culprit if found.culprit != target else None
        return "for pages" + _if(" of ", target) + _if(", at ", setting)
    if cause == "network":
        return "for the network" + _if(" to ", target)
    if cause == "peer":
        return f"for {holder or target or 'a peer'}"
    if cause == "pipe":
        named = target if (target or "").startswith("/") else None
        return (f"on the pipe {named}" if named else "on a pipe") + _if(" for ", holder)
    if cause == "child":
        return "for its child" + _if(" ", holder or target)
    return (f"in {activity.call}" if activity.call else "off the CPU") + ", for no known cause"


def _lock(name: str | None) -> str:
    """Within a process: `mutex at app+0x4080`, `the GIL`, `a table or row`."""
    if name and name.startswith("a table"):
        return f"for the lock on {name}"
    return (
        f"for {'' if name.startswith(('a ', 'the ')) else 'the '}{name}" if name else "for a lock"
    )


def _if(words: str, thing: object) -> str:
    return f"{words}{thing}" if thing else ""


def evidence(found: Explanation, usual: str = "the others") -> Iterator[str]:
    """`usual` says whose the usual account is."""
    if found.activity and found.usual is not None:
        yield (
            f"Its threads spent {seconds(found.in_all)} {DOINGS[found.cause]}, "
            f"against {seconds(found.usual)} for {usual}."
        )
    others = [
        f"{DOINGS[cause]} ({seconds(own)} against {seconds(theirs)})"
        for cause, own, theirs in found.ruled_out
        if not (found.activity and cause == found.cause)
    ]
    if others:
        yield f"Ruled out: time {listed(others, 5)}."


def next_step(found: Explanation, host: str) -> str:
    return _STEPS[found.cause].format(host=host, function=found.function or "the widest frames")
