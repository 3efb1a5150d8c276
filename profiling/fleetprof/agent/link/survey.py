"""What a host has: its facts, its programs as the user would find them, and sudo."""

import os
import resource
import sys

from fleetprof.agent import files, scratch
from fleetprof.agent.errors import Refusal
from fleetprof.agent.processes import spawn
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
PYTHON = [sys.executable, "-I", "-S", "-c"]
_USUAL_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")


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


def _matching(pattern: str) -> list[str]:
    from glob import glob

    return sorted(glob(pattern), reverse=True)  # the latest version first


class Programs:
    def __init__(self, environment: dict[str, str]) -> None:
        self._environment = environment
        self._login_path: list[str] | None = None

    def find(self, names: list[str]) -> str | None:
        """The first of some names, paths or patterns that is a program."""
        plain = [*self._environment.get("PATH", "").split(":"), *_USUAL_PATH]
        return self._search(names, plain) or self._search(names, self._path_at_login())

    def _search(self, names: list[str], folders: list[str]) -> str | None:
        import shutil

        search = ":".join(folder for folder in folders if folder.startswith("/"))
        for name in names:
            for one in _matching(name) if "*" in name else [name]:
                found = shutil.which(one, path=search)
                if found:
                    if "/" not in one:
                        self._add_to_path(os.path.dirname(found))
                    return found
        return None

    def _add_to_path(self, folder: str) -> None:
        """So that the run's scripts find the program too."""
        path = self._environment.get("PATH", "")
        if folder not in path.split(":"):
            self._environment["PATH"] = f"{path}:{folder}" if path else folder

    def _path_at_login(self) -> list[str]:
        """Modules and version managers extend PATH only in a login shell."""
        if self._login_path is None:
            # The command goes to its input, since tcsh takes -l only as its sole argument.
            argv = [self._environment.get("SHELL") or "/bin/sh", "-l"]
            output = spawn.capture(argv, self._environment, 5, b"/usr/bin/env\n")[1]
            lines = [line for line in output.splitlines() if line.startswith("PATH=")]
            self._login_path = lines[-1][5:].split(":") if lines else []
        return self._login_path

    def sudo(self, password: str | None) -> list[str]:
        """A prefix that has been seen to run Python as root. With -S, it reads the password."""
        sudo = self.find(["sudo"])
        if not sudo:
            raise Refusal("sudo is not installed. Log in as root, or install it.")
        argv, env = [sudo, "-n"], spawn.tool_environment(self._environment)
        code, words = spawn.capture([*argv, *PYTHON, ""], env, 20)
        if code and "password" in words:
            if password is None:
                raise Refusal("sudo wants a password. Add --ask-sudo, or allow it with NOPASSWD.")
            argv = [sudo, "-S", "-k", "-p", ""]
            code, words = spawn.capture([*argv, *PYTHON, ""], env, 20, os.fsencode(password + "\n"))
        if code != 0:
            words = " ".join(words.split())[-200:]
            raise Refusal("sudo refused: " + (words or "it gave no answer"))
        return argv
