"""The windows that a harness has open, and the hosts that have yet to stamp their edges."""

from fleetprof.errors import UsageError
from fleetprof.plan.names import window_folder
from fleetprof.protocol.commands import WindowName
from fleetprof.run.schedule.context import RunContext

_DEEPEST = 16


class Windows:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._open: list[WindowName] = []
        self._used: set[str] = set()
        self._unstamped: dict[tuple[str, bool], set[str]] = {}

    def begin(self, name: str, labels: dict[str, str]) -> str:
        if len(self._open) >= _DEEPEST:
            raise UsageError(f"windows nest at most {_DEEPEST} deep. End one first.")
        parent = self._open[-1]["id"] if self._open else None
        id = first = "/".join(filter(None, [parent, window_folder(name, labels)]))
        count = 1
        while id.lower() in self._used:  # some file systems ignore case
            count += 1
            id = f"{first}~{count}"
        self._used.add(id.lower())
        self._open.append({"id": id, "name": name})
        self._context.record(
            {"e": "begin", "id": id, "name": name, "labels": labels, "parent": parent}
        )
        return self._mark(self._open[-1], True)

    def end(self, id: str | None = None) -> str:
        window = next((one for one in reversed(self._open) if id in (None, one["id"])), None)
        if window is None:
            raise UsageError("no window is open. Open one with `begin`.")
        self._open.remove(window)
        self._context.record({"e": "end", "id": window["id"]})
        return self._mark(window, False)

    def end_all(self) -> None:
        while self._open:
            self.end()

    def _mark(self, window: WindowName, begins: bool) -> str:
        self._unstamped[window["id"], begins] = set(self._context.hosts)
        for host in self._context.hosts:
            self._context.send(host, {"op": "mark", "window": window, "begins": begins})
        return window["id"]

    def on_stamped(self, host: str, id: str, begins: bool) -> None:
        self._unstamped.get((id, begins), set()).discard(host)

    def is_stamped(self, id: str, begins: bool) -> bool:
        return self._unstamped[id, begins].isdisjoint(self._context.hosts)
