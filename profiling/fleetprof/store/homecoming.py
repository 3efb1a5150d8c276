"""What became of a host's files: which stayed behind and why, and whether its folder is gone."""

from pathlib import Path
from typing import NamedTuple

from fleetprof.protocol import HOST_UNIT
from fleetprof.protocol.replies import Obstacle
from fleetprof.protocol.transfer import DEEPEST, LONGEST_NAME
from fleetprof.store.entries import Collected, HostChange, LeftBehind
from fleetprof.store.log import Log

LEFT_BEHIND = f"{HOST_UNIT}/left-behind.tsv"
_WHY: dict[Obstacle, str] = {
    "too-large": "over the limit",
    "unreadable": "the login may not read it",
    "deep": f"over {DEEPEST} folders deep, or a path of over {LONGEST_NAME:,} bytes",
    "overwritten": "a later round, task or app changed it, and there was no room for a copy",
    "hollow": f"empty folders, over {DEEPEST} deep",
    "outside": "a link that leaves the app's folder or leads in a circle",
    "special": "a pipe, socket or device",
}
# For what the host still has.
_REMEDIES: dict[Obstacle, str] = {
    "too-large": "`collect --max-bytes {limit}` fetches it",
    "unreadable": "Make it readable there, and `collect` fetches it",
    "deep": "Move it up there, and `collect` fetches it",
}


class Homecoming(NamedTuple):
    warnings: list[str]
    problems: list[str]  # what was asked for is lacking, or the host could not be cleaned
    is_clean: bool | None  # None: its folder stays, or nobody has seen it gone


def is_on_host(why: Obstacle) -> bool:
    return why in _REMEDIES


def holds_more(collected: Collected) -> bool:
    """Whether the host has data that did not come home."""
    return any(is_on_host(group["why"]) for group in collected.get("left", ()))


def last_removal(log: Log, host: str) -> HostChange | None:
    kinds = ("removing", "unremoved", "removed", "gone")
    return next((one for one in log.all(HostChange, host)[::-1] if one["e"] in kinds), None)


def homecoming(log: Log, host: str, folder: str) -> Homecoming:
    """`folder` is the run's, on the host."""
    warnings: list[str] = []
    problems: list[str] = []
    if not (all_collected := log.all(Collected, host)):
        return Homecoming(warnings, problems, True)
    collected, removal = all_collected[-1], last_removal(log, host)
    is_there = not removal or removal["e"] not in ("removed", "gone")
    for app, patterns in collected.get("unmatched", {}).items():
        warnings.append(f"{app}: fetch brought nothing for {', '.join(patterns)}")
    for group in collected.get("left", ()):
        is_data = is_on_host(group["why"]) or group["why"] == "overwritten"
        text = _sentence(group, collected.get("whole", 0), folder if is_there else None)
        (problems if is_data and group["is_asked"] else warnings).append(text)
    if removal and removal["e"] == "unremoved":
        return Homecoming(warnings, [*problems, removal.get("text", "")], False)
    if is_there and any(one["e"] == "borrowed" for one in log.all(HostChange, host)):
        warnings.append(
            "its copy of the run stays, since another user or machine started it. If it is "
            "yours, `clean --force` with this `--run` removes it."
        )
    elif is_there and (removal or not holds_more(collected)):
        warnings.append("its copy of the run has not been removed yet. `clean` removes it.")
    return Homecoming(warnings, problems, None if is_there else True)


def _sentence(group: LeftBehind, whole: int, folder: str | None) -> str:
    names, why = ", ".join(group["names"]), group["why"]
    if (more := group["count"] - len(group["names"])) > 0:
        names += f" and {more:,} more, listed in {LEFT_BEHIND}"
    size = f" ({_size(group['size'])})" if group["size"] else ""
    text = f"not fetched: {names}{size}: {_WHY[why]}."
    if not is_on_host(why):
        return text
    if folder is None:
        return f"{text} The host's copy has since been removed."
    remedy = _REMEDIES[why].format(limit=f"{whole // 2**20 + 1}MiB")
    place = "on the host" if why == "too-large" else f"in {Path(folder, 'work')}"
    return f"{text} It stays {place}. {remedy}; `clean` deletes it."


def _size(size: int) -> str:
    power = min(4, (size.bit_length() - 1) // 10)
    return f"{size / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"
