"""What keeps a whole host busy, or holds up its work, in a run that has no app."""

from collections.abc import Iterator
from dataclasses import replace

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.entries import Entry, account_of
from fleetprof.analysis.account.frames import is_nameless
from fleetprof.analysis.diagnose.explain import Explanation, limit_of
from fleetprof.analysis.diagnose.sentences import next_step, phrase
from fleetprof.analysis.findings import Finding, first_lines
from fleetprof.analysis.pictures import Program, programs_of
from fleetprof.analysis.processes import HostProcesses, narrowed, observed_hosts
from fleetprof.analysis.sums import Sums
from fleetprof.analysis.wording import seconds
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import Selection, grouped
from fleetprof.model.wall_time import RUNNING, Activity, Party
from fleetprof.text import fold_hosts

_MOST_FINDINGS = 3
_HOLDS = ("lock", "stopped", "network")
_WORK = ("cpu", "gc", "quota", "affinity", "disk", "memory", *_HOLDS)


def busy_hosts(run: StoredRun) -> Iterator[Finding]:
    """One finding for all hosts that one program keeps busy."""
    executions = {one.host: one for one in Selection(run, without=run.lost_hosts).whole_hosts}
    busiest = (_busiest(one) for one in observed_hosts(run) if one.host in executions)
    programs = grouped(filter(None, busiest), lambda one: one.name).values()
    for alike in sorted(programs, key=lambda own: -sum(map(_threads, own)))[:_MOST_FINDINGS]:
        worst, *others = sorted(alike, key=lambda one: -_threads(one))
        found, host = _explained(worst, executions[worst.host]), worst.host
        hosts = tuple(one.host for one in alike)
        who = f"are kept busy by {worst.name}" if others else f"is kept busy by {_who(worst)}"
        if found.cause in _HOLDS:
            who = f"have {worst.name} held up" if others else f"has {_who(worst)} held up"
        lines = [f"On {one.host} it is {_who(one)}." for one in (worst, *others)]
        where = f"on {host}, " if others else ""
        yield Finding(
            kind="bottleneck",
            severity="info",
            text=f"{fold_hosts(hosts)} {who}: {where}in {seconds(worst.seconds)}, {phrase(found)}",
            next_step=next_step(found, host),
            evidence=first_lines(lines) if others else (),
            hosts=hosts,
            process=worst.name,
            function=found.function,
            cause=found.cause,
            culprit=_leader(worst),
            weight=1 + _threads(worst),
        )


def _threads(program: Program) -> float:
    """Those that are at work at a time."""
    held = program.hindered
    return program.cores + sum(held[cause] for cause in (*_WORK, "contention"))


def _busiest(host: HostProcesses) -> Program | None:
    program = max(programs_of(host), key=_threads, default=None)
    is_busy = program and _threads(program) >= limits.BUSY_CORES and not is_nameless(program.name)
    return program if is_busy and host.seconds >= limits.LIMIT_SECONDS else None


def _leader(program: Program) -> str:
    return str(Party(program.name, program.processes[0].pid or 0))


def _who(program: Program) -> str:
    least = limits.USUAL_WAIT * program.processes[0].cpu_seconds
    count = sum(one.cpu_seconds >= least for one in program.processes)
    return f"{count:,} processes of {program.name}" if count > 1 else _leader(program)


def _is_work(activity: Activity) -> bool:
    """Those that keep a host busy queue for its cores, which says nothing about them."""
    return activity.cause in _WORK


def _explained(program: Program, execution: Execution) -> Explanation:
    if account := account_of([narrowed(execution, program.processes)]):
        # On a whole host, every wait for a mutex passes for idle.
        held = {wait.activity for wait in program.waits}
        entries = account.seconds.items()
        work = Sums[Entry]()
        for entry, spent in ((e, s) for e, s in entries if _is_work(e.activity)):
            work[entry._replace(is_idle=False) if entry.activity in held else entry] += spent
        if found := limit_of(replace(account, seconds=work)):
            return found
    used = program.cores * program.seconds
    found = Explanation("cpu", used, None, used, RUNNING, program.name)
    for function, spent in program.functions.largest(1):
        if spent >= limits.NAMED_PART * used and not is_nameless(function):
            return found._replace(function=function, seconds=spent)
    return found
