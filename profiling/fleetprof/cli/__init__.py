"""The tasks behind `inv` and `fleetprof`. Each imports what is heavy only when it runs."""

import atexit
import functools
import gc
import importlib
import inspect
import os
import pkgutil
import sys
from itertools import takewhile

from invoke.collection import Collection
from invoke.exceptions import Exit
from invoke.program import Program
from invoke.tasks import Task

from fleetprof import __version__
from fleetprof.cli._output import guarded_output
from fleetprof.cli._program import is_invoke, short_name
from fleetprof.cli._usage import gave_help
from fleetprof.cli.task import Command, reporting_errors


def namespace() -> Collection:
    """Our tasks, for a `tasks.py`: `ns = fleetprof.namespace()`."""
    tasks = Collection()
    for found in pkgutil.iter_modules(__path__):
        if found.name.startswith("_"):  # what tasks import once they run
            continue
        module = importlib.import_module(f"{__name__}.{found.name}")
        for member in vars(module).values():
            if isinstance(member, Task):
                tasks.add_task(member)
    if is_invoke():
        Command.before_parsing = functools.cache(lambda: _take_over_usage(tasks))
    return tasks


def _take_over_usage(tasks: Collection) -> None:
    """Where ours are the top tasks of a tasks.py, `inv` helps and explains as `fleetprof` does."""
    top = (getattr(sys.modules.get("tasks"), name, None) for name in ("ns", "namespace"))
    if any(one is tasks for one in top) and not tasks.default:
        _read_usage(tasks)


def _read_usage(tasks: Collection) -> None:
    named = {name: tasks[name] for main, more in tasks.task_names.items() for name in (main, *more)}
    commands = {name: task for name, task in named.items() if isinstance(task, Command)}
    own = {
        name: inspect.getdoc(task.body) or ""
        for name, task in named.items()
        if name not in commands
    }

    def read() -> int:
        if gave_help(sys.argv[1:], commands, short_name(), own):
            raise Exit
        return 0

    if code := reporting_errors(read, json="--json" in takewhile("--".__ne__, sys.argv)):
        raise Exit(code=code)


class _Program(Program):
    def parse_core(self, argv: list[str] | None) -> None:
        assert self.namespace
        _read_usage(self.namespace)
        super().parse_core(argv)

    def parse_cleanup(self) -> None:
        """Here Invoke prints its lists, of which `| head` takes only the start."""
        with guarded_output():
            super().parse_cleanup()


def main() -> None:
    if sys.stdout is None:  # it was closed, as by `>&-`
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    # Searching all that was imported for garbage, as it comes and again at exit, takes 0.15 s.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    _Program(namespace=namespace(), name="fleetprof", version=__version__).run()
