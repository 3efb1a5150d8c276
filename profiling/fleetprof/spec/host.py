"""One host, with the cluster's defaults applied."""

from dataclasses import asdict, dataclass, field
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

    @property
    def is_local(self) -> bool:
        """The host is the controller's own machine."""
        return self.transport == "local"

    def stored(self) -> dict[str, Any]:
        """For the manifest, from which `collect` and `kill-stragglers` reach the host again."""
        return asdict(self)

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Route":
        stored = stored | {"ssh_args": tuple(stored["ssh_args"])}
        return cls(**stored)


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
