"""A whole run, from the hosts' first word to the verdict with which it is to be finished."""

from collections import deque
from collections.abc import Callable

from fleetprof.collectors.base import Collector
from fleetprof.errors import UsageError
from fleetprof.plan.rounds import Round
from fleetprof.protocol.events import Event, Unarmed
from fleetprof.run.schedule.context import (
    OVER,
    Action,
    RunContext,
    Say,
    Step,
    Steps,
    Verdict,
    Workloads,
    unless,
)
from fleetprof.run.schedule.dvm import Dvms
from fleetprof.run.schedule.pool import Pool
from fleetprof.run.schedule.rounds import RoundRun
from fleetprof.run.schedule.windows import Windows

_DVM_JOB_SECONDS = 15.0


class Scheduler:
    """Tell it what happens, then call `advance` until that gives nothing more to do."""

    def __init__(self, context: RunContext, is_held_open: bool = False) -> None:
        """`is_held_open`: the run goes on when its apps have ended, until it is concluded."""
        self._context, self._request = context, context.planner.request
        self._is_held_open, self._is_told_to_stop = is_held_open, False
        self._whole_hosts = Workloads(context)
        self._dvms = Dvms(context)
        self._round: RoundRun | None = None
        self._unsettled = set(context.hosts)
        self._steps = self._run()
        self._awaited: Callable[[], object] = lambda: True
        self.windows = Windows(context)
        self.interrupts = 0
        self.refusals: list[tuple[str, str]] = []  # who keeps the run from going on, and why
        self.has_measured = self._had_released = False
        self.verdict: Verdict | None = None  # set once there is nothing more to schedule

    @property
    def any_released(self) -> bool:
        is_under_way = bool(self._round and self._round.any_released)
        return self.has_measured or self._had_released or is_under_way

    @property
    def pools(self) -> list[Pool]:
        return list(self._round.pools.values()) if self._round else []

    def advance(self) -> list[Action]:
        context = self._context
        while not context.actions and not self.verdict and self._awaited():
            try:
                self._awaited = next(self._steps)
            except StopIteration as end:
                self.verdict = end.value
        actions, context.actions = context.actions, []
        return actions

    def on_event(self, host: str, event: Event) -> None:
        if host not in self._context.hosts:
            return
        match event["e"]:
            case "armed" | "started" | "ready" | "measuring" | "exited" | "done":
                self._on_step(host, event)
            case "begun" | "swept":
                self._unsettled.discard(host)
            case "refused":
                self.refusals.append((host, event["text"]))
            case "unarmed" if event["required"] and not self.any_released:
                self.refusals.append((host, self._diagnosis(host, event)))
            case "mark":
                self.windows.on_stamped(host, event["window"], event["begins"])
            case "expecting":
                self._dvms.unready.discard(host)
                for pool in self.pools:
                    pool.on_expecting(event["job"])
            case "enrolled":
                self._dvms.ungreeted.discard(host)
            case "ending":
                self.on_gone(host)

    def on_trouble(self, host: str, text: str, is_lost: bool) -> None:
        may_go = is_lost and self._request.cluster.skip_unreachable
        if host in self._context.hosts and not (self.any_released or may_go):
            self.refusals.append((host, text))
        self.on_gone(host)

    def on_gone(self, host: str) -> None:
        """The host takes no further part: it is lost, or is ending the run by itself."""
        if self._context.hosts.pop(host, None):
            self._unsettled.discard(host)
            prepared = self._round.prepared.values() if self._round else ()
            for work in (self._whole_hosts, self._dvms, *(one.work for one in prepared)):
                work.on_gone(host)

    def conclude(self, stop_apps: bool) -> None:
        """Nobody has more to ask: end now, or once the apps that end by themselves have."""
        is_open_ended = not (self._request.has_natural_end or self._request.seconds)
        self._is_held_open = False
        self._is_told_to_stop |= stop_apps or is_open_ended

    def cancel(self, task: int, app: str | None) -> str:
        pools = [pool for pool in self.pools if app in (None, pool.name)]
        if len(pools) > 1:
            raise UsageError("this run has several pools. Name one with --app.")
        if not pools:
            raise UsageError(f"this run has no pool{f' named {app}' if app else ''}.")
        return pools[0].cancel(task)

    def _on_step(self, host: str, event: Step) -> None:
        self._whole_hosts.on_step(host, event)
        self._dvms.on_step(host, event)
        if self._round and (app := self._round.prepared.get(event["unit"].partition("/")[0])):
            app.work.on_step(host, event)

    def _diagnosis(self, host: str, event: Unarmed) -> str:
        planned = self._context.hosts[host]
        named = {choice.collector.name: choice.collector for choice, _ in planned.collectors}
        return named.get(event["collector"], Collector()).diagnose(event["words"], planned.facts)

    def _is_cut_short(self) -> bool:
        return bool(
            self.interrupts or self._is_told_to_stop or self.refusals or not self._context.hosts
        )

    def _run(self) -> Steps[Verdict]:
        try:
            yield from unless(self._is_cut_short, self._play())
        except UsageError as error:  # a template that fails only for a later round
            self._context.record({"e": "warning", "text": str(error)})
            self.refusals.append(("controller", str(error)))
        failure = self._round.failure if self._round else None
        if not failure and self.interrupts:
            failure = {"cause": "interrupted"}
        elif not failure and (self.refusals or not self._context.hosts):
            failure = {"cause": "aborted"}
        verdict = Verdict("killed", failure) if failure else OVER
        self.windows.end_all()
        self._context.record({"e": "phase", "phase": "finish"})
        if (last := self._round) and self._context.dvm_uris:  # its jobs end before a DVM does
            last.stop(verdict)
            deadline = self._context.now() + _DVM_JOB_SECONDS
            yield lambda: last.is_done() or self.interrupts > 1 or self._context.now() > deadline
        return verdict

    def _play(self) -> Steps[None]:
        context, drop_caches = self._context, self._request.cluster.tune.drop_caches
        yield lambda: not self._unsettled
        for name, host in context.hosts.items():
            self._whole_hosts.add(name, context.planner.whole_host(host))
        if problems := (yield from self._dvms.start()):
            self.refusals += problems
            return
        due = deque(self._request.rounds)
        while due:
            round = due.popleft()
            if self._round or drop_caches:  # no round starts beside what another left running
                self._unsettled = set(context.hosts)
                for name in context.hosts:
                    context.send(name, {"op": "sweep", "drop_caches": drop_caches})
                yield lambda: not self._unsettled
            playing = yield from self._play_round(round, is_last=not due)
            if failure := playing.failure:
                # An overload or a broken build says nothing against a sweep's other variants.
                due = deque(one for one in due if one.variant != round.variant)
                if not due or failure["cause"] == "host-lost":
                    return
                context.actions.append(Say(f"{round.variant} failed; the other variants go on"))
                playing.stop(Verdict("killed", failure))
                yield playing.is_done

    def _play_round(self, round: Round, is_last: bool) -> Steps[RoundRun]:
        context = self._context
        self._had_released = self.any_released
        if round.id:
            context.record(
                {
                    "e": "round",
                    "id": round.id,
                    "labels": round.labels,
                    "variant": round.variant,
                    "warmup": round.warmup,
                    "profiled": round.profiled,
                }
            )
        playing = self._round = RoundRun(context, round, self._whole_hosts)
        steps = playing.play(lambda: is_last and self._is_held_open, self._on_measuring)
        yield from unless(lambda: playing.failure, steps)
        if not is_last and not playing.failure:
            playing.stop(OVER)
            yield playing.is_done
        return playing

    def _on_measuring(self) -> None:
        if not self.has_measured:
            self.has_measured = True
            self._context.record({"e": "phase", "phase": "measure"})
