"""Carrying out the power policy on the hosts."""

from fleetprof.live.policy import RELEASED, Action, Meter, Policy
from fleetprof.live.samples import Sample
from fleetprof.protocol.commands import Cap
from fleetprof.protocol.events import Capped
from fleetprof.run.schedule.context import RunContext, Say
from fleetprof.spec.model import PowerCap

# A locked limit stays locked, and trying it at each sample would bury the real actions.
_RETRY_SAMPLES = 30
_DELIVERY_SECONDS = 0.25


class PowerControl:
    def __init__(self, context: RunContext, rule: PowerCap) -> None:
        self._context, self._rule = context, rule
        self._meters = {host: Meter(rule.interval) for host in context.hosts}
        self.policy = Policy(list(context.hosts), rule)
        self._fresh: dict[str, Sample] = {}
        self._trying: list[Action] = []  # the first has been sent
        self._failed: dict[Action, int] = {}  # at which sample
        self._samples = self._orders = 0
        self._renewed = 0.0

    def on_sample(self, host: str, piece: Sample) -> None:
        if host not in self._meters or not (sample := self._meters[host].add(piece)):
            return
        self._fresh[host] = sample
        if len(self._fresh) < len(self._meters):
            return
        # Hosts tick apart, so one may be a whole interval old by the time that all have spoken.
        oldest = self._context.now() - 2 * self._rule.interval - _DELIVERY_SECONDS
        self._fresh = {host: one for host, one in self._fresh.items() if one.end >= oldest}
        if len(self._fresh) < len(self._meters):
            return
        watts = {host: one.values["power"] for host, one in self._fresh.items()}
        actions, self._fresh = self.policy.observe(watts), {}
        self._samples += 1
        if not self._trying:
            lately = self._samples - _RETRY_SAMPLES
            self._try([one for one in actions if self._failed.get(one, lately) <= lately])

    def _try(self, actions: list[Action]) -> None:
        self._trying = actions
        if actions:
            self._orders += 1
            host, percent = actions[0]
            cap = Cap(op="cap", percent=percent, action=self._orders, lease=self._rule.lease)
            self._context.send(host, cap)

    def on_capped(self, host: str, event: Capped) -> None:
        if event["action"] is None and not event["error"]:  # its lease ran out
            self.policy.commit(Action(host, RELEASED))
        elif event["action"] == self._orders and self._trying:
            if error := event["error"]:
                if self._trying[0] not in self._failed:
                    self._context.actions.append(Say(f"{host}: a power cap failed: {error}"))
                self._failed[self._trying[0]] = self._samples
                self._try([one for one in self._trying[1:] if one.host in self._meters])
            else:
                self.policy.commit(self._trying[0])
                self._trying = []

    def tick(self) -> None:
        for host in self._meters.keys() - self._context.hosts.keys():
            del self._meters[host]
            self._fresh.pop(host, None)
            self.policy.forget(host)
            if self._trying and self._trying[0].host == host:
                self._trying = []
        if self._context.now() - self._renewed > min(1.0, self._rule.lease / 4):
            self._renewed = self._context.now()
            for host in self.policy.caps:
                self._context.send(host, {"op": "renew", "lease": self._rule.lease})
