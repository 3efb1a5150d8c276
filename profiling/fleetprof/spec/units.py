"""Durations and sizes, as people write them."""

import re
from typing import Annotated

from pydantic import BeforeValidator, WithJsonSchema

from fleetprof.spec.problems import Mistake, quote

_NUMBER = r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_SECONDS = {"us": 1e-6, "ms": 1e-3, "min": 60, "sec": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = rf"{_NUMBER} *({'|'.join(_SECONDS)}) *"
_LONGEST = 3650 * 86400


def parse_duration(text: object) -> float:
    """Seconds in `90`, `90s`, `1m30s`, `500ms` or `1h`."""
    written = f"{text:.9f}" if isinstance(text, float) else str(text).strip().lower()
    if re.fullmatch(_NUMBER, written):
        seconds = float(written)
    elif re.fullmatch(f"(?:{_PART})+", written):
        seconds = sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_PART, written))
    else:
        raise Mistake(
            f"{quote(text)} is not a duration. Write it like 90, 90s, 1m30s, 500ms or 1h."
        )
    if seconds > _LONGEST:
        raise Mistake(f"{quote(text)} is more than ten years. Write a shorter duration.")
    return round(seconds, 9)


def parse_size(text: object) -> int:
    """Bytes in `4096`, `512K`, `10GiB` (powers of 1024) or `10GB` (powers of 1000)."""
    match = re.fullmatch(rf"{_NUMBER} *(?:([kmgt])(i?b?)|b)?", str(text).strip().lower())
    if not match or float(match[1]) > 2**63:
        raise Mistake(f"{quote(text)} is not a size. Write it like 4096, 512K, 100MB or 10GiB.")
    number, prefix, rest = match.groups()
    base = 1000 if rest == "b" else 1024
    return round(float(number) * float(base ** " kmgt".index(prefix or " ")))


NUMBER_OR_TEXT = WithJsonSchema({"type": ["number", "string"]})
Duration = Annotated[float, BeforeValidator(parse_duration), NUMBER_OR_TEXT]
Size = Annotated[int, BeforeValidator(parse_size), NUMBER_OR_TEXT]
