"""The top of a cluster file, and its entries for hosts, as they are written."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, WithJsonSchema, create_model

from fleetprof.spec import fields, rules
from fleetprof.spec.fields import Filled, LocalFile, Period
from fleetprof.spec.model import App, HostCollect, OwnCollector, PowerCap, Section, Sink, Tune
from fleetprof.spec.problems import Mistake, quote, suggest
from fleetprof.spec.units import Duration, Size
from fleetprof.transports import Transport, registry
from fleetprof.transports.base import Port, User

Name = Annotated[str, AfterValidator(rules.app_name)]


def _one_sink(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


def _transport(name: str) -> str:
    if not registry.named(name):
        names = sorted(transport.name for transport in registry.every())
        raise Mistake(f"{quote(name)} is not a choice. {suggest(name, names)}")
    return name


class HostSettings(Section):
    """What the top of the file sets for all hosts, and a host's entry for itself."""

    transport: Annotated[str, AfterValidator(_transport)] = registry.DEFAULT
    vars: fields.Variables = Field(default_factory=dict)
    tools: dict[Filled, Filled] = Field(default_factory=dict)
    workdir: Annotated[str, fields.matching(r"(/|~/).*|~", "a full path", "/var/tmp")] = "/var/tmp"
    sysfs: Annotated[str, fields.matching("/.*", "a full path", "/sys")] = "/sys"
    collector_cpus: fields.Cpus | None = None
    sudo: bool = False


class HostEntry(HostSettings):
    name: Filled | None = None
    address: Filled | None = None
    port: Port | None = None
    user: User | None = None


class ClusterFile(HostSettings):
    # Hosts and groups are read first, by themselves, since the rest refers to them.
    hosts: Annotated[Any, WithJsonSchema({})] = None
    groups: Annotated[Any, WithJsonSchema({})] = None
    apps: dict[Name, App] = Field(default_factory=dict)
    timeout: Period | None = None
    until: Literal["all-exit", "first-exit"] = "all-exit"
    skip_unreachable: bool = False
    reconnect: Duration = 15
    max_bytes: Annotated[Size, Field(gt=0)] = 10 * 2**30
    tune: Tune = Field(default_factory=Tune)
    collect: HostCollect = None
    collectors: dict[Name, OwnCollector] = Field(default_factory=dict)
    sinks: Annotated[list[Sink], BeforeValidator(_one_sink)] = Field(default_factory=list)
    power_cap: PowerCap | None = None


Layout = TypeVar("Layout", bound=HostSettings)


def with_sections(model: type[Layout], keys: Iterable[str] | None = None) -> type[Layout]:
    """`model` with the transports' sections. Plug-ins' are left out if `keys` need none."""
    usual: type[Layout] = _extended(model, registry.built_in)
    is_enough = keys is not None and usual.model_fields.keys() >= set(keys)
    return usual if is_enough else _extended(model, registry.every)


@functools.cache
def _extended(model: type[BaseModel], transports: Callable[[], Iterable[type[Transport]]]) -> Any:
    sections: Any = {t.section: (_section(t.options), None) for t in transports() if t.section}
    return create_model(model.__name__, __base__=model, **sections)


@functools.cache
def _section(options: type[BaseModel]) -> Any:
    """A transport's plain model, made to read paths and to tell mistakes as other sections do."""
    paths = [key for key, about in options.model_fields.items() if about.annotation == Path | None]
    files: Any = dict.fromkeys(paths, (LocalFile | None, None))
    return create_model(options.__name__, __base__=(Section, options), **files)
