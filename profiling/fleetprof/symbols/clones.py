"""The names of the copies and parts that a compiler makes of a function."""

import re

_SUFFIX = re.compile(r"(?<=.)(?:\.(?:part|isra|constprop|cold|localalias|lto_priv|llvm)[.\d]*)+$")


def without_clone(symbol: str) -> str:
    """`put.isra.0.cold` is `put`."""
    return _SUFFIX.sub("", symbol)
