"""What a host's scheduler, session manager or login profile will do to a run."""

from collections.abc import Iterator

from fleetprof.protocol.requests import Surveyed
from fleetprof.transports import Route

_LOGOUT = (
    "logind ends a login's processes here when its connection closes (KillUserProcesses), so a "
    "cut link ends the run. Ask for your user in KillExcludeUsers, in the host's logind.conf."
)


def confinements(route: Route, survey: Surveyed) -> Iterator[tuple[str, str]]:
    """Each as the topic and text of a check's note."""
    allowed, granted = len(survey["allowed_cpus"]), route.granted_cpus() or 0
    # A scheduler may be told of more CPUs than the host has.
    present = survey["facts"].get("cpus")
    if isinstance(present, int) and allowed < min(granted, present):
        text = f"apps may use only {allowed} of the job's {granted} CPUs here"
        yield "cpus", f"{text}. Start the run from the job's script, outside any step."
    if survey["ends_at_logout"]:
        yield "session", _LOGOUT
    if why := survey["profile_trouble"]:
        remedy = "Mend it, or set PATH in env."
        yield "profile", f"the login profile {why}, so apps lack what it adds to PATH. {remedy}"
