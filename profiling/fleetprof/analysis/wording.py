"""Numbers and lists as they read in a sentence."""

import math

from fleetprof.model.wording import listed as listed


def seconds(value: float) -> str:
    if 0 < abs(value) < 0.0095:
        return f"{value * 1000:.2g} ms"
    return f"{value:.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f} s"


def factor(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 1.15 else 1 if ratio < 100 else 0}f}x"


def percent_change(ratio: float) -> str:
    change = (ratio - 1) * 100
    if change >= 1e7:  # the far end of a few noisy rounds' interval can have dozens of digits
        return f"{change:+.0e}%".replace("e+0", "e").replace("e+", "e")
    return f"{change:+,.{1 if abs(change) < 100 else 0}f}%"


def amount(value: float, unit: str = "") -> str:
    """Three or four figures, with a prefix where the number is large."""
    if unit == "s":
        if 0 < abs(value) < 0.1:
            return f"{value * 1000:.3g} ms"
        return f"{value:.3f} s" if 0 < abs(value) < 10 else seconds(value)
    if unit == "%":
        return f"{value:.{0 if abs(value) >= 10 else 1}f}%"
    step, prefixes = (1024, ["Ki", "Mi", "Gi", "Ti"]) if unit in ("B", "B/s") else (1000, [*"kMGT"])
    if abs(value) < 10_000 or not math.isfinite(value):
        return f"{value:.4g} {unit}".rstrip()
    if unit not in ("", "B", "B/s", "J", "W"):
        return f"{value:,.0f} {unit}"
    power = min(int(math.log(abs(value), step)), len(prefixes))
    return f"{value / step**power:.4g} {prefixes[power - 1]}{unit}"
