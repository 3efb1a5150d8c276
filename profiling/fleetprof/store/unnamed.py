"""Notes on the binaries whose functions have no names, with the command that gives them."""

import shlex
from collections import Counter

from fleetprof.formats.stack_frames import is_stripped
from fleetprof.formats.stack_quality import share
from fleetprof.model.arrays import np
from fleetprof.model.readings import Note, Tone
from fleetprof.model.run import StoredRun
from fleetprof.model.selection import preferred, profiles_in

NOTED, TOLD = 0.05, 0.2  # shares of a profile; from the second on, the terminal has the note too
_FEWEST_SAMPLES = 20
_Binary = tuple[str, str]  # its module and build id


def note_names(run: StoredRun) -> None:
    for build_id, described in run.names.described.items():
        run.sources |= {(build_id, file): lines for file, lines in described.source.items()}
    for file in run.names.damaged:
        run.warnings.append(f"{file} is damaged. `report --symbols` writes it anew.")
    binaries: dict[_Binary, int] = {}
    binary_of = np.full(len(run.stacks.frames), -1)
    for number, frame in enumerate(run.stacks.frames if run.names.sampled else ()):
        if frame.build_id in run.names.sampled and is_stripped(frame):
            key = frame.module or "", frame.build_id or ""
            binary_of[number] = binaries.setdefault(key, len(binaries))
    for execution in run.executions if binaries else ():
        for _, capture, profile in preferred(list(profiles_in([execution])))[:1]:
            if (profile.sample_count or _FEWEST_SAMPLES) < _FEWEST_SAMPLES:
                continue
            own = binary_of[run.stacks.leaf[profile.stack]] + 1
            shares = np.bincount(own, profile.weight)[1:] / (profile.weight.sum() or 1)
            for binary, part in Counter(
                dict(zip(binaries, shares.tolist(), strict=False))
            ).most_common(3):
                if part >= NOTED:
                    capture.reading.notes.append(_note(run, binary, part))


def _note(run: StoredRun, binary: _Binary, part: float) -> Note:
    module, build_id = binary
    what = f"of samples have no function name, in {module} (build id {build_id})"
    remedy = (
        f"`fleetprof report --run {shlex.quote(run.id)} --symbols DIR` names them, "
        "from a folder with its debug file or a debuginfod server's URL."
    )
    if build_id in run.names.described:
        remedy = "its debug file has none for them."
    tone: Tone = "hint" if part >= TOLD and build_id not in run.names.described else "quiet"
    return Note(f"{share(part)} {what}", remedy, what, tone)
