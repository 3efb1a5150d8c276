"""`begin`, `end` and `cancel`: requests to a run that is under way."""

import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from fleetprof import _LOADED
from fleetprof.cli.task import command, print_json, run_folder, tell
from fleetprof.errors import UsageError

if TYPE_CHECKING:
    from fleetprof.store.control_socket import ControlRequest


def _age(task: str) -> float:
    """Of this process. After another task, or within one, that may be the user's own work."""
    return time.monotonic() - _LOADED if sys.argv[1:2] == [task] else 0.0


def _ask(out: str, run: str, json: bool, key: str, request: "Callable[[], ControlRequest]") -> None:
    """The request is made last, when all that takes time has been imported."""
    from fleetprof.store.control_socket import ask_controller

    answer = ask_controller(run_folder(out, run), request())
    if answer.lost:
        tell(answer.warning(), sys.stderr)
    if json:
        print_json({key: answer.text, **({"lost": answer.lost} if answer.lost else {})})
    else:
        tell(answer.text)


@command(
    repeatable=["label"],
    label="NAME=VALUE: A label. May be repeated.",
    examples={"Before a query": "--name query --label query=q1"},
)
def begin(
    name: str = "window",
    label: list[str] | None = None,
    run: str = "latest",
    out: str = "runs",
    json: bool = False,
) -> None:
    """Open a window in a detached run.

    It returns once every host is recording.
    """
    labels = {}
    for text in label or ():
        key, equals, labels[text.partition("=")[0]] = text.partition("=")
        if not key or not equals:
            raise UsageError(f'--label: "{text}" is not a label. Write it like query=q1.')
    _ask(
        out,
        run,
        json,
        "window",
        lambda: {"verb": "begin", "name": name, "labels": labels, "age": _age("begin")},
    )


@command(examples={"In the run tagged nightly": "--run nightly"})
def end(run: str = "latest", out: str = "runs", json: bool = False) -> None:
    """Close the window that was opened last."""
    _ask(out, run, json, "window", lambda: {"verb": "end", "id": None, "age": _age("end")})


@command(
    task="N: The task's number, from 0.",
    app="The pool, if the run has several.",
    examples={"Task 7 of the pool render": "--task 7 --app render"},
)
def cancel(
    task: str = "",
    app: str | None = None,
    run: str = "latest",
    out: str = "runs",
    json: bool = False,
) -> None:
    """End one task of a pool, or keep it from starting."""
    if not (task.isascii() and task.isdigit()):
        raise UsageError(f'--task: "{task}" is not the number of a task. Write it like --task 7.')
    _ask(out, run, json, "result", lambda: {"verb": "cancel", "task": int(task), "app": app})
