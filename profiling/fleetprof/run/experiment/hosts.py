"""A run's hosts as it reached them, and others in their place."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from fleetprof.errors import UsageError
from fleetprof.spec import layout, source
from fleetprof.spec.document import Document
from fleetprof.spec.host import Entry, Host, Job, Roster, overlay
from fleetprof.spec.load import RUN_KEYS, Opened
from fleetprof.spec.model import Cluster
from fleetprof.spec.problems import KeyPath, Problems
from fleetprof.spec.templating import typed
from fleetprof.store.experiment import KeptHost, Recipe
from fleetprof.transports import registry

_TYPED = "="  # {"=": "010"} is a number or a switch, as it was written
_PLAIN_KEYS = ("tools", "workdir", "sysfs", "collector_cpus", "sudo", "slots")
Hide = Callable[[KeyPath, str], str]


def kept_hosts(cluster: Cluster, hide: Hide) -> list[KeptHost]:
    """An inventory is not kept: it may be a program, and would answer otherwise a year later."""
    used = {host.name: _settings(host, cluster, hide) for host in cluster.hosts}
    return [{"name": name, "settings": used.get(name)} for name in cluster.groups["all"]]


def _settings(host: Host, cluster: Cluster, hide: Hide) -> dict[str, Any]:
    shared, route = cluster.origin.defaults | cluster.origin.overrides, host.route
    own = {name: value for name, value in host.vars.items() if shared.get(name) is not value}
    transport = registry.named(route.transport)
    return {
        **{key: getattr(host, key) for key in _PLAIN_KEYS},
        **({transport.section: dict(route.options)} if transport and transport.section else {}),
        "address": route.address,
        "transport": route.transport,
        "vars": _encoded(own, ("vars",), hide),
        "secrets": sorted(host.secrets),
    }


def _encoded(value: Any, path: KeyPath, hide: Hide) -> Any:
    if isinstance(value, Mapping):
        return {key: _encoded(one, (*path, key), hide) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_encoded(one, (*path, index), hide) for index, one in enumerate(value)]
    text = hide(path, str(value))
    return text if type(value) is str else {_TYPED: text}


def _decoded(value: Any, fill: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        if value.keys() == {_TYPED}:
            return typed(fill(value[_TYPED]))
        return {key: _decoded(one, fill) for key, one in value.items()}
    return [_decoded(one, fill) for one in value] if isinstance(value, list) else fill(value)


def _used(recipe: Recipe, fill: Callable[[str], str]) -> dict[str, dict[str, Any]]:
    return {
        one["name"]: own
        | {"vars": _decoded(own["vars"], fill), "secrets": frozenset(own["secrets"])}
        for one in recipe["hosts"]
        if (own := one["settings"])
    }


def same_hosts(recipe: Recipe, documents: list[Document], fill: Callable[[str], str]) -> Roster:
    _drop(documents, _sections())  # each host has its own, and their files need not be here
    used = _used(recipe, fill)
    entries = [Entry(one["name"], "the run", used.get(one["name"], {})) for one in recipe["hosts"]]
    return Roster(entries, recipe["groups"])


def other_hosts(
    hosts: str, recipe: Recipe, documents: list[Document], fill: Callable[[str], str]
) -> Roster:
    """A cluster file among them joins `documents`, for its hosts' settings."""
    problems, jobs = Problems(), list(documents)
    opened = source.open_hosts(hosts, jobs, problems)
    ways = [registry.named(str(one.data.get("transport"))) for one in jobs]
    if isinstance(opened, Document) or opened.settle:  # it says itself how to reach them
        _drop(jobs, ["transport", *_sections()])
    elif registry.finder(hosts) or any(way and way.hosts_word for way in ways):
        _drop(jobs, ["transport"])  # or this machine would pass for the hosts that are named
    if isinstance(opened, Document):
        _drop([opened], RUN_KEYS)
        _drop(jobs, opened.data.keys() - {"vars"})
        documents.insert(0, opened)
        opened = layout.declared_hosts(documents, problems)
    problems.raise_any()
    used = _used(recipe, fill)
    heirs = _heirs(list(used), [entry.name for entry in opened.entries])
    members = {**recipe["groups"], **{old: [old] for old, new in heirs.items() if old != new}}
    groups = {name: [heirs[h] for h in some if h in heirs] for name, some in members.items()}
    inherited = {
        new: {key: used[old][key] for key in ("vars", "secrets")} for old, new in heirs.items()
    }

    def settle(job: Job, problems: Problems) -> dict[str, dict[str, Any]]:
        listed = {entry.name: entry.settings for entry in roster.entries}
        settings = roster.settle(job, problems) if roster.settle else listed
        return {name: overlay(inherited.get(name, {}), own) for name, own in settings.items()}

    roster = opened
    kept = {name: some for name, some in groups.items() if some and name not in heirs.values()}
    return replace(roster, groups=kept | roster.groups, settle=settle)


def with_those_left_out(opened: Opened, recipe: Recipe) -> tuple[Opened, str | None]:
    """The file may name hosts that `--limit` left out. They stay so, by the limit returned."""
    roster, names = opened.roster, [entry.name for entry in opened.roster.entries]
    unused = {one["name"] for one in recipe["hosts"] if not one["settings"]} - set(names)
    if not unused:
        return opened, None
    groups = dict(roster.groups)
    for name, members in recipe["groups"].items():
        groups[name] = [*groups.get(name, ()), *filter(unused.__contains__, members)]
    entries = [*roster.entries, *(Entry(name, "the run") for name in sorted(unused))]
    return opened._replace(roster=replace(roster, entries=entries, groups=groups)), ",".join(names)


def _heirs(old: list[str], new: list[str]) -> dict[str, str]:
    """Who takes each host's part: its namesake, or else, among as many, the next that has none."""
    stay = set(old) & set(new)
    gone, come = ([name for name in names if name not in stay] for names in (old, new))
    paired = dict(zip(gone, come, strict=True)) if len(gone) == len(come) else {}
    return {name: paired.get(name, name) for name in old if name in stay or name in paired}


def refuse_former_hosts(
    recipe: Recipe, cluster: Cluster, texts: Iterable[tuple[str | None, str]]
) -> None:
    """A command that spells out a former host would put its load on that one."""
    present = {word for host in cluster.hosts for word in (host.name, host.route.address)}
    former = {
        word
        for one in recipe["hosts"]
        if (own := one["settings"]) and own["transport"] != registry.word_for_here()
        for word in (one["name"], own["address"])
    } - present
    # In a file, a name such as "server" is more likely a word.
    unusual = {word for word in former if not word.isalpha()}
    for file, text in texts if former else ():
        plain = re.sub(r"(?s)\{[{%].*?[}%]\}", " ", text).replace("://", " ")
        if named := (unusual if file else former).intersection(
            re.findall(r"(?<![\w./-])\w[\w.-]*", plain)
        ):
            raise UsageError(
                f"--hosts: {file or 'a command or variable'} spells out {min(named)}, which is not "
                "among these hosts. Change a variable with --var; for all else, edit a copy of "
                "the run's experiment/files, and use `run`."
            )


def _sections() -> list[str]:
    return [one.section for one in registry.every() if one.section]


def _drop(documents: list[Document], keys: Iterable[str]) -> None:
    for key in list(keys):
        for document in documents:
            document.data.pop(key, None)
