"""The words that mark failed and partial data, the same in every section."""

from collections.abc import Iterable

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
    return " · ".join([round_name(window.id, window.variant), *filter(words.get, words)])


def round_name(id: str, variant: str | None) -> str:
    return id if not variant or variant in id else f"{id} · {variant}"


def has_failed(selection: Selection, window: Window) -> bool:
    return bool(window.error) or window.id in selection.spoiled


def unrecorded(captures: Iterable[Capture]) -> list[str]:
    """For collectors that recorded only a pool's first tasks."""
    counts = {one.collector: one.tasks for one in captures if one.tasks}
    if not counts:
        return []
    seen, ran = min(counts.values())
    how = f"for all, add `collect: [{', '.join(counts)}]` to the app"
    return [f"{seen:,} of {ran:,} tasks were profiled: {how}."]
