"""Recordings by the built-in sampler of call stacks."""

from fleetprof.agent import files, loop
from fleetprof.agent.tools.delegated import Delegated, SamplerLink
from fleetprof.agent.tools.recording import Subject
from fleetprof.agent.tools.slicing import Compactor, writer
from fleetprof.protocol import SLICES, onhost
from fleetprof.protocol.workloads import StacksSpec


def serve() -> None:
    from fleetprof.agent.profiler import sampler

    sampler.serve()


class Sampled(Delegated):
    def __init__(
        self,
        subject: Subject,
        spec: StacksSpec,
        link: SamplerLink,
        compactor: Compactor,
        part: str | None,
    ) -> None:
        super().__init__(subject, spec, link, part)
        self._spec, self._compactor = spec, compactor
        self._folder = self._runner.stem(self.key) + SLICES
        self._asks_at_end = False

    def has_let_go(self) -> bool:
        return super().has_let_go() if self._asks_at_end else self._has_let_go

    def arm(self) -> loop.Steps[None]:
        # An app at its gate adds no samples, so they may as well count from now.
        self._is_enabled = self.subject.is_measured_from_gate
        yield from super().arm()

    def _prepare(self) -> None:
        self._runner.scratch.make(self._folder)

    def _order(self, opening: onhost.Opening) -> onhost.OpenRecording:
        return {
            **opening,
            "folder": self._folder,
            "frequency": self._spec["frequency"],
            "has_callers": self._spec["has_callers"],
            "removes_maps": self._spec["removes_maps"],
        }

    def _on_armed(self, is_again: bool) -> None:
        if self._link.child:
            self._note_armed(None, writer(self._link.child))
        if not is_again:
            self._compactor.watch(self)

    def _on_unarmed(self) -> None:
        files.remove(self._folder)

    def on_reply(self, reply: onhost.SamplerReply) -> None:
        if reply.get("asks_at_end"):
            self._asks_at_end = True
        else:
            super().on_reply(reply)

    def can_give_way(self) -> bool:
        return bool(self.reply and self.reply.get("is_per_task"))

    def give_way(self, switches: float) -> None:
        if self._number and self.can_give_way() and not self.stopper:
            may = not self._spec["is_rate_chosen"]
            self._link.send(
                {
                    "op": "storm",
                    "key": self._number,
                    "switches": round(switches),
                    "may_slow_down": may,
                }
            )
