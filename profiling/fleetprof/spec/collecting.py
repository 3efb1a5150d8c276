"""Which collectors run where: `collect` in a file, and `--collect`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from fleetprof.errors import UsageError
from fleetprof.spec.document import is_null
from fleetprof.spec.fields import Surroundings
from fleetprof.spec.model import App, CollectorOptions, CollectorUse
from fleetprof.spec.problems import KeyPath, Problem, Problems, explain, quote, refusal, suggest

_MISPLACED = {
    "host": "measures whole hosts. Move it to the collect at the top of the file.",
    "app": "measures an app. Move it to that app's collect.",
}


class Catalogue(NamedTuple):
    """The collectors that a file may name."""

    installed: Mapping[str, type[CollectorOptions]]
    own: Mapping[str, str]  # the file's own, and the scope of each
    surroundings: Surroundings

    def scope(self, name: str) -> str:
        if name in self.own:
            return self.own[name]
        if name not in (names := [*self.own, *self.installed]):
            raise ValueError(f"no collector is named {quote(name)}. {suggest(name, names)}")
        return self.installed[name].scope

    def use(self, name: str, options: Any) -> CollectorUse:
        model = CollectorOptions if name in self.own else self.installed[name]
        return CollectorUse(name, model.model_validate(options, context=self.surroundings))

    def read(self, written: Any, scope: str) -> list[CollectorUse]:
        """The value of a `collect` key that stands at `scope`."""
        if written in ("none", ["none"]):
            return []
        if is_null(written):
            raise ValueError("is empty. Name collectors, write none, or remove the key.")
        uses: dict[str, CollectorUse] = {}
        problems: list[Problem] = []
        for path, name, options in _mentions(written, problems):
            try:
                if (own_scope := self.scope(name)) not in (scope, "either"):
                    raise ValueError(f"{name} {_MISPLACED[own_scope]}")
                if name in uses:
                    raise ValueError(f"{name} is listed twice. Keep one.")
                uses[name] = self.use(name, options)
            except ValidationError as error:
                problems += [p._replace(path=path + p.path) for p in explain(error, options)]
            except ValueError as error:
                problems.append(Problem(path, str(error)))
        if problems:
            raise refusal(problems)
        return list(uses.values())


def _mentions(written: Any, problems: list[Problem]) -> list[tuple[KeyPath, str, Any]]:
    found: list[tuple[KeyPath, str, Any]] = []
    is_list = isinstance(written, list)
    for index, item in enumerate(written if is_list else [written]):
        path: KeyPath = (index,) if is_list else ()
        if isinstance(item, str):
            found += [(path, name.strip(), {}) for name in item.split(",")]
        elif isinstance(item, dict) and (len(item) == 1 or not is_list):
            found += [
                ((*path, name), name, {} if is_null(options) else options)
                for name, options in item.items()
            ]
        else:
            fix = "Write one name, or name: {option: value}; indent options deeper than the name."
            problems.append(Problem(path, f"is not one collector. {fix}"))
    return found


def flagged(flag: str, catalogue: Catalogue, has_apps: bool, problems: Problems) -> list[str]:
    """The names in `--collect`."""
    names = list(dict.fromkeys(flag.replace(",", " ").split()))
    if not names:
        problems.add("--collect: is empty. Name collectors, like system,perf-stat, or none.")
    for name in [] if names == ["none"] else names:
        try:
            if name == "none":
                raise ValueError("none cannot go with collectors. Keep one or the other.")
            if catalogue.scope(name) == "app" and not has_apps:
                raise ValueError(f"{name} measures an app. Give a command after --, or a --job.")
        except ValueError as error:
            problems.add(f"--collect: {error}")
    return [name for name in names if name != "none"]


def assign(
    names: Sequence[str],
    catalogue: Catalogue,
    on_hosts: list[CollectorUse] | None,
    apps: dict[str, App],
) -> tuple[list[CollectorUse], dict[str, App]]:
    """The hosts' collectors and the apps, with only the named collectors."""
    in_file = [use for app in apps.values() for use in app.collect or ()]

    def use(name: str, nearest: list[CollectorUse] | None) -> CollectorUse:
        for known in (nearest or []) + (on_hosts or []):
            if known.name == name:
                return known
        try:
            return catalogue.use(name, {})
        except ValidationError as error:
            keys = ", ".join(str(problem.path[0]) for problem in explain(error, {}) if problem.path)
        # It cannot do without options, so another app's are better than none.
        if other := next((known for known in in_file if known.name == name), None):
            return other
        raise UsageError(
            f"--collect: {name} needs {keys or 'options'}. Set that under collect in a file."
        )

    for_apps = [name for name in names if apps and catalogue.scope(name) != "host"]
    return [use(name, None) for name in names if name not in for_apps], {
        app_name: app.model_copy(update={"collect": [use(name, app.collect) for name in for_apps]})
        for app_name, app in apps.items()
    }
