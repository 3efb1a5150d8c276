"""Finding the process that `attach` names."""

import os

from fleetprof.agent import files
from fleetprof.agent.errors import Refusal
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.procfs import Process
from fleetprof.protocol.workloads import Target


def find(wanted: Target) -> Process:
    text = wanted["text"]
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
    if process is None or process.zombie:
        raise Refusal(f"no process has the pid {pid}{source}. Is the daemon running?")
    return process


def _by_name(name: str) -> Process:
    others = [
        process
        for process in procfs.look_up_all(procfs.all_pids())
        if not process.zombie and procfs.AGENT_NAME not in process.name
    ]
    named = {process.pid: process for process in others if _is_called(process, name)}
    # A server's workers share its name, and are measured as part of its tree.
    roots = [process for process in named.values() if process.parent not in named]
    if len(roots) == 1:
        return roots[0]
    if roots:
        raise Refusal(
            f"{len(roots)} processes are named {name}: {_list(roots)}. Use pid or pidfile."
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
