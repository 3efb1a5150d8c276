"""Where a process's cgroups are, in version 1 or 2."""

import os
from collections import namedtuple

from fleetprof.agent import files
from fleetprof.agent.context.mounts import unescaped
from fleetprof.agent.context.pacing import Cache

# `name` is as /proc/PID/cgroup has it.
Group = namedtuple("Group", "name folder is_v2")


class Cgroups:
    def __init__(self, proc: str = "/proc") -> None:
        self._proc = proc
        self._mounts, self._chains, self._members = Cache(60.0), Cache(60.0), Cache(0.2)
        self._frozen = Cache(0.05)

    def chain(self, pid: int, controller: str) -> list[Group]:
        """Its own and then those above it, as far as they are mounted. "" asks for version 2."""
        text = self._members.get(pid, files.peek_text, f"{self._proc}/{pid}/cgroup")
        chain: list[Group] = self._chains.get((text, controller), self._chain, text, controller)
        return chain

    def _chain(self, text: str, controller: str) -> list[Group]:
        rows = (line.split(":", 2) for line in text.split("\n") if line.count(":") >= 2)
        names = {one: name for _, controllers, name in rows for one in controllers.split(",")}
        controller = controller if controller in names else ""
        name = names.get(controller, "")
        if not name or ".." in name.split("/"):  # it is outside our cgroup namespace
            return []
        # Of mounts on one place, the last hides the others.
        for root, place in reversed(self._mounts.get(None, self._read_mounts).get(controller, [])):
            top = root.rstrip("/")
            if (name + "/").startswith(top + "/"):
                steps = [step for step in name[len(top) :].split("/") if step]
                below = ("/".join(["", *steps[:depth]]) for depth in range(len(steps), -1, -1))
                return [Group(top + one or "/", place + one, not controller) for one in below]
        return []

    def _read_mounts(self) -> dict[str, list[tuple[str, str]]]:
        """By controller: the cgroup at the top of each mount, and where that is."""
        mounts: dict[str, list[tuple[str, str]]] = {}
        for line in files.peek_text(f"{self._proc}/self/mountinfo").split("\n"):
            head, _, tail = line.partition(" - ")
            if tail.startswith(("cgroup ", "cgroup2 ")):
                root, place = (unescaped(one) for one in head.split(" ")[3:5])
                options = [""] if tail.startswith("cgroup2") else tail.split(" ")[-1].split(",")
                for option in options if os.path.isdir(place) else ():
                    mounts.setdefault(option, []).append((root, place))
        return mounts

    def frozen(self, pid: int, is_v2: bool = False) -> str | None:
        """The topmost of its cgroups that is frozen, which is where that was asked for."""
        chain = self.chain(pid, "" if is_v2 else "freezer")
        name: str | None = self._frozen.get(chain[0], _frozen, chain) if chain else None
        return name


def _frozen(chain: list[Group]) -> str | None:
    for group in reversed(chain):
        file = "/cgroup.freeze" if group.is_v2 else "/freezer.state"
        if files.peek(group.folder + file).strip() in (b"1", b"FROZEN", b"FREEZING"):
            return str(group.name)
    return None
