"""The first code on a host. It imports the rest of the agent from memory, as it is needed.

Python 3.6 runs this file as it is, so its annotations are quoted.
"""

import __future__

import gc
import marshal
import sys
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType


class _Declarations(ModuleType):
    """Stands in for a module of the protocol's types, which the agent needs only to annotate."""

    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        return dict


class Importer:
    """A module is bytecode where the host's Python is the controller's, and otherwise source."""

    def __init__(self, modules: "dict[str, bytes | str | None]") -> None:
        self._modules = modules
        self._packages = {name.rpartition(".")[0] for name in modules}

    def code(self, name: str) -> CodeType:
        body = self._modules[name] or ""
        if isinstance(body, bytes):
            return marshal.loads(body)  # type: ignore[no-any-return]
        # An old Python knows neither `list[int]` nor `int | None`, so must not evaluate them.
        flags = __future__.annotations.compiler_flag if sys.version_info[1] > 6 else 0
        tree = body if flags else _without_annotations(body)
        return compile(tree, f"{name}.py", "exec", flags)  # type: ignore[no-any-return]

    def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
        if name not in self._modules:
            return None
        is_package = name in self._packages
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> "ModuleType | None":
        return _Declarations(spec.name) if self._modules[spec.name] is None else None

    def exec_module(self, module: ModuleType) -> None:
        if self._modules[module.__name__]:  # a first `compile`, even of nothing, takes milliseconds
            exec(self.code(module.__name__), module.__dict__)


def _without_annotations(source: str):  # type: ignore[no-untyped-def]  # an ast.Module
    import ast

    tree = ast.parse(source.replace("from __future__ import annotations", ""))
    for node in ast.walk(tree):
        for field in ("annotation", "returns"):
            if getattr(node, field, None):
                nothing = ast.parse("None", mode="eval").body
                setattr(node, field, ast.copy_location(nothing, getattr(node, field)))
    return tree


def start(modules: "dict[str, bytes | str | None]") -> None:
    gc.disable()  # importing makes no garbage
    sys.meta_path.insert(0, Importer(modules))
    from fleetprof.agent.link.relay import Relay
    from fleetprof.agent.link.requests import Requests

    gc.enable()
    relay = Relay()
    relay.serve(Requests(relay).handle)
