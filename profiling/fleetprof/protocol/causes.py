"""Why something ended, as a value. The sentence for people is made last, by `sentence`."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

Status = Literal["ok", "failed", "timeout", "killed", "lost"]
WORST_FIRST: tuple[Status, ...] = ("failed", "timeout", "lost", "killed", "ok")

# fmt: off
Cause = Literal[
    # The controller, or a user's command, stopped it.
    "over", "interrupted", "aborted", "cancelled", "kill-stragglers", "unit-failed", "host-lost",
    "tasks-failed", "rank-failed", "launcher-ended", "unlaunched",
    # The host ended the run.
    "no-controller", "terminated", "run-timeout", "no-room", "tune-failed", "agent-bug",
    "supervisor-killed", "supervisor-stuck", "rebooted", "lease-over",
    # It ended by itself.
    "exited", "exited-unready", "exited-needed", "timeout", "setup-failed", "setup-timeout",
    "not-ready", "launch-failed", "not-wrapped", "vanished", "other",
    # It ended well, but one of its metrics did not.
    "out-of-bounds",
]
# fmt: on


class Reason(TypedDict):
    """A cause, with whatever its sentence names."""

    cause: Cause
    name: NotRequired[str]  # of a unit, an app or a collector
    host: NotRequired[str]
    seconds: NotRequired[float]
    code: NotRequired[int]
    words: NotRequired[str]  # what a program or the system said; never searched


class Due(TypedDict):
    """A timeout: when it falls on the host's clock, and how its workload is then to end."""

    at: float
    unit: str | None  # None: the whole run
    status: Status
    reason: Reason


_SENTENCES: dict[Cause, str] = {
    "over": "the run is over",
    "interrupted": "the run was interrupted",
    "aborted": "the run could not go on",
    "cancelled": "cancelled",
    "kill-stragglers": "kill-stragglers ended it",
    "unit-failed": "{name} failed on {host}",
    "host-lost": "{name} lost {host}",
    "tasks-failed": "tasks of {name} failed",
    "rank-failed": "{name} did not succeed",
    "launcher-ended": "its launcher ended",
    "unlaunched": "its launcher never started it. See {name}/stderr",
    "no-controller": "its controller was gone",
    "terminated": "the host's agent was told to terminate",
    "run-timeout": "the run timed out after {seconds:g} s",
    "no-room": "there was no room for its data",
    "tune-failed": "a setting could not be changed",
    "agent-bug": "the agent failed",
    "supervisor-killed": "its supervisor was killed",
    "supervisor-stuck": "its supervisor stopped answering",
    "rebooted": "the host was restarted",
    "lease-over": "its controller was gone for {seconds:g} s",
    "exited": "exited {code}{signal}",
    "exited-unready": "exited {code}{signal} before it was ready",
    "exited-needed": "exited {code}{signal} while it was needed",
    "timeout": "timed out after {seconds:g} s",
    "setup-failed": "setup exited {code}",
    "setup-timeout": "setup timed out",
    "not-ready": "not ready after {seconds:g} s",
    "launch-failed": "could not be launched",
    "not-wrapped": "{name} did not launch it",
    "vanished": "the attached process ended after {seconds:.1f} s",
    "out-of-bounds": "",
    "other": "",
}


def sentence(reason: Reason) -> str:
    code = reason.get("code", 0)
    signal = f" (signal {code - 128})" if 128 < code < 160 else ""
    named = {"name": "?", "host": "?", "seconds": float("nan"), "code": "?", **reason}
    text = _SENTENCES[reason["cause"]].format(**named, signal=signal)
    return ": ".join(filter(None, [text, reason.get("words")]))
