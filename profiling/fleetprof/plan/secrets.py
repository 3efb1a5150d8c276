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

# Variables of `env` that tune a runtime, or say who and where. Their values are everyday words.
_SETTING = re.compile(
    r"(G?OMP|KMP|MKL|OPENBLAS|I_MPI|OMPI_MCA|MPICH|UCX|FI|NCCL|CUDA|MALLOC|GLIBC|LD|LC|RUST)_\w+"
    r"|LANG|TZ|\w*(PATH|USER|HOST|DATABASE|_ENV|_MODE|_LEVEL|_BACKEND)"
)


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
        self._steps = {step for _, path in self._in_env for step in path}
        self._steps |= {step for path in self._elsewhere for step in path}

    def general(self, path: Path) -> Path:
        """Without the indices that no template names, so that equal items are judged once."""
        return tuple(s if s in self._steps or not s.isdigit() else "00" for s in path)

    def is_secret(self, path: Path, value: str) -> bool:
        """By its own name, a parent's, or that of a variable of `env` that it goes into."""
        if path[0] in self._vaulted and not secrecy.is_quantity(value):
            return True
        fed = (name for name, used in self._in_env if _holds(used, path))
        parents = (name for name in path[:-1] if secrecy.is_password(name))
        own = next(name for name in reversed(path) if not name.isdigit())
        return any(secrecy.is_secret(name, value) for name in (own, *parents, *fed))

    def may_be_secret(self, path: Path, value: str) -> bool:
        """Whether only `env` uses it, and not as a setting."""
        fed = (name for name, used in self._in_env if _holds(used, path))
        return any(may_be_secret_in_env(name, value) for name in fed) and not any(
            _holds(used, path) for used in self._elsewhere
        )

    def shown(self, value: Any, path: Path) -> Any:
        """Without what the manifest leaves out; None if that is all of it."""
        if secrecy.is_suspect(path[-1], str(value)) or path[0] in self._vaulted:
            return None
        if isinstance(value, Mapping | list | tuple):
            kept = {k: self.shown(one, (*path, str(k))) for k, one in _children(value)}
            kept = {key: one for key, one in kept.items() if one is not None}
            return kept if isinstance(value, Mapping) else list(kept.values())
        is_hidden = self.may_be_secret(path, str(value)) or self.is_secret(path, str(value))
        return None if is_hidden else value


def sweep_labels(cluster: Cluster) -> dict[str, dict[str, str]]:
    """For each swept variable, the label of each value: itself, or `hidden-1` and so on."""
    variables, labels = Variables(cluster), {}
    for name, swept in cluster.sweep.items():
        values = list(map(str, swept))
        is_hidden = any(
            variables.is_secret((name,), value) or secrecy.without_named(value) != value
            for value in values
        )
        labels[name] = {v: f"hidden-{n}" if is_hidden else v for n, v in enumerate(values, 1)}
    return labels


def find_secrets(cluster: Cluster, swept: Iterable[Mapping[str, Any]], typed: str) -> Secrets:
    """`swept` has each round's variables, and `typed` is the command line."""
    found, variables = Secrets(), Variables(cluster)
    shared = {(name, id(one)): one for host in cluster.hosts for name, one in host.vars.items()}
    fixed = {
        (variables.general(path), value)
        for (name, _), one in shared.items()
        for path, value in leaves(one, (name,))
    }
    # These label a round or a task, unless they are secret by name.
    varied = {leaf for one in swept for leaf in leaves(one, ())}
    for pool in filter(None, (app.pool for app in cluster.apps.values())):
        varied |= {leaf for item in pool.items or () for leaf in leaves(item, ("item",))}
    for path, value in fixed | varied:
        found.add_named(value)
        if variables.is_secret(path, value):
            found.certain.add(value)
    found.possible = {value for path, value in fixed if variables.may_be_secret(path, value)}
    for name, value in (pair for app in cluster.apps.values() for pair in app.env.items()):
        found.add_named(value)
        if is_template(value):
            continue
        if secrecy.is_secret(name, value):
            found.certain.add(value)
        elif may_be_secret_in_env(name, value):
            found.possible.add(value)
    for text in (typed, *_templates(cluster)):
        found.add_named(text)
    found.possible -= {*found.certain, *cluster.apps, *(host.name for host in cluster.hosts)}
    return found


def may_be_secret_in_env(name: str, value: str) -> bool:
    """Of a variable of `env` whose name does not say so."""
    is_plain = secrecy.is_quantity(value) or value.startswith(("/", "./"))
    return not (is_plain or _SETTING.fullmatch(name))


def _templates(cluster: Cluster) -> Iterator[str]:
    """All that the apps say, apart from `env`. An argv counts as one line."""
    for app in cluster.apps.values():
        for command in (app.run, app.setup, app.teardown):
            yield " ".join(command) if isinstance(command, list) else command or ""
        apart = {"env", "pool", "metrics", "run", "setup", "teardown"}
        rest = {name: value for name, value in app if name not in apart}
        yield from (text for _, text in leaves(rest, ()))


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


def leaves(value: Any, path: Path) -> Iterator[tuple[Path, str]]:
    return ((at, str(leaf)) for at, leaf in values_in(value, path) if leaf is not None)


def values_in(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, BaseModel | CollectorUse):
        yield from values_in(vars(value), path)
    elif isinstance(value, Mapping | list | tuple):
        for key, child in _children(value):
            yield from values_in(child, (*path, str(key)))
    else:
        yield path, value
