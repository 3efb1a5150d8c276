"""Hosts that obey a scheduler's commands, and answer in a seeded random order. Nothing runs."""

import random
import textwrap
from collections import defaultdict, deque

from fleetprof.plan.hosts import assumed
from fleetprof.plan.request import make_request
from fleetprof.plan.units import Planner
from fleetprof.protocol import check
from fleetprof.protocol.blanks import result
from fleetprof.protocol.commands import Command
from fleetprof.run.schedule.context import Record, RunContext, Send
from fleetprof.run.schedule.scheduler import Scheduler

COMMANDS = check.tags(Command, "op")


def planner_for(folder, cluster, **flags):
    (folder / "cluster.yml").write_text(textwrap.dedent(cluster))
    return Planner(make_request(str(folder / "cluster.yml"), collect="none", **flags))


class Workload:
    def __init__(self, spec):
        self.spec, self.id, self.about = spec, spec["id"], spec["about"]
        self.is_released, self.stop, self.outcome = spec["auto"], None, None
        self.has_started = self.is_done = False


class Host:
    """Each workload is a generator, which yields events, and None while it has to wait."""

    def __init__(self, name, cluster):
        self.name, self.cluster = name, cluster
        self.inbox, self.outbox = deque(), deque([{"e": "begun"}])
        self.workloads, self.lives, self.expected = {}, [], {}

    def obey(self, command):
        named = [self.workloads[id] for id in command.get("units", ())]
        match command["op"]:
            case "prepare":
                self.add(command["workload"])
            case "release":
                for one in named:
                    one.is_released = True
            case "measure":
                self.outbox += ({"e": "measuring", "unit": one.id} for one in named)
            case "conclude":
                one = self.workloads[command["unit"]]
                one.stop, one.outcome = one.stop or ("ok", None), command["result"]
            case "sweep":
                self.outbox.append({"e": "swept"})
            case "mark":
                edge = {"window": command["window"]["id"], "begins": command["begins"]}
                self.outbox.append({"e": "mark", "at": 0.0, "output": {}, **edge})
            case "expect":
                self.expected[command["job"]] = list(command["ranks"].values())
                self.outbox.append({"e": "expecting", "job": command["job"]})
            case "unexpect":
                ranks = self.expected.pop(command["job"], ())
                self.outbox += ({"e": "done", "unit": r["id"], **command["result"]} for r in ranks)

    def stop(self, command):
        for one in filter(None, map(self.workloads.get, command["units"])):
            one.stop = one.stop or (command["status"], command["reason"])

    def add(self, spec):
        assert spec["id"] not in self.workloads, f"{spec['id']} was prepared twice"
        self.workloads[spec["id"]] = workload = Workload(spec)
        self.lives.append(self.live(workload))
        return workload

    def live(self, one):
        if not one.is_released:
            yield {"e": "armed", "unit": one.id}
        while not (one.is_released or one.stop):
            yield None
        ended = result("killed", one.stop and one.stop[1])
        if not one.stop:
            one.has_started = True
            self.cluster.started.append((self.name, one))
            yield {"e": "started", "unit": one.id, "at": 0.0, "pid": 1}
            ended = yield from self.run(one)
            if one.about["task"] is None and "launch.sh" in one.spec["scripts"]:
                yield {"e": "exited", "unit": one.id, **ended}
        one.is_done = True
        yield {"e": "done", "unit": one.id, **(one.outcome or ended)}

    def run(self, one):
        cluster, ranks = self.cluster, []
        if one.spec.get("ready"):
            cluster.ready.add((self.name, one.id))
            yield {"e": "ready", "unit": one.id}
        job = one.id.removesuffix("/launcher")
        if "launch.sh" in one.spec["scripts"] and one.about["role"] in ("launcher", "aside"):
            for host in cluster.hosts.values():
                if job.endswith("_greeting"):
                    host.outbox.append({"e": "enrolled", "pid": 1, "start": 1})
                ranks += map(host.add, host.expected.pop(job, ()))
        is_endless = one.spec["background"] or "launch.sh" not in one.spec["scripts"]
        while not one.stop and (is_endless or not all(rank.is_done for rank in ranks)):
            yield None
        if one.stop:
            return result(*one.stop)
        if not one.about["role"] and cluster.random.random() < cluster.failing:
            cluster.failed.append(one)
            return result("failed", {"cause": "exited", "code": 1})
        return result("ok", None)


class Cluster:
    def __init__(self, planner, seed, failing=0.0, losing=0.0):
        self.random, self.failing, self.losing = random.Random(seed), failing, losing
        self.time, self.request = 0.0, planner.request
        plans = {host.name: assumed(planner.request, host) for host in planner.cluster.hosts}
        for plan in plans.values():
            plan.programs = {name: name for name in ("mpirun", "prte", "prun")}
        context = RunContext(planner, plans, lambda: self.time)
        self.shifts = {name: self.random.uniform(-1e4, 1e4) for name in plans}
        context.clocks = {name: {"shift": by, "error": 0.001} for name, by in self.shifts.items()}
        self.scheduler = Scheduler(context)
        self.hosts = {name: Host(name, self) for name in plans}
        self.sent, self.log = [], defaultdict(list)
        self.started, self.failed, self.lost, self.ready = [], [], [], set()
        self.on_command = lambda host, command: None

    def play(self, until=lambda: False):
        for _ in range(20_000):
            while actions := self.scheduler.advance():
                for action in actions:
                    self.carry_out(action)
            if self.scheduler.verdict or until():
                return self.scheduler.verdict
            self.time += 0.001
            self.step(self.hosts[self.random.choice(sorted(self.hosts))])
        raise AssertionError("the scheduler waits for something that will never come")

    def carry_out(self, action):
        match action:
            case Send(host, command):
                assert host not in self.lost, "a lost host is still given work"
                check.tagged(COMMANDS, command, "op")
                self.on_command(host, command)
                self.sent.append((host, command))
                self.hosts[host].inbox.append(command)
            case Record(entry):
                self.log[entry["e"]].append(entry)

    def step(self, host):
        """A link keeps each host's messages in order. All else may come in any."""
        choice = self.random.random()
        if choice < self.losing:
            self.lose(host.name)
        elif choice < 0.3 and host.inbox:
            command = host.inbox.popleft()
            (host.stop if command["op"] == "stop" else host.obey)(command)
        elif choice < 0.6 and host.outbox:
            event = check.event({"n": 1, "t": self.time, **host.outbox.popleft()})
            self.scheduler.on_event(host.name, event)
        elif host.lives:
            life = self.random.choice(host.lives)
            if event := next(life, False):
                host.outbox.append(event)
            elif event is False:
                host.lives.remove(life)

    def lose(self, name):
        self.lost.append(name)
        for workload in self.hosts.pop(name).workloads.values():
            workload.is_done = True  # as a launcher sees it
        self.scheduler.on_trouble(name, "it fell silent.", is_lost=True)

    def starts(self, app):
        return [(host, one) for host, one in self.started if one.about["app"] == app]
