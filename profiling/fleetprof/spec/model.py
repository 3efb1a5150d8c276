"""A cluster as the user declared it. Durations are seconds, sizes bytes, paths absolute."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
)

from fleetprof.errors import UsageError
from fleetprof.spec import fields, rules
from fleetprof.spec.document import Document
from fleetprof.spec.fields import Command as Command
from fleetprof.spec.fields import Count, Filled, FilledTemplate, Period, Template
from fleetprof.spec.files import read_text
from fleetprof.spec.host import Host
from fleetprof.spec.metrics import Metrics, read_metrics
from fleetprof.spec.problems import KeyPath, Problem, refusal
from fleetprof.spec.section import Section
from fleetprof.spec.sweep import Sweep
from fleetprof.spec.symbols import Symbols
from fleetprof.spec.templating import typed

MAX_POOL_FILE_BYTES = 64 * 2**20
MAX_TASKS = 1_000_000  # of one pool, over all rounds
# On each host. Two perfs for every one of many short tasks would cost more than the tasks do.
TASKS_PROFILED_BY_DEFAULT = 3


class CollectorOptions(Section):
    """What every collector accepts. Each collector adds its own options."""

    scope: ClassVar[Literal["host", "app", "either"]] = "either"

    optional: bool = False


@dataclass(frozen=True)
class CollectorUse:
    name: str
    options: CollectorOptions


def _collect(scope: str) -> PlainValidator:
    return PlainValidator(lambda uses, info: info.context.collect(uses, scope))


def _select(hosts: Any, info: ValidationInfo) -> Any:
    return info.context.select(hosts) if info.context else hosts


Name = Annotated[str, AfterValidator(rules.app_name)]
HostCollect = Annotated[list[CollectorUse] | None, _collect("host"), WithJsonSchema({})]
AppCollect = Annotated[list[CollectorUse] | None, _collect("app"), WithJsonSchema({})]
Selection = Annotated[tuple[str, ...], BeforeValidator(_select), fields.ONE_OR_MORE]


class OwnCollector(Section):
    """A collector that the cluster file defines, under `collectors`."""

    one_of = ("run", "template")

    run: Command | None = None
    template: fields.TemplateFile | None = None
    output: Literal["csv", "folded"] = "csv"
    file: fields.InsideApp | None = None  # what it writes; its standard output by default
    scope: Literal["host", "app"] = "host"
    stop: Literal["INT", "TERM"] = "INT"
    programs: fields.Names = []  # checked before the run
    units: dict[str, str] = {}


class Ready(Section):
    one_of = ("port", "log", "command")  # all are templates

    port: fields.PortTemplate | None = None
    log: fields.LogPattern | None = None
    command: Command | None = None
    timeout: Period = 60


class Attach(Section):
    one_of = ("name", "pid", "pidfile", "program", "container")

    name: FilledTemplate | None = None  # the one daemon of this name
    pid: fields.Pid | None = None
    pidfile: FilledTemplate | None = None
    program: FilledTemplate | None = None  # all processes of this name
    container: FilledTemplate | None = None  # Docker's or podman's, by its name or id


class Numa(Section):
    cpu: fields.NumaNodes | None = None
    memory: fields.NumaNodes | None = None

    conflicts = staticmethod(rules.numa)


class Mpi(Section):
    ranks_per_host: Count = 1
    launcher: Literal["mpirun", "srun", "prrte"] = "mpirun"
    profile_ranks: fields.Ranks | None = None  # "0,4-7" in the file
    args: fields.Arguments = []
    dvm_uri: FilledTemplate | None = None

    conflicts = staticmethod(rules.dvm)


class Pool(Section):
    one_of = ("count", "items", "file")  # a file is read into items

    count: Count | None = None
    items: Annotated[list[fields.Value], Field(min_length=1)] | None = None
    file: fields.LocalFile | None = None
    slots: Count = 1
    ranks: Count = 1
    retries: Annotated[int, Field(ge=0)] = 0
    launcher: Literal["mpirun", "srun", "prrte"] | None = None
    dvm_uri: FilledTemplate | None = None

    conflicts = staticmethod(rules.dvm)

    @property
    def size(self) -> int:
        return self.count or len(self.items or ())


def _with_items(pool: Pool, info: ValidationInfo) -> Pool:
    if not pool.file or not info.context:
        return pool
    try:
        text = read_text(pool.file, MAX_POOL_FILE_BYTES)
    except UsageError as error:
        raise refusal([Problem(("file",), str(error))]) from None
    if text.count("\n") > MAX_TASKS:
        why = f"{pool.file} has more than {MAX_TASKS:,} lines. Give each task more work."
        raise refusal([Problem(("file",), why)])
    lines = map(str.strip, text.split("\n"))
    items = [typed(line) for line in lines if line and not line.startswith("#")]
    if not items:
        raise refusal([Problem(("file",), f"{pool.file} has no tasks. Write one on each line.")])
    return pool.model_copy(update={"items": items})


class App(Section):
    one_of = ("run", "attach")
    short_for = "run"

    hosts: Selection = ()  # names, in declared order, after --limit
    run: Command | None = None
    attach: Attach | None = None
    files: fields.ShippedFiles = []  # files and folders that exist; globs are expanded
    render: dict[fields.InsideApp, fields.TemplateFile] = {}
    env: dict[fields.EnvName, Template] = {}
    setup: Command | None = None
    teardown: Command | None = None
    ready: Ready | None = None
    background: bool = False  # a service that is ready as soon as it has started
    after: fields.Names = []
    numa: Numa | None = None
    cpus: fields.CpusTemplate | None = None
    nice: fields.NiceTemplate | None = None
    sched: fields.SchedTemplate | None = None
    ulimit: dict[fields.UlimitName, fields.UlimitValue] = {}  # a number or "unlimited"
    sudo: bool = False
    strace: fields.SwitchOrArguments = None  # extra arguments; `true` in the file is []
    timestamps: bool = False
    timeout: Period | None = None
    collect: AppCollect = None  # None: the defaults
    metrics: Annotated[Metrics, PlainValidator(read_metrics), WithJsonSchema({})] = Metrics(
        None, {}
    )
    decides: bool | None = None  # whether its runtime does. None: unless it has a preset
    fetch: fields.Patterns | None = None  # None: what its command wrote
    # It is a field of the comma-separated announcement that sinks get.
    type: Annotated[str, fields.matching(r"[\w.-]+", "one word", "fg or bg")] = "fg"
    mpi: Mpi | None = None
    pool: Annotated[Pool, AfterValidator(_with_items)] | None = None

    conflicts = staticmethod(rules.app)

    @property
    def kind(self) -> Literal["attach", "pool", "mpi", "service", "command"]:
        if self.is_background:
            return "attach" if self.attach else "service"
        return "pool" if self.pool else "mpi" if self.mpi else "command"

    @property
    def launcher(self) -> str | None:
        if self.pool:
            return self.pool.launcher or ("mpirun" if self.pool.ranks > 1 else None)
        return self.mpi.launcher if self.mpi else None

    @property
    def dvm_uri(self) -> str | None:
        job = self.mpi or self.pool
        return job.dvm_uri if job else None

    def slots_on(self, host: Host) -> int:
        """How many of its tasks, or of its ranks, run on a host at once."""
        job, key = (self.pool, "slots") if self.pool else (self.mpi, "ranks_per_host")
        return int(getattr(job, key)) if job and key in job.model_fields_set else host.slots or 1

    def recorded_on(self, host: Host) -> int:
        """The most copies of its command that a collector records on a host at once."""
        slots = self.slots_on(host)
        if self.pool:
            tasks = min(slots, TASKS_PROFILED_BY_DEFAULT) if self.collect is None else slots
            return tasks * self.pool.ranks
        if self.mpi:
            return min(slots, len(self.mpi.profile_ranks or range(slots)))
        return 1

    @property
    def is_service(self) -> bool:
        """It starts before the others, and is stopped with them."""
        return bool(self.ready or self.background)

    @property
    def is_background(self) -> bool:
        """It has no end of its own: it is measured while the others run."""
        return bool(self.is_service or self.attach)


class Tune(Section):
    sysctl: dict[fields.SysctlName, Filled] = {}
    governor: Annotated[str, fields.matching(r"[\w-]+", "a governor", "performance")] | None = None
    drop_caches: bool = False


class RabbitSink(Section):
    short_for = "url"

    url: Annotated[str, AfterValidator(rules.broker_url), Field(repr=False)]
    queue: Filled = "workload_creation"
    exchange: str = ""


class Sink(Section):
    one_of = ("rabbitmq", "jsonl", "csv")

    rabbitmq: RabbitSink | None = None
    jsonl: fields.LocalPath | None = None
    csv: fields.LocalPath | None = None


class PowerCap(Section):
    policy: Literal["extrema", "progressive"]
    high: fields.Watts
    low: fields.Watts
    window: Count = 5
    interval: Period = 1
    percent: fields.Percent = 50
    floor: fields.Percent = 12.5
    lease: Period = 30
    source: Filled | None = None  # a collector; by default the first that gives watts

    conflicts = staticmethod(rules.power_cap)


def _one_sink(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


class RunSettings(Section):
    """What the top of a file sets for the run as a whole."""

    # Hosts and groups are read first, by themselves, since the rest refers to them.
    hosts: Any = None
    groups: Any = None
    apps: dict[Name, App] = {}
    sweep: Sweep = {}
    repeat: Count | None = None
    warmup: Annotated[int, Field(ge=0)] | None = None
    timeout: Period | None = None  # None: only the lease bounds the run
    until: Literal["all-exit", "first-exit"] = "all-exit"
    skip_unreachable: bool = False
    reconnect: fields.Duration = 15  # how long a lost host is retried
    max_bytes: Annotated[fields.Size, Field(gt=0)] = 10 * 2**30  # what one host may record and send
    max_kept_bytes: fields.Size = 100 * 2**20  # of shipped files, in the run's folder
    not_secret: fields.Names = []  # the names of values and files that the run is to keep
    tune: Tune = Field(default_factory=Tune)
    collect: HostCollect = None  # None: the defaults
    symbols: Annotated[Symbols, Field(repr=False)] = []  # an address may hold a password
    collectors: dict[Name, OwnCollector] = {}
    sinks: Annotated[list[Sink], BeforeValidator(_one_sink)] = []
    power_cap: PowerCap | None = None


class Form(NamedTuple):
    """What a sweep may vary of an app, apart from its text."""

    hosts: tuple[str, ...]
    files: list[Path]
    folder: str  # where they are shipped to, and where it works


@dataclass(frozen=True)
class Origin:
    """What a cluster was read from."""

    hosts: str  # as `--hosts` gave it, or a word such as `slurm` in the file
    documents: list[Document]  # in rising precedence
    templates: tuple[Path, ...]  # the user's folders of them, the first to look in first
    mirror: fields.Mirror | None
    defaults: dict[str, Any]  # the files' `vars`
    overrides: dict[str, Any]  # --var
    # The variables from which an inventory has worked out others.
    built_on: frozenset[str] = frozenset()
    attached: Mapping[str, str] = field(default_factory=dict)  # --attach, by its app's name


class Cluster(RunSettings):
    """The files and the flags, merged. Its parts are checked already.

    Each of `apps` has the hosts and files of all variants together.
    """

    hosts: tuple[Host, ...]  # in declared order, after --limit
    groups: dict[str, list[str]]  # before --limit; has "all"
    folder: Path  # relative paths are found from here
    origin: Origin
    shaping: tuple[str, ...]  # the swept variables on which the forms depend
    forms: dict[str, dict[tuple[str, ...], Form]]  # by app, then by those variables' values
    where: Callable[[KeyPath], str]  # ("apps", "db", "run") -> "cluster.yml:12: apps.db.run"

    def form(self, app: str, variables: Mapping[str, Any]) -> Form:
        """In the round that has these variables."""
        return self.forms[app][tuple(str(variables[name]) for name in self.shaping)]

    def folders_on(self, host: str) -> set[str]:
        forms = (form for app in self.forms.values() for form in app.values())
        return {form.folder for form in forms if host in form.hosts}
