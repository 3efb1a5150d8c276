"""speedscope's JSON: for each variant, a profile of everything, then one for each host and app."""

import json
from collections import Counter
from pathlib import Path

from fleetprof import __version__
from fleetprof.exports.stacks import exported
from fleetprof.model.arrays import np
from fleetprof.model.profiles import Frame
from fleetprof.model.selection import Selection, grouped
from fleetprof.store.gaps import caveats


def write_speedscope(selection: Selection, path: Path) -> list[str]:
    found = exported(selection)
    wholes, named = found.merged(), []
    for whole in wholes:
        parts = [one for one in found.parts if one.variant == whole.variant]
        named += [(whole.variant or "all", whole)] if len(parts) > 1 else []
        named += [(" ".join(filter(None, (p.variant, p.host, p.app))), p) for p in parts]
    # speedscope sets frames side by side by their index, so those of one function share one.
    shown = [frame.function for frame in found.table.frames]
    frames: dict[str, int] = {}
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
    functions = grouped(found.table.frames, lambda frame: frame.function)
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "name": " | ".join([selection.run.id, *caveats(selection)]),
        "exporter": f"fleetprof@{__version__}",
        "activeProfileIndex": 0,
        "shared": {"frames": [_described(functions[name]) for name in frames]},
        "profiles": profiles,
    }
    path.write_text(json.dumps(document, separators=(",", ":")), encoding="ascii")
    return found.on_variants("has profiles of its own")


def _described(frames: list[Frame]) -> dict[str, object]:
    """A function, with the file that most of its frames have, and its line if it has only one."""
    files = Counter(one.file for one in frames if one.file)
    files = files or Counter(one.module for one in frames if one.module)
    places = {(one.file, one.known_line) for one in frames if one.known_line}
    described = {
        "name": frames[0].function,
        "file": files.most_common(1)[0][0] if files else None,
        "line": places.pop()[1] if len(places) == 1 and len(files) < 2 else None,
    }
    return {key: value for key, value in described.items() if value is not None}
