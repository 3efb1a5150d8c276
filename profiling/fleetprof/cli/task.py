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
    "wait": "How long collectors may take to flush and report (default: 2m).",
    "ask_sudo": "Ask once for the hosts' sudo password, or read it from standard input.",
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
            code = reporting_errors(lambda: body(context, **flags), flags.get("json", False))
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


def reporting_errors(work: Callable[[], int], json: bool) -> int:
    try:
        code = work()
        sys.stdout.flush()
    except FleetprofError as error:
        print(printable(str(error)), file=sys.stderr)
        code = error.exit_code
        if json:
            print_json({"status": "failed", "exit": code, "errors": error.problems})
    except KeyboardInterrupt:
        code = ExitCode.INTERRUPTED
    except BrokenPipeError:
        # `| head` has seen enough; Python would fail again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = ExitCode.OK
    return int(code)


def sudo_password(is_wanted: bool) -> str | None:
    if not is_wanted:
        return None
    if not sys.stdin.isatty():
        return sys.stdin.readline().removesuffix("\n")
    import getpass

    return getpass.getpass("sudo password on the hosts: ")


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))
