"""speedscope's JSON: for each variant, a profile of everything, then one for each host and app."""

import json
from pathlib import Path

from fleetprof import __version__
from fleetprof.exports.stacks import exported
from fleetprof.model.arrays import np
from fleetprof.model.selection import Selection
from fleetprof.store.gaps import caveats


def write_speedscope(selection: Selection, path: Path) -> list[str]:
    found = exported(selection)
    wholes, named = found.merged(), []
    for whole in wholes:
        parts = [one for one in found.parts if one.variant == whole.variant]
        named += [(whole.variant or "all", whole)] if len(parts) > 1 else []
        named += [(" ".join(filter(None, (p.variant, p.host, p.app))), p) for p in parts]
    # speedscope sets frames side by side by their index, so those that read alike share one.
    shown = [
        (frame.function, frame.file or frame.module, frame.line) for frame in found.table.frames
    ]
    frames: dict[tuple[str, str | None, int | None], int] = {}
    stacks = np.unique(np.concatenate([whole.stacks for whole in wholes]))
    paths = {
        stack: [frames.setdefault(shown[frame], len(frames)) for frame in ids]
        for stack, ids in zip(stacks.tolist(), found.table.paths(stacks), strict=True)
    }
    profiles = []
    for name, part in named:
        rows = sorted(zip(map(paths.get, part.stacks.tolist()), part.weights.tolist(), strict=True))
        profiles.append(
            {
                "type": "sampled",
                "name": name,
                "unit": "nanoseconds" if found.unit == "nanoseconds" else "none",
                "startValue": 0,
                "endValue": float(part.weights.sum()),
                "samples": [ids for ids, _ in rows],
                "weights": [weight for _, weight in rows],
            }
        )
    described = (zip(("name", "file", "line"), frame, strict=True) for frame in frames)
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "name": " | ".join([selection.run.id, *caveats(selection)]),
        "exporter": f"fleetprof@{__version__}",
        "activeProfileIndex": 0,
        "shared": {"frames": [{k: v for k, v in one if v is not None} for one in described]},
        "profiles": profiles,
    }
    path.write_text(json.dumps(document, separators=(",", ":")), encoding="ascii")
    return found.on_variants("has profiles of its own")
