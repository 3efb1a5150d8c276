"""From `--hosts` and its companion flags to a checked Cluster."""

import contextlib
import functools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fleetprof.project import project_of
from fleetprof.shipped import shipped
from fleetprof.spec import attaching, collecting, layout, placing, ranges, rules, source
from fleetprof.spec.document import Document, dotted, is_null, parts_of
from fleetprof.spec.fields import Mirror, Surroundings
from fleetprof.spec.files import MAX_FILE_BYTES
from fleetprof.spec.host import Host, Job, Roster, host_of, overlay
from fleetprof.spec.model import App, Attach, Cluster, CollectorOptions, Origin, RunSettings
from fleetprof.spec.problems import KeyPath, Problem, Problems
from fleetprof.spec.sweep import Axes
from fleetprof.spec.templating import literal, parse_assignment, typed
from fleetprof.transports import registry

RUN_KEYS = set(RunSettings.model_fields) - {"hosts", "groups"}


class Opened(NamedTuple):
    """The hosts and the files, before anything else in them is checked."""

    hosts: str
    roster: Roster
    documents: list[Document]  # in rising precedence
    is_complete: bool = True  # every host could be read
    # Those of a stored run, in place of what is found around the files.
    templates: tuple[Path, ...] | None = None
    mirror: Mirror | None = None
    built_on: frozenset[str] = frozenset()


def load_cluster(
    hosts: str | Opened,
    *,
    collectors: Mapping[str, type[CollectorOptions]],
    job: str | None = None,
    limit: str | None = None,
    variables: Sequence[str] = (),
    sweep: Axes | None = None,
    command: Sequence[str] = (),
    attach: Sequence[str] = (),
    collect: str | None = None,
    sudo: bool = False,
    only_hosts: bool = False,
) -> Cluster:
    """Read and check everything. A UsageError lists every problem."""
    problems = Problems()
    opened = _open_sources(hosts, job, problems) if isinstance(hosts, str) else hosts
    roster, documents = opened.roster, opened.documents
    _drop_replaced(documents, bool(command or attach))
    for document in documents if only_hosts else ():
        for key in RUN_KEYS:
            document.data.pop(key, None)
    names = [entry.name for entry in roster.entries]
    groups = {"all": names} | roster.groups
    for document in documents if opened.is_complete else ():
        layout.add_groups(document, names, groups, problems)

    def select(written: Any) -> tuple[str, ...]:
        # If a host could not be read, every selection that names it would be reported too.
        return tuple(ranges.select(written, names, groups)) if opened.is_complete else ()

    folder = documents[-1].folder if documents else Path.cwd()
    around = Surroundings(folder, select, mirror=opened.mirror)
    catalogue = collecting.Catalogue(collectors, _own_scopes(documents), around)
    checked = [_checked(document, catalogue, problems) for document in documents]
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
        has_apps = bool(command or attach or problems) or any(d.data.get("apps") for d in documents)
        wanted = collecting.flagged(collect, catalogue, has_apps, problems)
    if command and not command[0]:
        problems.add("--: the program's name is empty. Check the variables in your command line.")
    attached: dict[str, str] = {}
    with problems.gathering("--attach"):
        attached = attaching.app_names(attach, ["main"] if command else [])
    problems.raise_any()

    files, templated = [file for file, _ in checked], [one for _, some in checked for one in some]
    keys = {key: getattr(file, key) for file in files for key in file.model_fields_set & RUN_KEYS}
    keys["collectors"] = {name: own for file in files for name, own in file.collectors.items()}
    in_file = {name: all for name, all in keys.get("sweep", {}).items() if name not in overrides}
    keys["sweep"] = in_file | (sweep or {})
    if not (documents or command):  # in an incident, the hosts that answer are worth a look
        keys["skip_unreachable"] = True
    places = dict.fromkeys(attached, "--attach")
    if command or attach:
        keys["apps"] = {
            name: App(
                attach=Attach.model_construct(None, **{attaching.key_for(text): literal(text)})
            )
            for name, text in attached.items()
        }
    if command:
        keys["apps"]["main"] = App(run=[literal(word) for word in command])
        places["main"] = "the command after --"
    where = functools.partial(_where, documents, places)
    defaults = overlay(roster.defaults, *map(layout.settings_of, files))
    defaults |= {"sudo": True} if sudo else {}
    shared = defaults.get("vars", {})
    site = placing.Site(names, kept, groups, shared | overrides, where)
    keys["apps"], keys["shaping"], keys["forms"] = placing.place(
        keys.get("apps", {}), templated, keys["sweep"], site
    )
    if wanted is not None:
        keys["collect"], keys["apps"] = collecting.assign(
            wanted, catalogue, keys.get("collect"), keys["apps"]
        )
    templates = _template_folders(folder) if opened.templates is None else opened.templates
    own, built_on = {entry.name: entry.settings for entry in roster.entries}, set(opened.built_on)
    if roster.settle:
        words = _template_words(documents, keys["apps"], templates) if not only_hosts else set()
        own = roster.settle(Job(kept, words, shared, overrides, built_on), problems)
        problems.raise_any()
    placed = tuple(
        host_of(name, index, overlay(defaults, own[name], {"vars": overrides}))
        for index, name in enumerate(names)
        if name in kept
    )
    placing.refuse_own_values(templated, placed, keys["sweep"], site)
    return Cluster.model_construct(
        hosts=placed,
        folder=folder,
        origin=Origin(
            opened.hosts,
            documents,
            templates,
            opened.mirror,
            shared,
            overrides,
            frozenset(built_on),
            attached,
        ),
        where=where,
        groups=groups,
        **keys,
    )


