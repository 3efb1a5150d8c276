"""`begin`, `end` and `cancel`: requests to a run that is under way."""

from pathlib import Path
from typing import TYPE_CHECKING

from invoke.context import Context

from fleetprof.cli.task import command, print_json
from fleetprof.errors import ExitCode, UsageError
from fleetprof.text import printable

if TYPE_CHECKING:
    from fleetprof.store.control_socket import ControlRequest


def _ask(out: str, run: str, json: bool, key: str, request: "ControlRequest") -> int:
    from fleetprof.store.control_socket import ask_controller
    from fleetprof.store.runs import find_run

    answer = ask_controller(find_run(Path(out), run), request)
    if json:
        print_json({key: answer})
    else:
        print(printable(answer))
    return ExitCode.OK


@command(repeatable=["label"], label="A label, as name=value. May be repeated.")
def begin(
    context: Context,
    name: str = "window",
    label: list[str] | None = None,
    run: str = "latest",
    out: str = "runs",
    json: bool = False,
) -> int:
    """Open a window in a detached run. It returns once every host is recording."""
    labels = {}
    for text in label or ():
        key, equals, labels[text.partition("=")[0]] = text.partition("=")
        if not key or not equals:
            raise UsageError(f'--label: "{text}" is not a label. Write it like query=q1.')
    return _ask(
        out, run, json, "window", {"verb": "begin", "name": name or "window", "labels": labels}
    )


@command()
def end(context: Context, run: str = "latest", out: str = "runs", json: bool = False) -> int:
    """Close the window that was opened last."""
    return _ask(out, run, json, "window", {"verb": "end", "id": None})


@command(task="The task's number, from 0.", app="The pool, if the run has several.")
def cancel(
    context: Context,
    task: str = "",
    app: str | None = None,
    run: str = "latest",
    out: str = "runs",
    json: bool = False,
) -> int:
    """End one task of a pool, or keep it from starting."""
    if not (task.isascii() and task.isdigit()):
        raise UsageError(f'--task: "{task}" is not the number of a task. Write it like --task 7.')
    return _ask(out, run, json, "result", {"verb": "cancel", "task": int(task), "app": app})
