"""speedscope's JSON: a profile of everything, then one for each host and app."""

import json
from pathlib import Path

from fleetprof import __version__
from fleetprof.exports.selection import Selection, profiles


def write_speedscope(selection: Selection, path: Path) -> list[str]:
    found = profiles(selection)
    named = [(" ".join(filter(None, (one.host, one.app))), one.weights) for one in found.parts]
    if len(named) > 1:
        named.insert(0, ("all", found.merged()))
    frames: dict[str, int] = {}
    numbered = {
        stack: [frames.setdefault(frame, len(frames)) for frame in stack.split(";")]
        for stack in named[0][1]
    }
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "name": selection.run.id,
        "exporter": f"fleetprof@{__version__}",
        "activeProfileIndex": 0,
        "shared": {
            "frames": [
                {"name": name} | ({"file": found.modules[name]} if name in found.modules else {})
                for name in frames
            ]
        },
        "profiles": [
            {
                "type": "sampled",
                "name": name,
                "unit": "nanoseconds" if found.unit == "nanoseconds" else "none",
                "startValue": 0,
                "endValue": sum(weights.values()),
                "samples": [numbered[stack] for stack in sorted(weights)],
                "weights": [weights[stack] for stack in sorted(weights)],
            }
            for name, weights in named
        ],
    }
    path.write_text(json.dumps(document, separators=(",", ":")), encoding="ascii")
    return found.notes
