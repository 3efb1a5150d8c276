"""The top of a cluster file, and its entries for hosts, as they are written."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from fleetprof.spec import fields, rules
from fleetprof.spec.fields import Filled, LocalFile, Period
from fleetprof.spec.host import Transport
from fleetprof.spec.model import App, HostCollect, OwnCollector, PowerCap, Section, Sink, Tune
from fleetprof.spec.units import Duration, Size

# ssh would take a leading dash for an option.
USER = r"[^\s\x00-\x1f:/-][^\s\x00-\x1f:/]*"
Port = Annotated[int, Field(ge=1, le=65535)]
User = Annotated[str, fields.matching(USER, "a user's name", "bench")]
Jump = Annotated[str, fields.matching(r"[^\s-]\S*", "a jump host", "user@bastion:22,inner")]
Name = Annotated[str, AfterValidator(rules.app_name)]


def _one_sink(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


class Ssh(Section):
    user: User | None = None
    port: Port | None = None
    key: LocalFile | None = None
    jump: Jump | None = None
    config: LocalFile | None = None
    host_keys: Literal["strict", "accept-new"] = "strict"


class HostSettings(Section):
    """What the top of the file sets for all hosts, and a host's entry for itself."""

    transport: Transport = "fabric"
    ssh: Ssh = Field(default_factory=Ssh)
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
