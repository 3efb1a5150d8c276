"""`waits`: where each thread's wall time goes, and the context that tells causes apart."""

import os
from typing import Annotated

from pydantic import Field

from fleetprof.collectors.base import Collector, Probe, Recorded, Render, Settings, Use
from fleetprof.formats.context import METRICS, read_context
from fleetprof.formats.context_causes import with_causes
from fleetprof.formats.known_waits import by_stack
from fleetprof.formats.waits import read_waits
from fleetprof.model.readings import Reading
from fleetprof.protocol import CONTEXT, WAITS
from fleetprof.protocol.workloads import CollectorSpec
from fleetprof.spec import fields
from fleetprof.spec.model import CollectorOptions

# It is no part of the settings, since with it a stored run would let one test guesses at a value.
_SALT = os.urandom(16).hex()


class Options(CollectorOptions):
    frequency: Annotated[fields.Count, Field(le=1000)] = 50


class Waits(Collector):
    name = "waits"
    options = Options
    metrics = METRICS
    is_default = sees_processes = True

    def check(self, use: Use, host: Probe) -> Settings:
        return {"frequency": use.options.frequency, "is_of_app": use.app is not None}

    def describe(self, settings: Settings, render: Render) -> CollectorSpec:
        return {
            "kind": "waits",
            "name": self.name,
            "required": False,
            "frequency": settings["frequency"],
            "salt": _SALT,
        }

    def read(self, recorded: Recorded) -> Reading:
        path, is_of_app = recorded.folder / (self.name + WAITS), recorded.settings["is_of_app"]
        reading = read_waits(path, recorded.stacks, recorded.names, is_of_app)
        surveyed = read_context(recorded.folder / (self.name + CONTEXT))
        reading.context, reading.series = surveyed.context, surveyed.series
        reading.notes += surveyed.notes
        if reading.wall_time:
            reading.wall_time = with_causes(by_stack(reading.wall_time), surveyed)
        return reading
