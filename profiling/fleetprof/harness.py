"""A run from Python, with a window around each thing that a benchmark does."""

import contextlib
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fleetprof import debug
from fleetprof.errors import CheckError, UsageError
from fleetprof.live.handlers import Handler
from fleetprof.plan.request import make_request
from fleetprof.project import runs_folder
from fleetprof.run.cleanup.removal import finish_removal
from fleetprof.run.conductor import Conductor, Ended
from fleetprof.run.progress import View
from fleetprof.window import RunWindow, Shared


class Run:
    """Made by `fleetprof.start`. Once its block has ended, `summary` holds summary.json."""

    def __init__(self, conductor: Conductor) -> None:
        self._conductor = conductor
        self._is_measuring = threading.Event()
        self._thread = threading.Thread(target=self._conduct, name="fleetprof", daemon=True)
        self._ended: Ended | BaseException | None = None
        self._shared = Shared(conductor.control)
        self.id = ""
        self.folder = Path()
        self.summary: dict[str, Any] = {}

    def __enter__(self) -> "Run":
        self._thread.start()
        try:
            self._is_measuring.wait()
        except KeyboardInterrupt:
            self._conductor.fleet.interrupt()
            self._finish()
            raise
        if not self.id:
            self._finish()
            raise CheckError(f"run {self.id} ended before it measured anything; see {self.folder}.")
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            self._conductor.fleet.interrupt()
        else:
            # With windows, the block was the workload. Without, the apps are, and are awaited.
            with contextlib.suppress(UsageError):
                stop_apps = self._shared.has_windows
                self._conductor.control.ask({"verb": "conclude", "stop_apps": stop_apps})
        self._finish()

    def window(self, name: str = "window", /, **labels: object) -> RunWindow:
        """For a `with` block, which begins once every host is recording. Windows may nest."""
        if not self.id:
            raise UsageError("the run has not begun. Write `with fleetprof.start(...) as run:`.")
        return RunWindow(self._shared, str(name), {key: str(one) for key, one in labels.items()})

    def _conduct(self) -> None:
        def on_measuring(folder: Path) -> None:
            self.id, self.folder = folder.name, folder
            self._is_measuring.set()

        try:
            self._ended = self._conductor.run(on_measuring, is_held_open=True)
        except BaseException as error:  # raised again in the caller's thread
            self._ended = error
        self._is_measuring.set()

    def _finish(self) -> None:
        from fleetprof.report.publish import publish

        interrupt = None
        while self._ended is None:
            try:
                self._thread.join(0.2)
            except KeyboardInterrupt as error:
                interrupt = error
                self._conductor.fleet.interrupt()
        try:
            if isinstance(self._ended, BaseException):
                raise self._ended
            self.id, self.folder = self._ended.folder.name, self._ended.folder
            if not interrupt:
                finish_removal(self.folder, None, publish)
            self.summary = publish(self.folder)
        finally:
            debug.keep_in(None)
            if self._conductor.lock:
                self._conductor.lock.release()
        if interrupt:
            raise interrupt
        if self._ended.refusals:
            raise CheckError(*self._ended.refusals)


def start(
    hosts: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    job: str | os.PathLike[str] | None = None,
    limit: str | None = None,
    collect: str | Sequence[str] | None = None,
    vars: Mapping[str, object] | None = None,
    tag: str | None = None,
    wait: float | str | None = None,
    handlers: Sequence[Handler] = (),
    commit: str | None = None,
    sweep: Mapping[str, Iterable[object]] | None = None,
    repeat: int | None = None,
    warmup: int | None = None,
) -> Run:
    """A run, to be used in a `with` block. The arguments mean what `run`'s flags do."""
    request = make_request(
        os.fspath(hosts),
        job=None if job is None else os.fspath(job),
        limit=limit,
        variables=[f"{name}={value}" for name, value in (vars or {}).items()],
        collect=collect if isinstance(collect, str | None) else ",".join(collect) or "none",
        wait=None if wait is None else str(wait),
        sweep=_axes(sweep),
        repeat=None if repeat is None else str(repeat),
        warmup=None if warmup is None else str(warmup),
        tag=tag,
        commit=commit,
        harnessed=True,
    )
    if request.rounds[0].id:  # it takes no windows, and its rounds must end without the block
        request = replace(request, harnessed=False)
    return Run(Conductor(request, runs_folder(out).absolute(), View(), handlers=handlers))


def _axes(sweep: Mapping[str, Iterable[object]] | None) -> dict[str, list[str]]:
    example = 'Write it like sweep={"load": [100, 500]}.'
    if not isinstance(sweep, Mapping | None):
        raise UsageError(f"sweep: is not a mapping of names to values. {example}")
    axes = {}
    for name, values in (sweep or {}).items():
        is_list = isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping)
        axes[str(name)] = texts = list(map(str, values)) if is_list else []
        if not texts:
            raise UsageError(f"sweep: {name} has no list of values. {example}")
    return axes
