"""What a host has: its facts, its programs as the user would find them, and sudo."""

import os
import resource
import sys

from fleetprof.agent import files, scratch
from fleetprof.agent.errors import Refusal
from fleetprof.agent.link import login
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


def survey(workdir: str, programs: "Programs") -> Surveyed:
    programs.settle_path()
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
        "ends_at_logout": login.is_own() and login.is_killed_at_logout(),
        "profile_trouble": programs.profile_trouble,
        "pmu_events": [
            f"{p}/{name}" for p in pmus for name in files.names_in(f"{_PMUS}/{p}/events")
        ],
    }


def _matching(pattern: str) -> list[str]:
    from glob import glob

    return sorted(glob(pattern), reverse=True)  # the latest version first


class Programs:
    """`is_settled`: the environment has its whole PATH. Root must not run the user's profile."""

    def __init__(self, environment: dict[str, str], is_settled: bool = False) -> None:
        self._environment, self._is_settled = environment, is_settled
        self.profile_trouble: str | None = None

    def settle_path(self) -> None:
        """Give the environment the PATH that every script gets, and every search uses."""
        if not self._is_settled:
            self._environment["PATH"], self.profile_trouble = login.whole_path(self._environment)
            self._is_settled = True

    def find(self, names: list[str]) -> str | None:
        """The first of some names, paths or patterns that is a program."""
        self.settle_path()
        folders = self._environment["PATH"].split(":")
        search = [folder for folder in folders if folder.startswith("/")]
        for name in names:
            for one in _matching(name) if "*" in name else [name]:
                # shutil.which would load three libraries of compression first.
                for path in [one] if "/" in one else [os.path.join(its, one) for its in search]:
                    if os.access(path, os.X_OK) and not os.path.isdir(path):
                        return path
        return None

    def sudo(self, password: str | None) -> list[str]:
        """A prefix that has been seen to run Python as root. With -S, it reads the password."""
        sudo = self.find(["sudo"])
        if not sudo:
            raise Refusal("sudo is not installed. Log in as root, or install it.")
        argv, env = [sudo, "-n"], spawn.tool_environment(self._environment)
        code, words = spawn.capture([*argv, *PYTHON, ""], env, 20)
        if code and password is not None:
            argv = [sudo, "-S", "-k", "-p", ""]
            code, words = spawn.capture([*argv, *PYTHON, ""], env, 20, os.fsencode(password + "\n"))
        if code != 0:
            raise Refusal(_why_sudo_refused(" ".join(words.split()), password is not None))
        return argv


def _why_sudo_refused(words: str, has_password: bool) -> str:
    if "must have a tty" in words:
        return "sudo wants a terminal. Ask for `Defaults:USER !requiretty` in the host's sudoers."
    if not has_password and ("password" in words or "authentication is required" in words):
        return "sudo wants a password. Add --ask-sudo, or allow it with NOPASSWD."
    if "try again" in words:
        return "sudo refused the password. Check it: one serves for all hosts."
    return "sudo refused: " + (words[-200:] or "it gave no answer")
