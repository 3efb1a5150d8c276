"""A variable that was given or swept, and that nothing reads, is a slip."""

import contextlib

from fleetprof import collectors
from fleetprof.errors import UsageError
from fleetprof.plan.overrides import Templates, including, is_known
from fleetprof.plan.secrets import leaves
from fleetprof.spec.files import read_bytes
from fleetprof.spec.model import Cluster
from fleetprof.spec.problems import closest
from fleetprof.spec.uses import ANY, variables_in

_NO_TEMPLATES = ("metrics", "after", "type", "collect", "items")  # among an app's keys
_SEE_VARIABLES = ("launch/app.", "launch/step.", "launch/settings.", "collectors/")


def used_variables(cluster: Cluster, templates: Templates) -> set[str]:
    """Apps that `--limit` leaves out count too. `ANY` is among them if all may be used."""
    used = set(cluster.origin.built_on)
    for document in cluster.origin.documents:
        for at, text in leaves([document.data.get(key) for key in ("apps", "collectors")], ()):
            is_template = at[2:3] == ("env",) or not set(at[2:4]) & set(_NO_TEMPLATES)
            used |= variables_in(text) if is_template else set()
    files = [path for app in cluster.apps.values() for path in app.render.values()]
    for path in (*files, *filter(None, (own.template for own in cluster.collectors.values()))):
        with contextlib.suppress(UsageError):  # rendering will name it
            used |= templates.variables(read_bytes(path).decode(errors="replace"))
    for name in (name for name in templates.overriding() if name.startswith(_SEE_VARIABLES)):
        # A script's own variables, such as `nice`, hide the user's of that name.
        own = templates.variables(including(name), overrides=False)
        used |= templates.variables(including(name), shadowed=own) if is_known(name) else set()
    uses = [use for app in cluster.apps.values() for use in app.collect or ()]
    for use in (*uses, *(cluster.collect or ())):
        if use.name not in cluster.collectors and (collector := collectors.named(use.name)):
            used |= variables_in(collector.template or "", collector.options.model_fields)
    return used


def refuse_unused(cluster: Cluster, templates: Templates, flagged: set[str]) -> None:
    """`flagged` are the variables of `--sweep`, as against the file's."""
    places = dict.fromkeys(cluster.origin.overrides, "--var") | {
        name: "--sweep" if name in flagged else cluster.where(("sweep", name))
        for name in cluster.sweep
    }
    used = used_variables(cluster, templates) if places else set()
    problems = [
        f"--var: {name} is swept too. Keep one of the two."
        for name in cluster.origin.overrides.keys() & flagged
    ]
    for name in (name for name in places if not used & {name, ANY}):
        meant = closest(name, used - places.keys())
        fix = f'Did you mean "{meant}"?' if meant else f"Write {{{{ {name} }}}} where it belongs."
        if not any("apps" in one.data for one in cluster.origin.documents):
            fix = "Only the apps of a cluster file are templates, and no command after -- is."
        problems.append(f"{places[name]}: nothing uses {name}. {fix}")
    if problems:
        raise UsageError(*problems)
