"""What a transport declares, and the route that leads through one to a host."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import AfterValidator, BaseModel, Field

from fleetprof.transports import registry
from fleetprof.transports.stream import Stream


def written_like(pattern: str, what: str, example: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f'"{text[:80]}" is not {what}. Write it like {example}.')
        return text

    return AfterValidator(check)


# Any host may be written user@address:port. ssh would take a leading dash for an option.
USER = r"[^\s\x00-\x1f:/-][^\s\x00-\x1f:/]*"
User = Annotated[str, written_like(USER, "a user's name", "bench")]
Port = Annotated[int, Field(ge=1, le=65535)]


@dataclass(frozen=True)
class Route:
    address: str
    transport: str = registry.DEFAULT
    # Those of the transport's options that were set for this host, as JSON values.
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @property
    def is_local(self) -> bool:
        transport = registry.named(self.transport)
        return bool(transport and transport.is_local)

    @property
    def logs_in(self) -> bool:
        transport = registry.named(self.transport)
        return bool(transport and transport.logs_in)

    def granted_cpus(self) -> int | None:
        transport = registry.named(self.transport)
        return transport.granted_cpus(self) if transport else None

    def stored(self) -> dict[str, Any]:
        """For the manifest, from which `collect` and `kill-stragglers` reach the host again."""
        return {"address": self.address, "transport": self.transport, **self.options}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Route":
        options = dict(stored)
        return cls(options.pop("address"), options.pop("transport"), options)


class Found(NamedTuple):
    names: str  # a range, like "node[1-3],big"
    slots: Sequence[int] = ()  # one for each host, if they are known
    source: str = "the hosts found"  # where the names are from, for a message about a wrong one


class Transport:
    """The class declares what it can do. An instance holds what the hosts of a run share."""

    name: ClassVar[str]
    section: ClassVar[str | None] = None  # the cluster file's key for its options
    options: ClassVar[type[BaseModel]] = BaseModel
    hosts_word: ClassVar[str | None] = None  # `--hosts WORD` and `hosts: WORD` call `find_hosts`
    ansible_connections: ClassVar[tuple[str, ...]] = ()
    is_local: ClassVar[bool] = False  # its hosts are the controller's own machine
    logs_in: ClassVar[bool] = False  # a stream is a new login, whose profile has not been read

    def __init__(self, routes: Sequence[Route]) -> None:
        """Called before any live display, so it may prompt."""

    @classmethod
    def find_hosts(cls, options: Mapping[str, Any]) -> Found:
        """Raises UsageError."""
        raise NotImplementedError

    @classmethod
    def from_ansible(cls, setting: Callable[..., str], folder: Path) -> dict[str, Any]:
        """A host's options, from the first that is set of `setting`'s `ansible_` variables."""
        return {}

    @classmethod
    def granted_cpus(cls, route: Route) -> int | None:
        """How many CPUs a scheduler has set aside there, all of which a command should get."""
        return None

    def open(self, route: Route, argv: Sequence[str], timeout: float) -> Stream:
        """Start `argv` on the host. Called from many threads at once. Raises LinkError."""
        raise NotImplementedError

    def close(self) -> None:
        """Release what its streams share. Safe to repeat."""
