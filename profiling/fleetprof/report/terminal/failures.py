"""What failed, the last that it printed, and the command that shows the rest."""

import shlex
from pathlib import Path
from typing import Any

from fleetprof.model.wording import listed
from fleetprof.report.terminal.screen import Screen
from fleetprof.store.excerpts import STREAMS
from fleetprof.text import count, fold_hosts

Failure = dict[str, Any]
_MOST_SHOWN = 4
# Linux's numbers, which the controller's own may not be.
_SIGNALS = {4: "ILL", 6: "ABRT", 7: "BUS", 8: "FPE", 9: "KILL", 11: "SEGV", 13: "PIPE", 15: "TERM"}


def show_failures(screen: Screen, summary: dict[str, Any], program: str) -> None:
    """`program` is what the user types to start us."""
    failures = summary["failures"]
    for failure in failures[:_MOST_SHOWN]:
        screen.heading(_headline(failure), "bold red")
        output = failure["output"]
        if output and any(output.values()):
            _show_output(screen, failure)
            screen.say("For all of it:", "dim", 2)
            screen.line(f"{program} {_logs_command(failure, Path(summary['folder']))}", indent=4)
        elif output:
            screen.say("It printed nothing.", "dim", 2)
    if others := failures[_MOST_SHOWN:]:
        screen.heading("Also", "bold red")
        for failure in others:
            screen.say(_headline(failure), indent=2)


def _headline(failure: Failure) -> str:
    who = failure["app"]
    for noun in ("task", "rank"):
        if numbers := sorted(map(int, failure[f"{noun}s"])):
            who = f"{noun}{'s' * (len(numbers) > 1)} {listed(list(map(str, numbers)))} of {who}"
    who = f"teardown of {who}" if failure["step"] == "teardown" else who
    text = f"{who} {'timed out' if failure['status'] == 'timeout' else 'failed'}"
    text += f" on {fold_hosts(failure['hosts'])}"
    if rounds := failure["rounds"]:
        text += f" in {rounds[0] if len(rounds) == 1 else count(len(rounds), 'round')}"
    reason = failure["reason"] or ""
    head, _, words = reason.partition(": ")
    lines = [line for lines in (failure["output"] or {}).values() for line in lines]
    if any(line.endswith(words[-100:].strip()) for line in lines):
        reason = head  # they follow, in their place
    if name := _SIGNALS.get(number := (failure["exit"] or 0) - 128):
        reason = reason.replace(f"(signal {number})", f"(signal {number}, SIG{name})")
    if failure["reasons_differ"]:  # in their figures
        reason = f"the first time, {reason}"
    return ": ".join(filter(None, [text, reason]))


def _show_output(screen: Screen, failure: Failure) -> None:
    # Of several that failed alike, say whose output this is.
    names = {"host": "{}", "round": "{}", "task": "task {}", "rank": "rank {}"}
    whose = [
        form.format(failure["first"][key])
        for key, form in names.items()
        if len(failure[f"{key}s"]) > 1
    ]
    of = f" ({', '.join(whose)})" if whose else ""
    for stream, lines in failure["output"].items():
        if lines:
            screen.say(f"The end of {STREAMS[stream]}{of}:", "dim", 2)
        for line in lines:
            screen.quote(line, indent=4)


def _logs_command(failure: Failure, folder: Path) -> str:
    first, out = failure["first"], str(folder.parent).removeprefix(f"{Path.cwd()}/")
    flags = {"out": None if out == "runs" else out, "run": folder.name, "host": first["host"]}
    flags |= {"app": failure["app"], **{key: first[key] for key in ("round", "task", "rank")}}
    flags["stream"] = "teardown" if failure["step"] == "teardown" else None
    given = {f"--{flag}": str(value) for flag, value in flags.items() if value is not None}
    words = ([f"{k}={v}"] if v.startswith("-") else [k, v] for k, v in given.items())
    return shlex.join(["logs", *(word for pair in words for word in pair)])
