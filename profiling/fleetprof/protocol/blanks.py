"""Messages with nothing filled in yet, for both ends to start from."""

from fleetprof.protocol.causes import Reason, Status
from fleetprof.protocol.events import OfRecording, Over, Recorded, Result


def result(status: Status, reason: Reason | None) -> Result:
    """Of a workload that never ran, or of which no more is known."""
    return {
        "status": status,
        "reason": reason,
        "exit": None,
        "setup": None,
        "start": None,
        "end": None,
        "command": None,
        "note": None,
        "unmatched": [],
    }


def done(unit: str, status: Status = "ok", reason: Reason | None = None) -> Over:
    return {**result(status, reason), "e": "done", "unit": unit}  # type: ignore[typeddict-item]


def recorded(key: OfRecording) -> Recorded:
    return {
        **key,
        "e": "recorded",
        "status": "ok",
        "cpu": None,
        "enabled": None,
        "end": None,
        "cut": None,
        "exit": None,
        "waited": None,
        "words": "",
        "notes": [],
        "switches": None,
        "missed": None,
    }
