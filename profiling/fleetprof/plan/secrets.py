"""Which of a run's values are secrets: by their names, or because only `env` uses them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from fleetprof import secrecy
from fleetprof.spec.model import Cluster, CollectorUse
from fleetprof.spec.templating import is_template

Path = tuple[str, ...]  # of a variable: db.password is ("db", "password")
_CODE = re.compile(r"\{[{%](.*?)(?:[}%]\}|$)", re.DOTALL)
_REFERENCE = re.compile(r"""[A-Za-z_]\w*(?:\.\w+|\[['"]?[\w.-]+['"]?\])*""")


@dataclass
class Secrets:
    certain: set[str] = field(default_factory=set)
    # Any value of `env` may be one. These may as well be ordinary words, so only whole ones count.
    possible: set[str] = field(default_factory=set)

    def add_named(self, text: str) -> None:
        self.certain |= {text[start:end] for start, end in secrecy.spans_of_named(text)}


class Variables:
    """What the apps' templates do with each variable."""

    def __init__(self, cluster: Cluster) -> None:
        apps = cluster.apps.values()
        self._in_env = {
            (name, path) for app in apps for name, text in app.env.items() for path in _used(text)
        }
        self._elsewhere = {path for text in _templates(cluster) for path in _used(text)}
        self._vaulted = {name for names in {h.secrets for h in cluster.hosts} for name in names}

    def is_secret(self, path: Path, value: str) -> bool:
        """By its own name, a parent's, or that of a variable of `env` that it goes into."""
        if path[0] in self._vaulted and not secrecy.is_quantity(value):
            return True
        fed = (name for name, used in self._in_env if _holds(used, path))
        parents = (name for name in path[:-1] if secrecy.is_secret(name, "0"))
        own = next(name for name in reversed(path) if not name.isdigit())
        return any(secrecy.is_secret(name, value) for name in (own, *parents, *fed))

    def feeds_env_alone(self, path: Path) -> bool:
        return any(_holds(used, path) for _, used in self._in_env) and not any(
            _holds(used, path) for used in self._elsewhere
        )

    def shown(self, value: Any, path: Path) -> Any:
        """Without what the manifest leaves out; None if that is all of it."""
        if secrecy.is_suspect(path[-1]) or path[0] in self._vaulted:
            return None
        if isinstance(value, Mapping | list | tuple):
            kept = {k: self.shown(one, (*path, str(k))) for k, one in _children(value)}
            kept = {key: one for key, one in kept.items() if one is not None}
            return kept if isinstance(value, Mapping) else list(kept.values())
        return None if self.feeds_env_alone(path) or self.is_secret(path, str(value)) else value


def sweep_labels(cluster: Cluster, axes: Mapping[str, list[str]]) -> dict[str, dict[str, str]]:
    """For each swept variable, the label of each value: itself, or `hidden-1` and so on."""
    variables, labels = Variables(cluster), {}
    for name, values in axes.items():
        is_hidden = any(
            variables.is_secret((name,), value) or secrecy.without_named(value) != value
            for value in values
        )
        labels[name] = {v: f"hidden-{n}" if is_hidden else v for n, v in enumerate(values, 1)}
    return labels


def find_secrets(cluster: Cluster, swept: Iterable[Mapping[str, Any]], typed: str) -> Secrets:
    """`swept` has each round's variables, and `typed` is the command line."""
    found, variables = Secrets(), Variables(cluster)
    fixed = {leaf for host in cluster.hosts for leaf in _leaves(host.vars, ())}
    # These label a round or a task, unless they are secret by name.
    varied = {leaf for one in swept for leaf in _leaves(one, ())}
    for pool in filter(None, (app.pool for app in cluster.apps.values())):
        varied |= {leaf for item in pool.items or () for leaf in _leaves(item, ("item",))}
    for path, value in fixed | varied:
        found.add_named(value)
        if variables.is_secret(path, value):
            found.certain.add(value)
    found.possible = {value for path, value in fixed if variables.feeds_env_alone(path)}
    for name, value in (pair for app in cluster.apps.values() for pair in app.env.items()):
        found.add_named(value)
        if not is_template(value):
            (found.certain if secrecy.is_secret(name, value) else found.possible).add(value)
    for text in (typed, *_templates(cluster)):
        found.add_named(text)
    public = {*cluster.apps, *(host.name for host in cluster.hosts)}
    found.possible = {
        value
        for value in found.possible - found.certain - public
        if not secrecy.is_quantity(value) and not value.startswith(("/", "./"))
    }
    return found


def _templates(cluster: Cluster) -> Iterator[str]:
    """All that the apps say, apart from `env`. An argv counts as one line."""
    for app in cluster.apps.values():
        for command in (app.run, app.setup, app.teardown):
            yield " ".join(command) if isinstance(command, list) else command or ""
        apart = {"env", "pool", "metrics", "run", "setup", "teardown"}
        rest = {name: value for name, value in app if name not in apart}
        yield from (text for _, text in _leaves(rest, ()))


def _used(template: str) -> Iterator[Path]:
    for code in _CODE.findall(template):
        for reference in _REFERENCE.findall(code):
            path = tuple(re.findall(r"[\w-]+", reference))
            yield path[1:] if path[0] == "vars" else path


def _holds(used: Path, path: Path) -> bool:
    """Also where `used` goes on to a method, as in `pw.strip`."""
    return all(one == other for one, other in zip(used, path, strict=False))


def _children(value: Any) -> Iterable[tuple[Any, Any]]:
    return value.items() if isinstance(value, Mapping) else enumerate(value)


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, BaseModel | CollectorUse):
        yield from _leaves(vars(value), path)
    elif isinstance(value, Mapping | list | tuple):
        for key, child in _children(value):
            yield from _leaves(child, (*path, str(key)))
    elif value is not None:
        yield path, str(value)
