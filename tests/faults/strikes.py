"""The faults themselves."""

import contextlib
import signal
import time

SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGKILL")
KILLS = ("relay", "supervisor", "agent", "scribe", "collector", "sampler", "recorder")
STOPS = ("stopped-supervisor", "stopped-agent", "stopped-sampler", "stopped-recorder")
FAULTS = (*SIGNALS, *KILLS, *STOPS, "drop", "unplug", "host-disk", "controller-disk")
# After these, data is still on a host, so that a `collect` has work in which to be struck.
LEAVE_DATA = ("SIGKILL", "unplug", "controller-disk")
SECOND_FAULTS = (
    *("SIGINT", "SIGKILL", "relay", "agent", "stopped-agent"),
    *("drop", "unplug", "controller-disk"),
)


def strike(bed, fault, victim, controller, runs):
    """Whether there was anything to strike."""
    if controller.poll() is not None:
        return False
    if fault in SIGNALS:
        controller.send_signal(getattr(signal, fault))
    elif fault == "drop":
        bed.drop(victim)
    elif fault == "unplug":
        bed.cut(victim)
    elif fault.endswith("disk"):
        place = runs if fault == "controller-disk" else bed.path(victim, "/var/tmp/disk")
        with (place / "filler").open("ab", buffering=0) as filler, contextlib.suppress(OSError):
            filler.write(bytes(256 << 20))
    else:
        # In an early phase, the target may be yet to start.
        which = fault.removeprefix("stopped-")
        while not (found := targets(bed.processes(victim), which)) and controller.poll() is None:
            time.sleep(0.02)
        for process in found:
            bed.kill(victim, process.pid, signal.SIGSTOP if fault in STOPS else signal.SIGKILL)
        return bool(found)
    return True


def targets(everyone, which):
    agents = [process for process in everyone if process.name == "fleetprof"]
    keepers = [process for process in agents if process.parent == 1]
    supervisors = [p for p in agents if p.parent in {keeper.pid for keeper in keepers}]
    inner = {process.pid for process in agents}
    return {
        "relay": [p for p in agents if p not in keepers and p.parent not in inner],
        "supervisor": supervisors,
        "agent": keepers + supervisors,
        "scribe": [process for process in everyone if process.name == "fleetprof-log"],
        "sampler": [process for process in everyone if process.name == "fleetprof-cpu"],
        "recorder": [process for process in everyone if process.name == "fleetprof-waits"],
        "collector": [process for process in everyone if process.name == "perf"],
    }[which]
