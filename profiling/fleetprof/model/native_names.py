"""How native functions and binaries are spelt."""

import re

# The file of CPython's interpreter: `python3.11`, `python3.6m`, `libpython3.12.so.1.0`.
PYTHON_BINARY = r"(?:lib)?python[0-9.]*[a-z]?(?:\.so[0-9.]*)?"
_CLONE = re.compile(r"(?<=.)(?:\.(?:part|isra|constprop|cold|localalias|lto_priv|llvm)[.\d]*)+$")
_AT_OFFSET = re.compile(r"(.+)\+0x[0-9a-f]+")
_PYTHON = re.compile(rf"{PYTHON_BINARY}(?: \(deleted\))?")


def without_clone(symbol: str) -> str:
    """Without the marks of a compiler's copies and parts: `put.isra.0.cold` is `put`."""
    return _CLONE.sub("", symbol)


def before_offset(name: str) -> str | None:
    """`postgres`, of `postgres+0x54130`. None for a name that ends in no offset."""
    found = _AT_OFFSET.fullmatch(name) if "+0x" in name else None
    return found[1] if found else None


def is_offset_in(module: str | None, name: str) -> bool:
    """Whether that is the name of one of the module's stripped functions."""
    return before_offset(name) == (module or "").replace(";", ":")


def is_python(module: str | None) -> bool:
    return bool(module and _PYTHON.fullmatch(module))
