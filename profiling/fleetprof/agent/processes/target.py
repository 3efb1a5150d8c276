"""Finding the process that `attach` names."""

import os

from fleetprof.agent import files
from fleetprof.agent.errors import Refusal
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.procfs import Process
from fleetprof.protocol.workloads import Target


def is_group(wanted: Target) -> bool:
    return wanted["by"] in ("program", "container")


def find(wanted: Target) -> Process:
    """Of a group, the oldest."""
    text = wanted["text"]
    if is_group(wanted):
        from fleetprof.agent.processes.groups import Group

        return Group(wanted).find()[0]
    if wanted["by"] == "name":
        return _by_name(text)
    if wanted["by"] == "pidfile":
        path = os.path.expanduser(text)
        words = files.read_bytes(path).split() if os.path.exists(path) else []
        if not words or not words[0].isdigit():
            raise Refusal(f"{text} is missing or holds no pid. Is the daemon running?")
        pid, source = int(words[0]), f" (from {text})"
    else:
        pid, source = int(text), ""
    process = procfs.look_up(pid)
    if process is None or process.zombie or procfs.is_agent(process.name):
        raise Refusal(f"no process has the pid {pid}{source}. Is the daemon running?")
    return process


def successor(wanted: Target, ended: Process, seconds: float) -> Process | None:
    """The daemon that has taken the place of one which was there `seconds` ago."""
    if wanted["by"] == "name":
        # An older namesake is another server, or a worker that the last one left behind.
        earliest = procfs.ticks_ago(seconds)
        young = [one for one in _others() if one.start >= earliest]
        roots = _roots(young, wanted["text"])
        parent = procfs.look_up(roots[0].parent) if len(roots) == 1 else None
        is_a_worker = parent and _is_called(parent, wanted["text"]) and not parent.zombie
        return roots[0] if len(roots) == 1 and not is_a_worker else None
    try:
        found = find(wanted)
    except (OSError, Refusal):
        return None
    is_stale = found.pid == ended.pid and found.name != ended.name  # its pid has passed to another
    return None if is_stale else found


def _others() -> list[Process]:
    return [
        process
        for process in procfs.look_up_all(procfs.all_pids())
        if not process.zombie and not procfs.is_agent(process.name)
    ]


def _roots(processes: list[Process], name: str) -> list[Process]:
    """A server's workers share its name, and are measured as part of its tree."""
    named = {process.pid: process for process in processes if _is_called(process, name)}
    return [process for process in named.values() if process.parent not in named]


def _by_name(name: str) -> Process:
    others = _others()
    roots = _roots(others, name)
    if len(roots) == 1:
        return roots[0]
    if roots:
        raise Refusal(
            f"{len(roots)} processes are named {name}: {_list(roots)}. "
            "Use pid or pidfile for one of them, or program for all."
        )
    import difflib

    close = difflib.get_close_matches(name, {process.name for process in others}, 5)
    near = [p for p in others if p.name in close or name.lower() in p.command().lower()]
    hint = f"Candidates: {_list(near)}." if near else "Is the daemon running?"
    raise Refusal(f"no process is named {name}. {hint}")


def _is_called(process: Process, name: str) -> bool:
    # The kernel keeps only 15 bytes of a name.
    return name in (process.name, os.path.basename(procfs.arguments(process.pid)[0]))


def _list(found: list[Process]) -> str:
    """Without their arguments, which may hold passwords."""
    return ", ".join(f"{process.pid} ({process.name})" for process in found[:10])
