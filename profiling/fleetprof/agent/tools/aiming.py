"""Where to attach a tool that takes one process, and sees only the children that it has later."""

from fleetprof.agent.processes.procfs import Process

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_WORTH_A_NOTE = 0.05  # CPU seconds, and share of the app's


class Aim:
    """At the process that does the work, rather than the script or wrapper that waits for it."""

    def __init__(self, tree: list[Process], start_up: dict[int, float]) -> None:
        """`start_up` has the CPU time of each pid when measuring began."""
        self._before = {one.pid: one for one in tree}
        parents = [one.parent for one in tree]

        def claim(one: Process) -> tuple[float, bool, int]:
            # Reaped children count, so one that forks for each request wins over its workers.
            is_shell = one.name in _SHELLS
            cpu = one.cpu - (start_up.get(one.pid, 0) if is_shell else 0)
            return cpu, not is_shell and parents.count(one.pid) != 1, -one.start

        self.target = max(tree, key=claim)

    def missed(self, tree: list[Process]) -> list[str]:
        """A note, if the rest of the app has done work since."""
        followed = {self.target.pid}
        for one in sorted(tree, key=lambda one: (one.start, one.pid)):
            if one.parent in followed and one.pid not in self._before:
                followed.add(one.pid)
        # Once the target is gone, its time shows among its parent's children's.
        is_there, seen, missed = self.target.is_alive(), 0.0, 0.0
        for one in tree:
            was = self._before.get(one.pid, one)
            used = one.cpu - was.cpu if is_there else one.own_cpu - was.own_cpu
            used = used if one.pid in self._before else one.cpu
            if one.pid in followed:
                seen += used
            else:
                missed += used
        only = f"it could attach only to {self.target.name} (pid {self.target.pid})"
        if missed > _WORTH_A_NOTE * max(1, seen + missed):
            return [f"{only}, so the profile lacks {missed:.2f} s of the app's other CPU time."]
        if not is_there and not all(one.zombie for one in tree):
            return [f"{only}, which ended before the app did."]
        return []


def missed_newcomers(joined: dict[int, float], before: set[int]) -> float | None:
    """CPU seconds that a tool lacks as it follows only forks. `joined` has those of each pid."""
    missed = sum(cpu for pid, cpu in joined.items() if pid not in before)
    return missed if missed > _WORTH_A_NOTE else None
