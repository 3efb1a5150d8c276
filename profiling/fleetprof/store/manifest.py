"""`manifest.json`: what was asked, of which hosts, and the checksums of what came back."""

import json
from pathlib import Path
from typing import Any, Literal, NotRequired, TypeVar

from typing_extensions import TypedDict

from fleetprof.errors import UsageError
from fleetprof.protocol.check import Malformed, checked

FORMAT = 2
MANIFEST = "manifest.json"
T = TypeVar("T")


class PlannedCollector(TypedDict):
    name: str
    app: str | None
    required: bool
    settings: NotRequired[dict[str, Any]]  # what its `check` returned, and its `read` gets
    skipped: NotRequired[str]  # or else why it cannot work on the host


class PlannedHost(TypedDict):
    route: dict[str, Any]  # its transport's own
    python: str | None
    folder: str
    facts: dict[str, Any]
    kernel_id: str
    vars: dict[str, str]
    collectors: list[PlannedCollector]
    unreachable: NotRequired[str]
    checksums: NotRequired[dict[str, str]]


class PlannedMetric(TypedDict, total=False):
    """The keys that the user gave. Without a pattern, it adjusts a preset's metrics."""

    pattern: str
    better: Literal["higher", "lower"] | None
    unit: str
    over_matches: Literal["last", "mean", "max", "min", "sum"]
    over_hosts: Literal["sum", "mean", "max", "min"] | None
    fail_above: float
    default: str | None  # these three as written, with any unit
    min: str | None
    max: str | None


class PlannedApp(TypedDict):
    kind: Literal["command", "service", "attach", "mpi", "pool"]
    run: str | None
    hosts: list[str]
    hosts_by_variant: NotRequired[dict[str, list[str]]]  # where a sweep varies them
    after: list[str]
    env: list[str]  # names only: values may be secret
    timestamps: bool
    metrics: dict[str, PlannedMetric]
    preset: NotRequired[str | None]
    decides: NotRequired[bool]
    tasks: int
    profile_ranks: list[int] | None


class PlannedRound(TypedDict):
    id: str | None
    profiled: bool
    variant: NotRequired[str | None]


class PlannedGate(TypedDict):
    limit: float | None
    fail_inconclusive: bool


class Header(TypedDict):
    """All that an imported run's manifest has."""

    format: int
    id: str
    created: float
    tag: str | None
    commit: NotRequired[str | None]
    program: NotRequired[str]
    command: list[str]
    imported: NotRequired[list[dict[str, Any]]]


class Manifest(Header):
    fleetprof: str
    gate: NotRequired[PlannedGate | None]
    rerun_of: NotRequired[str | None]
    templates: NotRequired[dict[str, str]]  # by name, the path of an override, or "shipped"
    timeout: float
    seconds: float | None
    until: str
    has_natural_end: bool
    reconnect: float
    max_bytes: int
    tune: dict[str, Any]
    power_cap: dict[str, Any] | None
    rounds: list[PlannedRound]
    apps: dict[str, PlannedApp]
    hosts: dict[str, PlannedHost]


def write_json(path: Path, document: object, indent: int | None = 2) -> None:
    """The file appears whole or not at all."""
    part = path.with_name(f".{path.name}.part")
    try:
        part.write_text(json.dumps(document, indent=indent, allow_nan=False) + "\n")
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


def read_header(folder: Path) -> Header:
    return _read(folder, Header)


def read_manifest(folder: Path) -> Manifest | None:
    """None for an imported run, which has no hosts to reach."""
    return None if "imported" in read_header(folder) else _read(folder, Manifest)


def _read(folder: Path, kind: type[T]) -> T:
    path = folder / MANIFEST
    try:
        document = json.loads(path.read_bytes())
        match document:
            case {"format": int(format)} if format > FORMAT:
                raise UsageError(
                    f"{folder} is a run in format {format}, and this fleetprof reads up to "
                    f"format {FORMAT}. Upgrade fleetprof."
                )
        return checked(kind, document)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, Malformed, RecursionError) as error:
        raise UsageError(f"{path} is damaged ({error}). Restore it from a copy.") from None
