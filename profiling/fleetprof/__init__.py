"""Profile many hosts over SSH at once. What `__all__` names is the public API."""

import importlib
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.cli import namespace
    from fleetprof.errors import FleetprofError
    from fleetprof.harness import Run, start
    from fleetprof.live.handlers import Handler
    from fleetprof.notebook import Stored, load
    from fleetprof.window import Window

__version__ = "0.2.0"
__all__ = ["FleetprofError", "Handler", "Run", "Stored", "Window", "load", "namespace", "start"]
_LOADED = time.monotonic()  # `begin` and `end` leave their own start-up out of a window
_HOMES = {
    "FleetprofError": "errors",
    "Handler": "live.handlers",
    "Run": "harness",
    "Stored": "notebook",
    "Window": "window",
    "load": "notebook",
    "namespace": "cli",
    "start": "harness",
}


def __getattr__(name: str) -> object:
    """Lazily, so that `fleetprof --help` need not import all that a run does."""
    if name not in _HOMES:
        raise AttributeError(f"module 'fleetprof' has no attribute {name!r}")
    return getattr(importlib.import_module(f"fleetprof.{_HOMES[name]}"), name)
