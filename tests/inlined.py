"""tests/programs/inlined.c, built as for production: stripped, with its debug file apart."""

import shutil
import subprocess

from tests.project import PROGRAMS

TEXT = (PROGRAMS / "inlined.c").read_text().splitlines()
HOT, CALL_OF_MIX, CALL_OF_CRUNCH = (
    next(number for number, line in enumerate(TEXT, 1) if mark in line)
    for mark in ("hot line", "call of mix", "call of crunch")
)
CHAIN = [("main", CALL_OF_CRUNCH, False), ("crunch", CALL_OF_MIX, False), ("mix", HOT, True)]
ROUNDS = "600000"


def build(folder, *flags, name="app"):
    """Makes src/inlined.c, `name`, and build/`name`.debug."""
    for part in ("src", "build"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    shutil.copy2(PROGRAMS / "inlined.c", folder / "src")
    for argv in (
        ["cc", "-O2", "-g", "-Wl,--build-id", *flags, "-o", name, folder / "src/inlined.c"],
        ["objcopy", "--only-keep-debug", name, f"build/{name}.debug"],
        ["strip", name],
    ):
        subprocess.run(argv, cwd=folder, check=True)
    return folder / name


def hottest_chain(run, app):
    """The function, line and `inlined` of the program's own frames, in its heaviest stack."""
    (execution, *_) = (one for one in run.executions if one.app == app)
    (profile,) = (p for one in execution.captures for p in one.reading.profiles)
    sums = {stack: profile.weight[profile.stack == stack].sum() for stack in set(profile.stack)}
    (path,) = run.stacks.paths(max(sums, key=sums.get).reshape(1))
    frames = [run.stacks.frames[number] for number in path]
    own = [f for f in frames if f.module == frames[-1].module and f.function != "_start"]
    return [(one.function, one.line, one.inlined) for one in own]
