"""`--dry`: the scripts of a run, and the templates that they come from."""

from fleetprof.cli.task import print_json, tell
from fleetprof.plan.preview import preview
from fleetprof.plan.request import Request
from fleetprof.plan.templates import Script
from fleetprof.plan.units import Planner
from fleetprof.run.record import hide_secrets, template_origins
from fleetprof.text import fold_hosts


def show_scripts(request: Request, json: bool) -> None:
    found: dict[tuple[str, str], tuple[list[str], dict[str, str]]] = {}
    mask, planner = hide_secrets(request), Planner(request)
    for host, unit in preview(planner):
        rendered = unit["rendered"] if unit["kind"] == "launched" else {}
        for name, text in (unit["scripts"] | rendered).items():
            if (key := (f"{unit['id']}/{name}", mask.text(text))) not in found:
                used = text.templates if isinstance(text, Script) else {}
                found[key] = [], template_origins(request, used)
            found[key][0].append(host)
    if json:
        print_json(
            [
                {"hosts": hosts, "file": name, "text": text, "templates": origins}
                for (name, text), (hosts, origins) in found.items()
            ]
        )
        return
    for (name, text), (hosts, _) in found.items():
        tell(f"==> {fold_hosts(hosts)}: {name}\n{text.rstrip()}\n")
    if origins := template_origins(request, planner.renderer.used):
        width = max(map(len, origins))
        tell("\n".join(["Templates", *(f"  {k:{width}}  {v}" for k, v in origins.items())]))
