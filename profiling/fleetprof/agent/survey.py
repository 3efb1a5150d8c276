"""Facts about a host, and where its programs are."""

from __future__ import annotations

import os
import resource
import sys

from . import files, spawn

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
_USUAL_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")
_PMUS = "/sys/bus/event_source/devices"


def _fields(text: str, sign: str) -> dict[str, str]:
    pairs = (line.partition(sign) for line in text.splitlines())
    return {name.strip(): value.strip().strip('"') for name, _, value in pairs}


def facts() -> dict[str, int | str]:
    system = os.uname()
    cpu = _fields(os.fsdecode(files.read_bytes("/proc/cpuinfo", 2048)).partition("\n\n")[0], ":")
    pages = files.read("/sys/kernel/mm/transparent_hugepage/enabled")
    found: dict[str, int | str | None] = {
        "hostname": system.nodename,
        "os": _fields(files.read("/etc/os-release"), "=").get("PRETTY_NAME"),
        "kernel": system.release,
        "arch": system.machine,
        "cpu_model": cpu.get("model name") or cpu.get("CPU part"),
        "cpu_vendor": cpu.get("vendor_id"),
        "cpu_family": cpu.get("cpu family"),
        "cpu_model_number": cpu.get("model"),
        "cpus": os.cpu_count(),
        "memory_bytes": os.sysconf("SC_PHYS_PAGES") * resource.getpagesize(),
        "governor": files.read("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
        "thp": pages.partition("[")[2].partition("]")[0],
        "smt": files.read("/sys/devices/system/cpu/smt/control"),
        "python": sys.version.split()[0],
    }
    for name in _SYSCTLS:
        found["sysctl." + name] = files.read("/proc/sys/" + name.replace(".", "/"))
    return {name: value for name, value in found.items() if value}


def pmu_events() -> list[str]:
    cores = [n for n in files.names_in(_PMUS) if n.startswith(("cpu", "armv", "msr"))]
    return [f"{pmu}/{event}" for pmu in cores for event in files.names_in(f"{_PMUS}/{pmu}/events")]


def free_bytes(folder: str) -> int | None:
    try:
        status = os.statvfs(folder)
    except OSError:
        return None
    return status.f_bavail * status.f_frsize if os.access(folder, os.W_OK | os.X_OK) else None


def is_noexec(folder: str) -> bool:
    return os.path.isdir(folder) and bool(os.statvfs(folder).f_flag & os.ST_NOEXEC)


def _is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


class Programs:
    def __init__(self, environment: dict[str, str]) -> None:
        self._environment = environment
        self._login_path: list[str] | None = None

    def find(self, names: list[str]) -> str | None:
        """The first of some names, paths or patterns that is a program. Its folder joins PATH."""
        plain = self._environment.get("PATH", "").split(":")
        for name in names:
            if "*" in name:
                if os.path.isdir(os.path.dirname(name.partition("*")[0])):
                    import glob

                    for path in filter(_is_program, sorted(glob.glob(name), reverse=True)):
                        return path
            elif "/" in name:
                if _is_program(name):
                    return name
            else:
                for folder in (*plain, *_USUAL_PATH):
                    if folder.startswith("/") and _is_program(f"{folder}/{name}"):
                        return self._adopt(folder, name)
        for folder in self._path_at_login():
            for name in names:
                if "/" not in name and _is_program(f"{folder}/{name}"):
                    return self._adopt(folder, name)
        return None

    def _adopt(self, folder: str, name: str) -> str:
        path = self._environment.get("PATH", "")
        if folder not in path.split(":"):
            self._environment["PATH"] = f"{path}:{folder}" if path else folder
        return f"{folder}/{name}"

    def _path_at_login(self) -> list[str]:
        """Modules and version managers extend PATH only in a login shell."""
        if self._login_path is None:
            # On its input, since tcsh takes -l only as its sole argument.
            argv = [self._environment.get("SHELL") or "/bin/sh", "-l"]
            output = spawn.capture(argv, self._environment, 5, b"/usr/bin/env\n")[1]
            lines = [line for line in output.splitlines() if line.startswith("PATH=")]
            self._login_path = lines[-1][5:].split(":") if lines else []
        return [folder for folder in self._login_path if folder.startswith("/")]
