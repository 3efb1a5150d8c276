"""Leaving out the hosts on which `--attach` found nothing."""

from collections.abc import Mapping
from dataclasses import replace

from fleetprof.plan.request import Request
from fleetprof.run.links.checks import Checked


def tell_unmatched(request: Request, checked: Mapping[str, Checked]) -> None:
    """It is worth only a note, unless no host has a match."""
    for app, text in request.sought.items():
        is_nowhere = not any(app in one.matched for one in checked.values())
        for one in (one for one in checked.values() if app in one.unmatched):
            if is_nowhere:
                one.add("attach", "failed", f"--attach: {one.unmatched[app]}")
            else:
                what = "left out" if one.is_left_out else f"{app} is left out"
                one.add("attach", "note", f"{what}, since no process there matches {text}.")


def narrowed(request: Request, checked: Mapping[str, Checked]) -> Request:
    """With each app only where it was found."""
    cluster = request.cluster
    apps, forms = dict(cluster.apps), dict(cluster.forms)
    for app in request.sought:
        hosts = tuple(h for h in apps[app].hosts if h in checked and app in checked[h].matched)
        apps[app] = apps[app].model_copy(update={"hosts": hosts})
        forms[app] = {key: form._replace(hosts=hosts) for key, form in forms[app].items()}
    left_out = {name for name, one in checked.items() if one.is_left_out}
    kept = tuple(host for host in cluster.hosts if host.name not in left_out)
    changes = {"apps": apps, "forms": forms, "hosts": kept}
    return replace(request, cluster=cluster.model_copy(update=changes))
