"""From `--hosts` and its companion flags to a checked Cluster."""

import contextlib
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fleetprof.errors import UsageError
from fleetprof.spec import collecting, layout, ranges, rules, source
from fleetprof.spec.document import Document, dotted, is_null, parts_of
from fleetprof.spec.fields import Surroundings
from fleetprof.spec.files import MAX_FILE_BYTES
from fleetprof.spec.host import Host, Job, Roster, host_of, overlay
from fleetprof.spec.model import App, Cluster, CollectorOptions, RunSettings
from fleetprof.spec.problems import KeyPath, Problem, Problems
from fleetprof.spec.templating import literal, parse_assignment, typed
from fleetprof.text import fold_hosts

_RUN_KEYS = set(RunSettings.model_fields) - {"hosts", "groups"}


def load_cluster(
    hosts: str,
    *,
    collectors: Mapping[str, type[CollectorOptions]],
    job: str | None = None,
    limit: str | None = None,
    variables: Sequence[str] = (),
    command: Sequence[str] = (),
    collect: str | None = None,
    only_hosts: bool = False,
) -> Cluster:
    """Read and check everything. A UsageError lists every problem."""
    problems = Problems()
    roster, documents, complete = _open(hosts, job, bool(command), problems)
    for document in documents if only_hosts else ():
        for key in _RUN_KEYS:
            document.data.pop(key, None)
    names = [entry.name for entry in roster.entries]
    groups = {"all": names} | roster.groups
    for document in documents if complete else ():
        layout.add_groups(document, names, groups, problems)

    def select(written: Any) -> tuple[str, ...]:
        # If a host could not be read, every selection that names it would be reported too.
        return tuple(ranges.select(written, names, groups)) if complete else ()

    folder = documents[-1].folder if documents else Path.cwd()
    catalogue = collecting.Catalogue(collectors, _own_scopes(documents), folder)
    files = [_checked(document, select, catalogue, problems) for document in documents]
    overrides = {}
    for assignment in variables:
        with problems.gathering("--var"):
            name, text = parse_assignment(assignment, "--var")
            overrides[name] = typed(text)
    kept, wanted = set(names), None
    with problems.gathering("--limit"):
        kept = kept if limit is None else set(select(limit))
    if collect is not None:
        # A file that could not be read may well have apps.
        has_apps = bool(command or problems) or any(d.data.get("apps") for d in documents)
        wanted = collecting.flagged(collect, catalogue, has_apps, problems)
    if command and not command[0]:
        problems.add("--: the program's name is empty. Check the variables in your command line.")
    problems.raise_any()

    keys = {key: getattr(file, key) for file in files for key in file.model_fields_set & _RUN_KEYS}
    keys["collectors"] = {name: own for file in files for name, own in file.collectors.items()}
    if command:
        keys["apps"] = {"main": App(run=[literal(word) for word in command])}
    where = functools.partial(_where, documents, bool(command))
    keys["apps"] = _limited(keys.get("apps", {}), names, kept, where)
    if wanted is not None:
        keys["collect"], keys["apps"] = collecting.assign(
            wanted, catalogue, keys.get("collect"), keys["apps"]
        )
    defaults = overlay(roster.defaults, *map(layout.settings_of, files))
    own = {entry.name: entry.settings for entry in roster.entries}
    if roster.settle:
        words = _template_words(documents, keys["apps"], folder) if not only_hosts else set()
        own = roster.settle(Job(kept, words, defaults.get("vars", {}), overrides), problems)
        problems.raise_any()
    return Cluster.model_construct(
        hosts=tuple(
            host_of(name, index, overlay(defaults, own[name], {"vars": overrides}))
            for index, name in enumerate(names)
            if name in kept
        ),
        folder=folder,
        where=where,
        groups=groups,
        **keys,
    )


def load_hosts(hosts: str, limit: str | None) -> tuple[Host, ...]:
    """Only how to reach the hosts. Cleaning up must not depend on the rest of a file."""
    return load_cluster(hosts, collectors={}, limit=limit, only_hosts=True).hosts


