"""A variable that was given or swept, and that nothing reads, is a slip."""

import contextlib
from collections.abc import Iterator

from fleetprof import collectors
from fleetprof.errors import UsageError
from fleetprof.plan.overrides import Templates
from fleetprof.spec.document import parts_of
from fleetprof.spec.files import read_bytes
from fleetprof.spec.model import Cluster
from fleetprof.spec.problems import closest
from fleetprof.spec.uses import ANY, variables_in


def used_variables(cluster: Cluster, templates: Templates) -> set[str]:
    """Apps that `--limit` leaves out count too. `ANY` is among them if all may be used."""
    used = set(cluster.origin.built_on)
    for text in _texts(cluster, templates):
        used |= variables_in(text)
    return used


def _texts(cluster: Cluster, templates: Templates) -> Iterator[str]:
    for document in cluster.origin.documents:
        for key in ("apps", "collectors", "collect"):
            yield from (one for one in parts_of(document.data.get(key)) if isinstance(one, str))
    files = [path for app in cluster.apps.values() for path in app.render.values()]
    files += filter(None, (own.template for own in cluster.collectors.values()))
    for path in (*files, *templates.overriding().values()):
        with contextlib.suppress(UsageError):  # rendering will name it
            yield (text := read_bytes(path).decode(errors="replace"))
            yield from map(templates.text, templates.with_parts(text).values())
    uses = [use for app in cluster.apps.values() for use in app.collect or ()]
    for use in (*uses, *(cluster.collect or ())):
        if use.name not in cluster.collectors and (collector := collectors.named(use.name)):
            yield collector.template or ""


def refuse_unused(cluster: Cluster, templates: Templates, flagged: set[str]) -> None:
    """`flagged` are the variables of `--sweep`, as against the file's."""
    places = dict.fromkeys(cluster.origin.overrides, "--var") | {
        name: "--sweep" if name in flagged else cluster.where(("sweep", name))
        for name in cluster.sweep
    }
    if not places or ANY in (used := used_variables(cluster, templates)):
        return
    problems = []
    for name in (name for name in places if name not in used):
        meant = closest(name, used - places.keys())
        fix = f'Did you mean "{meant}"?' if meant else f"Write {{{{ {name} }}}} where it belongs."
        if not cluster.origin.documents or not any(
            "apps" in d.data for d in cluster.origin.documents
        ):
            fix = "Only the apps of a cluster file are templates, and no command after -- is."
        problems.append(f"{places[name]}: nothing uses {name}. {fix}")
    if problems:
        raise UsageError(*problems)
