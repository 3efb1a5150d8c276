"""Notes on the binaries whose functions have no names, with the command that gives them."""

import shlex
from pathlib import Path

from fleetprof.formats.stack_frames import is_stripped
from fleetprof.formats.stack_quality import share
from fleetprof.model.arrays import np
from fleetprof.model.profile_choice import preferred, profiles_in
from fleetprof.model.profiles import Frame
from fleetprof.model.readings import Note
from fleetprof.model.run import StoredRun

NOTED, TOLD = 0.05, 0.2  # shares of a profile; from the second on, the terminal has the note too
_FEWEST_SAMPLES, _MOST_BINARIES = 20, 3
_Binary = tuple[str | None, str | None]  # its module and build id


def note_unnamed(run: StoredRun) -> None:
    """Only where addresses were kept. Other profiles get their note as they are read."""
    numbers: dict[_Binary, int] = {}
    binary_of = np.zeros(len(run.stacks.frames), int)  # from 1
    for place, frame in enumerate(run.stacks.frames if run.names.sampled else ()):
        if _is_nameable(frame, run):
            binary_of[place] = numbers.setdefault((frame.module, frame.build_id), len(numbers) + 1)
    binaries = list(numbers)
    for execution in run.executions if binaries else ():
        for _, capture, profile in preferred(list(profiles_in([execution])))[:1]:
            sums = np.bincount(binary_of[run.stacks.leaf[profile.stack]], profile.weight)
            shares = sums[1:] / (sums.sum() or 1)
            for place in np.argsort(-shares)[:_MOST_BINARIES].tolist():
                part = float(shares[place])
                if part >= NOTED and part * (profile.sample_count or 0) >= _FEWEST_SAMPLES:
                    capture.reading.notes.append(_note(run, binaries[place], part))


def _is_nameable(frame: Frame, run: StoredRun) -> bool:
    lacks_id = frame.build_id is None and frame.offset is not None
    return (frame.build_id in run.names.sampled or lacks_id) and is_stripped(frame)


def _note(run: StoredRun, binary: _Binary, part: float) -> Note:
    module, build_id = binary
    what = f"of samples have no function name, in {module} (build id {build_id or 'none'})"
    is_open = build_id not in run.names.described
    if not build_id:
        remedy = "leave its symbols in, or link it with -Wl,--build-id."
    elif is_open:
        folder = shlex.quote(str(run.folder).removeprefix(f"{Path.cwd()}/"))
        remedy = (
            f"`fleetprof report --run {folder} --symbols DIR` names them, "
            "from a folder with its debug file or a debuginfod server's URL."
        )
    else:
        remedy = "its debug file has none for them."
    return Note(
        f"{share(part)} {what}", remedy, what, "hint" if is_open and part >= TOLD else "quiet"
    )
