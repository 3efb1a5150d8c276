"""One run as it was asked for: the cluster, and the flags that shape the run."""

import functools
import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from fleetprof import collectors
from fleetprof.errors import UsageError
from fleetprof.model.run import GateSettings
from fleetprof.plan.commit import commit_of
from fleetprof.plan.names import window_folder
from fleetprof.plan.secrets import sweep_labels
from fleetprof.protocol import transfer
from fleetprof.spec.fields import checked_inside, fetch_patterns, parse_duration
from fleetprof.spec.load import load_cluster
from fleetprof.spec.model import MAX_TASKS, App, Cluster
from fleetprof.spec.problems import Mistake, Problems
from fleetprof.spec.templating import literal, parse_assignment, typed

DEFAULT_DURATION = 10.0
DEFAULT_LEASE = 3600.0
# A pipe, a redirection of standard output, or a shell script, which may have either.
_MAY_FILTER = re.compile(r"(?<!\|)\|(?!\|)(?![^{}]*\}\})|(?<!2)>|\b(?:ba)?sh\b")
DEFAULT_WAIT = 120.0
_MOST_ROUNDS = 10_000
_MOST_RANKS = 65_536  # of one app, at once
Shipped = tuple[str, str, os.stat_result]  # its path here, its name there, and its status


@dataclass(frozen=True)
class Round:
    """One pass over all the apps."""

    id: str | None = None  # None: the run has only this one
    labels: dict[str, str] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)
    variant: str | None = None
    warmup: bool = False
    profiled: bool = True


@dataclass(frozen=True)
class Request:
    cluster: Cluster
    rounds: tuple[Round, ...] = (Round(),)
    duration: float | None = None
    wait: float = DEFAULT_WAIT
    tag: str | None = None
    harnessed: bool = False  # --detach or fleetprof.start: windows may be opened
    shipped: dict[str, list[Shipped]] = field(default_factory=dict)  # by app
    commit: str | None = None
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
        return bool(is_timed or app.ready or has_limit or cluster.until == "first-exit")

    @property
    def timeout(self) -> float:
        """Unless the user set it, it is a lease, which runs only once the controller is gone."""
        longest = max((app.timeout or 0 for app in self.cluster.apps.values()), default=0)
        asked = max(self.seconds or 0, longest) * len(self.rounds)
        return self.cluster.timeout or DEFAULT_LEASE + asked


def make_request(
    hosts: str | None,
    *,
    job: str | None = None,
    limit: str | None = None,
    variables: Sequence[str] = (),
    command: Sequence[str] = (),
    collect: str | None = None,
    fetch: Sequence[str] = (),
    duration: str | None = None,
    wait: str | None = None,
    repeat: str | None = None,
    warmup: str | None = None,
    sweep: Sequence[str] = (),
    overhead: bool = False,
    tag: str | None = None,
    commit: str | None = None,
    harnessed: bool = False,
) -> Request:
    """Raises a UsageError that lists every problem."""
    problems, cluster = Problems(), None
    with problems.gathering():
        cluster = load_cluster(
            hosts or "",
            collectors=collectors.options(),
            job=job,
            limit=limit,
            variables=variables,
            command=command,
            collect=collect,
        )
    with problems.gathering():
        seconds = flag_seconds("--duration", duration)
        if seconds == 0:
            raise UsageError("--duration: is no time at all. Give a longer one.")
    with problems.gathering():
        patience = flag_seconds("--wait", wait)
    with problems.gathering("--sweep"):
        rounds = _rounds(cluster, repeat, warmup, sweep, overhead)
    with problems.gathering("--fetch"):
        patterns = _flagged_patterns(fetch)
    problems.raise_any()
    assert cluster
    if fetch:
        cluster = _fetching(cluster, patterns)
    if rounds[0].id and not cluster.apps:
        raise UsageError("--repeat, --sweep and --overhead need an app. Give a command after --.")
    _refuse_huge_jobs(cluster, len(rounds))
    patience = DEFAULT_WAIT if patience is None else patience
    tag = tag or os.environ.get("BUILD_TAG") or None
    commit = commit_of(commit, cluster.folder)
    return Request(cluster, rounds, seconds, patience, tag, harnessed, _shipped(cluster), commit)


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


def _shipped(cluster: Cluster) -> dict[str, list[Shipped]]:
    found: dict[str, list[Shipped]] = {name: [] for name in cluster.apps}
    for name, app in cluster.apps.items():
        try:
            for top in app.files:
                found[name] += transfer.walk(str(top), f"{name}/{top.name}", follow=True)
            for path, _, _ in found[name]:
                os.close(os.open(path, os.O_RDONLY))
        except OSError as error:
            raise UsageError(
                f"{cluster.where(('apps', name, 'files'))}: {str(error.filename)[:200]} cannot be "
                f"read: {error.strerror}. Mend it, or leave it out."
            ) from None
    return found


def flag_seconds(flag: str, text: str | None) -> float | None:
    try:
        return None if text is None else parse_duration(text)
    except Mistake as error:
        raise UsageError(f"{flag}: {error}") from None


def _count(flag: str, text: str | None, least: int, default: int) -> int:
    if text is None:
        return default
    if not re.fullmatch("[0-9]{1,6}", text) or int(text) < least:
        raise UsageError(
            f'{flag}: "{text}" is not a whole number from {least}. Write it like {flag} 5.'
        )
    return int(text)


def _rounds(
    cluster: Cluster | None,
    repeat: str | None,
    warmup: str | None,
    sweep: Sequence[str],
    overhead: bool,
) -> tuple[Round, ...]:
    repeats = _count("--repeat", repeat, 1, 5 if overhead else 1)
    warmups = _count("--warmup", warmup, 0, 0)
    axes = {}
    for assignment in sweep:
        name, text = parse_assignment(assignment, "--sweep")
        axes[name] = list(dict.fromkeys(value.strip() for value in text.split(",")))
        if "" in axes[name]:
            raise Mistake(f"{name} has an empty value. Write it like {name}=1,2,4.")
    if overhead and axes:
        raise UsageError("--overhead cannot go with --sweep. Measure one variant, set with --var.")
    if repeats == 1 and not (warmups or axes or overhead):
        return (Round(),)
    variants = list(itertools.islice(itertools.product(*axes.values()), _MOST_ROUNDS + 1))
    if len(variants) * (repeats + warmups) * (2 if overhead else 1) > _MOST_ROUNDS:
        raise UsageError(f"--repeat and --sweep make over {_MOST_ROUNDS:,} rounds. Ask for fewer.")
    if cluster is None:  # its own mistakes are about to be told
        return ()
    rounds, shown = [], sweep_labels(cluster, axes)
    for turn in range(-warmups, repeats):
        name, number = ("warmup", turn + warmups + 1) if turn < 0 else ("repeat", turn + 1)
        sides = list(itertools.product(variants, (True, False) if overhead else (True,)))
        # Every other turn runs backwards, so that a steady drift favours no side.
        for values, profiled in sides[:: -1 if turn > 0 and turn % 2 else 1]:
            chosen = dict(zip(axes, values, strict=True))
            named = {key: shown[key][value] for key, value in chosen.items()}
            labels = named | ({} if profiled else {"collectors": "none"})
            rounds.append(
                Round(
                    window_folder(f"{name}-{number}", labels, is_round=True),
                    labels | {name: str(number)},
                    {key: typed(value) for key, value in chosen.items()},
                    ",".join(f"{key}={value}" for key, value in named.items()) or None,
                    warmup=turn < 0,
                    profiled=profiled,
                )
            )
    return tuple(rounds)
