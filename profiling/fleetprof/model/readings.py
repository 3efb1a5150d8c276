"""What a reader makes of a collector's files. What was not measured is None, never 0.

A reader gives times in seconds on its file's own clock. Loading a run moves them to the
controller's clock, as Unix time.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from fleetprof.model.arrays import FloatArray, IntArray
from fleetprof.model.context import Context
from fleetprof.model.processes import ProcessTable
from fleetprof.model.profiles import Profile
from fleetprof.model.wall_time import WallTime

# What a series or scalar is of: {"device": "sda"}, {"process": "rsync"}.
Labels = Mapping[str, str]
# A delta is an amount, and adds up over intervals; a gauge is a level or a rate, and averages.
Kind = Literal["delta", "gauge"]
Values = list[float | None]
_DOTTED = ("zone", "domain", "process")
CollectorStatus = Literal["ok", "skipped", "empty", "damaged", "failed", "running"]
# An estimate was shared out by time, or scaled up. A partial number lacks some of what it is of.
Quality = Literal["exact", "estimated", "partial"]


def worst(qualities: Iterable[Quality]) -> Quality:
    return max(qualities, key=("exact", "estimated", "partial").index, default="exact")


def spelt(metric: str, labels: Labels) -> str:
    """The name that users see: `energy.package-0`, `tps[sda]`."""
    return metric + "".join(f".{v}" if k in _DOTTED else f"[{v}]" for k, v in labels.items())


@dataclass(slots=True)
class Series:
    """One metric over time. Each value covers the interval that ends at its time."""

    metric: str
    unit: str
    kind: Kind
    times: list[float] = field(default_factory=list)
    values: Values = field(default_factory=list)
    start: float | None = None  # where the first interval begins
    labels: Labels = field(default_factory=dict)
    # Each None only ends a pause, such as a host's restart, and is no row of the tool's.
    has_pauses: bool = False

    @property
    def name(self) -> str:
        return spelt(self.metric, self.labels)


@dataclass(frozen=True, slots=True)
class Scalar:
    metric: str
    value: float | None
    unit: str
    labels: Labels = field(default_factory=dict)
    quality: Quality = "exact"

    @property
    def name(self) -> str:
        return spelt(self.metric, self.labels)


class Metric(NamedTuple):
    """Something that a collector measures. Without `of`, one that has labels is their total."""

    name: str
    unit: str = ""
    kind: Kind = "gauge"
    labels: tuple[str, ...] = ()  # their names: ("device",)
    things: tuple[str, ...] = ()  # their values: ("sda",)

    def of(self, *things: str) -> "Metric":
        return Metric(self.name, self.unit, self.kind, self.labels, things)

    def labelled(self) -> Labels:
        return dict(zip(self.labels, self.things, strict=False))

    def series(self, times: list[float], values: Values, start: float | None = None) -> Series:
        return Series(self.name, self.unit, self.kind, times, values, start, self.labelled())

    def scalar(self, value: float | None) -> Scalar:
        return Scalar(self.name, value, self.unit, self.labelled())


Measured = dict[Metric, float | None]


class Row(NamedTuple):
    """All that was measured in the interval that ends at `time`; with None, in the whole run."""

    time: float | None
    values: Measured
    start: float | None = None  # needed only in the first row, and after a pause


ENERGY = Metric("energy", "J", "delta", ("zone",))
POWER = Metric("power", "W", "gauge", ("zone",))


# How a run's summary in the terminal tells a note. summary.json and the page have them all.
# "quiet" is for what every healthy run of that program, or on that machine, would repeat.
Tone = Literal["warning", "hint", "quiet"]


class Note(str):
    """A doubt about the data. It reads as a sentence; code goes by its `topic` and `remedy`.

    Notes of one topic differ only in their figures, and are shown as one.
    """

    topic: str
    problem: str
    remedy: str | None
    tone: Tone

    def __new__(
        cls, problem: str, remedy: str | None = None, topic: str = "", tone: Tone = "warning"
    ) -> "Note":
        note = super().__new__(cls, f"{problem}; {remedy}" if remedy else problem)
        note.problem, note.remedy, note.topic = problem, remedy, topic or problem
        note.tone = tone
        return note

    @classmethod
    def quiet(cls, text: str) -> "Note":
        note = cls.of(text)
        return cls(note.problem, note.remedy, note.topic, "quiet")

    @classmethod
    def of(cls, text: str) -> "Note":
        """A plain sentence is its own topic, and has no remedy."""
        return text if isinstance(text, Note) else cls(text)


@dataclass(frozen=True, slots=True)
class Event:
    time: float
    name: str
    detail: dict[str, Any] = field(default_factory=dict)
    host: str | None = None
    app: str | None = None


class Unfolded(NamedTuple):
    """A file of raw symbols, beside which its host could write no folded stacks."""

    stem: str  # its path, without `.stacks`
    stack: IntArray  # the rows of its first event
    samples: "IntArray | FloatArray"


class InInterpreter(NamedTuple):
    """The CPU time in Python's own native code that no Python function was found for."""

    seconds: float
    share: float  # of the execution's
    was_watched: bool  # by a collector that did not fail


@dataclass(slots=True)
class Reading:
    """What one collector's raw files hold, and how far it can be trusted."""

    status: CollectorStatus = "ok"
    notes: list[str] = field(default_factory=list)  # doubts about the data, each with its remedy
    series: list[Series] = field(default_factory=list)
    profiles: list[Profile] = field(default_factory=list)
    scalars: list[Scalar] = field(default_factory=list)
    wall_time: WallTime | None = None
    context: Context | None = None
    processes: ProcessTable | None = None
    # CSV files for the app's folder, by name: a header, then rows.
    sheets: dict[str, list[Sequence[object]]] = field(default_factory=dict)
    slots_per_cycle: int | None = None  # of the CPU's pipeline, where no counter gives them
    # Its tool is silent while the app is off the CPU, so a gap, or no data at all, is no loss.
    silent_when_idle: bool = False
    missed_work: bool = False  # it is empty though the app was not idle, and a note says why
    estimated: set[str] = field(default_factory=set)  # the names of metrics that were scaled up
    gave_way: bool = False  # its tool stopped early, to spare the app
    lacks_processes: bool = False  # some of the app's, so its totals are partial
    unfolded: tuple[Unfolded, ...] = ()
    # Its stacks are Python's: of all running threads, of that with the GIL, or without times.
    interpreted: Literal["threads", "gil", "untimed"] | None = None
    is_repeat: bool = False  # another capture has the same CPU seconds, and that one counts
    in_interpreter: InInterpreter | None = None  # of a native profile

    @property
    def has_data(self) -> bool:
        return bool(self.series or self.scalars or self.profiles or self.wall_time)

    @property
    def to_mend(self) -> list[Note]:
        """The hints and warnings that have a remedy."""
        return [note for note in map(Note.of, self.notes) if note.remedy and note.tone != "quiet"]

    def move_series(self, move: Callable[[float], float]) -> "Reading":
        times: list[float] = []
        moved: list[float] = []
        for series in self.series:
            if series.times != times:  # most series of a reading share them
                times, moved = series.times, list(map(move, series.times))
            series.times = moved.copy()
            series.start = None if series.start is None else move(series.start)
        return self

    def shift_profiles(self, seconds: float) -> None:
        self.profiles = [replace(one, time=one.time + seconds) for one in self.profiles]
