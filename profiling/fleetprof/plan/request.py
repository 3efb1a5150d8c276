"""One run as it was asked for: the cluster, and the flags that shape the run."""

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from fleetprof import collectors
from fleetprof.errors import UsageError
from fleetprof.model.run import GateSettings
from fleetprof.plan.commit import commit_of
from fleetprof.plan.overrides import Templates
from fleetprof.plan.rounds import Round, rounds_of
from fleetprof.plan.shipping import Shipped, shipped_by
from fleetprof.plan.unused import refuse_unused
from fleetprof.spec.fields import checked_inside, fetch_patterns, parse_duration
from fleetprof.spec.load import Opened, load_cluster
from fleetprof.spec.model import MAX_TASKS, App, Cluster
from fleetprof.spec.problems import Mistake, Problems
from fleetprof.spec.sweep import Axes, flagged_axes
from fleetprof.spec.templating import literal

DEFAULT_DURATION = 10.0
DEFAULT_LEASE = 3600.0
# A pipe, a redirection of standard output, or a shell script, which may have either.
_MAY_FILTER = re.compile(r"(?<!\|)\|(?!\|)(?![^{}]*\}\})|(?<!2)>|\b(?:ba)?sh\b")
DEFAULT_WAIT = 120.0
_MOST_RANKS = 65_536  # of one app, at once


class Asked(TypedDict, total=False):
    """The flags that shape a run, as text."""

    limit: str | None
    variables: Sequence[str]
    command: Sequence[str]
    attach: Sequence[str]
    collect: str | None
    fetch: Sequence[str]
    duration: str | None
    wait: str | None
    repeat: str | None
    warmup: str | None
    sweep: Sequence[str] | Mapping[str, Sequence[str]]
    overhead: bool
    sudo: bool


@dataclass(frozen=True)
class Request:
    cluster: Cluster
    rounds: tuple[Round, ...] = (Round(),)
    duration: float | None = None
    wait: float = DEFAULT_WAIT
    tag: str | None = None
    harnessed: bool = False  # --detach or fleetprof.start: windows may be opened
    shipped: dict[str, list[Shipped]] = field(default_factory=dict)  # by the folder they go to
    commit: str | None = None
    templates: Templates = field(default_factory=Templates)
    asked: Asked = field(default_factory=Asked, repr=False)
    rerun_of: str | None = None  # a run's id
    secrets: dict[str, str] = field(default_factory=dict, repr=False)  # that a rerun was given
    gate: GateSettings | None = None
    password: str | None = field(default=None, repr=False)

    @functools.cached_property
    def has_natural_end(self) -> bool:
        """Whether an app ends by itself, other than those that only prepare for a service."""
        apps = self.cluster.apps
        preparing = [name for name, app in apps.items() if app.is_background]
        for name in preparing:
            preparing += [other for other in apps[name].after if other not in preparing]
        return len(preparing) < len(apps)

    @property
    def sought(self) -> Mapping[str, str]:
        """The apps that run only on the hosts where they are found, and what each observes."""
        return self.cluster.origin.attached

    @property
    def seconds(self) -> float | None:
        """How long a round is measured; None: until its apps end, or its harness says so."""
        if self.duration or self.has_natural_end or self.harnessed:
            return self.duration
        return DEFAULT_DURATION

    def buffers_by_line(self, app: App, language: Literal["c", "python"] = "c") -> bool:
        """What an app has buffered is lost if we stop it, unseen by `ready.log`, and timed late."""
        cluster = self.cluster
        has_limit = app.timeout or cluster.timeout or self.seconds or self.harnessed
        # The times of matches are not worth making `sort` or `sed` several times slower, nor
        # Python unbuffered: it writes a line in pieces, and workers' numbers run into each other.
        words = [app.run] if isinstance(app.run, str) else app.run or []
        is_cheap = language == "c" and not any(map(_MAY_FILTER.search, words))
        is_timed = app.timestamps or (app.metrics.has_patterns and not app.pool and is_cheap)
        return bool(is_timed or app.is_service or has_limit or cluster.until == "first-exit")

    @property
    def timeout(self) -> float:
        """Unless the user set it, it is a lease, which runs only once the controller is gone."""
        longest = max((app.timeout or 0 for app in self.cluster.apps.values()), default=0)
        asked = max(self.seconds or 0, longest) * len(self.rounds)
        return self.cluster.timeout or DEFAULT_LEASE + asked


