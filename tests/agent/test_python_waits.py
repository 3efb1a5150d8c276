"""Python's frames in the waits of real interpreters: Debian's stripped one, and any of pyenv's."""

import ast
import os
import random
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path
from types import CodeType, SimpleNamespace

import pytest

from fleetprof.agent import files
from fleetprof.agent.profiler.binaries import Binaries
from fleetprof.agent.unwind.elf import UNREADABLE
from fleetprof.agent.waits.python_objects import VERSIONS, Objects
from fleetprof.agent.waits.stacks import Stacks
from fleetprof.agent.waits.threads import Thread
from fleetprof.analysis.account.frames import own_frames
from fleetprof.formats.known_waits import by_stack
from tests.agent.test_waits import record
from tests.project import PROGRAMS
from tests.waits import stacks_of

WAITER = PROGRAMS / "python_waiter.py"
PYTHONS = {"debian": "/usr/bin/python3"} | {
    f"py3{minor}": str(path)
    for minor in VERSIONS
    for path in Path.home().glob(f".pyenv/versions/3.{minor}.*[0-9]/bin/python3")
}
# The cause of each function's wait, and whether that is for work.
EXPECTED = {
    "append_row": ("lock", False),
    "take_job": ("lock", True),
    "take_simply": ("lock", True),
    "await_signal": ("lock", True),
    "join_other": ("child", False),
    "run_tool": ("child", False),
    "forked": ("sleep", False),
}


def test_each_wait_has_its_function_its_line_and_its_cause(supervised, tmp_path):
    functions = [one for one in ast.parse(WAITER.read_text()).body if hasattr(one, "name")]
    first_lines = {one.name: one.body[0].lineno for one in functions}
    scripts = {name: f"{python} {WAITER} 2.5" for name, python in PYTHONS.items()}
    naps = set()
    for name, (reading, _, _) in zip(scripts, record(supervised, tmp_path, **scripts), strict=True):
        wall, seen = by_stack(reading.wall_time), defaultdict(Counter)
        own = own_frames(wall.table)[wall.stack]
        for frame, number, seconds in zip(own, wall.activity, wall.seconds, strict=True):
            activity, frame = wall.activities[number], wall.table.frames[frame]
            if activity.state == "blocked" and "GIL" not in (activity.target or ""):
                seen[frame.function, frame.line][activity.cause, activity.is_idle] += seconds
        for function, expected in EXPECTED.items():
            causes = seen[f"{function} (python_waiter.py)", first_lines[function]]
            assert [one for one, _ in causes.most_common(1)] == [expected], (name, function)
        callers = "Thread.run (threading.py);Napper.__init__ ({0});Napper.naps ({0});nap_"
        if name in ("py38", "py39", "py310"):  # as with py-spy, a method lacks its class
            callers = callers.replace("Thread.", "").replace("Napper.", "")
        callers = callers.format(WAITER.name)
        stacks = [one for one in stacks_of(wall) if ";nap_" in one]
        assert all(callers in one and "_PyEval_EvalFrame" not in one for one in stacks), name
        naps |= {function for function, _ in seen if function.startswith("nap_")}
    # Their native stacks are equal. On a busy machine, one interpreter may get too few looks.
    assert naps == {"nap_one (python_waiter.py)", "nap_twö (python_waiter.py)"}


def test_a_stack_counts_only_if_its_thread_has_not_run():
    code = "import os\ndef ask():\n os.write(1, b'.'); os.read(0, 1)\nwhile True: ask()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(["/usr/bin/python3", "-c", code], **pipes) as app:
        thread = Thread(app.pid, app.pid, 0.0)

        def blocked():
            app.stdout.read(1)
            while not (line := thread.syscall.peek()).startswith(b"0 0x0 "):
                os.sched_yield()
            return line

        def waking():
            counts = thread.schedstat.peek()
            app.stdin.write(b".")
            blocked()
            return counts

        try:
            line, stacks = blocked(), Stacks(app.pid, Binaries())
            found = [(one.frame[0], one.frame[4]) for one in stacks.python.of(thread, line)]
            assert found == [("ask (<string>)", 3), ("<module> (<string>)", 4)]
            assert stacks.python.of(thread, b"another call") == ()
            same_call = SimpleNamespace(peek=lambda: line)
            restless = SimpleNamespace(
                tid=app.pid, syscall=same_call, schedstat=SimpleNamespace(peek=waking)
            )
            assert stacks.python.of(restless, line) == ()
            stacks.close()
        finally:
            thread.close()
            app.kill()


def own_memory(address, size):
    return files.read_from("/proc/self/mem", address, size) if 0 < address < 1 << 62 else b""


@pytest.mark.skipif(sys.version_info.minor not in VERSIONS, reason="its layout is not known")
def test_lines_are_those_that_python_gives_and_other_objects_are_refused():
    objects = Objects(own_memory, sys.version_info.minor, 0)
    module = compile(Path(random.__file__).read_text(), "random.py", "exec")
    for code in [module, *(one for one in module.co_consts if isinstance(one, CodeType))]:
        table = code.co_linetable
        for start, _, line in code.co_lines():
            assert objects.line(id(table), code.co_firstlineno, start) == (line or None)
    for text in ("plain", "twö", "待つ", "🐍" * 100):
        assert objects.text(id(text)) == text
    for address in (0, 8, id(b"secret"), id(module), id(module) + 8):
        with pytest.raises(UNREADABLE):
            objects.text(address)
