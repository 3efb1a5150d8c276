"""What the controller writes down as a run goes: the manifest, and its own log."""

import re
import sys
from pathlib import Path

from fleetprof import __version__, debug
from fleetprof.errors import PartialError
from fleetprof.plan.hosts import Choice, HostPlan
from fleetprof.plan.request import Request
from fleetprof.protocol import wire
from fleetprof.protocol.events import Event
from fleetprof.run.links.clock import now
from fleetprof.run.links.fleet import Fleet, Listener
from fleetprof.run.links.link import LinkEvent
from fleetprof.run.links.transfers import checksums
from fleetprof.spec.model import App, Cluster
from fleetprof.store.entries import HostEntry, Outcome, RunEntry
from fleetprof.store.log import Appender, hosts_with, log_path
from fleetprof.store.manifest import (
    FORMAT,
    MANIFEST,
    Manifest,
    PlannedApp,
    PlannedCollector,
    PlannedHost,
    write_json,
)

_SECRET = re.compile(r"pass|secret|token|key|credential|auth", re.IGNORECASE)
_ACTIVITIES = {"unit": "preparing", "started": "running", "ending": "finishing"}


class RunLog(Listener):
    """Keeps the run's folder, and the view, true to what has happened."""

    def __init__(self, fleet: Fleet, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest, self._fleet = folder, manifest, fleet
        self.file = Appender(log_path(folder))
        fleet.listeners.append(self)
        debug.keep_in(folder)
        debug.log.debug("fleetprof %s, Python %s, run %s", __version__, sys.version, folder.name)

    def add(self, entry: RunEntry | HostEntry) -> None:
        debug.log.debug("%s", entry)
        self.file.add(wire.encode({"t": now(), **entry}))
        self.file.flush()
        if entry["e"] == "phase":
            self._fleet.progress.phase = entry["phase"]
            self._fleet.view.update(self._fleet.progress)

    def warn(self, text: str) -> None:
        self.add({"e": "warning", "text": text})

    def close(self, outcome: Outcome) -> None:
        self.add(outcome)
        try:
            for host in hosts_with(self.folder, "collected") & self.manifest["hosts"].keys():
                self.manifest["hosts"][host]["checksums"] = checksums(self.folder / "hosts" / host)
            write_json(self.folder / MANIFEST, self.manifest)
        except OSError as error:
            raise PartialError(
                f"{self.folder} cannot be written: {error.strerror}. Make room, then run `collect`."
            ) from None

    def on_event(self, host: str, event: Event) -> None:
        is_task = event["e"] == "unit" and event["about"]["task"] is not None
        if event["e"] in _ACTIVITIES and not is_task:
            self._fleet.progress.hosts[host] = _ACTIVITIES[event["e"]]

    def on_link(self, event: LinkEvent) -> None:
        host, progress, say = event["host"], self._fleet.progress, self._fleet.view.say
        if event["e"] == "transfer":
            progress.hosts[host] = "collecting"
            progress.transfers[host] = event["done"], event["total"]
        elif event["e"] not in ("caught_up", "followed", "dropped", "closed"):
            self.add(event)
        if event["e"] == "collected":
            progress.hosts[host] = "done"
        elif event["e"] == "trouble":
            link = self._fleet.links[host]
            if not event["lost"] and link.seen and not link.finished:
                self.add({"e": "unverified", "host": host})
            say(f"{host}: {event['text']}")
        elif event["e"] == "silent":
            say(f"{host}: {event['text']} Trying again.")
        elif event["e"] == "back":
            say(f"{host}: it is back.")


def hide_secrets(request: Request) -> None:
    """From the debug log. Any of an app's variables may be one."""
    values = (value for app in request.cluster.apps.values() for value in app.env.values())
    debug.hide(request.password or "", *values, *_secrets(request.cluster))


def _secrets(cluster: Cluster) -> set[str]:
    named = [*(host.vars for host in cluster.hosts), *(app.env for app in cluster.apps.values())]
    return {str(value) for one in named for name, value in one.items() if _SECRET.search(name)}


def describe(
    request: Request, run: str, plans: dict[str, HostPlan], unreachable: dict[str, str]
) -> Manifest:
    cluster, secrets = request.cluster, _secrets(request.cluster)
    hosts = {
        host.name: _host(plans.get(host.name) or HostPlan(host, host.workdir), run, secrets)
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
        "command": [debug.without_secrets(word, secrets) for word in sys.argv[1:]],
        "timeout": request.timeout,
        "seconds": request.seconds,
        "until": cluster.until,
        "has_natural_end": request.has_natural_end,
        "reconnect": cluster.reconnect,
        "max_bytes": cluster.max_bytes,
        "tune": cluster.tune.model_dump(exclude_defaults=True),
        "power_cap": cluster.power_cap.model_dump() if cluster.power_cap else None,
        "rounds": [{"id": one.id, "profiled": one.profiled} for one in request.rounds],
        "apps": {name: _app(app, secrets) for name, app in cluster.apps.items()},
        "hosts": hosts,
    }


def _host(plan: HostPlan, run: str, secrets: set[str]) -> PlannedHost:
    shown = ((name, value) for name, value in plan.host.vars.items() if not _SECRET.search(name))
    used: list[PlannedCollector] = [{**_planned(c), "settings": s} for c, s in plan.collectors]
    return {
        "route": plan.host.route.stored(),
        "python": plan.host.tools.get("python"),
        "folder": plan.folder(run),
        "facts": plan.facts,
        "kernel_id": plan.kernel_id,
        "vars": {name: debug.without_secrets(str(value), secrets) for name, value in shown},
        "collectors": used + [{**_planned(c), "skipped": why} for c, why in plan.skipped],
    }


def _planned(choice: Choice) -> PlannedCollector:
    return {"name": choice.collector.name, "app": choice.app, "required": choice.required}


def _app(app: App, secrets: set[str]) -> PlannedApp:
    ranks = app.mpi and app.mpi.profile_ranks
    return {
        "kind": app.kind,
        "run": debug.without_secrets(str(app.run), secrets) if app.run else None,
        "hosts": list(app.hosts),
        "after": app.after,
        "env": list(app.env),
        "timestamps": app.timestamps,
        "metrics": app.model_dump(include={"metrics"})["metrics"],
        "tasks": app.pool.size if app.pool else 0,
        "profile_ranks": list(ranks) if ranks else None,
    }
