"""What a collector is: its options, its check, its scripts and stop rule, and its reader."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

from fleetprof.model.readings import Reading
from fleetprof.model.stacks import StackTable
from fleetprof.protocol.workloads import CollectorSpec, Fallback, ToolSpec
from fleetprof.spec.model import App, CollectorOptions

Settings = dict[str, Any]


class Unavailable(Exception):
    """A collector cannot work on this host. The message is one line, with the remedy."""


class Probe(Protocol):
    """A host, while it is being checked."""

    facts: Mapping[str, Any]  # as they will be once `tune` is applied
    tools: Mapping[str, str]
    pmu_events: Sequence[str]
    allowed_cpus: Sequence[int]
    is_root: bool
    # False where all collectors are armed before any app starts, which is then their proof.
    thorough: bool

    def which(self, *names: str) -> str | None:
        """The first program among some names, paths or patterns."""

    def run(self, *argv: str, seconds: float = 20) -> tuple[int | None, str]:
        """The exit code (None if time ran out) and the output of a program, given by its path."""

    def feature(self, name: str) -> Mapping[str, Any]:
        """What the agent finds of `rapl` or `resctrl`. Raises Unavailable."""

    def version(self, tool: str, text: str) -> None:
        """Note a tool's version among the host's facts."""


@dataclass(frozen=True)
class Use:
    """One collector on one app, or (app None) on the whole host."""

    options: Any
    app: App | None
    harnessed: bool = False  # a harness may open windows


@dataclass(frozen=True)
class Recorded:
    """One recording. Times are on the host's monotonic clock, and so are a reader's."""

    folder: Path
    settings: Settings  # what `check` returned
    origin: float  # when the tool said that it was recording
    wall: float  # the host's Unix time minus its monotonic time
    stacks: StackTable = field(default_factory=StackTable)  # the run's, for profiles

    def from_wall(self, reading: Reading) -> Reading:
        """Move a reading whose times are Unix time."""
        return reading.move_series(lambda time: time - self.wall)


class Collector:
    name: str
    options: ClassVar[type[CollectorOptions]] = CollectorOptions
    # It measures the host wherever it is named.
    host_wide: ClassVar[bool] = False
    # The script that records, as a Jinja2 template; by default `collectors/<name>.sh.j2`.
    template: ClassVar[str | None] = None
    stop: ClassVar[Literal["INT", "TERM"]] = "INT"

    def check(self, use: Use, host: Probe) -> Settings:
        """What the templates and `read` need, as JSON; `notes` are shown. Raises Unavailable."""
        return dict(use.options.model_dump(mode="json"))

    def describe(self, settings: Settings, render: Callable[..., str]) -> CollectorSpec:
        """How the agent is to run it."""
        return self.tool()

    def tool(self) -> ToolSpec:
        """A script that records until it gets the signal `stop`."""
        return {
            "kind": "tool",
            "name": self.name,
            "required": False,
            "mode": "continuous",
            "windows": None,
            "windows_only": False,
            "armed": {"by": "waiting", "text": ""},
            "stop": self.stop,
            "stopped": None,
            "late": None,
            "stdout": None,
            "tail": None,
            "interval": 1.0,
            "steps": [],
            "discard": [],
            "fallbacks": [],
        }

    def environment(self, settings: Settings) -> dict[str, str]:
        """What is to be added to the app's variables."""
        return {}

    def uses_counters(self, settings: Settings) -> bool:
        return False

    def diagnose(self, words: str, facts: Mapping[str, Any]) -> str:
        """Why it did not start, from what it printed."""
        return last_words(words) or "it did not start, and gave no reason."

    def read(self, recorded: Recorded) -> Reading:
        raise NotImplementedError

    def sheets(self, reading: Reading) -> dict[str, list[Sequence[object]]]:
        """CSV files to derive from a reading, once that is on the controller's clock."""
        return {}


def retry(when: str, tries: int = 1) -> Fallback:
    return {"when": when, "tries": tries, "env": {}, "script": None, "armed": None, "notes": []}


def last_words(text: str) -> str:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    lines = [line for line in lines if line not in ("Events enabled", "Events disabled")]  # perf's
    return " ".join(lines[-2:])[-300:]
