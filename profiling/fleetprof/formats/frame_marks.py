"""What profilers add to a function's name in folded stacks, and what would split one function."""

import re

from fleetprof.model.native_names import before_offset
from fleetprof.model.profiles import Frame

# FlameGraph's kernel, JIT, inlined and waker; async-profiler's interpreted and C1-compiled.
_MARK = re.compile(r"(.+?)((?:_\[[kjiw01]\])+)")
_LINE = r":(?P<line>\d{1,9})"
_PLACES = [
    re.compile(rf"[^(]+ \((?P<file>.+?)(?:{_LINE})?\)"),  # py-spy
    re.compile(rf".+? - (?P<file>\S.*?){_LINE}"),  # rbspy
    re.compile(rf"(?P<file>[^:]+\.py|<[^:]+>):[^:]+{_LINE}"),  # Austin
    re.compile(rf"[\w$/.]+\.(?!\d)[\w$<>]+{_LINE}(?P<file>)"),  # async-profiler
]
_LONGEST = 4096  # a pattern's time grows faster than the text


def marked_frame(text: str) -> Frame:
    if len(text) > _LONGEST:
        return Frame(text)
    kernel = False
    if text.endswith("]") and (marked := _MARK.fullmatch(text)):
        text, kernel = marked[1], "k" in marked[2]
    text = before_offset(text) or text  # bcc, bpftrace, DTrace
    if text.endswith((".py)", ">)")) or text.removesuffix(")")[-1:].isdigit():
        for place in filter(None, (pattern.fullmatch(text) for pattern in _PLACES)):
            # The file stays in the name: many files have a `run` or a `<module>`.
            if place["line"]:
                name = text[: place.start("line") - 1] + text[place.end("line") :]
                line = int(place["line"]) or None
                return Frame(name, file=place["file"] or None, line=line, kernel=kernel)
            if place["file"].endswith(".py"):
                return Frame(text, file=place["file"], kernel=kernel)
    return Frame(text, kernel=kernel)
