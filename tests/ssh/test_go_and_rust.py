"""Go and Rust programs under the defaults: whole stacks, with the names of the source."""

import re
import shutil
import subprocess

import pytest

from tests import go, packaged
from tests.project import PROGRAMS

MAIN = r"^tricky;runtime\.goexit;runtime\.main;main\.main;"
LEAF = r"main\.leaf;main\.outer;main\.inner"


def below(found, pattern):
    return sum(count for stack, count in found.items() if re.search(pattern, stack))


@pytest.mark.parametrize("toolchain", go.TOOLCHAINS)
def test_go(project, need, python36, toolchain):
    shutil.copy(go.tricky(need("root", "gcc", go.TOOLCHAINS[toolchain])), project.folder)
    project.run(f"""
        hosts: node1
        tools: {{python: {python36}}}
        apps:
          a: {{run: exec ./tricky, files: tricky}}
    """)
    found = packaged.stacks_in(project.path("node1", "a/perf-record.folded"))
    for path in (
        rf"main\.inGeneric;main\.generic\[\.\.\.\];{LEAF}",
        rf"main\.inDeep;(main\.descend;){{51}}{LEAF}",  # twice as deep as the copy
        r"main\.inCgo;main\._Cfunc_inC;(runtime\.cgocall|\[unknown\]);runtime\.asmcgocall;tricky\+",
        rf"main\.inCallback;.*;main\.fromC;{LEAF}",
        r"main\.inVdso;time\.Now;.*vdso",
        r"main\.inSystemStack;.*;runtime\.systemstack;runtime\.Stack\.func1",
        r"main\.inSignal;syscall\.Tgkill;.*;runtime\.\w*[sS]igtramp",
    ):
        assert below(found, MAIN + path), path
    lost = below(found, r"^tricky;\[incomplete\];(\[unknown\];)?runtime\.asmcgocall;tricky\+")
    assert lost > 10
    assert below(found, r"\[incomplete\]") - lost <= 0.02 * found.total()
    callers = {one for stack in found for one in re.findall(r"([^;]+);main\.leaf;", stack)}
    # Under a signal handler, its caller is out of reach.
    callers -= {"[unknown]", "[incomplete]"}
    assert callers == {"main.generic[...]", "main.descend", "main.fromC"}

    rows = project.query("select distinct file, line from stacks where function = 'main.inner'")
    loop = go.line_of("the hot loop")
    assert rows and all(
        row["file"] == str(go.TRICKY) and 0 <= row["line"] - loop < 2 for row in rows
    )


def test_rust(project, need):
    builds = {"release": ["-O"], "debug": [], "v0": ["-O", "-Csymbol-mangling-version=v0"]}
    for name, flags in builds.items():
        command = [need("root", "rustc"), *flags, "-o", project.folder / name]
        subprocess.run([*command, PROGRAMS / "planted.rs"], check=True)
    apps = ", ".join(f"{name}: {{run: exec ./{name} 0.2, files: {name}}}" for name in builds)
    project.run(f"{{hosts: node1, apps: {{{apps}}}}}")
    for name in builds:
        found = packaged.stacks_in(project.path("node1", f"{name}/perf-record.folded"))
        path = r";_start;.*;main;.*;planted::main;planted::caller;planted::planted_hot"
        assert 0.5 < below(found, path) / found.total() < 0.85
        assert not below(found, r"\$|::h[0-9a-f]{16}|\.llvm|;_[RZ]N")
