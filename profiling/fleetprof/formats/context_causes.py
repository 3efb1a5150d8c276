"""Giving queued time its cause, from the context of its slice."""

from fleetprof.formats.context import Surveyed
from fleetprof.model.wall_time import WallTime


def with_causes(wall: WallTime, surveyed: Surveyed) -> WallTime:
    return wall
