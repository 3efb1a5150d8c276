"""All the processes of a program, or of a container, which need have no ancestor in common."""

import os
import re
from collections.abc import Container, Iterable
from contextlib import suppress

from fleetprof.agent.errors import Refusal
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.census import tag_of
from fleetprof.agent.processes.containers import SHORT_ID, Containers
from fleetprof.agent.processes.ours import is_ours
from fleetprof.agent.processes.procfs import AGENT_NAME, Process, is_agent
from fleetprof.agent.processes.programs import LONGEST_COMM
from fleetprof.protocol.workloads import Target

_INTERPRETER = re.compile(r"(python|pypy|perl|ruby|node|nodejs|php|lua|java|(ba|da|z|k)?sh)[\d.]*$")
_INLINE_CODE = ("-c", "-e", "-ec", "-lc")
_MOST_TOLD = 10


class Group:
    def __init__(self, wanted: Target) -> None:
        self._text, self._is_program = wanted["text"], wanted["by"] == "program"
        self._containers = Containers()
        self._ids: set[str] | None = None  # of its containers; None if it goes by its name

    def find(self, ours: Container[int] = ()) -> list[Process]:
        """The oldest first. `ours` are the run's own. Raises Refusal if there is none."""
        everyone = sorted(procfs.look_up_all(procfs.all_pids()), key=lambda p: (p.start, p.pid))
        everyone = [one for one in everyone if not one.zombie]
        self._ids = None
        found = self.among(everyone, ours) if self._is_program else []
        if found:
            return found
        self._containers = Containers()  # a name may have passed to another
        ids = ((its, one.pid) for one in everyone for its in self._containers.ids(one.pid))
        names = {its: self._containers.name(its, pid) for its, pid in ids}
        self._ids = self._chosen(names)
        found = self.among(everyone, ours)
        if not found:
            raise Refusal(self._why_none(everyone, names))
        return found

    def among(self, processes: Iterable[Process], ours: Container[int] = ()) -> list[Process]:
        """Those that belong to what `find` has found."""
        matching = (one for one in processes if not one.zombie and self._has(one))
        return [one for one in matching if not (self._is_program and _is_left_out(one, ours))]

    def _has(self, process: Process) -> bool:
        if self._ids is None:
            return runs(process, self._text)
        is_inside = not self._ids.isdisjoint(self._containers.ids(process.pid))
        return is_inside and not is_agent(process.name)

    def _chosen(self, names: dict[str, str]) -> set[str]:
        """As for Docker, a name goes before the start of an id."""
        chosen = {its for its, name in names.items() if name == self._text}
        if not self._is_program or len(self._text) >= SHORT_ID:  # `db` is no id of a program
            chosen = chosen or {its for its in names if its.startswith(self._text)}
        if len(chosen) > 1 and not self._is_program:
            listed = ", ".join(
                f"{its[:SHORT_ID]} ({names[its]})" for its in sorted(chosen)[:_MOST_TOLD]
            )
            raise Refusal(f"{len(chosen)} containers match {self._text}: {listed}. Give one id.")
        return chosen

    def _why_none(self, everyone: list[Process], containers: dict[str, str]) -> str:
        """It gives only names: arguments may hold passwords."""
        text, names = self._text, sorted(set(containers.values()))
        needs_root = " Without sudo, some may be hidden." if os.geteuid() else ""
        if self._is_program:
            names += (one.name for one in everyone if not (one.is_kernel or _is_agent(one)))
            near = _near(os.path.basename(text) or text, names)
            hint = f"Did you mean {' or '.join(near)}?" if near else "Is it running?"
            return f"no process is named {text}. {hint}" + ("" if near else needs_root)
        listed = ", ".join(list(dict.fromkeys(_near(text, names) + names))[:_MOST_TOLD])
        hint = f"These are running: {listed}." if names else "None is running."
        return f"no container has the name or id {text}. {hint}{needs_root}"


def runs(process: Process, program: str) -> bool:
    """By its name, its title, its binary or its script. A path must be all of one of those."""
    if process.name == program:
        return True
    paths = _paths(process)
    if program.startswith("/"):
        return program in paths or os.path.realpath(program) in paths
    names = [os.path.basename(path) for path in paths]
    # The kernel keeps only the start of a name, and a title may have wiped out the rest.
    is_cut_short = os.fsencode(program)[:LONGEST_COMM] == os.fsencode(process.name)
    return program in names or (is_cut_short and not any(n.startswith(process.name) for n in names))


def _paths(process: Process) -> list[str]:
    words = procfs.arguments(process.pid)
    # A server may write a title over them: `postgres: walwriter`.
    paths = [words[0], words[0].partition(" ")[0].rstrip(":")]
    paths = paths[1:] if " " in words[0] and not words[0].startswith("/") else paths
    with suppress(OSError):
        paths.append(os.readlink(f"/proc/{process.pid}/exe").rsplit(" (deleted)", 1)[0])
    if _INTERPRETER.match(os.path.basename(words[0])):
        rest = words[words.index("-jar") :] if "-jar" in words else words[1:]
        script = next((word for word in rest if word in _INLINE_CODE or word[:1] != "-"), "-")
        paths += [script] if script[:1] != "-" else []
    return paths


def _is_agent(process: Process | None) -> bool:
    return bool(process and is_agent(process.name))


def _is_left_out(process: Process, ours: Container[int]) -> bool:
    """The agent, the controller, their helpers and the run's apps. Another run's apps are not."""
    if process.pid in ours or is_ours(process.pid, process.name) or runs(process, AGENT_NAME):
        return True
    return _is_agent(procfs.look_up(process.parent)) and tag_of(process.pid) is None


def _near(name: str, names: list[str]) -> list[str]:
    import difflib

    close = difflib.get_close_matches(name, sorted(set(names)), 5)
    holding = sorted(one for one in set(names) if name.lower() in one.lower())
    return list(dict.fromkeys(holding + close))[:5]
