"""The end of every run on a host, however it came: nothing left running, everything put back."""

from __future__ import annotations

import os

from ..protocol import wire
from . import files, scratch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol.wire import Message
    from .loop import Steps
    from .site import Site


def close(site: Site, reason: str, cpu_seconds: float) -> Steps[None]:
    yield from site.children.end(None)
    restored: list[Message] = []
    failures: list[str] = []
    if os.path.isdir(scratch.settings_folder()):
        from . import settings

        try:
            restored, failures = settings.release(site.holder)
        except (OSError, files.Refusal) as error:
            failures = ["settings could not be put back: " + files.explain(error)]
    lines = site.journal.after(0).splitlines()
    for group in (wire.decode(line)["path"] for line in lines if b'"e":"group"' in line[:40]):
        from .sample_resctrl import remove_group

        try:
            remove_group(group)
        except OSError as error:
            failures.append("a resctrl group is left: " + files.explain(error))
    unprocessed = 0
    if any(b'"e":"collector"' in line[:40] for line in lines):
        from .processing import process_all

        unprocessed = yield from process_all(site)
    left = yield from site.children.end(None)
    try:
        site.scratch.hand_over(site.scratch.path)
    except OSError as error:
        site.journal.add("problem", text=files.explain(error))
    # A teardown that a second Ctrl-C cut short is for the next attach to run.
    is_owed = site.hurry and files.names_in(site.scratch.path + "/unfinished")
    site.journal.add(
        "finished",
        reason=reason,
        left=left,
        restored=restored,
        failures=failures,
        complete=not (unprocessed or left or failures or is_owed),
        cpu=round(cpu_seconds, 4),
    )