def make_request(
    hosts: str | Opened | None,
    *,
    job: str | None = None,
    tag: str | None = None,
    commit: str | None = None,
    harnessed: bool = False,
    **asked: Unpack[Asked],
) -> Request:
    """Raises a UsageError that lists every problem."""
    problems, axes, fetch = Problems(), Axes(), asked.get("fetch", ())
    with problems.gathering("--sweep"):
        axes = flagged_axes(asked.get("sweep", ()))
    with problems.gathering():
        cluster = load_cluster(
            hosts or "",
            collectors=collectors.options(),
            job=job,
            limit=asked.get("limit"),
            variables=asked.get("variables", ()),
            sweep=axes,
            command=asked.get("command", ()),
            attach=asked.get("attach", ()),
            collect=asked.get("collect"),
            sudo=asked.get("sudo", False),
        )
    with problems.gathering():
        seconds = flag_seconds("--duration", asked.get("duration"))
        if seconds == 0:
            raise UsageError("--duration: is no time at all. Give a longer one.")
    with problems.gathering():
        patience = flag_seconds("--wait", asked.get("wait"))
    with problems.gathering():
        repeat = _count("--repeat", asked.get("repeat"), 1)
    with problems.gathering():
        warmup = _count("--warmup", asked.get("warmup"), 0)
    with problems.gathering("--fetch"):
        patterns = _flagged_patterns(fetch)
    problems.raise_any()
    rounds = rounds_of(cluster, repeat, warmup, asked.get("overhead", False))
    if fetch:
        cluster = _fetching(cluster, patterns)
    if rounds[0].id and not cluster.apps:
        raise UsageError("--repeat, --sweep and --overhead need an app. Give a command after --.")
    _refuse_huge_jobs(cluster, len(rounds))
    templates = Templates(cluster.origin.templates)
    if not cluster.origin.mirror:  # which holds only what its run could use
        templates.refuse_strays(_cluster_files(cluster))
    refuse_unused(cluster, templates, set(axes))
    asked["sweep"] = {name: list(map(str, values)) for name, values in axes.items()}
    return Request(
        cluster,
        rounds,
        seconds,
        DEFAULT_WAIT if patience is None else patience,
        tag or os.environ.get("BUILD_TAG") or None,
        harnessed,
        shipped_by(cluster),
        commit_of(commit, cluster.folder),
        templates,
        asked,
    )


def _cluster_files(cluster: Cluster) -> Iterator[Path]:
    """The run's own, and the others that share its templates."""
    yield from (one.path for one in cluster.origin.documents if one.path.is_file())
    for folder in cluster.origin.templates:
        yield from folder.parent.glob("*.y*ml")
        yield from folder.parent.glob("*/*.y*ml")


def _flagged_patterns(fetch: Sequence[str]) -> list[str]:
    return [literal(checked_inside(pattern)) for pattern in fetch_patterns(list(fetch))]


def _fetching(cluster: Cluster, patterns: list[str]) -> Cluster:
    """The flag adds to an app's own patterns, so that it loses nothing. `none` replaces them."""
    if not any(app.run for app in cluster.apps.values()):
        raise UsageError("--fetch needs an app that is started. Give a command after --.")
    apps = {
        name: app.model_copy(update={"fetch": patterns and [*(app.fetch or ()), *patterns]})
        for name, app in cluster.apps.items()
        if app.run
    }
    return cluster.model_copy(update={"apps": cluster.apps | apps})


def _refuse_huge_jobs(cluster: Cluster, rounds: int) -> None:
    """The controller keeps a record of each task and rank."""
    hosts = {host.name: host for host in cluster.hosts}
    for name, app in cluster.apps.items():
        where = cluster.where(("apps", name, "pool" if app.pool else "mpi"))
        if app.pool and app.pool.size * rounds > MAX_TASKS:
            raise UsageError(
                f"{where}: makes more than {MAX_TASKS:,} tasks in all. Give each task more work."
            )
        if app.launcher:
            slots = sum(app.slots_on(hosts[host]) for host in app.hosts)
            if slots * (app.pool.ranks if app.pool else 1) > _MOST_RANKS:
                raise UsageError(f"{where}: makes more than {_MOST_RANKS:,} ranks. Ask for fewer.")


def flag_seconds(flag: str, text: str | None) -> float | None:
    try:
        return None if text is None else parse_duration(text)
    except Mistake as error:
        raise UsageError(f"{flag}: {error}") from None


def _count(flag: str, text: str | None, least: int) -> int | None:
    if text is not None and (not re.fullmatch("[0-9]{1,6}", text) or int(text) < least):
        raise UsageError(
            f'{flag}: "{text}" is not a whole number from {least}. Write it like {flag} 5.'
        )
    return None if text is None else int(text)