def _open(
    hosts: str, job: str | None, has_command: bool, problems: Problems
) -> tuple[Roster, list[Document], bool]:
    """The hosts, the files in rising precedence, and whether every host could be read."""
    roster, jobs = Roster([]), []
    with problems.gathering():  # first, since a transport may need its options to find hosts
        jobs = [] if job is None else [source.open_job(job)]
    documents, before = jobs, len(problems)
    with problems.gathering():
        opened = source.open_hosts(hosts, jobs, problems)
        if isinstance(opened, Document):
            documents = [opened, *jobs]
            opened = layout.declared_hosts(documents, problems)
        roster = opened
    complete = len(problems) == before
    if jobs and "hosts" in jobs[0].data:
        text = "a job runs on what --hosts names. Remove this key, or give --hosts this file."
        problems.add(jobs[0].tell(Problem(("hosts",), text)))
    # Apps that will not run are not judged: their files need not be there.
    replaced = has_command
    for document in reversed(documents):
        has_apps = not is_null(document.data.get("apps"))
        if replaced:
            document.data.pop("apps", None)
        replaced = replaced or has_apps
    return roster, documents, complete


def _template_words(documents: list[Document], apps: dict[str, App], folder: Path) -> set[str]:
    """Among them is the name of every variable that the job uses."""
    files = [path for app in apps.values() for path in app.render.values()]
    files += filter(Path.is_file, (folder / "templates").rglob("*"))
    texts = [part for one in documents for part in parts_of(one.data) if isinstance(part, str)]
    for file in files:
        with contextlib.suppress(OSError), file.open("rb") as opened:  # rendering will name it
            texts.append(opened.read(MAX_FILE_BYTES).decode(errors="replace"))
    code = (one for text in texts for one in re.findall(r"(?s)\{[{%].*?(?:[}%]\}|\Z)", text))
    return set(re.findall(r"\w+", " ".join(code)))


def _own_scopes(documents: list[Document]) -> dict[str, str]:
    return {
        name: "app" if isinstance(keys, dict) and keys.get("scope") == "app" else "host"
        for document in documents
        if isinstance(written := document.data.get("collectors"), dict)
        for name, keys in written.items()
    }


def _checked(
    document: Document,
    select: Callable[[Any], tuple[str, ...]],
    catalogue: collecting.Catalogue,
    problems: Problems,
) -> layout.ClusterFile:
    for text in document.problems:
        problems.add(text)
    for problem in rules.order(document.data.get("apps")):
        problems.add(document.tell(problem))
    if isinstance(own := document.data.get("collectors"), dict):
        for name in own.keys() & {*catalogue.installed, "none"}:
            text = "a collector already has this name. Give yours another."
            problems.add(document.tell(Problem(("collectors", name), text)))
    collect = catalogue._replace(folder=document.folder).read
    context = Surroundings(document.folder, select, collect)
    file = layout.validated(layout.ClusterFile, document.data, document, problems, context=context)
    return file or layout.ClusterFile()


def _where(documents: list[Document], has_command: bool, path: KeyPath) -> str:
    if has_command and path[:1] == ("apps",):
        return "the command after --"
    # The last file that has the key is the one whose value counts.
    for depth in (2, 1):
        for document in reversed(documents):
            if _holds(document.data, path[:depth]):
                return document.where(path)
    return dotted(path)


def _holds(data: Any, path: KeyPath) -> bool:
    for part in path:
        if not isinstance(data, dict) or part not in data:
            return False
        data = data[part]
    return True


def _limited(
    apps: dict[str, App], names: list[str], kept: set[str], where: Callable[[KeyPath], str]
) -> dict[str, App]:
    left = {
        name: app.model_copy(update={"hosts": hosts})
        for name, app in apps.items()
        if (hosts := tuple(host for host in app.hosts or names if host in kept))
    }
    problems = [
        f"{where(('apps', name, 'after'))}: {other} has no host left after --limit. "
        f"Add one of {fold_hosts(apps[other].hosts[:1000])} to it."
        for name, app in left.items()
        for other in app.after
        if other not in left
    ]
    if apps and not left:
        problems.append("--limit: no app runs on these hosts. Add one that has an app.")
    for name, app in left.items():
        if app.mpi and app.mpi.profile_ranks and "ranks_per_host" in app.mpi.model_fields_set:
            ranks = app.mpi.ranks_per_host * len(app.hosts)
            if app.mpi.profile_ranks[-1] >= ranks:
                problems.append(
                    f"{where(('apps', name, 'mpi', 'profile_ranks'))}: there is no rank "
                    f"{app.mpi.profile_ranks[-1]}. Choose from 0 to {ranks - 1}."
                )
    if problems:
        raise UsageError(*problems)
    return left
