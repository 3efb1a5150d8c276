"""Turning raw recordings into files that can be read anywhere. It waits until all is measured."""

import os
import sys

from fleetprof.agent import files, loop
from fleetprof.agent.errors import explain
from fleetprof.agent.journal import Journal
from fleetprof.agent.processes import procfs
from fleetprof.agent.tools.merging import MOST_WORKERS, merge_all
from fleetprof.agent.tools.runner import Runner, identity, key_of
from fleetprof.agent.tools.slicing import FOLDED_BYTES, PROFILES_SHARE, edges_in
from fleetprof.protocol import HOST_UNIT
from fleetprof.protocol.events import Event, ToolStarted

_FOLD_IDLE_SECONDS = 60  # at the least, whatever --wait is
_NOTHING_RECORDED = ("unarmed", "unused", "hung")


def process_all(
    events: list[Event], runner: Runner, journal: Journal, main: loop.Loop
) -> loop.Steps[bool]:
    """False if some were left for later."""
    pending = _pending(events)
    limits = (event.get("max_bytes") for event in events if event["e"] == "begun")
    budget = int(PROFILES_SHARE * (next(limits, None) or sys.maxsize))
    budget = min(budget, files.free_bytes(runner.scratch.path) // 2)
    queue, lead = list(pending.values()), procfs.clock_lead()
    edges, limit = edges_in(events), min(FOLDED_BYTES, budget // max(1, len(queue)))

    def work() -> loop.Steps[None]:
        while queue and not runner.patience.hurry:
            tool = queue.pop(0)
            failure = yield from _process(runner, tool, edges, limit)
            if runner.patience.hurry:
                return
            del pending[identity(tool)]
            yield from runner.output.flush()
            words = files.tail(runner.log(tool)) if failure else None
            key, shift = key_of(tool), lead if "fold" in tool["spec"]["steps"] else None
            journal.add(
                {**key, "e": "processed", "lead": shift, "failure": failure, "words": words}
            )

    workers = min(len(queue), len(os.sched_getaffinity(0)), MOST_WORKERS)
    yield from main.run_all(work() for _ in range(workers))
    return (yield from merge_all(events, runner, journal, budget)) and not pending


def _pending(events: list[Event]) -> dict[object, ToolStarted]:
    found: dict[object, ToolStarted] = {}
    for event in events:
        if event["e"] == "collector" and {"fold", "report"} & set(event["spec"]["steps"] or ()):
            found[identity(event)] = event
        elif event["e"] == "processed" or (
            event["e"] == "recorded" and event["status"] in _NOTHING_RECORDED
        ):
            found.pop(identity(event), None)
    return found


def _process(
    runner: Runner, tool: ToolStarted, edges: list[float], limit: int
) -> loop.Steps[str | None]:
    """What went wrong, if anything."""
    failure = None
    try:
        if "fold" in tool["spec"]["steps"]:
            failure = yield from _fold(runner, tool, edges, limit)
        if "report" in tool["spec"]["steps"] and not runner.patience.hurry:
            code = yield from runner.run(tool, ".report.sh", tool["env"])
            if code != 0 and not failure:
                failure = "its reports " + ("made no more progress" if code is None else "failed")
        # After a failure the raw file goes home, so that nothing is lost.
        for raw in () if failure or runner.patience.hurry else tool["spec"]["discard"] or ():
            files.remove(f"{runner.folder(tool)}/{raw}")
    except OSError as error:
        return explain(error)
    return failure


def _fold(
    runner: Runner, tool: ToolStarted, edges: list[float], limit: int
) -> loop.Steps[str | None]:
    from fleetprof.agent.stacks.fold import fold_to_files
    from fleetprof.agent.stacks.host_tasks import HostTasks

    def fold() -> None:
        with open(0, "rb") as text:
            tasks = HostTasks() if tool["unit"] == HOST_UNIT else None
            fold_to_files(text, runner.stem(tool), edges, limit, tasks)

    source, sink = os.pipe()
    reader = runner.start(tool, ".fold.sh", {}, {1: sink})
    folder = runner.children.fork(fold, source, runner.log(tool))
    has_ended = yield from runner.await_work(tool, [reader, folder], _FOLD_IDLE_SECONDS)
    # perf script leaves its addr2line behind, which is no straggler of the app's.
    yield from runner.children.end({reader.family, folder.family}, tool["unit"])
    if not has_ended:
        return "folding its stacks made no more progress"
    return "its stacks could not be folded" if reader.code or folder.code else None
