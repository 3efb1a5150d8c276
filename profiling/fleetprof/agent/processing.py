"""Turning raw recordings into files that can be read anywhere. It waits until all is measured."""

from __future__ import annotations

import os
import time

from . import files, loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol.events import Event, Processed, Recorded, Recording, ToolStarted
    from .loop import Steps
    from .site import Site

_CLOCK_BOOTTIME = 7
_FOLD_SECONDS = 3600
_FOLDED_BYTES = 250 << 20


def key(event: ToolStarted | Recording | Recorded | Processed) -> tuple[str, str, str]:
    return event["unit"], event["collector"], event["window"] or ""


def pending(events: list[Event]) -> list[ToolStarted]:
    """The `collector` events of recordings that still have work to be done."""
    found = {}
    for event in events:
        if event["e"] == "collector" and {"fold", "report"} & set(event["spec"]["steps"] or ()):
            found[key(event)] = event
        elif event["e"] == "processed" or (
            event["e"] == "recorded" and event["status"] in ("unarmed", "unused", "hung")
        ):
            found.pop(key(event), None)
    return list(found.values())


def clock_lead() -> float:
    """How far our monotonic clock is ahead of the kernel's, by which perf stamps its samples."""
    offsets = files.read("/proc/self/timens_offsets").split()  # of a time namespace
    lead = int(offsets[1]) + int(offsets[2]) / 1e9 if offsets else 0.0

    def ahead_of_uptime() -> float:
        uptime = files.read("/proc/uptime").partition(" ")[0]
        return time.clock_gettime(_CLOCK_BOOTTIME) - float(uptime) if uptime else 0.0

    # libfaketime moves both clocks. A container's own /proc/uptime says nothing of that.
    if b"faketime" in files.read_bytes("/proc/self/maps"):
        until = loop.now() + 0.011  # uptime moves in steps of 10 ms
        least = ahead_of_uptime()
        for _ in range(5000):
            least = min(least, ahead_of_uptime())
            if loop.now() > until:
                break
        lead += least
    return lead


def process_all(site: Site, events: list[Event]) -> Steps[int]:
    """Returns how many recordings were left for later."""
    queue = pending(events)
    lead = clock_lead() if queue else 0.0
    edges = [event["at"] - lead for event in events if event["e"] == "mark"]
    done: list[ToolStarted] = []

    def work() -> Steps[None]:
        while queue and not site.hurry:
            event = queue.pop(0)
            if (yield from _process(site, event, edges, lead)):
                done.append(event)

    total = len(queue)
    workers = min(total, len(os.sched_getaffinity(0)), 8)
    yield from loop.together([site.loop.start(work()) for _ in range(workers)])
    return total - len(done)


def _process(site: Site, event: ToolStarted, edges: list[float], lead: float) -> Steps[bool]:
    name, steps = event["collector"], event["spec"]["steps"]
    scripts = f"{site.scratch.data}/{event['unit']}"
    folder = scripts + ("/" + event["window"] if event["window"] else "")
    log, failure = f"{folder}/{name}.log", None
    try:
        if "fold" in steps:
            failure = yield from _fold(site, f"{scripts}/{name}.fold.sh", folder, name, edges)
        if "report" in steps and not site.hurry:
            code = yield from site.run_tool(
                f"{scripts}/{name}.report.sh", event["env"], folder, log
            )
            if code != 0:
                failure = failure or "its reports " + (
                    "took too long" if code is None else "failed"
                )
        if site.hurry:
            return False
        # After a failure the raw file goes home, so that nothing is lost.
        for raw in () if failure else event["spec"]["discard"] or ():
            files.remove(f"{folder}/{raw}")
    except OSError as error:
        failure = files.explain(error)
    site.journal.add(
        {
            "e": "processed",
            "unit": event["unit"],
            "collector": name,
            "window": event["window"],
            "lead": lead if "fold" in steps else None,
            "failure": failure,
            "words": files.tail(log, 300) if failure else None,
        }
    )
    return True


def _fold(site: Site, script: str, folder: str, name: str, edges: list[float]) -> Steps[str | None]:
    from .stacks.fold import fold_to_files

    def fold() -> None:
        with open(0, "rb") as text:
            fold_to_files(text, f"{folder}/{name}", edges, _FOLDED_BYTES)

    log = f"{folder}/{name}.log"
    errors = files.appender(log)
    source, sink = os.pipe()
    reader = site.start_tool(script, {}, {1: sink, 2: errors}, folder)
    folder_child = site.children.fork(fold, source, log)
    yield from loop.until(
        lambda: site.hurry or (reader.has_ended() and folder_child.has_ended()), _FOLD_SECONDS
    )
    if reader.code is None or folder_child.code is None:
        yield from site.children.end({reader.family, folder_child.family})
        return "folding its stacks took too long"
    return "its stacks could not be folded" if reader.code or folder_child.code else None
