"""What the checks learned of one host: all that its scripts depend on."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fleetprof.collectors import blame
from fleetprof.collectors.base import Probe, Settings, Unavailable, Use
from fleetprof.plan.choices import Choice, choices
from fleetprof.plan.request import Request
from fleetprof.protocol import folder_name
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
    is_pretended: bool = False

    def folder(self, run: str) -> str:
        return f"{self.workdir.rstrip('/')}/{folder_name(run, self.host.name)}"

    def check_collectors(
        self, request: Request, probe: Probe, host_faults: tuple[type[Exception], ...] = ()
    ) -> None:
        """`host_faults` are the probe's own errors, for which no collector is to blame."""
        for choice in choices(request.cluster, self.host.name):
            collector = choice.collector
            use = Use(choice.options, request.cluster.apps.get(choice.app or ""), request.harnessed)
            try:
                settings = collector.check(use, probe)
                # Tried here, where a failure costs only this collector and no app has started.
                json.dumps([{**settings}, collector.describe(settings, lambda **_: "")])
                self.collectors.append((choice, settings))
            except Unavailable as error:
                self.skipped.append((choice, str(error)))
            except host_faults:
                raise
            except Exception as error:
                self.skipped.append((choice, "" if self.is_pretended else blame(collector, error)))


def assumed(request: Request, host: Host) -> HostPlan:
    """A host that has not been asked, and is taken to have everything."""
    host_plan = HostPlan(host, host.workdir, is_pretended=True)
    host_plan.check_collectors(request, _Pretended(host.tools))
    return host_plan


class _Pretended:
    pmu_events: Sequence[str] = ("msr/tsc",)
    allowed_cpus: Sequence[int] = (0,)
    is_root, thorough = True, False

    def __init__(self, tools: Mapping[str, str]) -> None:
        self.tools = tools
        # Those that every real host has.
        texts = {"hostname": "host", "kernel": "6.1.0", "arch": "x86_64", "python": "3.6.0"}
        self.facts: Mapping[str, Any] = {**texts, "cpus": 1, "memory_bytes": 1 << 30}

    def which(self, *names: str) -> str | None:
        return names[0]

    def run(self, *argv: str, seconds: float = 20) -> tuple[int | None, str]:
        return 0, ""

    def feature(self, name: str) -> None:
        pass

    def version(self, tool: str, text: str) -> None:
        pass
