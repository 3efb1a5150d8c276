"""The last two phases, which `run` and `collect` share."""

from fleetprof.run.fleet import Fleet
from fleetprof.run.record import Recorder

_HURRY_SECONDS = 3.0


def finish_all(
    fleet: Fleet, recorder: Recorder, outcome: tuple[str, str], wait: float | None
) -> None:
    """End the run on every host, and wait for their results; a second interrupt kills at once."""
    status, reason = outcome
    for lane in fleet.lanes.values():
        lane.command("finish", status=status, reason=reason, wait=wait)

    def are_finished() -> bool:
        return all(fleet.lanes[host].has_finished for host in fleet.busy)

    fleet.wait(lambda: are_finished() or fleet.interrupts > 1)
    if fleet.interrupts < 2:
        recorder.phase("collect")
        fleet.wait(lambda: not fleet.busy or fleet.interrupts > 1)
    if fleet.busy:
        for lane in fleet.lanes.values():
            lane.command("finish", status=status, reason=reason, hurry=True)
        fleet.wait(are_finished, _HURRY_SECONDS)
        recorder.warn("the run was killed at once. `collect` fetches what was recorded.")
