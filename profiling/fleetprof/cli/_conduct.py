"""Carrying out `run`, in this process or in one that outlives the command."""

import contextlib
import gc
import importlib
import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from fleetprof import debug
from fleetprof.cli._program import as_typed
from fleetprof.cli.task import print_json, reporting_errors
from fleetprof.errors import CheckError, ExitCode, FleetprofError
from fleetprof.plan.request import Request
from fleetprof.report.progress import watching
from fleetprof.run.cleanup.removal import finish_removal
from fleetprof.run.conductor import Conductor, Ended
from fleetprof.store.log import DETACHED_LOG
from fleetprof.store.manifest import write_json

Conclude = Callable[[Path, bool, bool], int]


def conclude(folder: Path, interrupted: bool, json: bool, symbols: list[str] | None = None) -> int:
    """Publish a run, show it, and give its exit code."""
    from fleetprof.report.publish import judge, publish
    from fleetprof.store.load import load_run

    debug.keep_in(folder)
    try:
        summary = publish(folder, symbols)
    except FleetprofError:
        raise
    except Exception:  # a bug in the page or the tables must not cost the answer too
        with contextlib.suppress(Exception):
            if not json:
                show(judge(load_run(folder)).summary, json)
        raise
    show(summary, json)
    return ExitCode.INTERRUPTED if interrupted else int(summary["exit"] or 0)


def show(summary: dict[str, object], json: bool) -> None:
    if json:
        print_json(summary)
    else:
        from fleetprof.report.terminal import show_summary

        show_summary(summary, as_typed())


def _finish(ended: Ended, request: Request, json: bool, conclude: Conclude = conclude) -> int:
    from fleetprof.report.publish import publish

    gc.collect()  # the hosts' connections, whose memory the report can use
    if not ended.interrupted:
        finish_removal(ended.folder, request.password, publish)
    if not ended.refusals:
        return conclude(ended.folder, ended.interrupted, json)
    if (code := publish(ended.folder)["exit"]) == ExitCode.NOT_CLEAN:
        return int(code)
    raise CheckError(*ended.refusals)


def _load_report() -> None:
    for module in ("fleetprof.report.publish", "fleetprof.report.terminal", "numpy.ma"):
        importlib.import_module(module)  # numpy would load the last at its first median
    importlib.import_module("fleetprof.report.page.document").compile_templates()


def in_foreground(request: Request, out: Path, json: bool, conclude: Conclude = conclude) -> int:
    def load_ahead(_: Path) -> None:
        """While the hosts work, unless they are this machine, whose cores are being measured."""
        if not any(host.route.is_local for host in request.cluster.hosts):
            threading.Thread(target=_load_report).start()

    gc.freeze()  # so that the search for garbage at the end passes over all that was imported
    with watching() as view:
        ended = Conductor(request, out, view).run(load_ahead)
    return _finish(ended, request, json, conclude)


def detached(request: Request, out: Path, json: bool) -> int:
    """The controller stays with the command, and its terminal, until the hosts are measuring."""
    sys.stdout.flush()
    waiting, telling = os.pipe()
    if child := os.fork():
        os.close(telling)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends it to the child too
        signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
        if os.read(waiting, 1):
            return ExitCode.OK
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return code if code >= 0 else 128 - code

    def leave(folder: Path) -> None:
        from fleetprof.report.publish import summary_so_far

        write_json(folder / "summary.json", summary := summary_so_far(folder))
        if json:
            print_json(summary)
        else:
            print(f"Run {folder.name} is measuring. `collect` finishes it.")
        sys.stdout.flush()
        os.setsid()
        log = os.open(folder / DETACHED_LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        for fd, target in enumerate([os.open(os.devnull, os.O_RDONLY), log, log]):
            os.dup2(target, fd)
        with contextlib.suppress(BrokenPipeError):
            os.write(telling, b"1")

    def conduct() -> int:
        with watching(live=False) as view:
            ended = Conductor(request, out.absolute(), view, is_detached=True).run(leave)
        return _finish(ended, request, json)

    sys.exit(reporting_errors(conduct, json))
