"""One host, with the cluster's defaults applied."""

from dataclasses import dataclass, field
from typing import Any

from fleetprof.transports import Route as Route


@dataclass(frozen=True)
class Host:
    name: str  # safe as a folder's name
    index: int  # from 0, in declared order, before --limit
    route: Route
    vars: dict[str, Any] = field(default_factory=dict)  # the file's, then the host's, then --var
    tools: dict[str, str] = field(default_factory=dict)
    workdir: str = "/var/tmp"
    sysfs: str = "/sys"
    collector_cpus: str | None = None
    sudo: bool = False  # run the agent and the collectors as root
    slots: int | None = None  # from a host list
