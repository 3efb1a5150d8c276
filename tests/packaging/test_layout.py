"""Imports run one way, and the lock file follows pyproject.toml."""

import ast
import functools
import graphlib
import importlib.util
import re
import subprocess
import sys
import tomllib
from collections import defaultdict
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

CHECKOUT = Path(__file__).parents[2]
SOURCE = CHECKOUT / "profiling"
ORDER = (
    *("errors", "text", "function_names", "secrecy", "shipped", "project", "debug"),
    *("protocol", "model", "agent", "transports"),
    *("spec", "symbols", "formats", "collectors", "plan", "store", "live", "run"),
    *("analysis", "exports"),
    *("report", "window", "harness", "notebook", "pytest_labels", "pytest_plugin", "cli"),
)


def running(node: ast.AST):
    """The nodes below this one, but for those that only a type checker sees."""
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield child
        yield from running(child)


@functools.cache
def imports(file: Path, walk=ast.walk) -> list[str]:
    """The dotted names that a file imports, inside functions too."""
    package, names = ".".join(file.parent.relative_to(SOURCE).parts), []
    for node in walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            names += (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += (f"{module}.{alias.name}" for alias in node.names)
    return names


def test_imports_run_one_way():
    backwards = []
    for file in (SOURCE / "fleetprof").rglob("*.py"):
        part = file.relative_to(SOURCE).parts[1].removesuffix(".py")
        if part in ("__init__", "__main__"):  # the public face, which may use everything
            continue
        allowed = ("__version__", "_LOADED", *ORDER[: ORDER.index(part) + 1])
        backwards += [
            f"{file.relative_to(SOURCE)} imports {name}"
            for name in imports(file)
            if name.startswith("fleetprof.") and name.split(".")[1] not in allowed
        ]
    assert backwards == []


def circles(graph: dict[str, set[str]]) -> list[str]:
    found = []
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return found
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
        found.append(" imports ".join(circle))
        graph[circle[0]].remove(circle[1])


def test_no_modules_import_each_other_in_a_circle():
    modules = {
        ".".join(file.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): file
        for file in (SOURCE / "fleetprof").rglob("*.py")
    }
    del modules["fleetprof"]  # the public face, from which the rest takes only __version__
    graph = {
        module: {name if name in modules else name.rpartition(".")[0] for name in names} - {module}
        for module, file in modules.items()
        for names in [imports(file, running)]
    }
    assert circles(graph) == []


def part_of(name: str, package: str) -> str | None:
    """The file or folder, directly in the package, that holds a dotted name."""
    return name.split(".")[package.count(".") + 1] if name.startswith(f"{package}.") else None


def parts_imported(package: str) -> dict[str, set[str]]:
    """Each of a package's files and folders, with the others that it imports."""
    folder, graph = SOURCE / package.replace(".", "/"), defaultdict(set)
    for file in folder.rglob("*.py"):
        part = file.relative_to(folder).parts[0].removesuffix(".py")
        # Files side by side may name each other's types, but folders may not.
        names = imports(file, running if file.parent == folder else ast.walk)
        graph[part] |= {part_of(name, package) for name in names} - {part, None}
    return graph


def test_no_folders_import_each_other_in_a_circle():
    folders = {file.parent.parent for file in (SOURCE / "fleetprof").glob("*/*/**/__init__.py")}
    packages = {".".join(folder.relative_to(SOURCE).parts) for folder in folders}
    assert {"fleetprof.agent", "fleetprof.analysis", "fleetprof.run"} <= packages
    assert [circle for package in packages for circle in circles(parts_imported(package))] == []


def test_the_agents_folders_import_in_the_order_of_their_table():
    table = (CHECKOUT / "docs/architecture.md").read_text().partition("The folders of `agent/`")[2]
    order = re.findall(r"(?m)^\| `(\w+)/` \|", table)
    folders = {file.parent.name for file in (SOURCE / "fleetprof/agent").glob("*/__init__.py")}
    assert set(order) == folders
    imported = parts_imported("fleetprof.agent")
    later = {name: imported[name] & set(order[at:]) for at, name in enumerate(order)}
    assert {name: others for name, others in later.items() if others} == {}


def test_the_agent_needs_only_the_standard_library():
    names = {name for file in (SOURCE / "fleetprof/agent").rglob("*.py") for name in imports(file)}
    ours = ("fleetprof.agent", "fleetprof.protocol")
    foreign = {name for name in names if name.split(".")[0] not in sys.stdlib_module_names}
    assert {name for name in foreign if not name.startswith(ours)} == set()


def test_listing_the_tasks_imports_nothing_heavy():
    script = "import sys, fleetprof.cli; fleetprof.cli.namespace(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"duckdb", "jinja2", "paramiko", "plotly", "pydantic", "rich"} & set(loaded)


def test_the_lock_pins_every_dependency_and_names_no_registry():
    text = (CHECKOUT / "requirements.lock").read_text()
    assert "://" not in text
    pins = [Requirement(line) for line in text.splitlines() if not line.startswith("#")]
    locked = {canonicalize_name(pin.name): next(iter(pin.specifier)).version for pin in pins}
    settings = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    project = settings["project"]
    extras, groups = project["optional-dependencies"], settings["dependency-groups"]
    for lines in (project["dependencies"], *extras.values(), *groups.values()):
        for wanted in map(Requirement, lines):
            version = locked.get(canonicalize_name(wanted.name))
            assert version and version in wanted.specifier, f"{wanted}: run scripts/lock"
