"""What the controller writes down as a run goes: the manifest, and its own log."""

import re
import sys
import threading
from pathlib import Path
from typing import Any

from fleetprof import __version__
from fleetprof.errors import PartialError
from fleetprof.plan.choices import Choice
from fleetprof.plan.hosts import HostPlan
from fleetprof.plan.request import Request
from fleetprof.plan.tasks import task_count
from fleetprof.protocol import wire
from fleetprof.run.fleet import Fleet
from fleetprof.run.lane import Door, Lane
from fleetprof.run.links.clock import now
from fleetprof.run.links.session import Message, Refused
from fleetprof.run.transfers import checksums, collect
from fleetprof.spec.host import Route
from fleetprof.spec.model import App
from fleetprof.store.log import Appender, hosts_with, log_path
from fleetprof.store.manifest import FORMAT, Manifest, write_manifest

_SECRET = re.compile(r"pass|secret|token|key|credential|auth", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(?<=://)([^/\s:@]*):[^/\s]*@")


class Recorder:
    """Listens to the fleet, and keeps the run's folder true to what has happened."""

    def __init__(self, fleet: Fleet, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest, self._fleet = folder, manifest, fleet
        self._log = Appender(log_path(folder))
        fleet.listeners.append(self._on_news)

    def add(self, event: str, **fields: Any) -> None:
        self._log.add(wire.encode({"e": event, "t": now(), **fields}))
        self._log.flush()

    def warn(self, text: str) -> None:
        self.add("warning", text=text)

    def phase(self, name: str) -> None:
        if self._fleet.progress.phase != name:
            self._fleet.progress.phase = name
            self.add("phase", phase=name)
            self._fleet.view.update(self._fleet.progress)

    def bring_home(self, lane: Lane) -> None:
        """In the host's own thread."""
        if not lane.is_clean and self._fleet.interrupts > 1:
            return  # killed at once, with stacks yet to be folded
        collect(lane, self.folder, self.manifest["max_bytes"])
        noted = threading.Event()
        self._fleet.call(noted.set)
        lane.await_signal(noted)
        if self._log.error:
            raise Refused(f"the run's log cannot be written: {self._log.error.strerror}.")
        if lane.is_clean:
            lane.persist(lambda: lane.session.ask("remove"), lane.reopen)
            lane.tell("removed")

    def close(self, **outcome: Any) -> None:
        self.add("outcome", **outcome)
        try:
            for host in hosts_with(self.folder, "collected"):
                self.manifest["hosts"][host]["checksums"] = checksums(self.folder / "hosts" / host)
            write_manifest(self.folder, self.manifest)
        except OSError as error:
            raise PartialError(
                f"{self.folder} cannot be written: {error.strerror}. Make room, then run `collect`."
            ) from None

    def _on_news(self, lane: Lane, message: Message) -> None:
        news, host, progress = message["news"], lane.name, self._fleet.progress
        if news == "clock":
            sync = message["sync"]
            self.add(
                "clock",
                host=host,
                t=sync.time,
                shift=sync.shift,
                error=sync.error,
                offset=sync.offset,
            )
        elif news == "transfer":
            progress.hosts[host] = "collecting"
            progress.transfers[host] = message["done"], message["total"]
        elif news == "collected":
            progress.hosts[host] = "done"
            self.add(news, host=host, files=message["files"], size=message["bytes"])
        elif news == "trouble":
            self.add(news, host=host, text=message["text"], lost=message["lost"])
            if not message["lost"] and lane.seen and not lane.has_finished:
                self.add("unverified", host=host)
            self._fleet.view.say(f"{host}: {message['text']}")
        elif news in ("silent", "back", "removed"):
            self.add(news, host=host)
            if news != "removed":
                text = f"{message['text']} Trying again." if news == "silent" else "it is back."
                self._fleet.view.say(f"{host}: {text}")


def describe(
    request: Request, run: str, host_plans: dict[str, HostPlan], unreachable: dict[str, str]
) -> Manifest:
    cluster = request.cluster
    hosts: dict[str, Any] = {}
    for host in cluster.hosts:
        host_plan = host_plans.get(host.name) or HostPlan(host, host.workdir)
        hosts[host.name] = {
            "route": host.route.stored(),
            "python": host.tools.get("python"),
            "folder": host_plan.folder(run),
            "facts": host_plan.facts,
            "kernel_id": host_plan.kernel_id,
            "vars": {
                name: str(value) for name, value in host.vars.items() if not _SECRET.search(name)
            },
            "collectors": [_planned(c) | {"settings": s} for c, s in host_plan.collectors]
            + [_planned(c) | {"skipped": why} for c, why in host_plan.skipped],
        } | ({"unreachable": unreachable[host.name]} if host.name in unreachable else {})
    secrets = {str(v) for host in cluster.hosts for k, v in host.vars.items() if _SECRET.search(k)}
    secrets |= {v for app in cluster.apps.values() for k, v in app.env.items() if _SECRET.search(k)}

    def hidden(text: str) -> str:
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***") if len(secret) > 3 else text
        return _URL_PASSWORD.sub(r"\1:***@", text)

    for entry in hosts.values():
        entry["vars"] = {name: hidden(value) for name, value in entry["vars"].items()}
    return {
        "format": FORMAT,
        "fleetprof": __version__,
        "id": run,
        "created": now(),
        "tag": request.tag,
        "command": list(map(hidden, sys.argv[1:])),
        "timeout": request.timeout,
        "seconds": request.seconds,
        "until": cluster.until,
        "has_natural_end": request.has_natural_end,
        "reconnect": cluster.reconnect,
        "max_bytes": cluster.max_bytes,
        "tune": cluster.tune.model_dump(exclude_defaults=True),
        "power_cap": cluster.power_cap and cluster.power_cap.model_dump(),
        "rounds": [{"id": one.id, "profiled": one.profiled} for one in request.rounds],
        "apps": {
            name: _app(app) | {"run": app.run and hidden(str(app.run))}
            for name, app in cluster.apps.items()
        },
        "hosts": hosts,
    }


def _planned(choice: Choice) -> dict[str, Any]:
    return {"name": choice.collector.name, "app": choice.app, "required": choice.required}


def _app(app: App) -> dict[str, Any]:
    kinds = {"attach": app.attach, "pool": app.pool, "mpi": app.mpi, "service": app.ready}
    return {
        "kind": next((kind for kind, is_it in kinds.items() if is_it), "command"),
        "hosts": list(app.hosts),
        "after": app.after,
        "env": list(app.env),  # names only: values may be secret
        "timestamps": app.timestamps,
        "metrics": {name: rule.model_dump() for name, rule in app.metrics.items()},
        "tasks": task_count(app.pool) if app.pool else 0,
        "profile_ranks": app.mpi and app.mpi.profile_ranks,
    }


def doors_of(manifest: Manifest, password: str | None) -> dict[str, Door]:
    """For the hosts that a stored run reached."""
    return {
        name: Door(
            Route.from_stored(host["route"]),
            host["python"],
            password,
        )
        for name, host in manifest.get("hosts", {}).items()
        if "unreachable" not in host
    }
