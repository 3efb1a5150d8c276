"""The number that a pattern's match stands for, and its unit, however a program wrote them."""

import functools
import re
from typing import NamedTuple

from fleetprof.formats.lines import number
from fleetprof.model import units
from fleetprof.model.readings import Note

CONTEXT = 40  # characters on either side of what a pattern took
_LONGEST = 99  # characters; `matching` cuts longer runs of digits down to one more than this
_THOUSANDS = re.compile(r"[-+]?\d{1,3}(,\d{3})+(\.\d+)?")
# All that may be one number, however it is written.
_FIGURE = re.compile(
    r"(?:(?<![\w.)\]-])[-\u2212])?(?:(?<![\w.])\.)?\d+"
    r"(?:[.,]\d+|['_\u00a0\u202f\u2019]\d{3}(?!\d))*(?:[eE][-+]?\d+)?"
)
# A number that stands apart, with any letters after it, and is no part of a duration such as 1m 5s.
_PLAIN = re.compile(
    r"(?<![^ \t\n=])(?<![hmn] )(\d{1,20}(?:\.\d{1,20})?)(?! ?(?:h|m|min) ?\d)"
    r"([A-Za-z]{0,9})(?=,?(?:[ \t\n]|\Z))"
)
_NOUGHTS = str.maketrans("123456789", "0" * 9)
_WORD = r"(?:[^\W\d_]+|%)"
_PER = rf"(?:(?:/| per ){_WORD})"
_UNIT = rf"(?:[kKMG] (?={_WORD}/))?{_WORD}{_PER}?|{_PER}"
_WITH_UNIT = re.compile(rf"(.*\d\.?)\s*({_UNIT})[.,;:)\]]*")
_FOLLOWING = re.compile(rf"([ \t\u00a0\u202f]*)({_UNIT})(?!\w)([ \t]*[=:]?[ \t]*\d)?")
_REST_OF_UNIT = re.compile(rf"[^\W\d_]*{_PER}?")
# As `time` and Go print durations: 1m30.5s, 2h5m.
_PARTS = re.compile(
    r"(?<![\w.])(?=\d+ ?(?:h|min|m) ?\d)(?:(\d+) ?h ?)?(?:(\d+) ?m(?:in)?(?![a-z]))?"
    r"(?: ?(\d+(?:[.,]\d+)?) ?s(?:ec)?)?(?<=[a-z])(?!\w)"
)
# As GNU time and ps print them: 1:02.50, 1:00:02.
_CLOCK = re.compile(r"(?<![\d:.])(?:(\d{1,9}):)?(\d{1,9}):([0-5]\d(?:\.\d+)?)(?![\d:])")


class Printed(NamedTuple):
    value: float | None
    unit: str = ""
    is_taken: bool = False  # the pattern took the unit, which did not merely follow
    note: Note | None = None


def value_group(pattern: re.Pattern[str]) -> int:
    names = pattern.groupindex
    return names.get("value") or (2 if names.get("unit") == 1 else 1)


def read(match: re.Match[str], group: int, wanted: str) -> Printed:
    """`wanted`, the metric's own unit, helps to tell a unit from the next word."""
    text, (start, end) = match.string, match.span(group)
    unit = (match["unit"] or "").strip() if "unit" in match.re.groupindex else ""
    # Most are this simple, and there may be millions.
    if not unit and (plain := _PLAIN.match(text, start)):
        if plain.end(1) == end:
            after = text[end : end + CONTEXT].partition("\n")[0].translate(_NOUGHTS)
            return Printed(float(plain[1]), _following(after, match.re.pattern, wanted))
        if plain.end() == end and not text.startswith(" per ", end) and _is_unit(plain[2], wanted):
            return Printed(float(plain[1]), plain[2], True)
    taken = match[group].strip()
    start += match[group].index(taken)
    end = start + len(taken)
    suffixed = _WITH_UNIT.fullmatch(taken[:200])
    is_taken = bool(unit or suffixed)
    if (seconds := _duration(match, start, end, is_taken)) is not None:
        return Printed(seconds, "s", is_taken)
    if (seconds := _on_clock(match, start, end, wanted)) is not None:
        return Printed(seconds, "s", True)
    if unit:
        unit += _rest_of_unit(text, match.end("unit"))
    elif suffixed:
        unit = suffixed[2] + _rest_of_unit(text, start + suffixed.end(2))
        if not _is_unit(unit, wanted):
            return no_number(taken)
        end = start + suffixed.end(1)
    first, last = _whole_number(match, start, end, is_taken)
    value, note = _value(text[start:end], text[first:last])
    if not is_taken:
        unit = _following(text[last : last + CONTEXT], match.re.pattern, wanted)
    return Printed(value, unit, is_taken, note)


def _rest_of_unit(text: str, end: int) -> str:
    """`\\w+` takes only `ops` of `ops/min`."""
    rest = _REST_OF_UNIT.match(text, end, end + CONTEXT)
    return rest[0] if rest else ""


