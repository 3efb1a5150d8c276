"""The one step that would mend a poor profile, given how it was recorded."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from fleetprof.agent.jit import hotspot, map_folder

_JVM_REASONS = {
    hotspot.SHUT: ". Its memory may not be read, as without CAP_SYS_PTRACE",
    hotspot.DISABLED: ". It could not be asked, as it has -XX:+DisableAttachMechanism",
    hotspot.UNSURE: (
        ". It was not asked, as a signal may harm a JVM that is embedded or shares no hsperfdata"
    ),
    hotspot.SILENT: ". It was asked, and did not answer",
    hotspot.DENIED: ". It could not be asked, for lack of rights in its /tmp",
}
_PERFMAP = "run `jcmd PID Compiler.perfmap` before the run ends"
_JVM_REMEDIES = {
    hotspot.OLD: "use Java 11 or later, since Java 8 cannot list its code.",
    hotspot.NO_STUBS: "use Java 17 or later, which also names its interpreter and stubs.",
    hotspot.UNREADABLE: f"{_PERFMAP}, since its memory is not laid out as HotSpot's.",
}
_TMP_REMEDIES = {
    map_folder.SHUT: "let the app's user write in /tmp, or Node would abort with its flag",
    map_folder.FULL: "make room in /tmp, which is too full for Node's map",
    map_folder.TAKEN: (
        "remove /tmp/perf-{pid}.map and any like it that the app's user cannot replace, "
        "since a Node with that pid would abort with its flag"
    ),
}
_LARGEST_DWARF = "dwarf,65528"
_SUDO = "set `sudo: true`."
_FRAME_POINTERS = "build it with -fno-omit-frame-pointer."


class Setup(NamedTuple):
    """Of an import, nothing is known."""

    engine: Literal["builtin", "perf"] | None = None
    call_graph: str = "fp"
    args: Sequence[str] = ()
    runtime: str | None = None
    is_attached: bool = False
    is_root: bool = False
    has_addresses: bool = False
    has_flags: bool = False  # the app was given some, for its runtime to write a map
    withheld: str | None = None  # why the controller gave Node no flag by default
    tmp_trouble: str = ""  # why the host did not
    jvm_trouble: str | None = None  # if it had a JVM: why that did not answer, or empty
    sees_python: bool = False  # another collector names its Python functions

    def for_python(self) -> str | None:
        return None if self.sees_python else "collect `py-spy` to see Python functions."

    def for_node(self) -> str:
        if self.is_attached:
            return "start it with --perf-basic-prof."
        if self.runtime == "node":
            return "let NODE_OPTIONS reach Node 12 or later, so that it writes its map."
        kind, _, pid = self.tmp_trouble.partition(" ")
        if kind in _TMP_REMEDIES:
            step = _TMP_REMEDIES[kind].format(pid=pid[:10] if pid.isdecimal() else "PID")
            return f"{step}. So it was not given --perf-basic-prof-only-functions."
        what = "all of its code" if self.has_flags else "its functions"
        step = f"use `perf-record: {{runtime: node}}`, which adds --perf-basic-prof to name {what}."
        return f"{step} It got no flag by default, as {self.withheld}." if self.withheld else step

    def for_jvm(self) -> str:
        trouble = self.jvm_trouble
        if self.engine is None:
            return "run `jcmd PID Compiler.perfmap` before `perf script`."
        if trouble in (hotspot.DENIED, hotspot.SHUT) and not self.is_root:
            return _SUDO
        if trouble in _JVM_REMEDIES:
            return _JVM_REMEDIES[trouble]
        if self.is_attached:
            step = _PERFMAP
        elif self.runtime == "jvm":
            step = "let it exit by itself or on TERM, since Java 17+ then writes its map"
        else:
            step = "use `perf-record: {runtime: jvm}`, which has it write a map as it exits"
        return f"{step}{_JVM_REASONS.get(trouble or '', '')}."

    def for_jvm_callers(self) -> str | None:
        if self.call_graph == "none":
            return None
        if self.is_attached or self.runtime == "jvm":
            return "start it with -XX:+PreserveFramePointer."
        return (
            "use `perf-record: {runtime: jvm}`, which adds -XX:+PreserveFramePointer. "
            "The JVM then says so on stderr, and may run a little slower."
        )

    def for_kernel(self) -> str:
        return "set kernel.kptr_restrict to 1." if self.is_root else _SUDO

    def for_short_chains(self) -> str | None:
        """Under perf."""
        if self.engine is None:
            return "record with `perf record --call-graph dwarf`."
        if _LARGEST_DWARF in " ".join(self.args):
            return "build it with -fasynchronous-unwind-tables."
        if self.call_graph == "dwarf" or "dwarf" in " ".join(self.args):
            return f"copy more of each stack, with `args: --call-graph {_LARGEST_DWARF}`."
        return None if self.call_graph == "none" else "use `perf-record: {call_graph: dwarf}`."

    def for_long_chains(self) -> str:
        return "raise kernel.perf_event_max_stack."

    def for_deep_stacks(self, has_small_buffers: bool) -> str:
        return "raise `ulimit -l`." if has_small_buffers and not self.is_root else _FRAME_POINTERS

    def for_lost_samples(self, has_small_buffers: bool) -> str:
        if has_small_buffers and not self.is_root:
            return "raise `ulimit -l`."
        return "lower `frequency`."

    def for_unseen_time(self) -> str | None:
        return "give its container CAP_PERFMON." if self.is_root else _SUDO

    def for_file(self, trouble: str) -> str | None:
        if trouble == "malformed":
            return "use `perf-record: {engine: perf}`."
        if not self.is_root and (trouble == "denied" or self.is_attached):
            return _SUDO
        return "leave it in place until it has run for a second." if trouble == "gone" else None
