"""Recordings of where threads' wall time goes, by the recorder of waits."""

from fleetprof.agent.tools.delegated import Delegated, SamplerLink
from fleetprof.agent.tools.recording import Subject
from fleetprof.protocol import onhost
from fleetprof.protocol.workloads import WaitsSpec

_SHARE = 0.25  # of max_bytes, for all of a host's recordings of waits
_CUT_SECONDS = 0.1  # briefer windows share a slice, since each cut costs


def serve() -> None:
    from fleetprof.agent.waits import recorder

    recorder.serve()


class Waiting(Delegated):
    """It lets go only once it is closed: the last look must find a hung app as it hung."""

    def __init__(
        self, subject: Subject, spec: WaitsSpec, link: SamplerLink, max_bytes: int, part: str | None
    ) -> None:
        super().__init__(subject, spec, link, part)
        self._spec, self._room = spec, int(_SHARE * max_bytes)
        self._cuts = 0.0, 0.0  # the last two

    def _prepare(self) -> None:
        self._runner.scratch.make(self._runner.folder(self.key))

    def _order(self, opening: onhost.Opening) -> onhost.OpenWaits:
        return {
            **opening,
            "stem": self._runner.stem(self.key),
            "frequency": self._spec["frequency"],
            "is_launched": not self.subject.is_attached and opening["pids"] is not None,
            "is_from_gate": self.subject.is_measured_from_gate and not self._is_enabled,
            "room": self._room,
            "salt": self._spec["salt"],
        }

    def _on_armed(self, is_again: bool) -> None:
        if not is_again:
            self._note_armed(None)

    def stamp(self, at: float) -> None:
        # One window's end and the next one's start often come together.
        if self._number and not self.stopper and at >= self._cuts[0] + 2 * _CUT_SECONDS:
            self._cuts = self._cuts[1], at
            self._link.send({"op": "cut", "key": self._number, "at": at})
