"""What a collector is: its options, its abilities and metrics, its check, and its decoder."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

from fleetprof import text
from fleetprof.formats.gathering import gathered
from fleetprof.formats.lines import Lines
from fleetprof.model.names import Names
from fleetprof.model.profiles import StackTable
from fleetprof.model.readings import Metric, Reading, Row
from fleetprof.protocol.workloads import CollectorSpec, Fallback, ToolSpec
from fleetprof.spec.fields import Command, Period
from fleetprof.spec.model import App, CollectorOptions

Settings = dict[str, Any]
Render = Callable[..., str]  # the collector's script, with some of its variables changed
# It is called once with a whole file, or again and again with the lines that have come live.
Decoder = Callable[[Lines], Iterable[Row]]


class Periodic(CollectorOptions):
    interval: Period = 1


class Unavailable(Exception):
    """A collector cannot work on this host. The message is one line, with the remedy."""


class Probe(Protocol):
    """A host, while it is being checked."""

    facts: Mapping[str, Any]  # as they will be once `tune` is applied
    tools: Mapping[str, str]
    pmu_events: Sequence[str]
    allowed_cpus: Sequence[int]
    is_root: bool
    # Whether to make trial recordings. Not needed where a failure to start would stop the run
    # before any app starts.
    thorough: bool

    def which(self, *names: str) -> str | None:
        """The first program among some names, paths or patterns."""

    def run(self, *argv: str, seconds: float = 20) -> tuple[int | None, str]:
        """The exit code (None if time ran out) and the output of a program, given by its path."""

    def feature(self, name: str) -> None:
        """Raises Unavailable unless the agent's sampler of this name can work here."""

    def version(self, tool: str, text: str) -> None:
        """Note a tool's version among the host's facts."""


@dataclass(frozen=True)
class Use:
    """One collector on one app, or (app None) on the whole host."""

    options: Any
    app: App | None
    harnessed: bool = False  # a harness may open windows
    copies: int = 1  # of the app's command that are recorded on this host at once
    is_named: bool = True  # if not, it runs by default
    own_templates: frozenset[str] = frozenset()  # the user's: "" for its script, and steps' names
    is_observed: bool = False  # the run is to tell the host's processes apart


@dataclass(frozen=True)
class Recorded:
    """One recording. Times are on the host's monotonic clock, and so are a reader's."""

    folder: Path
    settings: Settings  # what `check` returned
    origin: float  # when the tool said that it was recording
    wall: float  # the host's Unix time minus its monotonic time
    stacks: StackTable = field(default_factory=StackTable)  # the run's, for profiles
    names: Names = field(default_factory=Names)

    def from_wall(self, reading: Reading) -> Reading:
        """Move a reading whose times are Unix time."""
        return reading.move_series(lambda time: time - self.wall)


@dataclass(frozen=True)
class Records:
    """How a collector's live rows enter the records that sinks get."""

    is_shared: bool = False  # when it measures the whole host, they enter each app's records
    is_steady: bool = False  # it counts at a constant rate, so a part of an interval tells all
    is_stand_in: bool = False  # only for an app that has no other source
    only: tuple[Metric, ...] = ()  # these fields and no others, null where they are missing


class Program(NamedTuple):
    """A file of the controller's that a host may be sent. Its script gets it as `path`."""

    path: Path
    is_sent_ahead: bool  # if not, only once the host asks for it


class Collector:
    name: str
    package: str | None = None  # that of a plug-in
    options: ClassVar[type[CollectorOptions]] = CollectorOptions
    metrics: tuple[Metric, ...] = ()  # but for those that only its tool's output names
    template: str | None = None  # its script, in Jinja2; by default `collectors/<name>.sh.j2`
    stop: Literal["INT", "TERM"] = "INT"
    live_file: str | None = None  # the file for `decoder`, which is streamed as it grows
    live_records: Records | None = None
    version_of = ""  # the tool whose version `check` shows
    host_wide = False  # it measures the host wherever it is named
    is_default = False  # it runs where no `collect` is given
    # By default it starts only for a kind of process, not in pools, and else leaves no trace.
    is_on_demand = False
    follows_apps = False  # when it measures the host, it also measures each app there
    sees_processes = False  # on a whole host, it tells them apart
    gives_watts = False  # it can be the source of `power_cap`
    monopolises_counters = False  # it cannot share the CPU's counters even with a default one
    host_notes: tuple[str, ...] = ()  # those of its notes that only state a fact about the host

    def check(self, use: Use, host: Probe) -> Settings:
        """What the templates and `read` need, as JSON. Raises Unavailable.

        `notes` are warnings of the run, but for those that `host_notes` repeats: `check` has them.
        """
        return dict(use.options.model_dump(mode="json"))

    def survey(self, host: Probe) -> str | None:
        """What `fleetprof check` shows though the run does not use it. Raises Unavailable."""
        return None

    def for_watts(self, options: Any) -> dict[str, Any]:
        """The options to change so that it reports `power`."""
        return {}

    def users_command(self) -> Command | None:
        """The user's own command, which its template gets, rendered, as `command`."""
        return None

    def describe(self, settings: Settings, render: Render) -> CollectorSpec:
        """How the agent is to run it."""
        return self.tool(settings)

    def tool(self, settings: Settings) -> ToolSpec:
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
            "one_process": False,
            "exclusive": False,
            "stdout": self.live_file,
            "tail": self.live_file,
            "interval": float(settings.get("interval", 1)) if self.live_file else 1.0,
            "steps": [],
            "discard": [],
            "fallbacks": [],
            "gives_way": False,
            "removes_maps": False,
        }

    def program(self, settings: Settings) -> Program | None:
        """What it needs on a host that lacks it."""
        return None

    def environment(self, settings: Settings) -> dict[str, str]:
        """What is to be added to the app's variables."""
        return {}

    def engine(self, settings: Settings) -> str | None:
        """What records, if that can be one thing or another."""
        return None

    def suits_every_task(self, settings: Settings) -> bool:
        """Whether it costs so little to start that by default it records all of a pool."""
        return False

    def uses_counters(self, settings: Settings) -> bool:
        return False

    def diagnose(self, words: str, facts: Mapping[str, Any]) -> str:
        """Why it did not start, from what it printed."""
        return self.last_words(words) or "it did not start, and gave no reason."

    def last_words(self, words: str) -> str:
        return text.last_words(words)

    def decoder(self, recorded: Recorded) -> Decoder:
        raise NotImplementedError(f"{self.name} needs `read`, or `live_file` and `decoder`")

    def read(self, recorded: Recorded) -> Reading:
        lines = Lines(recorded.folder / (self.live_file or ""))
        return lines.judge(gathered(self.decoder(recorded)(lines), lines.path.name))

    def sheets(self, reading: Reading) -> dict[str, list[Sequence[object]]]:
        """CSV files to derive from a reading, once that is on the controller's clock."""
        return {}


def retry(when: str) -> Fallback:
    return {"when": when, "env": {}, "script": None, "armed": None, "notes": []}
