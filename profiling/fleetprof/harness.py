"""A run from Python, with a window around each thing that a benchmark does."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from fleetprof import debug
from fleetprof.errors import CheckError, UsageError
from fleetprof.live.handlers import Handler
from fleetprof.plan.request import make_request
from fleetprof.run.cleanup.removal import finish_removal
from fleetprof.run.conductor import Conductor, Ended
from fleetprof.run.progress import View
from fleetprof.store.control_socket import ControlRequest, End

# The windows that this thread, or this asyncio task, is inside.
_WITHIN: ContextVar[tuple[object, ...]] = ContextVar("windows", default=())


class Failed(Exception):
    """Ends a window whose work failed without raising in it, as a test does in its fixture's."""


class Skipped(Exception):
    """Ends a window whose work was not done."""


class Run:
    """Made by `fleetprof.start`. Once its block has ended, `summary` holds summary.json."""

    def __init__(self, conductor: Conductor) -> None:
        self._conductor = conductor
        self._is_measuring = threading.Event()
        self._thread = threading.Thread(target=self._conduct, name="fleetprof", daemon=True)
        self._ended: Ended | BaseException | None = None
        self._has_windows = False
        self._open: list[object] = []
        self._lock = threading.Lock()
        self._lost: set[str] = set()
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
                self._conductor.control.ask({"verb": "conclude", "stop_apps": self._has_windows})
        self._finish()

    @contextlib.contextmanager
    def window(self, name: str = "window", /, **labels: object) -> Iterator[None]:
        """Its block begins once every host is recording. Windows may nest."""
        texts = {key: str(value) for key, value in labels.items()}
        mine, outer = object(), _WITHIN.get()
        with self._lock:
            if self._open and self._open[-1] not in outer:
                raise UsageError(
                    f'window "{name}" would lie within one that another thread or task has open. '
                    "Open windows from one thread, around the work of all."
                )
            self._open.append(mine)
        _WITHIN.set((*outer, mine))
        try:
            id = self._ask({"verb": "begin", "name": str(name), "labels": texts})
            self._has_windows = True
            end: End = {"verb": "end", "id": id}
            try:
                yield
            except Skipped:
                end["cut"] = True
            except Failed as failure:
                end["error"] = str(failure)
            except BaseException as error:
                end["error"] = f"it raised {type(error).__name__}"  # its words may hold a secret
                raise
            finally:
                with contextlib.suppress(UsageError):  # the run's end has closed it
                    self._ask(end)
        finally:
            _WITHIN.set(tuple(one for one in _WITHIN.get() if one is not mine))
            with self._lock:
                self._open.remove(mine)

    def _ask(self, request: ControlRequest) -> str:
        answer = self._conductor.control.ask(request)
        if not self._lost.issuperset(answer.lost):
            self._lost.update(answer.lost)
            print(answer.warning(), file=sys.stderr)
        return answer.text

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
    out: str | os.PathLike[str] = "runs",
    job: str | os.PathLike[str] | None = None,
    limit: str | None = None,
    collect: str | Sequence[str] | None = None,
    vars: Mapping[str, object] | None = None,
    tag: str | None = None,
    wait: float | str | None = None,
    handlers: Sequence[Handler] = (),
    commit: str | None = None,
) -> Run:
    """A run, to be used in a `with` block. The arguments mean what `run`'s flags do."""
    request = make_request(
        os.fspath(hosts),
        job=None if job is None else os.fspath(job),
        limit=limit,
        variables=[f"{name}={value}" for name, value in (vars or {}).items()],
        collect=collect if isinstance(collect, str | None) else ",".join(collect) or "none",
        wait=None if wait is None else str(wait),
        tag=tag,
        commit=commit,
        harnessed=True,
    )
    return Run(Conductor(request, Path(out).absolute(), View(), handlers=handlers))
