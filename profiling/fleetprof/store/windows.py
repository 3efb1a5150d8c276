"""The windows that a harness opened, from the controller's log and the hosts' stamps."""

from itertools import zip_longest

from fleetprof.model.run import Recorded, StoredRun, Window
from fleetprof.store import entries
from fleetprof.store.journals import HostJournal
from fleetprof.store.log import Log

# A stamp this long after a window was closed is of a message that was held up, and not of the edge.
_LATE_SECONDS = 2.0


def opened_windows(run: StoredRun, log: Log, journals: dict[str, HostJournal]) -> list[Window]:
    windows = []
    last = max((unit.end for unit in run.executions if unit.end is not None), default=0.0)
    ends = {entry["id"]: entry for entry in log.all(entries.WindowEnded)}
    closed = {id: entry["t"] for id, entry in ends.items()}
    begun = log.all(entries.WindowBegun)
    for journal in journals.values():
        for id, time in closed.items():
            for edge in ((id, True), (id, False)):
                if edge in journal.marks and journal.marks[edge]["at"] > time + _LATE_SECONDS:
                    del journal.marks[edge]
    measuring = [name for name, host in run.hosts.items() if host.complete]
    labels: dict[str | None, dict[str, str]] = {}
    for one in begun:
        windows.append(window := _window(one, closed.get(one["id"], last), journals))
        window.inherited = labels.get(window.parent, {})
        labels[window.id] = window.all_labels
        ended = ends.get(window.id)
        window.error = ended.get("error") if ended else None
        window.was_cut = ended.get("cut", False) if ended else True
        if ended:
            _add_block(window, ended)
        edges = (True, False) if window.id in closed else (True,)
        window.unseen_by = tuple(
            host
            for host in measuring
            if not all((window.id, begins) in journals[host].marks for begins in edges)
        )
    return windows


def _add_block(window: Window, ended: entries.WindowEnded) -> None:
    """A window whose block was not timed keeps the length that the hosts' stamps give it."""
    window.is_padded = not ended.get("block")
    if block := ended.get("block"):
        window.start, window.end, window.overhead = block["start"], block["end"], block["overhead"]
    window.recorded = {name: Recorded(**one) for name, one in ended.get("recorded", {}).items()}


def _window(entry: entries.WindowBegun, closed: float, journals: dict[str, HostJournal]) -> Window:
    """`closed` is its end on a host that did not stamp one."""
    id, end = entry["id"], max(entry["t"], closed)
    window = Window(id, entry["name"], entry["t"], end, entry["labels"], entry["parent"])
    for host, journal in journals.items():
        if begun := journal.marks.get((id, True)):
            ended = journal.marks.get((id, False))
            window.spans[host] = begun["at"], max(begun["at"], ended["at"] if ended else closed)
            for unit, sizes in begun["output"].items():
                later = ended["output"].get(unit, []) if ended else []
                window.output[host, unit] = list(zip_longest(sizes, later[: len(sizes)]))
    if window.spans:
        starts, ends = zip(*window.spans.values(), strict=True)
        window.start, window.end = min(starts), max(ends)
    return window
