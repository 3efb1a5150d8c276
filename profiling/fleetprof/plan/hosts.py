"""What the checks learned of one host: all that its scripts depend on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fleetprof.collectors.base import Probe, Settings, Unavailable, Use
from fleetprof.plan.choices import Choice, choices
from fleetprof.plan.request import Request
from fleetprof.protocol.layout import folder_name
from fleetprof.spec.host import Host


@dataclass
class HostPlan:
    host: Host
    workdir: str
    facts: dict[str, Any] = field(default_factory=dict)
    collectors: list[tuple[Choice, Settings]] = field(default_factory=list)
    skipped: list[tuple[Choice, str]] = field(default_factory=list)
    programs: dict[str, str] = field(default_factory=dict)  # launchers' paths, by name
    kernel_id: str = ""  # equal for hosts that are one machine
    clock_shift: float = 0.0

    def folder(self, run: str) -> str:
        return f"{self.workdir.rstrip('/')}/{folder_name(run, self.host.name)}"

    def check_collectors(self, request: Request, probe: Probe) -> None:
        for choice in choices(request.cluster, self.host.name):
            app = request.cluster.apps[choice.app] if choice.app else None
            try:
                use = Use(choice.options, app, request.harnessed)
                self.collectors.append((choice, choice.collector.check(use, probe)))
            except Unavailable as error:
                self.skipped.append((choice, str(error)))


def assumed(request: Request, host: Host) -> HostPlan:
    """A host that has not been asked, and is taken to have everything."""
    host_plan = HostPlan(host, host.workdir)
    host_plan.check_collectors(request, _Assumed(host.tools))
    return host_plan


@dataclass
class _Assumed:
    tools: Mapping[str, str]
    facts: Mapping[str, Any] = field(default_factory=dict)
    pmu_events: Sequence[str] = ()
    allowed_cpus: Sequence[int] = (0,)
    is_root: bool = True
    thorough: bool = False

    def which(self, *names: str) -> str | None:
        return names[0]

    def run(self, *argv: str, seconds: float = 20) -> tuple[int | None, str]:
        return 0, ""

    def feature(self, name: str) -> Mapping[str, Any]:
        return {}

    def version(self, tool: str, text: str) -> None:
        pass