def _is_unit(word: str, wanted: str) -> bool:
    return word in (wanted, "m") or units.parse(word) is not None


def _duration(match: re.Match[str], start: int, end: int, is_taken: bool) -> float | None:
    """Of several parts, unless the pattern spells out that it wants only one."""
    for parts in _PARTS.finditer(match.string, max(0, start - CONTEXT), end + CONTEXT):
        if parts.start() <= start < parts.end() and sum(map(bool, parts.groups())) > 1:
            is_first = parts.start() == start and (is_taken or match.end() == end)
            if is_first or parts.start() < match.start() == start:
                hours, minutes, seconds = (float(n.replace(",", ".")) for n in parts.groups("0"))
                return 3600 * hours + 60 * minutes + seconds
    return None


def _on_clock(match: re.Match[str], start: int, end: int, wanted: str) -> float | None:
    """A colon may also part two numbers, so the pattern or the metric's unit must ask for it."""
    if not (clock := _CLOCK.match(match.string, start)):
        return None
    is_time = bool(wanted) and units.factor("s", wanted) is not None
    if clock.end() != end and not (is_time and match.end() == end < clock.end()):
        return None
    hours, minutes, seconds = map(float, clock.groups("0"))
    return 3600 * hours + 60 * minutes + seconds


@functools.lru_cache(4096)
def _following(after: str, pattern: str, wanted: str) -> str:
    """The unit that stands after a number. Most often it is only the next word of the line."""
    if not (found := _FOLLOWING.match(after)):
        return ""
    space, word, next_number = found.groups()
    fits = not wanted or units.factor(word, wanted) is not None
    spelt = re.escape(word).replace("/", r"\\?/")
    if (not wanted or not fits) and re.search(rf"\)(?:(?: |\\s)[*+?]?)*{spelt}(?![?*])", pattern):
        return ""  # the pattern matches in this unit alone
    if not _is_unit(word, wanted):
        is_physical = (own := units.parse(wanted)) and own.dimension != "count"
        return word if is_physical and not space else ""
    if not space:
        return word
    unit, top = units.parse(word), word.partition("/")[0]
    # In `avg 12 min 3` and `ops 500 bytes 900`, it names the next number.
    is_vague = top == "min" or (len(top) == 1 and top not in "s%")
    if (is_vague or not fits) and (next_number or (top != word and unit and not unit.per)):
        return ""
    return word if fits or (unit and unit.dimension != "count") else ""


def no_number(taken: str) -> Printed:
    # A part of a secret could not be masked, so text is quoted whole or not at all.
    shown = f'"{taken}"' if len(taken) <= CONTEXT else "a long text"
    problem = f"its pattern took {shown}, which is not a finite number with a known unit."
    note = Note(f"{problem} Put ( ) around the number alone.", topic="no number")
    return Printed(None, note=note)


def _value(taken: str, whole: str) -> tuple[float | None, Note | None]:
    is_grouped = bool(_THOUSANDS.fullmatch(whole))
    value = number(whole.replace("_", "") if whole != taken else whole, not is_grouped)
    if value is None or len(whole) > _LONGEST:
        return None, no_number(taken).note
    if whole == taken or value == number(taken, not is_grouped):
        return value, None
    took = f'its pattern took only "{taken}" of "{whole}"'
    if whole.count(",") > taken.count(",") and not is_grouped and "." not in whole:
        problem = f"{took}, which may be one number or two."
        return None, Note(f"{problem} Put the comma in the pattern.", topic="comma")
    remedy = r"Write the group as ([-+]?[\d.,]+(?:[eE][-+]?\d+)?)."
    return value, Note(f"is read as {value:g}, though {took}. {remedy}", topic="part")


def _whole_number(match: re.Match[str], start: int, end: int, has_unit: bool) -> tuple[int, int]:
    """The number that a group began or ended in the middle of, unless its pattern meant it to."""
    text, pattern = match.string, match.re.pattern
    before, after = text[max(0, start - CONTEXT) : start], text[end : end + CONTEXT]
    if (has_unit or match.end() > end) and not after[:1].isdigit():
        after = ""
    # A wildcard may have swallowed the number's first part; a sign that is spelt out has not.
    spelt = {",": ",", "-": "-", ".": r"\.", "_": "_"}.get(sign := before[-1:])
    if match.start() < start and spelt and spelt in pattern[: _group_start(pattern)]:
        before = ""
    shift = start - len(before)
    for figure in _FIGURE.finditer(before + text[start:end] + after):
        first, last = figure.start() + shift, figure.end() + shift
        if first <= start and end <= last:
            is_in_row = sign == "," and not before
            is_list = is_in_row or number(figure[0].replace("_", ""), False) is None
            return (start, end) if is_list else (first, last)
    return start, end


def _group_start(pattern: str) -> int:
    group = re.search(r"(?<!\\)\((?!\?[^P])", pattern)
    return group.start() if group else 0
