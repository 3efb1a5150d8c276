"""The end of every run on a host, however it came: nothing left running, everything put back."""

from __future__ import annotations

import os

from . import files, scratch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol.events import Setting
    from .loop import Steps
    from .site import Site

_OF_UNITS = ("unit", "started", "done")  # of which a pool has very many


def close(site: Site, cpu_seconds: float) -> Steps[None]:
    yield from site.children.end(None)
    restored: list[Setting] = []
    failures: list[str] = []
    if os.path.isdir(scratch.settings_folder()):
        from . import settings

        try:
            restored, failures = settings.release(site.holder)
        except (OSError, files.Refusal) as error:
            failures = ["settings could not be put back: " + files.explain(error)]
    events = [event for event in site.journal.events() if event["e"] not in _OF_UNITS]
    for group in (event["path"] for event in events if event["e"] == "group"):
        from .sample_resctrl import remove_group

        try:
            remove_group(group)
        except OSError as error:
            failures.append("a resctrl group is left: " + files.explain(error))
    unprocessed = 0
    if any(event["e"] == "collector" for event in events):
        from .processing import process_all

        unprocessed = yield from process_all(site, events)
    left = yield from site.children.end(None)
    try:
        site.scratch.hand_over(site.scratch.path)
    except OSError as error:
        site.journal.add({"e": "problem", "text": files.explain(error)})
    # A teardown that a second Ctrl-C cut short is for the next attach to run.
    is_owed = site.hurry and files.names_in(site.scratch.path + "/unfinished")
    site.journal.add(
        {
            "e": "finished",
            "left": left,
            "restored": restored,
            "failures": failures,
            "complete": not (unprocessed or left or failures or is_owed),
            "cpu": round(cpu_seconds, 4),
        }
    )
