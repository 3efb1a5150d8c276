"""What debug files have said of a run's addresses."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Names:
    known: dict[str, object] = field(default_factory=dict)
