"""Where each app runs, and with which files. As templates, both may differ in each variant."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fleetprof.errors import UsageError
from fleetprof.spec.fields import Surroundings, listed, shipped_files
from fleetprof.spec.host import Host
from fleetprof.spec.model import App, Form
from fleetprof.spec.problems import KeyPath, Mistake, Problems, suggest
from fleetprof.spec.sweep import Axes, variants_of
from fleetprof.spec.templating import SYNTAX, is_template, syntax_error
from fleetprof.spec.uses import ANY, variables_in
from fleetprof.text import fold_hosts

_KEYS = ("hosts", "files")
Forms = dict[tuple[str, ...], Form]


class Site(NamedTuple):
    names: list[str]  # of all hosts, in declared order
    kept: set[str]  # by --limit
    groups: dict[str, list[str]]
    variables: dict[str, Any]  # those that are no host's own
    where: Callable[[KeyPath], str]


class Templated(NamedTuple):
    app: str
    key: str
    parts: list[str]
    surroundings: Surroundings

    @property
    def variables(self) -> set[str]:
        return {name for part in self.parts for name in variables_in(part)}


def set_aside(
    data: dict[str, Any], surroundings: Surroundings
) -> tuple[dict[str, Any], list[Templated]]:
    """A file's keys without these, since they cannot be checked before they are rendered."""
    if not isinstance(apps := data.get("apps"), dict):
        return data, []
    apps, found = dict(apps), []
    for name, key, parts in _texts(apps):
        if any(map(is_template, parts)):
            apps[name] = {other: value for other, value in apps[name].items() if other != key}
            found.append(Templated(name, key, parts, surroundings))
    return {**data, "apps": apps}, found


def _texts(apps: dict[str, Any]) -> Iterator[tuple[str, str, list[str]]]:
    for name, keys in list(apps.items()):
        for key in _KEYS if isinstance(keys, dict) else ():
            parts = listed(keys.get(key))
            if isinstance(parts, list) and all(isinstance(part, str) for part in parts):
                yield name, key, parts


def place(
    apps: dict[str, App], templated: list[Templated], sweep: Axes, site: Site
) -> tuple[dict[str, App], tuple[str, ...], dict[str, Forms]]:
    """The apps over all variants, the swept variables that shape them, and their forms."""
    used = {name for one in templated for name in one.variables}
    axes = {name: values for name, values in sweep.items() if used & {name, ANY}}
    variants = {
        tuple(map(str, variant.values())): _limited(_rendered(apps, templated, variant, site), site)
        for variant in variants_of(axes)
    }
    merged, forms = {}, {}
    for name in (name for name in apps if any(name in some for some in variants.values())):
        own = {key: some[name] for key, some in variants.items() if name in some}
        where = site.where(("apps", name, "hosts"))
        if len(own) < len(variants):
            raise UsageError(f"{where}: a variant has no host left after --limit. Add one to it.")
        if apps[name].launcher == "prrte" and len({app.hosts[0] for app in own.values()}) > 1:
            raise UsageError(f"{where}: the first host has the DVM. Keep it in every variant.")
        hosts = {host for app in own.values() for host in app.hosts}
        files = dict.fromkeys(path for app in own.values() for path in app.files)
        together = {"hosts": tuple(filter(hosts.__contains__, site.names)), "files": list(files)}
        merged[name], forms[name] = apps[name].model_copy(update=together), _forms(name, own)
    return merged, tuple(axes), forms


def refuse_own_values(
    templated: list[Templated], hosts: Sequence[Host], sweep: Axes, site: Site
) -> None:
    """A host's own value would be passed over in silence."""
    for one in templated:
        for name in sorted(one.variables & site.variables.keys() - sweep.keys()):
            if others := [host.name for host in hosts if host.vars[name] != site.variables[name]]:
                raise UsageError(
                    f"{site.where(('apps', one.app, one.key))}: this key is for all hosts, but "
                    f"{name} has another value on {fold_hosts(others)}. Give those an app of "
                    "their own."
                )


def _rendered(
    apps: dict[str, App], templated: list[Templated], variant: dict[str, Any], site: Site
) -> dict[str, App]:
    apps, problems, known = dict(apps), Problems(), site.variables | variant
    context = known | {"vars": known, "groups": site.groups}
    for one in templated:
        with problems.gathering(site.where(("apps", one.app, one.key))):
            texts = [text for part in one.parts for text in _render(part, context)]
            if one.key == "hosts":
                value: Any = one.surroundings.select(texts)
            else:
                value, mistakes = shipped_files(list(map(Path, texts)), one.surroundings)
                if mistakes:
                    raise Mistake(mistakes[0].text)
            apps[one.app] = apps[one.app].model_copy(update={one.key: value})
    problems.raise_any()
    return apps


def _render(template: str, context: Mapping[str, Any]) -> list[str]:
    """A list gives an entry for each item, and an empty text gives none."""
    import jinja2

    from fleetprof.spec import bounds

    def entries(value: Any) -> Any:
        return "\0".join(map(str, value)) if isinstance(value, list | tuple) else value

    if mistake := syntax_error(template):
        raise Mistake(mistake.text)
    if of_a_host := variables_in(template) & {"host", "run", "item"}:
        raise Mistake(f"this key is for all hosts, so it has no {min(of_a_host)}. Use a variable.")
    environment = bounds.Bounded(undefined=jinja2.StrictUndefined, finalize=entries, **SYNTAX)
    try:
        text = bounds.render(environment.from_string(template), context)
    except jinja2.UndefinedError as error:
        hint = suggest(min(variables_in(template) - context.keys(), default=""), context)
        fix = hint if "mean" in hint else "Set it under vars or sweep, or with --var."
        raise Mistake(f"{error}. {fix}") from None
    except Exception as error:  # a template can call anything
        raise Mistake(f"the template failed: {str(error) or type(error).__name__}.") from None
    return [part.strip() for part in text.split("\0") if part.strip()]


def _forms(name: str, by_variant: Mapping[tuple[str, ...], App]) -> Forms:
    """Variants that ship other files work in other folders, since the names may be the same."""
    sets = dict.fromkeys(tuple(app.files) for app in by_variant.values())
    folders = {files: f"{name}@{n}" if len(sets) > 1 else name for n, files in enumerate(sets, 1)}
    return {
        key: Form(app.hosts, app.files, folders[tuple(app.files)])
        for key, app in by_variant.items()
    }


def _limited(apps: dict[str, App], site: Site) -> dict[str, App]:
    names, kept, where = site.names, site.kept, site.where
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
