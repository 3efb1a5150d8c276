"""The limits that cgroups set on an app, and how often it met them."""

import os

from fleetprof.agent import files
from fleetprof.agent.context.cgroups import Cgroups, Group
from fleetprof.agent.context.pacing import Cache
from fleetprof.protocol.onhost import Json

_UNLIMITED = 1 << 60  # version 1 spells no limit as a huge number
_CONTROLLERS = ("cpu", "memory", "blkio")
_SETTINGS_SECONDS = 2.0
_MOST_BUSY, _MOST_CGROUPS = 32, 16  # of a whole host
_BLKIO = [
    f"blkio.throttle.{way}_{of}_device" for way in ("read", "write") for of in ("bps", "iops")
]


class Limits:
    def __init__(self, cgroups: Cgroups) -> None:
        self._cgroups, self._settings = cgroups, Cache(_SETTINGS_SECONDS)
        self._counts: dict[tuple[str, str], int] = {}
        self._chains: tuple[list[Group], ...] = ([], [], [])
        self._told: Json = None

    def look(self, pid: int | None, is_last: bool = False) -> dict[str, Json]:
        """What has changed since the last look. Of a process that has gone, its last cgroups."""
        chains = tuple(self._cgroups.chain(pid or 0, one) for one in _CONTROLLERS)
        entered = [one for one in chains[0] if self._chains[0] and one not in self._chains[0]]
        if any(chains) and chains != self._chains:
            folders = {group.folder for chain in chains for group in chain}
            counts = self._counts.items()
            self._counts = {key: n for key, n in counts if os.path.dirname(key[0]) in folders}
            self._chains = chains
        cpu, memory, _ = self._chains
        key = tuple(chain[0] for chain in self._chains if chain)
        throttled = {one: self._throttled(one) for one in cpu if _can_be_limited(one)}
        worst = max(throttled, key=throttled.__getitem__, default=None)
        found: dict[str, Json] = {}
        if worst and throttled[worst]:
            found["throttled"] = [round(throttled[worst], 6), _quota_setting(worst)]
        if is_last or entered or (found and not (self._told or {}).get("quota")):
            self._settings.forget(key)
        limits, tightest = self._settings.get(key, _settings, *self._chains)
        if limits != self._told and any(self._chains):
            found["limits"] = self._told = limits
        if any(map(_quota, entered)):  # whose counts have no baseline yet
            found["moved"] = True
        if memory:
            events = self._memory_events(memory[0], tightest, is_last)
            found.update({"memory": events} if any(events.values()) else {})
        return found

    def members(self) -> set[int]:
        """The processes that share the cgroups of the last look."""
        paths = {chain[0].folder + "/cgroup.procs" for chain in self._chains[:2] if chain}
        lists = [set(map(int, files.peek(path).split())) for path in paths]
        return set.intersection(*lists) - {0} if lists else set()

    def _rise(self, path: str, name: str, count: int | None) -> int:
        if count is None:
            return 0
        before, self._counts[path, name] = self._counts.get((path, name), count), count
        return max(0, count - before)

    def _rises(self, path: str, *names: str) -> list[int]:
        words = files.peek_text(path).split()
        counts = dict(zip(words[::2], words[1::2]))
        return [self._rise(path, one, int(counts[one]) if one in counts else None) for one in names]

    def _throttled(self, group: Group) -> float:
        """In seconds, summed over the CPUs."""
        micro, nano = self._rises(group.folder + "/cpu.stat", "throttled_usec", "throttled_time")
        return micro / 1e6 + nano / 1e9

    def _memory_events(self, own: Group, limited: Group | None, is_last: bool) -> dict[str, int]:
        events = {}
        if limited and limited.is_v2:
            events["hits"] = sum(self._rises(limited.folder + "/memory.events", "max", "high"))
        elif limited:
            paths = (f"{limited.folder}/memory.{one}failcnt" for one in ("", "memsw."))
            events["hits"] = sum(self._rise(path, "", files.peek_number(path)) for path in paths)
        # The kernel adds these up on demand, so they are read only while the limit is met.
        if limited and (events["hits"] or not self._has_read(limited.folder + "/memory.stat")):
            prefix, dropped = ("", "pgsteal") if limited.is_v2 else ("total_", "total_pgpgout")
            names = (prefix + "workingset_refault" + kind for kind in ("", "_file"))
            evicted, *refaults = self._rises(limited.folder + "/memory.stat", dropped, *names)
            events.update(evicted=evicted, refaults=sum(refaults))
        path = own.folder + ("/memory.events" if own.is_v2 else "/memory.oom_control")
        if limited or is_last or not self._has_read(path):
            events["oom_kills"] = self._rises(path, "oom_kill")[0]
        return events

    def _has_read(self, path: str) -> bool:
        return any(path == key[0] for key in self._counts)


