"""The one wrapper that makes a function an Invoke task, and turns errors into exit codes."""

import atexit
import functools
import gc
import getpass
import inspect
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, TextIO

from invoke.context import Context
from invoke.exceptions import Exit
from invoke.parser.argument import Argument
from invoke.tasks import Task

from fleetprof import debug
from fleetprof.cli._output import guarded_output
from fleetprof.errors import ExitCode, FleetprofError, InternalError, UsageError
from fleetprof.project import runs_folder
from fleetprof.text import printable

_COMMON_HELP = {
    "out": "The folder that holds the runs (default: runs, in the project).",
    "run": "A run's id or its end, tag, commit or folder (default: latest).",
    "wait": "How long a collector may take to stop, or go without progress (default: 2m).",
    "ask_sudo": "Ask once for the hosts' sudo password, or read it from standard input.",
    "json": "Print one JSON document, and nothing else, on standard output.",
    "verbose": "Print the debug log on standard error.",
    "host": "Only this host.",
    "name": "What to call the window (default: window).",
    "app": "Only this app.",
    "limit": "Use only these hosts: a range or a group.",
    "hosts": "A cluster file, an inventory, a host list, a range, local, slurm or demo.",
}


class Command(Task[Any]):
    examples: Mapping[str, str]
    flags: Mapping[str, inspect.Parameter]  # as typed: "--ask-sudo"
    flag_help: Mapping[str, str]  # by the parameter's name
    takes_command: bool  # after `--`
    before_parsing: ClassVar[Callable[[], None] | None] = None

    def get_arguments(self, ignore_unknown_help: bool | None = None) -> list[Argument]:
        """Invoke asks for these once a tasks.py is complete, and before it reads their flags."""
        if Command.before_parsing:
            Command.before_parsing()
        return super().get_arguments(ignore_unknown_help)


def command(
    *,
    name: str | None = None,
    repeatable: Sequence[str] = (),
    examples: Mapping[str, str] | None = None,
    takes_command: bool = False,
    **help: str,
) -> Callable[[Callable[..., int | None]], Command]:
    """Declare a task. Its flags are strings or switches, and it may return an exit code.

    `examples` has what each does, and what to type after the task's name. A flag's help may begin
    with a name for its value, as in "FILE: Where to write it."
    """

    def declare(body: Callable[..., int | None]) -> Command:
        names = inspect.signature(body).parameters

        def call(context: Context, flags: dict[str, Any]) -> int:
            if context.config.run.dry:  # Invoke takes --dry for itself, and runs the task anyway
                if "dry" not in names:
                    raise UsageError("--dry: this task has no dry run. Remove the flag.")
                flags["dry"] = True
            flags = {key: _as_typed(value, key in repeatable) for key, value in flags.items()}
            if "out" in names:
                flags["out"] = str(runs_folder(flags.get("out")))
            debug.log.debug("task %s", name or body.__name__)
            return body(**flags) or ExitCode.OK

        @functools.wraps(body)
        def guarded(context: Context, /, *, verbose: bool = False, **flags: Any) -> None:
            # A task imports much and frees little: looking for garbage would take 1/6 of its time.
            gc.set_threshold(50_000, 20, 20)
            atexit.register(gc.freeze)
            debug.be_verbose(verbose)
            if code := reporting_errors(lambda: call(context, flags), flags.get("json", False)):
                raise Exit(code=code)

        # Invoke finds a task's flags in its signature.
        first, verbose, _ = inspect.signature(guarded, follow_wrapped=False).parameters.values()
        seen = [one.replace(default=None) if key == "out" else one for key, one in names.items()]
        vars(guarded)["__signature__"] = inspect.Signature([first, *seen, verbose])
        common = {flag: text for flag, text in _COMMON_HELP.items() if flag in (*names, "verbose")}
        flags: Any = {"iterable": list(repeatable), "help": common | help}
        task = Command(guarded, name=name, positional=[], auto_shortflags=False, **flags)
        task.flags = {f"--{one.name.replace('_', '-')}": one for one in (*names.values(), verbose)}
        task.examples, task.flag_help = examples or {}, common | help
        task.takes_command = takes_command
        return task

    return declare


def _as_typed(value: object, is_repeatable: bool) -> object:
    """A task of the user's may call ours with numbers and paths."""
    if value is None or isinstance(value, bool):
        return value
    if not is_repeatable:
        return str(value)
    return list(map(str, value)) if isinstance(value, list | tuple) else [str(value)]


def reporting_errors(work: Callable[[], int], json: bool) -> int:
    """The exit code, which a reader that has seen enough, such as `| head`, does not change."""
    with guarded_output() as output:
        try:
            code = work()
        except Exit:
            raise
        except Exception as error:
            debug.log.debug("the task ends with: %s", error)
            if not isinstance(error, FleetprofError):
                error = InternalError(debug.our_bug(error))
            code, problems = error.exit_code, list(map(debug.masked, error.problems))
            tell("\n".join(problems), sys.stderr)
            if json:
                print_json({"status": "failed", "exit": code, "errors": problems})
        except KeyboardInterrupt:
            code = ExitCode.INTERRUPTED
        sys.stdout.flush()
        if output.failure:
            why = f"standard output is cut short: {output.failure.strerror}. Send it elsewhere."
            tell(why, sys.stderr)
            code = code or ExitCode.PARTIAL
    return int(code)


def sudo_password(is_wanted: bool) -> str | None:
    if not is_wanted:
        return None
    if not sys.stdin.isatty():
        return sys.stdin.readline().removesuffix("\n")
    return getpass.getpass("sudo password on the hosts: ")


def run_folder(out: str, run: str) -> Path:
    from fleetprof.store.runs import find_run

    return find_run(Path(out), run)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def tell(text: str, file: TextIO | None = None) -> None:
    print(printable(text), file=file)
