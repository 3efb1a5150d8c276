"""A look at whole hosts in `summary.json`: each one's processes, and their pictures in words."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.entries import thread_group
from fleetprof.analysis.account.frames import is_nameless, is_stripped
from fleetprof.analysis.diagnose.sentences import about, awaited
from fleetprof.analysis.findings import rounded
from fleetprof.analysis.pictures import Loss, Picture, Program, pictures_of
from fleetprof.analysis.processes import HostProcesses, Process, Wait
from fleetprof.analysis.rules.resources import shortages
from fleetprof.analysis.sums import Sums
from fleetprof.analysis.wording import amount, listed
from fleetprof.model.run import StoredRun
from fleetprof.model.selection import grouped
from fleetprof.model.wall_profiles import short_target
from fleetprof.model.wall_time import Party
from fleetprof.text import fold_hosts

Summary = dict[str, Any]
_MOST_PROCESSES, _MOST_WAITING, _MOST_PROGRAMS = 20, 10, 5
_MOST_KEPT, _MOST_TOLD = 5, 3  # of one's threads, functions and waits
_LEAST_SECONDS = 0.001
_UNTOLD = ("unknown", "stopped")  # among the waits
_LEAST_SHARE, _MOSTLY = 0.02, 0.5


def process_list(host: HostProcesses) -> list[Summary]:
    """The busiest, and then those that were held up the longest."""
    busy = [one for one in host.processes if one.cpu_seconds >= _LEAST_SECONDS][:_MOST_PROCESSES]
    others = [Program(host.host, host.seconds, [x]) for x in host.processes[len(busy) :] if x.waits]
    held = sorted((one for one in others if one.is_notable), key=lambda one: -one.load)
    return list(map(_process, [*busy, *(one.processes[0] for one in held[:_MOST_WAITING])]))


def _process(process: Process) -> Summary:
    def most(sums: Sums[str], key: str) -> list[Summary]:
        return [{key: name, "cpu_seconds": rounded(s)} for name, s in sums.largest(_MOST_KEPT)]

    return {
        "pid": process.pid,
        "process": process.name,
        "user": process.user,
        "container": process.container,
        "cpu_seconds": rounded(process.cpu_seconds),
        "function": _hottest(process.functions)[0],
        "threads": most(_by_pool(process.threads), "thread"),
        "functions": most(process.functions, "function"),
        "waits": [_wait(*pair) for pair in process.waits.largest(_MOST_KEPT)],
    }


def _wait(wait: Wait, seconds: float) -> Summary:
    activity = wait.activity
    return {
        "cause": activity.cause,
        "target": short_target(activity),
        "holder": activity.holder and str(activity.holder),
        "function": wait.function,
        "seconds": rounded(seconds),
    }


def _hottest(functions: Sums[str]) -> tuple[str | None, float]:
    function, seconds = next(iter(functions.largest(1)), ("", 0.0))
    return (function, seconds) if function and function != "[unknown]" else (None, 0.0)


def pictures(run: StoredRun, hosts: Sequence[HostProcesses]) -> list[Summary]:
    return list(map(_picture, pictures_of(hosts, shortages(run)))) if hosts else []


def _picture(picture: Picture) -> Summary:
    programs = [_program(some) for some in picture.programs[:_MOST_PROGRAMS]]
    troubles = [_loss(one, len(picture.hosts) > 1) for one in picture.losses[:_MOST_TOLD]]
    troubles += [f"short of {listed(list(picture.shortages))}"] if picture.shortages else []
    doing = programs[0]["text"] if programs else "no process is busy" if troubles else "idle"
    return {
        "hosts": list(picture.hosts),
        "text": f"{fold_hosts(picture.hosts)}: {'; '.join([doing, *troubles])}",
        "troubles": troubles,
        "shortages": list(picture.shortages),
        "programs": programs,
    }


def _loss(loss: Loss, is_folded: bool) -> str:
    who = _one_line(str(Party(loss.process.name, 0 if is_folded else loss.process.pid or 0)))
    if not loss.cgroup:
        return f"{who} has ended"
    killed = "processes" if is_folded else f"{loss.cgroup.oom_kills:,} of the processes"
    limit = loss.cgroup.memory_limit
    at = f", at {amount(limit, 'B')} ({loss.cgroup.memory_setting})" if limit else ""
    return _one_line(f"the OOM killer ended {killed} in the cgroup of {who}{at}")


def _one_line(text: str) -> str:
    """A name may hold anything. A container's id is cut as its runtime shows it."""
    return re.sub(r"\b([0-9a-f]{12})[0-9a-f]{52}\b", r"\1", text).replace("\n", "\\n")


