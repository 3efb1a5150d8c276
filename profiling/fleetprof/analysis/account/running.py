"""What an account's running time went to, from the CPU profiles of its executions."""

import re
from collections import defaultdict
from collections.abc import Iterator

from fleetprof.analysis.account.entries import Account
from fleetprof.analysis.account.frames import is_below, is_nameless, own_frames
from fleetprof.analysis.cpu_time import CpuTime
from fleetprof.model.arrays import np
from fleetprof.model.profile_choice import cpu_profiles, profiles_in
from fleetprof.model.profiles import ALWAYS, Profile

_GC_THREAD = re.compile(
    r"GC Thread|G Conc|G Main Marker|G Refine|Z(?:Worker|Driver)\w*|Shenandoah.*"
)
_GC_FUNCTION = re.compile(
    r"""
      runtime\.(?:gcBgMarkWorker|gcAssistAlloc|gcDrain|gcStart|gcMark|bgsweep|bgscavenge).*
    | v8::internal::(?:Heap::(?:CollectGarbage|PerformGarbageCollection)|Scavenger|MarkCompact
        |MinorMark|ConcurrentMarking|IncrementalMarking|Sweeper).*
    | (?:VM_(?:G1|GenCollect|ParallelGC|CollectFor)|G1(?:ParScan|Evacuate|FullGC|CMTask|Conc)
        |DefNewGeneration::collect|GenCollectedHeap::do_collection|GenMarkSweep|MarkSweep
        |PS(?:Scavenge|ParallelCompact|PromotionManager)).*
    | gc_collect(?:_main|_with_callback|_generations)?(?:\..*)? | _PyGC_Collect
    | gc_(?:marks|sweep)\w* | garbage_collect | luaC_(?:step|fullgc) | GC_(?:mark_some|collect\w*)
    """,
    re.VERBOSE,
)
_RECLAIM = re.compile(
    r"(?:do_)?try_to_free_\w*pages|try_to_compact_pages|do_swap_page|do_sync_mmap_readahead"
    r"|filemap_fault|mem_cgroup_handle_over_high"
)


def cpu_time_of(account: Account) -> CpuTime:
    parts = [
        (_cut(profile, account), one.rank is not None)
        for one in account.executions
        for profile in cpu_profiles(one, account.window)
    ]
    return CpuTime(parts)


def by_function(account: Account) -> dict[str, float]:
    """Working seconds in each stack's deepest own function, or else in its leaf."""
    time, found = cpu_time_of(account), defaultdict[str, float](float)
    for stacks, seconds in time.working_rows():
        own = own_frames(time.table)[stacks]
        sums = np.bincount(np.where(own < 0, time.table.leaf[stacks], own), seconds)
        for frame in np.flatnonzero(sums).tolist():
            found[time.table.frames[frame].function] += float(sums[frame]) * account.scale
    return {name: seconds for name, seconds in found.items() if not is_nameless(name)}


def collecting_garbage(account: Account) -> float:
    def is_collector(thread: str) -> bool:
        return bool(_GC_THREAD.fullmatch(thread))

    in_threads = account.total(lambda e: e.activity.state == "running" and is_collector(e.thread))
    return max(in_threads, sum(_below(account, _GC_FUNCTION)))


def reclaiming(account: Account) -> float:
    """It needs the kernel's frames, and so is 0 without root."""
    return sum(_below(account, _RECLAIM))


def _below(account: Account, pattern: re.Pattern[str]) -> Iterator[float]:
    """Of each execution. Python's own profile hides the native frames that another one has."""
    for execution in account.executions:
        found = (one.profile for one in profiles_in([execution], account.window))
        cut = (_cut(profile, account) for profile in found if profile.is_cpu_time)
        seconds = (
            float(one.weight @ is_below(one.table, pattern)[one.stack])
            * (one.seconds_per_weight or 0.0)
            for one in cut
        )
        yield max(seconds, default=0.0) * account.scale


def _cut(profile: Profile, account: Account) -> Profile:
    return profile.within(account.span if len(profile.time) else ALWAYS)
