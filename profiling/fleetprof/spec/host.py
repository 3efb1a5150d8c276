"""One host, with the cluster's defaults applied."""

from dataclasses import dataclass, field
from typing import Any, Literal

Transport = Literal["fabric", "openssh", "local", "srun"]


@dataclass(frozen=True)
class Route:
    """How to reach a host. What is None is left to the user's SSH configuration."""

    address: str
    transport: Transport = "fabric"
    port: int | None = None
    user: str | None = None
    key: str | None = None
    jump: str | None = None
    config: str | None = None
    host_keys: Literal["strict", "accept-new"] = "strict"
    ssh_args: tuple[str, ...] = ()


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
