"""The windows that a harness has open, and the hosts that have yet to stamp their edges."""

from collections import Counter

from fleetprof import secrecy
from fleetprof.errors import UsageError
from fleetprof.plan.names import window_folder
from fleetprof.protocol.commands import WindowName
from fleetprof.run.schedule.context import RunContext
from fleetprof.store.entries import WindowEnded

_DEEPEST = 16


class Windows:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._open: list[WindowName] = []
        self._uses = Counter[str]()
        self._hosts = list(context.hosts)
        self._unanswered: set[str] | None = None
        self._unstamped: dict[tuple[str, bool], set[str]] = {}

    def has_heard_from_all(self) -> bool:
        """A roll call, before `begin`: the wait for a silent host must fall outside the window."""
        if self._unanswered is None:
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

    def begin(self, name: str, labels: dict[str, str]) -> str:
        self._unanswered = None
        if len(self._open) >= _DEEPEST:
            raise UsageError(f"windows nest at most {_DEEPEST} deep. End one first.")
        parent = self._open[-1]["id"] if self._open else None
        labels = {k: secrecy.MASK if secrecy.is_secret(k, v) else v for k, v in labels.items()}
        id = "/".join(filter(None, [parent, window_folder(name, labels)]))
        self._uses[key := id.lower()] += 1  # some file systems ignore case
        id += f"~{self._uses[key]}" if self._uses[key] > 1 else ""
        self._open.append({"id": id, "name": name})
        self._context.record(
            {"e": "begin", "id": id, "name": name, "labels": labels, "parent": parent}
        )
        return self._mark(self._open[-1], True)

    def end(self, id: str | None = None, error: str | None = None, cut: bool = False) -> str:
        window = next((one for one in reversed(self._open) if id in (None, one["id"])), None)
        if window is None:
            raise UsageError("no window is open. Open one with `begin`.")
        self._open.remove(window)
        entry: WindowEnded = {"e": "end", "id": window["id"]}
        if error or cut:
            entry["error"], entry["cut"] = error, cut
        self._context.record(entry)
        return self._mark(window, False)

    def end_all(self) -> None:
        while self._open:
            self.end(cut=True)

    def _mark(self, window: WindowName, begins: bool) -> str:
        self._unstamped[window["id"], begins] = set(self._context.hosts)
        for host in self._context.hosts:
            self._context.send(host, {"op": "mark", "window": window, "begins": begins})
        return window["id"]

    def on_stamped(self, host: str, id: str, begins: bool) -> None:
        self._unstamped.get((id, begins), set()).discard(host)

    def is_stamped(self, id: str, begins: bool) -> bool:
        return self._unstamped[id, begins].isdisjoint(self._context.hosts)
