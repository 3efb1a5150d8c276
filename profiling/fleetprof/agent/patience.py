"""How long the end of a run may take. A later command can shorten that while we wait."""

from __future__ import annotations

from collections.abc import Callable

from fleetprof.agent import loop


class Patience:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds  # for collectors to flush
        self.hurry = False  # a second Ctrl-C: kill at once, and leave the rest to `collect`

    def until(self, condition: Callable[[], object], least: float = 0) -> loop.Steps[bool]:
        began = loop.now()
        while not condition() and not self.hurry:
            allowed = self.seconds
            deadline = began + max(allowed, least)
            if loop.now() >= deadline:
                break
            yield (lambda: condition() or self.seconds != allowed or self.hurry), deadline  # noqa: B023
        return bool(condition())
