"""A cluster as the user declared it. Durations are seconds, sizes bytes, paths absolute."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from fleetprof.spec.host import Host

# A string is a shell command; a list is an exact argv. Both are templates.
Command = str | list[str]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class CollectorOptions(Section):
    """What every collector accepts. Each collector adds its own options."""

    scope: ClassVar[Literal["host", "app", "either"]] = "either"

    optional: bool = False


@dataclass(frozen=True)
class CollectorUse:
    name: str
    options: CollectorOptions


class OwnCollector(Section):
    """A collector that the cluster file defines, under `collectors`."""

    run: Command | None = None
    template: Path | None = None  # exactly one of run and template
    output: Literal["csv", "folded"] = "csv"
    file: str | None = None  # what it writes; its standard output by default
    scope: Literal["host", "app"] = "host"
    stop: Literal["INT", "TERM"] = "INT"
    programs: list[str] = []  # checked before the run
    units: dict[str, str] = {}


class Ready(Section):
    port: str | None = None  # exactly one of port, log and command; all are templates
    log: str | None = None
    command: Command | None = None
    timeout: float = 60


class Attach(Section):
    name: str | None = None  # exactly one of the three
    pid: str | None = None
    pidfile: str | None = None


class Numa(Section):
    cpu: str | None = None
    memory: str | None = None


class MetricRule(Section):
    pattern: str  # has one group; a bare string in the file is the pattern
    better: Literal["higher", "lower"] | None = None
    unit: str = ""


class Mpi(Section):
    ranks_per_host: int = 1
    launcher: Literal["mpirun", "srun", "prrte"] = "mpirun"
    profile_ranks: list[int] | None = None  # "0,4-7" in the file
    args: list[str] = []
    dvm_uri: str | None = None


class Pool(Section):
    count: int | None = None  # exactly one of count, items and file; a file is read into items
    items: list[Any] | None = None
    file: Path | None = None
    slots: int = 1
    ranks: int = 1
    retries: int = 0
    launcher: Literal["mpirun", "srun", "prrte"] | None = None
    dvm_uri: str | None = None


class App(Section):
    hosts: tuple[str, ...] = ()  # names, in declared order, after --limit
    run: Command | None = None  # exactly one of run and attach
    attach: Attach | None = None
    files: list[Path] = []  # files and folders that exist; globs are expanded
    render: dict[str, Path] = {}
    env: dict[str, str] = {}
    setup: Command | None = None
    teardown: Command | None = None
    ready: Ready | None = None
    after: list[str] = []
    numa: Numa | None = None
    cpus: str | None = None
    nice: int | None = None
    sched: Literal["idle", "batch"] | None = None
    ulimit: dict[str, str] = {}  # nofile, core, stack, memlock, nproc, ... -> number or unlimited
    sudo: bool = False
    strace: list[str] | None = None  # extra arguments; `true` in the file is []
    timestamps: bool = False
    timeout: float | None = None
    collect: list[CollectorUse] | None = None  # None: the defaults
    metrics: dict[str, MetricRule] = {}
    fetch: list[str] = []
    type: str = "fg"
    mpi: Mpi | None = None
    pool: Pool | None = None


class Tune(Section):
    sysctl: dict[str, str] = {}
    governor: str | None = None
    drop_caches: bool = False


class RabbitSink(Section):
    url: str
    queue: str = "workload_creation"
    exchange: str = ""


class Sink(Section):
    rabbitmq: RabbitSink | None = None  # exactly one
    jsonl: Path | None = None
    csv: Path | None = None


class PowerCap(Section):
    policy: Literal["extrema", "progressive"]
    high: float
    low: float
    window: int = 5
    interval: float = 1
    percent: float = 50
    floor: float = 12.5
    lease: float = 30
    source: Literal["rapl", "pcp"] = "rapl"


@dataclass(frozen=True)
class Cluster:
    hosts: tuple[Host, ...]  # in declared order, after --limit
    folder: Path  # relative paths and the user's templates/ are found from here
    # ("apps", "db", "run") -> "cluster.yml:12: apps.db.run"
    where: Callable[[tuple[str | int, ...]], str]
    groups: dict[str, list[str]] = field(default_factory=dict)  # before --limit; has "all"
    apps: dict[str, App] = field(default_factory=dict)
    timeout: float | None = None  # None: the default
    until: Literal["all-exit", "first-exit"] = "all-exit"
    skip_unreachable: bool = False
    reconnect: float = 15  # how long a lost host is retried
    max_bytes: int = 10 * 2**30  # what one host may record and send
    tune: Tune = field(default_factory=Tune)
    collect: list[CollectorUse] | None = None  # None: the defaults
    collectors: dict[str, OwnCollector] = field(default_factory=dict)
    sinks: list[Sink] = field(default_factory=list)
    power_cap: PowerCap | None = None