def load_hosts(hosts: str, limit: str | None) -> tuple[Host, ...]:
    """Only how to reach the hosts. Cleaning up must not depend on the rest of a file."""
    return load_cluster(hosts, collectors={}, limit=limit, only_hosts=True).hosts


def _open_sources(hosts: str, job: str | None, problems: Problems) -> Opened:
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
    written = documents[0].data.get("hosts") if len(documents) > len(jobs) else None
    return Opened(str(written) if registry.finder(written) else hosts, roster, documents, complete)


def _drop_replaced(documents: list[Document], has_flagged_apps: bool) -> None:
    """Apps that will not run are not judged, since their files need not be there; nor swept."""
    replaced = has_flagged_apps
    for document in reversed(documents):
        has_apps = not is_null(document.data.get("apps"))
        for key in ("apps", "sweep", "repeat", "warmup") if replaced and has_apps else ():
            document.data.pop(key, None)
        replaced = replaced or has_apps


def _template_folders(folder: Path) -> tuple[Path, ...]:
    """The one beside the cluster file, and the project's."""
    project = None if folder == shipped("hosts") else project_of(folder)
    tops = filter(None, [folder, project or project_of(Path())])
    found = dict.fromkeys(Path(os.path.abspath(top / "templates")) for top in tops)
    ours = shipped("templates")
    return tuple(one for one in found if os.path.isdir(one) and not one.samefile(ours))


def _template_words(
    documents: list[Document], apps: dict[str, App], templates: Sequence[Path]
) -> set[str]:
    """Among them is the name of every variable that the job uses."""
    files = [path for app in apps.values() for path in app.render.values()]
    files += (path for folder in templates for path in folder.rglob("*") if path.is_file())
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
    document: Document, catalogue: collecting.Catalogue, problems: Problems
) -> tuple[layout.ClusterFile, list[placing.Templated]]:
    for text in document.problems:
        problems.add(text)
    for problem in rules.order(document.data.get("apps")):
        problems.add(document.tell(problem))
    if isinstance(own := document.data.get("collectors"), dict):
        for name in own.keys() & {*catalogue.installed, "none"}:
            text = "a collector already has this name. Give yours another."
            problems.add(document.tell(Problem(("collectors", name), text)))
    around = catalogue.surroundings._replace(folder=document.folder)
    around = around._replace(collect=catalogue._replace(surroundings=around).read)
    data, templated = placing.set_aside(document.data, around)
    file = layout.validated(layout.ClusterFile, data, document, problems, context=around)
    return file or layout.ClusterFile(), templated


def _where(documents: list[Document], flagged: Mapping[Any, str], path: KeyPath) -> str:
    """`flagged` has the place of each app that the command line gives."""
    if flagged and path[:1] == ("apps",):
        return flagged.get(path[1] if path[1:] else None, "the command line")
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
