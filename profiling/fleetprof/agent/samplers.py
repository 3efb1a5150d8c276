"""The agent's own readers of /proc and /sys, by name."""

from __future__ import annotations

from .files import Refusal
from .sample_rapl import Rapl
from .sample_resctrl import Resctrl
from .sample_system import System
from .sample_tree import Tree
from .sampling import Source

_SOURCES = {"rapl": Rapl, "resctrl": Resctrl, "system": System, "tree": Tree}


def named(name: str) -> type[Source]:
    if name not in _SOURCES:
        raise Refusal(f"the agent has no sampler called {name}. It has {', '.join(_SOURCES)}.")
    return _SOURCES[name]
