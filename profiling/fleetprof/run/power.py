"""Carrying out the power policy on the hosts."""

from fleetprof.live.policy import RELEASED, Action, Policy
from fleetprof.live.samples import Sample
from fleetprof.remote.clock import now
from fleetprof.remote.session import Message
from fleetprof.run.apps import Stage
from fleetprof.spec.model import PowerCap


class PowerControl:
    def __init__(self, stage: Stage, rule: PowerCap) -> None:
        self._stage, self._rule = stage, rule
        self._hosts = set(stage.outfits)
        self._policy = Policy(list(stage.outfits), rule)
        self._fresh: dict[str, Sample] = {}
        self._trying: list[Action] = []  # the first has been sent
        self._refusing: set[str] = set()
        self._count = 0
        self._renewed = 0.0

    def on_sample(self, host: str, sample: Sample) -> None:
        # A window's edge cuts intervals that are too short to steer by.
        if sample.end - sample.start < self._rule.interval / 4:
            return
        self._fresh[host] = sample
        if self._hosts <= self._fresh.keys():
            oldest = now() - 2 * self._rule.interval
            self._fresh = {host: one for host, one in self._fresh.items() if one.end >= oldest}
        if self._hosts <= self._fresh.keys():
            watts = {host: one.values.get("power") for host, one in self._fresh.items()}
            actions, self._fresh = self._policy.observe(watts), {}
            if not self._trying:
                caps = self._policy.caps
                self._try([a for a in actions if a.host not in self._refusing or a.host in caps])

    def _try(self, actions: list[Action]) -> None:
        self._trying = actions
        if actions:
            self._count += 1
            host, percent = actions[0]
            order = {"percent": percent, "action": self._count, "lease": self._rule.lease}
            self._stage.command(host, "cap", once=f"_cap-{self._count}", **order)

    def on_event(self, host: str, event: Message) -> None:
        if event["e"] != "cap":
            return
        if event["action"] is None and not event["error"]:  # its lease ran out
            self._policy.commit(Action(host, RELEASED))
        elif event["action"] == self._count and self._trying:
            if event["error"]:
                self._refusing.add(host)
                self._stage.fleet.view.say(f"{host}: a power cap failed: {event['error']}")
                self._try(self._trying[1:])
            else:
                self._policy.commit(self._trying[0])
                self._trying = []

    def tick(self) -> None:
        for host in self._hosts - self._stage.outfits.keys():
            self._hosts.remove(host)
            self._policy.forget(host)
            if self._trying and self._trying[0].host == host:
                self._trying = []
        if now() - self._renewed > min(1.0, self._rule.lease / 4):
            self._renewed = now()
            for host in self._policy.caps:
                self._stage.command(host, "cap", lease=self._rule.lease)
