"""What all of some profiles could see, which is all that they may be compared by."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from fleetprof.analysis.wording import listed
from fleetprof.model.arrays import IntArray, np
from fleetprof.model.native_names import before_offset, is_offset_in
from fleetprof.model.profiles import Frame, Profile, StackTable
from fleetprof.model.run import Execution


class Source(NamedTuple):
    """How a profile was recorded."""

    engine: str
    lacks_kernel: bool
    # Each module, and whether its debug file had lines; None if it had no such file.
    modules: frozenset[tuple[str, bool | None]] = frozenset()


class Sight(NamedTuple):
    own_only: bool = False  # engines differ in the callers that they find, and in their names
    user_only: bool = False
    as_recorded: frozenset[str] = frozenset()  # the modules that debug files did not name alike

    @classmethod
    def common_to(cls, sources: Collection[Source]) -> "Sight":
        engines = {one.engine for one in sources}
        ways = Counter(module for module, _ in frozenset().union(*(s.modules for s in sources)))
        unlike = frozenset(module for module, count in ways.items() if count > 1)
        return cls(len(engines) > 1, len({one.lacks_kernel for one in sources}) > 1, unlike)

    @classmethod
    def narrowest(cls, sights: Collection["Sight"]) -> "Sight":
        modules = frozenset[str]().union(*(one.as_recorded for one in sights))
        return cls(any(s.own_only for s in sights), any(s.user_only for s in sights), modules)

    def name_of(self, frame: Frame) -> str:
        is_undone = frame.module in self.as_recorded
        name = (is_undone and frame.recorded_as) or frame.plain_name
        if not self.own_only:
            return name if is_undone else frame.function
        return f"[{before_offset(name)}]" if is_offset_in(frame.module, name) else name

    def part_of(self, profile: Profile) -> Profile:
        if not self.user_only:
            return profile
        table = profile.table
        kept = _kernel_flags(table, len(table.frames))[table.leaf[profile.stack]] == 0
        return profile.rows(kept)

    def sentence(self, profiles: str = "The profiles") -> str:
        """For one that is not `WHOLE`."""
        said = [self._narrowing(profiles)] if self.own_only or self.user_only else []
        if self.as_recorded:
            modules = listed(sorted(self.as_recorded))
            said.append(
                f"{'They' if said else profiles} do not all have names from debug files for "
                f"{modules}, so those are left out; `report --symbols` gives them."
            )
        return " ".join(said)

    def _narrowing(self, profiles: str) -> str:
        causes = ["come from different engines"] * self.own_only
        causes += ["do not all have the kernel's time"] * self.user_only
        what = "user time" if self.user_only else "time"
        if self.own_only:
            what = f"each function's own {what}"
        return f"{profiles} {' and '.join(causes)}, so only {what} is compared" + (
            ", with a binary's stripped functions taken together." if self.own_only else "."
        )


WHOLE = Sight()


def source_of(execution: Execution, in_seconds: bool = True) -> Source | None:
    """Of its first sound CPU profile, which is the one that is compared."""
    for capture in execution.captures:
        for profile in capture.reading.profiles if capture.reading.status == "ok" else ():
            if profile.kind == "cpu" and profile.is_cpu_time == in_seconds:
                lacks_kernel = bool(profile.modes) and "k" not in profile.modes
                # An import has no engine, and has perf's chains and names.
                modules = frozenset((m, profile.described.get(m)) for m in profile.build_ids)
                return Source(capture.engine or "perf", lacks_kernel, modules)
    return None


def common_sight(executions: Iterable[Execution], in_seconds: bool = True) -> Sight:
    return Sight.common_to({found for one in executions if (found := source_of(one, in_seconds))})


@lru_cache(maxsize=4)
def _kernel_flags(table: StackTable, size: int) -> IntArray:
    """A table can grow, so `size` is in the key."""
    return np.array([frame.kernel for frame in table.frames], np.int8)


def outermost_in_sight(table: StackTable, is_marked: list[bool]) -> IntArray:
    """As `StackTable.outermost`, among the frames that a broken call chain still has.

    Those are the kernel's, and the innermost of the program's own.
    """
    marked, kernel = np.array(is_marked, bool), _kernel_flags(table, len(table.frames)) > 0
    found, goes_on = np.full(len(table), -1, np.int32), np.ones(len(table), bool)
    for at, frames in table.walk(np.arange(len(table)), roots=False):
        if not (seen := goes_on[at]).any():
            break
        hit = seen & marked[frames]
        found[at[hit]] = frames[hit]
        goes_on[at] = seen & kernel[frames]
    return found
