"""What a host's scheduler or session manager will do to a run."""

from collections.abc import Iterator
from typing import Literal

from fleetprof.protocol.requests import Surveyed
from fleetprof.transports import Route

_LOGOUT = "logind ends a login's processes here when its connection closes (KillUserProcesses)"
_LOGOUT_REMEDY = "Ask for your user in KillExcludeUsers, in the host's logind.conf."


def confinements(
    route: Route, survey: Surveyed, is_detached: bool
) -> Iterator[tuple[str, Literal["note", "failed"], str]]:
    """Each as a check's topic, level and text."""
    allowed, granted = len(survey["allowed_cpus"]), route.granted_cpus() or 0
    # A scheduler may be told of more CPUs than the host has.
    present = survey["facts"].get("cpus")
    if isinstance(present, int) and allowed < min(granted, present):
        text = f"apps may use only {allowed} of the job's {granted} CPUs here"
        yield "cpus", "note", f"{text}. Start the run from the job's script, outside any step."
    if survey["ends_at_logout"] and is_detached:
        yield "session", "failed", f"{_LOGOUT}, so a run cannot be detached. {_LOGOUT_REMEDY}"
    elif survey["ends_at_logout"]:
        yield "session", "note", f"{_LOGOUT}, so a cut link ends the run. {_LOGOUT_REMEDY}"