class HostLimits:
    """Those of each cgroup in which a whole host has busy processes."""

    def __init__(self, cgroups: Cgroups) -> None:
        self._cgroups, self._is_limited = cgroups, Cache(_SETTINGS_SECONDS)
        self._followed: dict[str, tuple[Limits, set[int]]] = {}  # with the pids that were told

    def look(self, busiest: list[int], is_last: bool) -> list[dict[str, Json]]:
        """For each that has a limit, what `Limits` finds, with its name and its new pids."""
        found = []
        for pid in list(dict.fromkeys(busiest))[:_MOST_BUSY]:
            chains = [self._cgroups.chain(pid, one) for one in _CONTROLLERS]
            name = " ".join(dict.fromkeys(chain[0].name for chain in chains if chain))
            if name not in self._followed and len(self._followed) < _MOST_CGROUPS:
                limits = self._is_limited.get(name, _settings, *chains)[0]
                if limits["quota"] or limits["memory"]:
                    self._followed[name] = Limits(self._cgroups), set()
                    found.append({"name": name, "moved": True, **self._look(name, pid, is_last)})
        known = self._followed.keys() - {one["name"] for one in found}
        found += ({"name": name, **self._look(name, None, is_last)} for name in sorted(known))
        return [one for one in found if len(one) > 1]

    def _look(self, name: str, pid: int | None, is_last: bool) -> dict[str, Json]:
        limits, told = self._followed[name]
        found = limits.look(pid, is_last)
        new = limits.members() - told if found else set()
        told.update(new)
        return dict(found, pids=sorted(new)) if new else found


def _can_be_limited(group: Group) -> bool:
    """The host's root cannot, but a container sees its own cgroup as the root."""
    if group.name != "/":
        return True
    if group.is_v2:
        return os.path.exists(group.folder + "/cpu.max")
    return not os.path.exists(group.folder + "/release_agent")


def _settings(
    cpu: list[Group], memory: list[Group], io: list[Group]
) -> tuple[dict[str, Json], Group | None]:
    """Also the cgroup with the tightest limit on memory."""
    quotas = [(cores, _quota_setting(one)) for one in cpu for cores in [_quota(one)] if cores]
    sizes = [
        (size, f"{name} of {one.name}", one)
        for one in memory
        for name in (["memory.max", "memory.high"] if one.is_v2 else ["memory.limit_in_bytes"])
        for size in [files.peek_number(f"{one.folder}/{name}")]
        if size is not None and size < _UNLIMITED
    ]
    tightest = min(sizes, default=None)
    limits = {
        "quota": min(quotas, default=None),
        "memory": tightest and tightest[:2],
        "io": [
            f"{name} of {one.name}: {_with_device_name(line)}"
            for one in io
            if one.is_v2 or _can_be_limited(one)
            for name in (["io.max"] if one.is_v2 else _BLKIO)
            for line in files.peek_text(f"{one.folder}/{name}").splitlines()
        ],
    }
    return limits, tightest[2] if tightest else None


def _quota(group: Group) -> float | None:
    """In cores."""
    names = ["cpu.max"] if group.is_v2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
    words = [word for name in names for word in files.peek(f"{group.folder}/{name}").split()]
    is_set = len(words) == 2 and words[0].isdigit() and int(words[1])
    return int(words[0]) / int(words[1]) if is_set else None


def _quota_setting(group: Group) -> str:
    return f"{'cpu.max' if group.is_v2 else 'cpu.cfs_quota_us'} of {group.name}"


def _with_device_name(line: str) -> str:
    """`8:0 rbps=max wiops=20` as `sda wiops=20`."""
    number, *words = line.split()
    name = os.path.basename(os.path.realpath("/sys/dev/block/" + number))
    return " ".join([name, *(word for word in words if not word.endswith("=max"))])
