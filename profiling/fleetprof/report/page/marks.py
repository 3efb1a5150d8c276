"""The words that mark failed and partial data, the same in every section."""

from fleetprof.model.run import Capture, Execution, Window
from fleetprof.model.selection import Selection


def mark_of(selection: Selection, execution: Execution, round: Window | None = None) -> str | None:
    """Why it is left out of means. A whole host is judged for one `round`, or for the run."""
    run = selection.run
    if execution.app is not None:
        return selection.why_not(execution)
    if execution.status in ("lost", "running") or run.hosts[execution.host].is_lost:
        return "lost" if execution.status != "running" else "still running"
    if run.overran(execution):
        return "cut off"
    return "in a failed round" if round and round.id in selection.spoiled else None


def window_label(selection: Selection, window: Window) -> str:
    words = {
        "warm-up": window.warmup,
        "without collectors": not window.profiled,
        "failed": has_failed(selection, window),
    }
    return " · ".join(filter(None, [window.id, window.variant, *filter(words.get, words)]))


def has_failed(selection: Selection, window: Window) -> bool:
    return bool(window.error) or window.id in selection.spoiled


def unrecorded(capture: Capture) -> str | None:
    """For a collector that recorded only a pool's first tasks."""
    if not capture.tasks:
        return None
    (seen, ran), name = capture.tasks, capture.collector
    how = f"for all, add `collect: [{name}]` to the app"
    return f"{seen:,} of {ran:,} tasks were profiled by {name}: {how}."
