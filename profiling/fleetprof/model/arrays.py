"""NumPy, imported on first use: a run should not wait for it before it starts its hosts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

__all__ = ["FloatArray", "IntArray", "np", "run_starts"]


class _Numpy:
    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, getattr(import_module("numpy"), name))


if TYPE_CHECKING:
    import numpy as np
else:
    np = _Numpy()

IntArray: TypeAlias = "np.typing.NDArray[Any]"
FloatArray: TypeAlias = "np.typing.NDArray[np.float64]"


def run_starts(column: "IntArray | FloatArray") -> IntArray:
    """Where each stretch of equal values begins."""
    return np.flatnonzero(np.append(True, column[1:] != column[:-1]))
