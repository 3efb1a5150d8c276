"""What a run tells whoever watches it."""

from dataclasses import dataclass, field


@dataclass
class Progress:
    phase: str = ""
    hosts: dict[str, str] = field(default_factory=dict)  # what each is doing
    transfers: dict[str, tuple[int, int]] = field(default_factory=dict)  # bytes: done, total
    pools: dict[str, tuple[int, int, float]] = field(default_factory=dict)  # done, total, began
    gauges: dict[str, dict[str, float]] = field(default_factory=dict)  # cpu, ipc, watts


class View:
    """This one shows nothing."""

    wants_gauges = False

    def update(self, progress: Progress) -> None: ...

    def say(self, text: str) -> None: ...

    def close(self) -> None: ...
