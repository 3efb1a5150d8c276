"""The windows that a harness has open, and the hosts that have yet to stamp their edges."""

from collections import Counter

from fleetprof import secrecy
from fleetprof.errors import UsageError
from fleetprof.plan.names import window_folder
from fleetprof.protocol.commands import WindowName
from fleetprof.run.schedule.blocks import Block
from fleetprof.run.schedule.context import RunContext

_DEEPEST = 16
_FRESH_SECONDS = 1.0  # for which an edge that all hosts stamped stands for a roll call
_PROMPT_SECONDS = 0.5  # an opening that takes longer is stamped again


class Windows:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._open: dict[str, tuple[WindowName, Block]] = {}
        self._uses = Counter[str]()
        self._hosts = list(context.hosts)
        self._unanswered: set[str] | None = None
        self._unstamped: dict[tuple[str, bool], set[str]] = {}
        self._opening: dict[str, float] = {}  # since when, until the hosts have stamped it once
        self._heard = float("-inf")

    def has_heard_from_all(self) -> bool:
        """A roll call, before `begin`: the wait for a silent host must fall outside the window."""
        if self._unanswered is None:
            if self._context.now() - self._heard < _FRESH_SECONDS:
                return True
            self._unanswered = set(self._context.hosts)
            for host in self._context.hosts:
                self._context.send(host, {"op": "roles"})
        return self._unanswered.isdisjoint(self._context.hosts)

    def on_answer(self, host: str) -> None:
        if self._unanswered:
            self._unanswered.discard(host)

    @property
    def absent(self) -> list[str]:
        """The hosts that see no more windows."""
        return [host for host in self._hosts if host not in self._context.hosts]

    def begin(self, name: str, labels: dict[str, str], block: Block | None = None) -> str:
        self._unanswered = None
        if self._context.planner.request.rounds[0].id:
            raise UsageError(
                f'window "{name}": a run with a sweep, repeats or warm-ups takes no windows. '
                "Leave those out, and repeat the window in a loop, with labels."
            )
        if len(self._open) >= _DEEPEST:
            raise UsageError(f"windows nest at most {_DEEPEST} deep. End one first.")
        parent = next(reversed(self._open), None)
        labels = {k: secrecy.MASK if secrecy.is_secret(k, v) else v for k, v in labels.items()}
        id = "/".join(filter(None, [parent, window_folder(name, labels)]))
        self._uses[key := id.lower()] += 1  # some file systems ignore case
        id += f"~{self._uses[key]}" if self._uses[key] > 1 else ""
        self._open[id] = {"id": id, "name": name}, block or Block()
        self._opening[id] = self._context.now()
        self._context.record(
            {"e": "begin", "id": id, "name": name, "labels": labels, "parent": parent}
        )
        return self._mark(self._open[id][0], True)

    def end(self, id: str | None = None, left: float | None = None) -> str:
        """By default the one opened last. `left` is when its block ended."""
        if (id := id or next(reversed(self._open), "")) not in self._open:
            raise UsageError("no window is open. Open one with `begin`.")
        window, block = self._open.pop(id)
        if left is not None:
            block.stop(left)
        self._context.record(block.entry(id))
        return self._mark(window, False)

    def end_all(self) -> None:
        for id, (_, block) in reversed([*self._open.items()]):
            block.is_cut |= block.time is None
            self.end(id)

    def _mark(self, window: WindowName, begins: bool) -> str:
        self._unstamped[window["id"], begins] = set(self._context.hosts)
        for host in self._context.hosts:
            self._context.send(host, {"op": "mark", "window": window, "begins": begins})
        return window["id"]

    def on_stamped(self, host: str, id: str, begins: bool) -> None:
        self._unstamped.get((id, begins), set()).discard(host)

    def is_stamped(self, id: str, begins: bool) -> bool:
        if not self._unstamped[id, begins].isdisjoint(self._context.hosts):
            return False
        self._heard = self._context.now()
        if self._heard - self._opening.pop(id, self._heard) > _PROMPT_SECONDS and id in self._open:
            # Or the wait for a slow host would be part of every other host's share.
            self._mark(self._open[id][0], True)
            return not self._context.hosts
        return True
