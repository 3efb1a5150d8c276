"""Numbers as people read them. templates/report/js/numbers.js does the same in the browser."""

import math
from collections.abc import Iterable

from fleetprof.analysis.compare.changes import Change

NOT_MEASURED = "\N{EN DASH}"
_SECONDS_IN = {"s": 1.0, "ms": 1e-3, "msec": 1e-3, "us": 1e-6, "ns": 1e-9}


def amount(value: float | None, unit: str = "") -> str:
    if value is None or not math.isfinite(value):
        return NOT_MEASURED
    if unit == "%":
        return f"{value:.1f}%"
    if unit in ("ms", "us", "ns") and abs(value) < 999.5:
        return f"{_three_digits(value)} {unit}"
    if unit in _SECONDS_IN:
        value *= _SECONDS_IN[unit]
        small = 0 < abs(value) < 0.1
        return f"{_three_digits(value * 1000)} ms" if small else f"{_three_digits(value)} s"
    if unit in ("B", "B/s"):
        digits, prefix = _scaled(value, 1024, ("", "Ki", "Mi", "Gi", "Ti", "Pi"))
        return f"{digits} {prefix}{unit}"
    digits, prefix = _scaled(value, 1000, ("", "k", "M", "G", "T", "P"))
    if unit == "1/s":
        return f"{digits}{prefix}/s"
    return f"{digits} {prefix}{unit}" if unit in ("W", "J") else f"{digits}{prefix} {unit}".strip()


def change(value: float, unit: str = "") -> str:
    sign = "+" if value > 0 else "\N{MINUS SIGN}" if value < 0 else ""
    return sign + amount(abs(value), unit)


def times(ratio: float | None) -> str:
    if ratio is None or math.isnan(ratio):
        return NOT_MEASURED
    return f"{ratio:.3f}\N{MULTIPLICATION SIGN}" if math.isfinite(ratio) else "\N{INFINITY}"


def along_axis(ratio: float, reach: float) -> float:
    """Its place, in percent, on a logarithmic axis from 1 / reach to reach."""
    return round(50 + 50 * math.log(min(reach, max(1 / reach, ratio)), reach), 1)


def axis_reach(changes: Iterable[Change]) -> float:
    """Wide enough for them all, up to 4x: a wild counter must not squeeze the rest."""
    ends = [end for change in changes if change.ratio for end in change.interval or [change.ratio]]
    fitting = (r for r in (1.1, 1.25, 1.5, 2.0) if all(1 / r <= end <= r for end in ends))
    return next(fitting, 4.0)


def _three_digits(value: float) -> str:
    if value == 0 or abs(value) >= 99.95:
        return f"{value:.0f}"
    if abs(value) < 0.001:
        return f"{value:.1e}".replace("e-0", "e-")
    return f"{value:#.3g}"


def _scaled(value: float, base: int, prefixes: tuple[str, ...]) -> tuple[str, str]:
    index = 0
    while abs(value) >= 999.5 and index < len(prefixes) - 1:
        value, index = value / base, index + 1
    return f"{value:.0f}" if value == int(value) else _three_digits(value), prefixes[index]
