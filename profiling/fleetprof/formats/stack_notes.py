"""How far a `.stacks` file can be trusted: its status, and notes on what it lacks."""

from collections.abc import Iterator
from typing import Any

from fleetprof.agent.stacks.frames import CUT, LONGEST_NAME
from fleetprof.agent.stacks.slices import SECONDS
from fleetprof.agent.stacks.walk import BROKEN, ELSEWHERE, LARGEST_COPY, TOO_DEEP, TOO_LONG
from fleetprof.formats.stack_advice import Setup
from fleetprof.formats.stack_quality import doubts, share
from fleetprof.model.profiles import Profile
from fleetprof.model.readings import Note, Reading, Tone
from fleetprof.text import count

NO_SECONDS = Note(
    "Its samples cannot be told in seconds, so there are no hottest functions",
    "sample the event `cpu-clock`, and keep its periods.",
)

_IDLE = Note("No samples: the app used too little CPU to be sampled.")
_CUT = (BROKEN, TOO_DEEP, TOO_LONG, ELSEWHERE)
_TROUBLES = {
    "gone": "was replaced or removed before it could be read",
    "denied": "may not be read",
    "malformed": "is no x86-64 ELF file that can be read",
}
_MUCH_UNSEEN, _LEAST_UNSEEN_SECONDS = 0.1, 0.1

Header = dict[str, Any]


def judge(header: Header, profiles: list[Profile], setup: Setup) -> Reading:
    if "jvm_trouble" in header:
        setup = setup._replace(jvm_trouble=str(header["jvm_trouble"]))
    setup = setup._replace(tmp_trouble=str(header.get("tmp_trouble", "")))
    samples = sum(profile.sample_count or 0 for profile in profiles)
    losses = list(_losses(header, samples, setup))
    notes = [*losses, *_unseen(header, profiles, setup)]
    if not samples and not losses:
        is_idle = all(note.tone == "quiet" for note in notes)
        return Reading("empty", [_IDLE] if is_idle else [*notes])
    if profiles:
        profile = min(profiles, key=lambda profile: not profile.is_cpu_time)
        unread = {str(path).rpartition("/")[2] for path in header.get("unnamed_files", ())}
        notes += doubts(profile, setup, _for_incomplete(header, setup), unread)
        notes += _of_sampler(header, samples, setup)
    if not any(p.is_cpu_time for p in profiles) and any(p.kind == "cpu" for p in profiles):
        notes.append(NO_SECONDS)
    # What a host's sampler lost need not have been this app's.
    is_damaged = header["cut_short"] or header.get("damaged_slices")
    if not (samples or is_damaged) and "per_cpu" in header:
        return Reading("empty", [*notes])
    return Reading("damaged" if is_damaged or not samples else "ok", [*notes], profiles=profiles)


def _has_small_buffers(header: Header) -> bool:
    return bool(8 < header.get("stack_bytes", 0) < LARGEST_COPY)


def _for_incomplete(header: Header, setup: Setup) -> str | None:
    usual = max(_CUT, key=lambda ending: int(header.get(ending, 0)))
    # A file that could not be read has a note of its own, with the step.
    if usual == ELSEWHERE or header.get("unnamed_files"):
        return None
    if usual == TOO_DEEP:
        return setup.for_deep_stacks(_has_small_buffers(header))
    if usual == TOO_LONG:
        return setup.for_long_chains()
    return "build the code in which they end with -fasynchronous-unwind-tables."


def _unseen(header: Header, profiles: list[Profile], setup: Setup) -> Iterator[Note]:
    """What only root can sample."""
    is_blind = any(event.get("modes") == "u" for event in header["events"])
    if header.get("per_cpu") is False:
        ran = int(header["on_cpu"]) / 1e9
        missed = max(0.0, ran - sum(float(one.weight.sum()) for one in profiles) / 1e9)
        is_much = missed > max(_MUCH_UNSEEN * ran, _LEAST_UNSEEN_SECONDS)
        period = 1e3 / (header.get("lowest_frequency") or header["frequency"])
        brief = f"up to {period:.2g} ms of each thread, which may be all of a short process"
        what = f"time in the kernel, and {brief}" if is_blind else brief
        if escaped := header.get("escaped"):
            problem = f"Without root, {str(escaped)[:20]} and all that it started was not sampled"
            yield Note(f"{problem}, since it runs with more rights", setup.for_unseen_time())
        elif is_blind or is_much:
            problem = f"Without root, {missed:.2f} s of {ran:.2f} s of CPU time was not sampled"
            tone: Tone = "hint" if is_much else "quiet"
            yield Note(f"{problem}: {what}", setup.for_unseen_time(), f"unseen {tone}", tone)
    elif is_blind and setup.engine and not setup.is_root:
        problem = "Without root, time in the kernel was not sampled"
        yield Note(problem, setup.for_unseen_time(), tone="quiet")


def _of_sampler(header: Header, samples: int, setup: Setup) -> Iterator[Note]:
    for path, trouble in header.get("unnamed_files", {}).items():
        problem = f"{str(path)[-200:]} {_TROUBLES[trouble]}, so its functions may have no names"
        remedy = setup.for_file(trouble)
        yield Note(problem + "." * (not remedy), remedy, tone="hint")
    if switches := int(header.get("switches", 0)):
        problem = (
            f"Without root, sampling slows an app that switches context {switches:,} times a second"
        )
        yield Note(problem, setup.for_unseen_time(), "switches")
    if cut := sum(int(header.get(ending, 0)) for ending in _CUT):
        problem = f"{count(cut, 'stack')} of {samples:,} could not be followed to the end."
        yield Note(problem, topic="cut stacks", tone="quiet")
    if (lowest := int(header.get("lowest_frequency", 0))) and lowest < header["frequency"]:
        problem = (
            f"To spare the host, sampling fell to {lowest} Hz at times; seconds allow for that."
        )
        yield Note(problem, topic="rate", tone="quiet")


def _losses(header: Header, samples: int, setup: Setup) -> Iterator[Note]:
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
        # The sampler's buffers are the whole host's, and hold forks and mappings too.
        who = "The sampler lost up to" if setup.engine == "builtin" else "perf lost"
        problem = f"{who} {count(lost, 'sample')} ({share(part := lost / (lost + samples))})"
        remedy = setup.for_lost_samples(_has_small_buffers(header))
        is_slight = setup.engine == "builtin" and part < 0.01
        yield Note(problem, remedy, "lost samples", "quiet" if is_slight else "warning")
    if slices := int(header.get("damaged_slices", 0)):
        yield Note(
            f"{count(slices, 'slice')} of up to {SECONDS:g} s could not be read on the host."
        )
    if (recordings := int(header.get("recordings", 0))) > 1:
        yield Note(
            f"The file holds {recordings} recordings, which are summed", "import them apart."
        )
    if samples and (dropped := header["dropped_events"]):
        problem = f"{count(int(sum(dropped.values())), 'sample')} of {', '.join(dropped)[:200]}"
        yield Note(f"Not folded: {problem}", "give each event a file of its own.", "events")
    if samples and header["truncated"]:
        problem = f"{share(header['truncated'] / samples)} of samples lost their callers"
        if header.get("at_size_limit") and setup.engine:
            why, remedy = "to keep within its share of max_bytes", "raise max_bytes."
        else:
            why, remedy = "because there were too many distinct stacks", "record for less time."
        yield Note(f"{problem}, {why}", remedy, "truncated")
