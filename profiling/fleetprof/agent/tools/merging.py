"""The last merge of each recording's slices. A few workers share them, as a pool has thousands."""

import os
from contextlib import suppress
from functools import partial

from fleetprof.agent import files, loop
from fleetprof.agent.errors import explain, traceback_of
from fleetprof.agent.journal import Journal
from fleetprof.agent.processes import procfs
from fleetprof.agent.tools.runner import Runner, identity, key_of
from fleetprof.agent.tools.slicing import FOLDED_BYTES, edges_in
from fleetprof.protocol import SLICES
from fleetprof.protocol.events import Event, Recording

MOST_WORKERS = 8
_IDLE_SECONDS = 60  # at the least, whatever --wait is
_BYTES_A_WORKER = 256 << 10  # less is merged sooner than a worker starts
_BLOCK = 4096


def merge_all(
    events: list[Event], runner: Runner, journal: Journal, budget: int
) -> loop.Steps[bool]:
    """False if some were left for later. They share `budget` bytes, each by its size."""
    found: dict[object, Recording] = {}
    for event in events:
        if event["e"] == "recording" and event.get("slices"):
            found[identity(event)] = event
        elif event["e"] == "processed":
            found.pop(identity(event), None)
    if not found or runner.patience.hurry:
        return not found
    sized = [(files.tree_size(runner.stem(one) + SLICES) + _BLOCK, one) for one in found.values()]
    sized.sort(key=lambda pair: -pair[0])
    total = sum(size for size, _ in sized)
    jobs = [(one, min(FOLDED_BYTES, budget * size // total)) for size, one in sized]
    count = min(len(jobs), len(os.sched_getaffinity(0)), MOST_WORKERS, total // _BYTES_A_WORKER)
    merge = partial(_merge, runner, edges_in(events))
    workers = [runner.fork(partial(merge, jobs[n::count]), jobs[n][0]) for n in range(count)]
    if workers:
        yield from runner.await_work(jobs[0][0], workers, _IDLE_SECONDS)
        yield from runner.children.end({one.family for one in workers}, jobs[0][0]["unit"])
    else:
        merge(jobs)
    if runner.patience.hurry:
        return False
    lead = procfs.clock_lead()
    for one in found.values():
        is_done = os.path.exists(runner.stem(one) + ".stacks")
        failure = None if is_done else "its stacks could not be folded"
        words = None if is_done else files.tail(runner.log(one))
        journal.add(
            {**key_of(one), "e": "processed", "lead": lead, "failure": failure, "words": words}
        )
    return True


def _merge(runner: Runner, edges: list[float], jobs: list[tuple[Recording, int]]) -> None:
    from fleetprof.agent.stacks import merge

    for one, limit in jobs:
        try:
            merge.finish(runner.stem(one), edges, limit)
        except Exception as error:
            with suppress(OSError), open(files.appender(runner.log(one)), "wb") as log:
                log.write(os.fsencode(traceback_of(error) + explain(error) + "\n"))
