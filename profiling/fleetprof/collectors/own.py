"""A collector that the cluster file defines: a command, and the kind of output that it gives."""

from fleetprof.collectors.base import Collector, Probe, Recorded, Render, Settings, Unavailable, Use
from fleetprof.formats.folded import read_folded
from fleetprof.formats.lines import SUMMARIES
from fleetprof.formats.stamps import UNDATED
from fleetprof.formats.table import read_table
from fleetprof.model.readings import Note, Reading
from fleetprof.protocol.workloads import CollectorSpec
from fleetprof.spec.model import Command, OwnCollector


class Own(Collector):
    template = '{% include "collectors/own.sh.j2" %}'

    def __init__(self, name: str, declared: OwnCollector | None = None) -> None:
        """A stored run is read by its settings alone."""
        self.name, self.declared = name, declared or OwnCollector()

    def check(self, use: Use, host: Probe) -> Settings:
        for program in self.declared.programs:
            if not host.which(program):
                raise Unavailable(f"{program} is not installed. Install it, or give its full path.")
        return self.declared.model_dump(include={"output", "file", "stop", "units"}) | {"own": True}

    def users_command(self) -> Command | None:
        file = self.declared.template
        return file.read_text(errors="surrogateescape") if file else self.declared.run

    def describe(self, settings: Settings, render: Render) -> CollectorSpec:
        output = None if settings["file"] else f"{self.name}.{settings['output']}"
        return {**self.tool(settings), "stdout": output, "stop": settings["stop"]}

    def read(self, recorded: Recorded) -> Reading:
        settings = recorded.settings
        path = recorded.folder / (settings["file"] or f"{self.name}.{settings['output']}")
        if settings["output"] == "folded":
            return read_folded(path, recorded.stacks)
        start = recorded.origin + recorded.wall
        reading = read_table(path, start=start, units=settings["units"])
        # We know the date, and a tool's closing averages say nothing that its rows do not.
        routine = (UNDATED, SUMMARIES)
        reading.notes = [note for note in reading.notes if Note.of(note).topic not in routine]
        return recorded.from_wall(reading)