def _program(some: list[Program]) -> Summary:
    """One program, on one host or on several."""
    processes = [process for one in some for process in one.processes]
    told = _longest_waits(some)
    functions = Sums.of(one.functions for one in some)
    cores = _span([one.cores for one in some], "{:.2f}")
    doing = f"uses {cores} cores{_hot_spot(processes, functions)}"
    is_held_up = bool(told) and some[0].cores < limits.NOTABLE_CORES
    if is_held_up:
        doing = f"waits {told.pop(0)}"
    if stop := _stop(some):
        is_held_up = some[0].cores < limits.NOTABLE_CORES
        doing = stop if is_held_up else f"{doing}, and at times {stop}"
    threads = _by_pool(Sums.of(one.threads for one in processes))
    is_one_thread = threads[some[0].name] >= (1 - _LEAST_SHARE) * threads.total()
    details = {
        "threads": "" if is_held_up or is_one_thread else _shares(threads),
        "functions": "" if is_held_up else _shares(functions),
        "waits": "; ".join(told),
    }
    return {
        "process": some[0].name,
        "app": processes[0].app,
        "text": _one_line(f"{_who(some)}{_whose(processes)} {doing}"),
        "is_held_up": is_held_up,
        "details": [_one_line(f"{name}: {text}") for name, text in details.items() if text],
    }


def _stop(some: list[Program]) -> str | None:
    """All of its threads are stopped at once, so their seconds do not add up."""
    waits = Sums.of(one.waits for one in some).largest()
    if not (stops := [wait.activity for wait, _ in waits if wait.activity.cause == "stopped"]):
        return None
    if sum(one.hindered["stopped"] for one in some) < limits.NOTABLE_THREADS * len(some):
        return None
    return "is stopped" + (f" by {by}" if (by := stops[0].holder or stops[0].target) else "")


def _longest_waits(some: list[Program]) -> list[str]:
    """A holder has its pid only where that is always the same."""
    waits, found = Sums.of(one.waits for one in some), Sums[str]()
    known = (x for x in waits if x.activity.state == "queued" or x.activity.cause not in _UNTOLD)
    for words, alike in grouped(known, lambda wait: _awaited(wait, False)).items():
        is_one = len(some) == 1 and len({wait.activity.holder for wait in alike}) == 1
        found[_awaited(alike[0], True) if is_one else words] = sum(
            map(waits.__getitem__, alike)
        ) / len(some)
    least = limits.NOTABLE_THREADS * some[0].seconds / 2
    most = limits.ONE_THREAD * some[0].seconds
    return [
        f"{about(s)}{' over all its threads' * (s > most)} {what}"
        for what, s in found.largest(_MOST_TOLD)
        if s >= least
    ]


def _awaited(wait: Wait, with_pid: bool) -> str:
    activity = wait.activity
    if activity.holder and not with_pid:
        activity = activity._replace(holder=activity.holder._replace(pid=0))
    if activity.cause in ("contention", "unknown") and activity.state == "queued":
        return "for a core"
    return awaited(activity) + (f", in {wait.function}" if wait.function else "")


def _span(values: list[float], form: str) -> str:
    return " to ".join(dict.fromkeys(form.format(value) for value in (min(values), max(values))))


def _who(some: list[Program]) -> str:
    name, counts = some[0].name, [sum(bool(x.pid) for x in one.processes) for one in some]
    pid = some[0].processes[0].pid
    if any(x.cpu_seconds and not x.pid for one in some for x in one.processes):
        return f"{name} (many processes)" if any(x.pid for x in some[0].processes) else name
    if max(counts) == 1:
        return f"{name} (pid {pid})" if len(some) == 1 else name
    how = "each" if len(some) > 1 else f"the busiest pid {pid}"
    return f"{name} ({_span([*counts], '{:,}')} processes{',' * (len(some) == 1)} {how})"


def _whose(processes: list[Process]) -> str:
    def part(words: str, found: Iterable[str | None]) -> str:
        names = list(filter(None, dict.fromkeys(found)))
        return f" {words}{'s' * (len(names) > 1)} {listed(names, _MOST_TOLD)}" if names else ""

    users, containers = zip(*((one.user, one.container) for one in processes), strict=True)
    return part("of user", users) + part("in container", containers)


def _by_pool(threads: Sums[str]) -> Sums[str]:
    """Threads whose names differ only in their numbers are one: `io_thd*`."""
    pools = grouped(threads, thread_group).items()
    return Sums(
        (f"{pool}*" if len(names) > 1 else names[0], sum(threads[name] for name in names))
        for pool, names in pools
    )


def _hot_spot(processes: list[Process], functions: Sums[str]) -> str:
    """A function may have most of the time only with the libraries that it calls."""
    callers = Sums.of(one.callers for one in processes)
    most = [
        (is_stripped(function) or is_nameless(function), f", mostly {word} {function}")
        for word, (function, seconds) in (("in", _hottest(functions)), ("under", _hottest(callers)))
        if function and seconds >= _MOSTLY * functions.total()
    ]
    return min(most, key=lambda pair: pair[0], default=(False, ""))[1]


def _shares(sums: Sums[str]) -> str:
    whole = sums.total()
    shares = [(name, seconds / whole) for name, seconds in sums.largest(_MOST_TOLD) if seconds]
    told = (pair for at, pair in enumerate(shares) if not at or pair[1] >= _LEAST_SHARE)
    return ", ".join(f"{name} {share:.0%}" for name, share in told)
