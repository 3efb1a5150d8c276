"""Facts about a host."""

import os
import resource
import sys

from fleetprof.agent import files, scratch
from fleetprof.protocol.requests import Surveyed

_SYSCTLS = (
    "kernel.perf_event_paranoid",
    "kernel.perf_event_max_sample_rate",
    "kernel.kptr_restrict",
    "kernel.nmi_watchdog",
    "kernel.numa_balancing",
    "kernel.randomize_va_space",
    "kernel.yama.ptrace_scope",
    "net.core.rmem_max",
    "net.core.somaxconn",
    "net.ipv4.tcp_congestion_control",
    "vm.dirty_ratio",
    "vm.nr_hugepages",
    "vm.overcommit_memory",
    "vm.swappiness",
    "vm.zone_reclaim_mode",
)
_PMUS = "/sys/bus/event_source/devices"


def _fields(text: str, sign: str) -> dict[str, str]:
    pairs = (line.partition(sign) for line in text.splitlines())
    return {name.strip(): value.strip().strip('"') for name, _, value in pairs}


def _facts() -> dict[str, int | str]:
    system = os.uname()
    cpu = _fields(os.fsdecode(files.read_from("/proc/cpuinfo", 0, 2048)).partition("\n\n")[0], ":")
    pages = files.peek_text("/sys/kernel/mm/transparent_hugepage/enabled")
    found: dict[str, int | str | None] = {
        "hostname": system.nodename,
        "os": _fields(files.peek_text("/etc/os-release"), "=").get("PRETTY_NAME"),
        "kernel": system.release,
        "arch": system.machine,
        "cpu_model": cpu.get("model name") or cpu.get("CPU part"),
        "cpu_vendor": cpu.get("vendor_id"),
        "cpu_family": cpu.get("cpu family"),
        "cpu_model_number": cpu.get("model"),
        "cpus": os.cpu_count(),
        "memory_bytes": os.sysconf("SC_PHYS_PAGES") * resource.getpagesize(),
        "governor": files.peek_text("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
        "thp": pages.partition("[")[2].partition("]")[0],
        "smt": files.peek_text("/sys/devices/system/cpu/smt/control"),
        "python": sys.version.split()[0],
    }
    for name in _SYSCTLS:
        found["sysctl." + name] = files.peek_text("/proc/sys/" + name.replace(".", "/"))
    return {name: value for name, value in found.items() if value}


def survey(workdir: str) -> Surveyed:
    pmus = [name for name in files.names_in(_PMUS) if name.startswith(("cpu", "armv", "msr"))]
    is_folder = os.path.isdir(workdir)
    is_writable = is_folder and os.access(workdir, os.W_OK | os.X_OK)
    return {
        "facts": _facts(),
        "boot": scratch.boot(),
        "is_root": os.geteuid() == 0,
        "workdir": workdir,
        "free_bytes": files.free_bytes(workdir) if is_writable else None,
        "noexec": is_folder and bool(os.statvfs(workdir).f_flag & os.ST_NOEXEC),
        "allowed_cpus": sorted(os.sched_getaffinity(0)),
        "pmu_events": [
            f"{p}/{name}" for p in pmus for name in files.names_in(f"{_PMUS}/{p}/events")
        ],
    }
