"""What the controller writes down as a run goes: the manifest, and its own log."""

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from fleetprof import __version__, debug
from fleetprof.errors import PartialError, unstorable
from fleetprof.plan.hosts import Choice, HostPlan
from fleetprof.plan.overrides import SHIPPED
from fleetprof.plan.request import Request
from fleetprof.plan.secrets import Variables, find_secrets
from fleetprof.protocol import wire
from fleetprof.protocol.events import Event
from fleetprof.run.links.clock import now
from fleetprof.run.links.download import checksums
from fleetprof.run.links.fleet import Fleet, Listener
from fleetprof.run.links.link import LinkEvent
from fleetprof.secrecy import MASK
from fleetprof.spec.metrics import MetricRule
from fleetprof.store.entries import HostEntry, Outcome, RunEntry
from fleetprof.store.log import Appender, hosts_with, log_path
from fleetprof.store.manifest import (
    FORMAT,
    MANIFEST,
    Manifest,
    PlannedApp,
    PlannedCollector,
    PlannedHost,
    PlannedMetric,
    write_json,
)
from fleetprof.store.masks import Mask, settle

_ACTIVITIES = {"unit": "preparing", "started": "running", "ending": "finishing"}


class RunLog(Listener):
    """Keeps the run's folder, and the view, true to what has happened."""

    def __init__(self, fleet: Fleet, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest, self._fleet = folder, manifest, fleet
        self.file = Appender(log_path(folder))
        fleet.listeners.append(self)
        if (mask := Mask.read(folder)).prints:
            debug.hide(mask.text)
        debug.keep_in(folder)
        debug.log.debug("fleetprof %s, Python %s, run %s", __version__, sys.version, folder.name)

    def add(self, entry: RunEntry | HostEntry) -> None:
        debug.log.debug("%s", entry)
        line: dict[str, Any] = {"t": now(), **entry}
        if "text" in line:
            line["text"] = debug.masked(line["text"])
        self.file.add(data := wire.encode(line))
        self._fleet.copy_to_hosts(data, entry)
        self.file.flush()
        if entry["e"] == "phase":
            self._fleet.progress.phase = entry["phase"]
            self._fleet.view.update(self._fleet.progress)

    def warn(self, text: str) -> None:
        self.add({"e": "warning", "text": text})

    def close(self, outcome: Outcome) -> None:
        try:
            for host in hosts_with(self.folder, "collected") & self.manifest["hosts"].keys():
                self.manifest["hosts"][host]["checksums"] = checksums(self.folder / "hosts" / host)
            write_json(self.folder / MANIFEST, self.manifest)
            reached = {k for k, host in self.manifest["hosts"].items() if "unreachable" not in host}
            settle(self.folder, is_whole=reached <= hosts_with(self.folder, "removed"))
        except OSError as error:
            raise PartialError(f"{self.folder} cannot be written: {unstorable(error)}") from None
        finally:
            self.add(outcome)  # last, so that `collect` does the above if we are killed before

    def on_event(self, host: str, event: Event) -> None:
        is_task = event["e"] == "unit" and event["about"]["task"] is not None
        if event["e"] in _ACTIVITIES and not is_task:
            self._fleet.progress.hosts[host] = _ACTIVITIES[event["e"]]

    def on_link(self, event: LinkEvent) -> None:
        host, progress, say = event["host"], self._fleet.progress, self._fleet.view.say
        if event["e"] == "transfer":
            progress.hosts[host] = "collecting"
            progress.transfers[host] = event["done"], event["total"]
        elif event["e"] not in ("answered", "caught_up", "followed", "dropped", "closed"):
            self.add(event)
        if event["e"] == "collected":
            progress.hosts[host] = "done"
        elif event["e"] == "trouble":
            link = self._fleet.links[host]
            if not event["lost"] and link.seen and not link.finished:
                self.add({"e": "unverified", "host": host})
            say(debug.masked(f"{host}: {event['text']}"))
        elif event["e"] == "silent":
            say(f"{host}: {event['text']} Trying again.")
        elif event["e"] == "back":
            say(f"{host}: it is back.")


def hide_secrets(request: Request) -> Mask:
    """From the debug log and from errors. The mask that is returned is the one to store."""
    swept = (one.variables for one in request.rounds)
    found = find_secrets(request.cluster, swept, shlex.join(sys.argv[1:]))
    mask = Mask.of(found.certain | set(request.secrets.values()), found.possible)
    for one in (mask, Mask.of([request.password or ""])):
        if one.prints:
            debug.hide(one.text)
    return mask


def describe(
    request: Request, run: str, plans: dict[str, HostPlan], unreachable: dict[str, str], mask: Mask
) -> Manifest:
    cluster, variables = request.cluster, Variables(request.cluster)
    hosts = {
        host.name: _host(plans.get(host.name) or HostPlan(host, host.workdir), run, variables, mask)
        for host in cluster.hosts
    }
    for name, why in unreachable.items():
        hosts[name]["unreachable"] = why
    return {
        "format": FORMAT,
        "fleetprof": __version__,
        "id": run,
        "created": now(),
        "tag": request.tag,
        "commit": request.commit,
        "program": Path(sys.argv[0]).name,
        "command": _command(sys.argv[1:], variables, mask),
        "gate": {"limit": gate.limit, "fail_inconclusive": gate.fail_inconclusive}
        if (gate := request.gate)
        else None,
        "rerun_of": request.rerun_of,
        "timeout": request.timeout,
        "seconds": request.seconds,
        "until": cluster.until,
        "has_natural_end": request.has_natural_end,
        "reconnect": cluster.reconnect,
        "max_bytes": cluster.max_bytes,
        "tune": cluster.tune.model_dump(exclude_defaults=True),
        "power_cap": cluster.power_cap.model_dump() if cluster.power_cap else None,
        "rounds": [
            {"id": one.id, "profiled": one.profiled, "variant": one.variant}
            for one in request.rounds
        ],
        "apps": {name: _app(request, name, mask) for name in cluster.apps},
        "hosts": hosts,
    }


def template_origins(request: Request, used: Mapping[str, Path]) -> dict[str, str]:
    """Where each is from: the user's file, or else "shipped"."""
    mirror, own = request.cluster.origin.mirror, request.templates.own
    return {
        name: str(mirror.original(path) if mirror else path) if own(name) else SHIPPED
        for name, path in sorted(used.items())
    }


def _command(words: list[str], variables: Variables, mask: Mask) -> list[str]:
    """A variable that the manifest leaves out is hidden here too, however short it is."""
    shown = []
    for before, word in zip(["", *words], words, strict=False):
        flag, (name, _, value) = "", word.partition("=")
        if name in ("--var", "--sweep"):
            before, flag, (name, _, value) = name, f"{name}=", value.partition("=")
        is_hidden = before == "--var" and variables.shown(value, (name,)) is None
        if is_hidden or (before == "--sweep" and variables.is_secret((name,), value)):
            word = f"{flag}{name}={MASK}"
        shown.append(mask.text(word))
    return shown


def _host(plan: HostPlan, run: str, variables: Variables, mask: Mask) -> PlannedHost:
    shown = {name: variables.shown(value, (name,)) for name, value in plan.host.vars.items()}
    # A collector reads its settings again, so a mere word that `env` also has must stay.
    sure = mask.only(one for one in mask.prints if not one.is_word)
    used: list[PlannedCollector] = [
        {**_planned(choice), "settings": sure.within(settings)}
        for choice, settings in plan.collectors
    ]
    used += [{**_planned(choice), "skipped": mask.text(why)} for choice, why in plan.skipped]
    return {
        "route": plan.host.route.stored(),
        "python": plan.host.tools.get("python"),
        "folder": plan.folder(run),
        "facts": plan.facts,
        "kernel_id": plan.kernel_id,
        "vars": {name: mask.text(str(one)) for name, one in shown.items() if one is not None},
        "collectors": used,
    }


def _planned(choice: Choice) -> PlannedCollector:
    return {"name": choice.collector.name, "app": choice.app, "required": choice.required}


def _metric(rule: MetricRule) -> PlannedMetric:
    given = {"better": None, "unit": ""} if rule.pattern else {}
    for key, value in rule.model_dump(exclude_unset=True).items():
        given[key] = None if value == "none" and key not in ("pattern", "unit") else value
    return cast(PlannedMetric, given)


def _app(request: Request, name: str, mask: Mask) -> PlannedApp:
    cluster, app = request.cluster, request.cluster.apps[name]
    ranks = app.mpi and app.mpi.profile_ranks
    planned: PlannedApp = {
        "kind": app.kind,
        "run": mask.text(str(app.run)) if app.run else None,
        "hosts": list(app.hosts),
        "after": app.after,
        "env": list(app.env),
        "timestamps": app.timestamps,
        "metrics": {name: _metric(rule) for name, rule in app.metrics.rules.items()},
        "preset": app.metrics.preset,
        "decides": not app.metrics.preset if app.decides is None else app.decides,
        "tasks": app.pool.size if app.pool else 0,
        "profile_ranks": list(ranks) if ranks else None,
    }
    if any(form.hosts != app.hosts for form in cluster.forms[name].values()):
        planned["hosts_by_variant"] = {
            one.variant or "": list(cluster.form(name, one.variables).hosts)
            for one in request.rounds
        }
    return planned
