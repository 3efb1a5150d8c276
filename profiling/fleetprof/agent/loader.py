"""The first code on a host. It imports the rest of the agent from memory, as it is needed."""

from __future__ import annotations

import marshal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType
    from typing import Any

PACKAGE = "fleetprof_agent"


class Importer:
    def __init__(self, modules: dict[str, Any], compile_source: Any) -> None:
        self._modules = modules
        self._compile = compile_source

    def code(self, name: str) -> CodeType:
        body = self._modules[name]
        code: CodeType = (
            marshal.loads(body) if isinstance(body, bytes) else self._compile(body, name)
        )
        return code

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        package, _, module = name.partition(".")
        if package != PACKAGE or (module or "__init__") not in self._modules:
            return None
        # importlib.machinery would import half a dozen modules to give the same class.
        return type(sys.__spec__)(name, self, is_package=not module)  # type: ignore[misc]

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(self.code(module.__name__.partition(".")[2] or "__init__"), module.__dict__)


def start(modules: dict[str, Any], compile_source: Any) -> None:
    sys.meta_path.insert(0, Importer(modules, compile_source))
    __import__(PACKAGE + ".relay", fromlist=["main"]).main()
