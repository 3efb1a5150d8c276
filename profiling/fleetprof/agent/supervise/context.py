"""What a supervisor shares with its workloads."""

import os

from fleetprof.agent import loop
from fleetprof.agent.journal import Journal
from fleetprof.agent.processes.census import Census
from fleetprof.agent.processes.children import Children
from fleetprof.agent.processes.output import Output
from fleetprof.agent.scratch import Scratch
from fleetprof.agent.supervise.peers import Server
from fleetprof.agent.supervise.room import Room
from fleetprof.agent.tools import sampled, waiting
from fleetprof.agent.tools.delegated import SamplerLink
from fleetprof.agent.tools.recording import LiveFeed
from fleetprof.agent.tools.runner import Runner
from fleetprof.agent.tools.slicing import Compactor
from fleetprof.protocol.commands import WindowName
from fleetprof.protocol.requests import Login, Orders


class HostContext:
    def __init__(
        self, scratch: Scratch, login: Login, orders: Orders, server: Server, keeper: int, seen: int
    ) -> None:
        self.scratch, self.login, self.orders = scratch, login, orders
        self.loop = server.loop
        self.journal = Journal(scratch.path, server.publish, seen)
        self.live = LiveFeed(orders["live"], server.publish_live) if orders["live"] else None
        self.patience = loop.Patience(orders["wait"])
        self.census = Census(scratch.about["tag"], (keeper, os.getpid()))
        self.children = Children(self.census, self.journal, self.patience)
        self.output = Output(scratch.data, self.loop, self.children, self.journal)
        self.room = Room(scratch.path, orders["max_bytes"])
        self.tools = Runner(scratch, self.children, self.output, self.patience, login["env"])
        self.compactor = Compactor(self.tools, self.journal, self.loop, orders["max_bytes"])
        self.sampler = SamplerLink(self.tools, self.loop, "sampler", sampled.serve)
        self.recorder = SamplerLink(self.tools, self.loop, "recorder", waiting.serve)
        self.open_windows: list[WindowName] = []
        self.app_cpus: list[int] | None = None
        if orders["collector_cpus"]:
            allowed = os.sched_getaffinity(0)
            os.sched_setaffinity(0, orders["collector_cpus"])
            self.app_cpus = sorted(allowed - os.sched_getaffinity(0) or allowed)
