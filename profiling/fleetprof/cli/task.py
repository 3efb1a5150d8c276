"""The one wrapper that makes a function an Invoke task, and turns errors into exit codes."""

import functools
import json
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from invoke.context import Context
from invoke.exceptions import Exit
from invoke.tasks import Task

from fleetprof.errors import ExitCode, FleetprofError
from fleetprof.text import printable

_COMMON_HELP = {
    "out": "The folder that holds the runs (default: runs).",
    "run": "A run's id, its tag, or latest.",
    "json": "Print one JSON document, and nothing else, on standard output.",
    "hosts": "A cluster file, an inventory, a host list, a range, local or slurm.",
}


def command(
    *, name: str | None = None, repeatable: Sequence[str] = (), **help: str
) -> Callable[[Callable[..., int]], Task[Any]]:
    """Declare a task. Its flags are strings or switches, and it returns its exit code."""

    def declare(body: Callable[..., int]) -> Task[Any]:
        @functools.wraps(body)
        def guarded(context: Context, **flags: Any) -> None:
            try:
                code = body(context, **flags)
                sys.stdout.flush()
            except FleetprofError as error:
                print(printable(str(error)), file=sys.stderr)
                code = error.exit_code
            except KeyboardInterrupt:
                code = ExitCode.INTERRUPTED
            except BrokenPipeError:
                # `| head` has seen enough; Python would fail again as it flushes at exit.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                code = ExitCode.OK
            if code:
                raise Exit(code=int(code))

        flags = body.__code__.co_varnames[: body.__code__.co_argcount]
        common = {flag: text for flag, text in _COMMON_HELP.items() if flag in flags}
        return Task(
            guarded,
            name=name,
            positional=[],
            auto_shortflags=False,
            iterable=list(repeatable),
            help=common | help,
        )

    return declare


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))
