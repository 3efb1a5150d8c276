"""A note on a poor profile names a step that would mend it, and none that has been taken."""

import pytest

from fleetprof.formats.stack_advice import Setup
from fleetprof.formats.stack_quality import doubts
from fleetprof.model.profiles import Frame, Profile, StackTable

PYTHON = [Frame("main", "python3"), Frame("_PyEval_EvalFrameDefault", "python3")]
NODE = [Frame("main", "node"), Frame("[perf-7.map]", "perf-7.map")]
JAVA = [Frame("main", "libjvm.so"), Frame("[perf-7.map]", "perf-7.map")]
METHOD = [Frame("[incomplete]"), Frame("A.run", "perf-7.map")]
KERNEL = [Frame("main", "a"), Frame("[[kernel.kallsyms]]", "[kernel.kallsyms]", kernel=True)]
SHORT, LONG = [Frame("f", "a")], [Frame("f", "a")] * 127
PERF, OURS = Setup("perf"), Setup("builtin")


@pytest.mark.parametrize(
    ("frames", "setup", "step"),
    [
        (PYTHON, OURS, "collect `py-spy`"),
        (PYTHON, OURS._replace(sees_python=True), None),
        (NODE, OURS, "{runtime: node}"),
        (NODE, OURS._replace(runtime="node"), "let NODE_OPTIONS reach"),
        (NODE, OURS._replace(is_attached=True), "start it with --perf-basic-prof"),
        (NODE, OURS._replace(withheld="it is old"), "no flag by default, as it is old."),
        (NODE, OURS._replace(tmp_trouble="shut"), "let the app's user write in /tmp"),
        (NODE, OURS._replace(tmp_trouble="full"), "make room in /tmp"),
        (NODE, OURS._replace(tmp_trouble="taken <b>"), "remove /tmp/perf-PID.map"),
        (JAVA, OURS, "{runtime: jvm}"),
        (JAVA, OURS._replace(runtime="jvm"), "let it exit by itself"),
        (JAVA, OURS._replace(is_attached=True), "jcmd PID"),
        (JAVA, OURS._replace(is_attached=True, jvm_trouble="unreadable"), "not laid out"),
        (JAVA, OURS._replace(jvm_trouble="denied"), "sudo: true"),
        (JAVA, OURS._replace(jvm_trouble="old"), "Java 11"),
        (JAVA[1:], OURS._replace(is_attached=True, jvm_trouble="shut"), "`sudo: true`"),
        (METHOD, OURS._replace(jvm_trouble=""), "which adds -XX:+PreserveFramePointer"),
        (METHOD, OURS._replace(jvm_trouble="", is_attached=True), "start it with -XX:+Preserve"),
        (KERNEL, OURS, "sudo: true"),
        (KERNEL, OURS._replace(is_root=True), "kptr_restrict"),
        (SHORT, PERF, "{call_graph: dwarf}"),
        (SHORT, PERF._replace(call_graph="dwarf"), "dwarf,65528"),
        (SHORT, PERF._replace(call_graph="none"), None),
        (SHORT, Setup(), "perf record --call-graph dwarf"),
        (LONG, PERF, "perf_event_max_stack"),
        (LONG, OURS, None),
        ([Frame("main", "a"), Frame("a+0x10", "a")], OURS, "debug symbols"),
    ],
)
def test_the_step(frames, setup, step):
    profile = Profile.of(
        StackTable(), [["a", *frames]], [1], kind="cpu", unit="seconds", samples=[99]
    )
    remedies = [note.remedy for note in doubts(profile, setup)]
    assert len(remedies) == (step is not None)
    assert all(step in remedy for remedy in remedies)
