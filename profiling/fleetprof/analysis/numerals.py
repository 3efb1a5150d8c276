"""A swept variable's values as numbers: `500`, `0.25`, `2k`, `64KiB`, `10ms`."""

import math
import re
from collections.abc import Collection

_NUMERAL = re.compile(r"([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?) ?([^\d\s.]*)")
_SIZE = re.compile(r"(?:([kmgt])(i?))?b?(?:/s|ps|it)?", re.IGNORECASE)
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0}


def numbers_of(values: Collection[str]) -> dict[str, float]:
    """Those that are numbers, lowest first. Empty unless two differ, and all are of one kind."""
    found = {text: match for text in values if (match := _NUMERAL.fullmatch(text.strip()))}
    scales = _scales({match[2] for match in found.values()})
    numbers = {
        text: number
        for text, match in found.items()
        if match[2] in scales
        if math.isfinite(number := float(match[1].replace("_", "")) * scales[match[2]])
    }
    ordered = dict(sorted(numbers.items(), key=lambda item: item[1]))
    return ordered if len(set(numbers.values())) > 1 else {}


def _scales(suffixes: set[str]) -> dict[str, float]:
    # `m` is a minute beside `s`, and a million beside `k`. Beside a bare number it may be a
    # thousandth too, and is left out.
    if suffixes - {"", "m"} and suffixes <= {"", *_SECONDS}:
        return {"": 1.0, **_SECONDS}
    if suffixes == {"", "m"}:
        return {"": 1.0}
    sizes = {suffix: match for suffix in suffixes if (match := _SIZE.fullmatch(suffix))}
    if not sizes:
        return dict.fromkeys(suffixes, 1.0) if len(suffixes) == 1 else {}
    return {
        suffix: float(1024 if match[2] else 1000) ** " kmgt".index((match[1] or " ").lower())
        for suffix, match in sizes.items()
    }
