"""The tasks behind `inv` and `fleetprof`. Each imports what is heavy only when it runs."""

import importlib
import os
import pkgutil
import sys

from invoke.collection import Collection
from invoke.program import Program
from invoke.tasks import Task

from fleetprof import __version__
from fleetprof.cli._output import guarded_output


def namespace() -> Collection:
    """Every task that a module of this folder declares."""
    tasks = Collection()
    for found in pkgutil.iter_modules(__path__):
        if found.name.startswith("_"):  # what tasks import once they run
            continue
        module = importlib.import_module(f"{__name__}.{found.name}")
        for member in vars(module).values():
            if isinstance(member, Task):
                tasks.add_task(member)
    return tasks


class _Program(Program):
    def parse_cleanup(self) -> None:
        """Here Invoke prints help and lists, of which `| head` takes only the start."""
        with guarded_output():
            super().parse_cleanup()


def main() -> None:
    if sys.stdout is None:  # it was closed, as by `>&-`
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    _Program(namespace=namespace(), name="fleetprof", version=__version__).run()
