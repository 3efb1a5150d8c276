"""Units as programs print them, and converting between them."""

import functools
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

Dimension = Literal["count", "s", "B", "J", "W", "Hz", "%"]

_SI = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_SECONDS = {
    **{
        name: _SI[short]
        for short, long in zip("pnum", ("pico", "nano", "micro", "milli"), strict=True)
        for name in (f"{short}s", f"{short}sec", f"{long}sec", f"{long}second", long)
    },
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86400),
}
_DATA = re.compile(r"(?:([kmgtp])(?:ilo|ega|iga|era)?(i?))?(b|bytes?|bits?)", re.IGNORECASE)
_THINGS = re.compile(
    r"(op|operation|req|request|quer(y|ie)|txn?|transaction|msg|message|event|item|row|record"
    r"|packet|pkt|call|iter|iteration|it|token|tok|error|sample)s?|io",
    re.IGNORECASE,
)
_RATES = ("rps", "qps", "tps", "iops", "pps", "fps", "flops")
_AMOUNT = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(\D.*)?")


class Unit(NamedTuple):
    dimension: Dimension
    scale: float  # in seconds, bytes and so on
    per: float | None = None  # of a rate: the seconds that it is for

    @property
    def base(self) -> str:
        """The name of the unit of its kind whose scale is 1."""
        return self.dimension.replace("count", "") + "/s" * bool(self.per)


@functools.lru_cache(1024)
def parse(text: str) -> Unit | None:
    """None for a word that is no known unit. A lone `m` is none, since it has several meanings."""
    text = re.sub("[\u00b5\u03bc]", "u", text.strip())
    if text.lower() in _RATES:
        return Unit("count", 1, 1)
    if text[:1] in _MULTIPLES and text[1:].strip().lower() in _RATES:
        return Unit("count", _MULTIPLES[text[0]], 1)
    if bits := re.fullmatch(r"([kmgt]?)bps", text, re.IGNORECASE):
        return parse(bits[1] + ("B/s" if text.endswith("Bps") else "bit/s"))
    top, _, bottom = (part.strip() for part in re.sub(r"\bper ", "/", text).partition("/"))
    per = _seconds("min" if bottom == "m" else bottom)
    if unit := _simple(top):
        return unit._replace(per=per)
    # With a time below it, any word counts something: `frames/s`, `k frames/s`.
    return Unit("count", _MULTIPLES.get(top[:2].strip(), 1), per) if per else None


def _seconds(word: str) -> float | None:
    word = word.lower() if len(word) > 1 else word
    return _SECONDS.get(word) or (_SECONDS.get(word.removesuffix("s")) if len(word) > 3 else None)


def _simple(word: str) -> Unit | None:
    if seconds := _seconds(word):
        return Unit("s", seconds)
    if data := _DATA.fullmatch(word):
        power = " kmgtp".index((data[1] or " ").lower())
        # `Mb` is bits. Those who write `mb` mean bytes.
        is_bits = data[3].lower().startswith("bit") or (data[3] == "b" and word[0].isupper())
        return Unit("B", (1024 if data[2] else 1000) ** power / (8 if is_bits else 1))
    if re.fullmatch("[KMGTP]i", word):
        return _simple(word + "B")
    if word in ("%", "percent", "pct"):
        return Unit("%", 1)
    dimension: Dimension
    for dimension in ("J", "W", "Hz"):
        if word.endswith(dimension) and (scale := _SI.get(word.removesuffix(dimension))):
            return Unit(dimension, scale)
    if not word or _THINGS.fullmatch(word):
        return Unit("count", 1)
    if word[0] in _MULTIPLES and (len(word) == 1 or _THINGS.fullmatch(word[1:].strip())):
        return Unit("count", _MULTIPLES[word[0]])
    return None


@functools.lru_cache(1024)
def factor(printed: str, wanted: str) -> float | None:
    """What turns a number in one unit into the other. None if they measure different things.

    A number without a unit is taken to be in the wanted one. So is the time of a rate, which
    tools often put in the label: `Transfer/sec: 1.2MB`.
    """
    if not printed or printed.strip() == wanted.strip():
        return 1.0
    source, target = parse(printed), parse(wanted)
    if printed == "m" and target and target.dimension in ("s", "J", "W"):
        source = Unit(target.dimension, 60 if target.dimension == "s" else 1e-3)
    if wanted == "m" and source and source.dimension == "s":
        target = Unit("s", 60)
    if printed in _MULTIPLES and target and target.dimension in ("s", "%"):
        return _MULTIPLES[printed]
    if printed in _MULTIPLES and target and target.dimension == "B":
        # Of bytes, a lone K is 1024, as for `ls -h` and `dd`.
        source = parse(printed + ("bit" if re.search("bit|b(ps|/|$)", wanted) else "iB"))
    elif printed in _MULTIPLES and target:
        source = Unit(target.dimension, _MULTIPLES[printed])
    if source and source.dimension == "count" and not target:
        return source.scale  # of whatever the wanted word counts
    if source and target and {source.dimension, target.dimension} == {"count", "Hz"}:
        source, target = (one._replace(dimension="Hz") for one in (source, target))
    if not source or not target or source.dimension != target.dimension:
        return None
    times = target.per / source.per if source.per and target.per else 1
    return source.scale / target.scale * times


def converted(value: float, printed: str, wanted: str) -> float | None:
    """Rounded, so that 1.27 s is 1270 ms to the last digit, and meets a bound of that."""
    times = factor(printed, wanted)
    return None if times is None else value if times == 1 else float(f"{value * times:.15g}")


def amount(text: str) -> tuple[float, str] | None:
    """`20 ms` as its number and unit."""
    match = _AMOUNT.fullmatch(text.strip())
    is_sound = match and abs(float(match[1])) < float("inf") and (match[2] or "a")[0] not in ".,_"
    return (float(match[1]), match[2] or "") if match and is_sound else None


def implied(printed: Iterable[str]) -> str:
    """The first of these that is more than a multiple, such as `k`, or else none."""
    return next((one for one in printed if one not in ("", "m", *_MULTIPLES)), "")
