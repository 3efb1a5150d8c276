"""The one step that would mend a poor profile, given how it was recorded."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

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
    sees_python: bool = False  # another collector names its Python functions

    def for_python(self) -> str | None:
        return None if self.sees_python else "collect `py-spy` to see Python functions."

    def for_node(self) -> str:
        if self.is_attached:
            return "start it with --perf-basic-prof."
        if self.runtime == "node":
            return "let NODE_OPTIONS reach Node, so that it writes its map."
        return "use `perf-record: {runtime: node}`."

    def for_jvm(self) -> str:
        if self.is_attached:
            return "run `jcmd PID Compiler.perfmap` before the run ends."
        if self.runtime == "jvm":
            return "let it exit by itself or on TERM, since only then does Java 17+ write its map."
        return "use `perf-record: {runtime: jvm}`."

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
