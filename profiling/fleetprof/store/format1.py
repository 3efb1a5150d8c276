"""Journals of format 1, as today's events. Nothing else knows their sentences or old keys.

Their manifest and controller's log need no change. A journal may also hold events of today's
form, added by the agent that finished the run after an upgrade. That agent reads only keys that
both formats have.
"""

from typing import Any

from fleetprof.protocol import blanks
from fleetprof.protocol.causes import Cause, Reason

_CAUSES: dict[str, Cause] = {
    "cancelled": "cancelled",
    "kill-stragglers ended it": "kill-stragglers",
    "the host's agent was told to terminate": "terminated",
}
# Format 1 left out what had no value.
_ABOUT = dict.fromkeys(("app", "round", "rank", "task", "role", "command", "queued", "scheduled"))


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    match old:
        case {"e": "unit"} if "about" not in old:
            return {**old, "about": {**_ABOUT, "attempt": 1, "profiled": True, **old}}
        case {"e": "exited" | "done" | "ending"}:
            return {**blanks.result("ok", None), **old, "reason": _reason(old.get("reason"))}
        case {"e": "collector", "spec": {"discard": None} as spec}:
            return {**old, "spec": {**spec, "discard": []}}
        case {"e": "recording"}:
            return {"origin": None, "wall": 0.0, **old}
        case {"e": "recorded", "cut": [window, begins]}:
            return upgraded({**old, "cut": {"window": window, "begins": begins}})
        case {"e": "recorded"}:
            return {**blanks.recorded({"unit": "", "collector": "", "window": None}), **old}
    return old


def _reason(said: Any) -> Reason | None:
    if not isinstance(said, str):
        return said  # type: ignore[no-any-return]  # it is checked next
    cause = _CAUSES.get(said.removeprefix("never started: "))
    return {"cause": cause} if cause else {"cause": "other", "words": said}
