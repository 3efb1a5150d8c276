"""The first code on a host. It imports the rest of the agent from memory, as it is needed.

Python 3.6 runs this file as it is, so its annotations are quoted.
"""

import marshal
import sys
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType
    from typing import Any


class Importer:
    """A module is bytecode where the host's Python is the controller's, and otherwise source."""

    def __init__(self, modules: "dict[str, Any]") -> None:
        self._modules = modules

    def code(self, name: str) -> "CodeType":
        body = self._modules[name]
        if not isinstance(body, bytes):
            tree = body if sys.version_info[1] > 6 else _without_annotations(body)
            return compile(tree, name + ".py", "exec")
        code: CodeType = marshal.loads(body)
        return code

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in self._modules:
            return None
        is_package = any(other.startswith(name + ".") for other in self._modules)
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: "Any") -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        exec(self.code(module.__name__), module.__dict__)


def _without_annotations(source: str) -> "Any":
    """3.6 would evaluate them, and knows neither `list[int]` nor `int | None`."""
    import ast

    tree = ast.parse(source.replace("from __future__ import annotations", ""))
    for node in ast.walk(tree):
        for field in ("annotation", "returns"):
            if getattr(node, field, None):
                nothing = ast.parse("None", mode="eval").body
                setattr(node, field, ast.copy_location(nothing, getattr(node, field)))
    return tree


def start(modules: "dict[str, Any]") -> None:
    sys.meta_path.insert(0, Importer(modules))
    from fleetprof.agent.link.relay import Relay
    from fleetprof.agent.link.requests import Requests

    relay = Relay()
    relay.serve(Requests(relay).handle)
