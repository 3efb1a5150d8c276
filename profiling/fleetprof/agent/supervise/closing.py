"""The end of every run on a host, however it came: nothing left running, everything put back."""

import resource

from fleetprof.agent import files, loop
from fleetprof.agent.errors import Refusal, explain
from fleetprof.agent.settings import held
from fleetprof.agent.supervise.context import HostContext
from fleetprof.agent.supervise.fetch import paced
from fleetprof.agent.supervise.sandbox import UNFINISHED
from fleetprof.agent.tools.processing import process_all

_OF_UNITS = ("unit", "started", "done")  # of which a pool has very many


def close(host: HostContext) -> loop.Steps[None]:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    cpu = usage.ru_utime + usage.ru_stime + host.output.cpu()
    yield from host.loop.run_all([host.sampler.close(), host.recorder.close()])
    yield from host.compactor.close()
    yield from host.children.end(None)
    try:
        restored, failures = held.release(host.scratch.name)
    except (OSError, Refusal) as error:
        restored, failures = [], ["settings could not be put back: " + explain(error)]
    events = [event for event in host.journal.events() if event["e"] not in _OF_UNITS]
    for group in (event["path"] for event in events if event["e"] == "group"):
        try:
            files.remove(group)
        except OSError as error:
            failures.append("a group is left: " + explain(error))
    is_processed = yield from process_all(events, host.tools, host.journal, host.loop)
    left = yield from host.children.end(None)
    yield from host.output.close()
    try:
        yield from paced(host.scratch.handing_over(host.scratch.path))
    except OSError as error:
        host.journal.add({"e": "problem", "text": explain(error)})
    # A teardown that a second Ctrl-C cut short is for the next attach to run.
    is_owed = host.patience.hurry and files.names_in(f"{host.scratch.path}/{UNFINISHED}")
    host.journal.add(
        {
            "e": "finished",
            "left": left,
            "restored": restored,
            "failures": failures,
            "complete": is_processed and not (left or failures or is_owed),
            "cpu": round(cpu, 4),
        }
    )
