"""How far a `.stacks` file can be trusted: its status, and notes on what it lacks."""

from collections.abc import Iterator
from typing import Any

from fleetprof.agent.stacks.frames import CUT, LONGEST_NAME
from fleetprof.formats.stack_quality import doubts, share
from fleetprof.model.profiles import Profile
from fleetprof.model.readings import Note, Reading
from fleetprof.text import count

NO_SECONDS = Note(
    "Its samples cannot be told in seconds, so there are no hottest functions",
    "sample the event `cpu-clock`, and keep its periods.",
)

Header = dict[str, Any]


def judge(header: Header, profiles: list[Profile]) -> Reading:
    samples = sum(profile.sample_count or 0 for profile in profiles)
    notes = list(_losses(header, samples))
    if not samples and not notes:
        return Reading("empty", [Note("No samples: the app used too little CPU to be sampled.")])
    if profiles:
        notes += doubts(min(profiles, key=lambda profile: not profile.is_cpu_time))
    if not any(p.is_cpu_time for p in profiles) and any(p.kind == "cpu" for p in profiles):
        notes.append(NO_SECONDS)
    is_damaged = header["cut_short"] or not samples
    return Reading("damaged" if is_damaged else "ok", [*notes], profiles=profiles)


def _losses(header: Header, samples: int) -> Iterator[Note]:
    if header["cut_short"]:
        yield Note("The profile is cut short in the middle of a line; later samples are missing.")
    elif header["unfinished"]:
        fate = "kept" if header["unfinished"] == "kept" else "left out"
        yield Note(f"The profile may be cut short: its last sample has no end, and is {fate}.")
    if unreadable := int(header["unreadable"]):
        yield Note(f"The profile has {count(unreadable, 'unreadable line')}.", topic="unreadable")
    if cut := sum(name.endswith(CUT) for name in header["frames"]["function"]):
        problem = f"The profile has {count(cut, 'name')} of over {LONGEST_NAME:,} characters"
        yield Note(f"{problem}; each is cut, and ends in a checksum and {CUT}.", topic="long names")
    if (lost := int(header["lost"])) > 0:
        problem = f"perf lost {count(lost, 'sample')} ({share(lost / (lost + samples))})"
        yield Note(problem, "lower `frequency`.", "lost samples")
    if (recordings := int(header.get("recordings", 0))) > 1:
        yield Note(
            f"The file holds {recordings} recordings, which are summed", "import them apart."
        )
    if samples and (dropped := header["dropped_events"]):
        problem = f"{count(int(sum(dropped.values())), 'sample')} of {', '.join(dropped)[:200]}"
        yield Note(f"Not folded: {problem}", "give each event a file of its own.", "events")
    if samples and header["truncated"]:
        yield Note(
            f"{share(header['truncated'] / samples)} of samples lost their callers, because there "
            "were too many distinct stacks",
            "record for less time or lower `frequency`.",
            "truncated",
        )
