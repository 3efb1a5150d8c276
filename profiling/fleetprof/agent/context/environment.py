"""A launched app's environment, without its secrets.

A value is kept only where the variable is known to tune programs, and then only the words that
cannot be secret. Of any other there is a mark, under a key that is not stored with the run.
"""

import os
import re

from fleetprof.agent import files

MASK = "***"
# Each name is spelt out, since a prefix such as LC_ is also used to carry secrets through sshd.
_TUNING = (
    r"LC_(ALL|COLLATE|CTYPE|MESSAGES|MONETARY|NUMERIC|TIME|ADDRESS|IDENTIFICATION|MEASUREMENT|NAME"
    r"|PAPER|TELEPHONE)|OMP_(SCHEDULE|DYNAMIC|NESTED|PROC_BIND|PLACES|STACKSIZE|WAIT_POLICY"
    r"|THREAD_LIMIT|MAX_ACTIVE_LEVELS)|GOMP_(CPU_AFFINITY|SPINCOUNT|STACKSIZE)"
    r"|KMP_(AFFINITY|BLOCKTIME|HW_SUBSET|LIBRARY|STACKSIZE)|OPENBLAS_(CORETYPE|MAIN_FREE)"
    r"|MKL_(DYNAMIC|CBWR|ENABLE_INSTRUCTIONS|THREADING_LAYER|DEBUG_CPU_TYPE)|BLIS_ARCH_TYPE"
    r"|MALLOC_(ARENA_MAX|ARENA_TEST|CHECK_|CONF|MMAP_MAX_|PERTURB_|TOP_PAD_|(MMAP|TRIM)_THRESHOLD_)"
    r"|TCMALLOC_(RELEASE_RATE|MAX_TOTAL_THREAD_CACHE_BYTES|AGGRESSIVE_DECOMMIT|SAMPLE_PARAMETER)"
    r"|MIMALLOC_(PURGE_DELAY|(ALLOW_)?LARGE_OS_PAGES|RESERVE_HUGE_OS_PAGES|ARENA_EAGER_COMMIT)"
    r"|GO(GC|MAXPROCS|MEMLIMIT|DEBUG)|LD_(PRELOAD|LIBRARY_PATH|BIND_NOW)|LANG|TZ|GLIBC_TUNABLES"
    r"|PYTHON(MALLOC|OPTIMIZE|DEVMODE|TRACEMALLOC|ASYNCIODEBUG|UNBUFFERED|HASHSEED|_GIL|_JIT)"
    r"|NODE_ENV|UV_THREADPOOL_SIZE|RUST_(BACKTRACE|MIN_STACK)|OPENSSL_ia32cap|RUBY_YJIT_ENABLE"
    r"|TOKIO_WORKER_THREADS|UCX_(TLS|NET_DEVICES)|FI_PROVIDER|NCCL_(ALGO|PROTO)"
    r"|DOTNET_(gcServer|gcConcurrent|GCHeap(Count|HardLimit)|GCgen0size|Tiered(Compilation|PGO))"
    r"|RUBY_GC_(HEAP_(INIT_SLOTS|FREE_SLOTS|GROWTH_FACTOR)|(OLD)?MALLOC_LIMIT(_MAX)?)"
)
# Of other names, only a value that is too small to be a secret is kept.
_FAMILIES = (
    r"(G?OMP|KMP|MKL|OPENBLAS|BLIS|NUMEXPR|(TC|MI)?MALLOC|RUBY_(GC|YJIT))_\w+|\w+_NUM_THREADS"
    r"|DOTNET_(gc|GC|Tiered)\w+|NCCL_\w+_DISABLE"
)
_SMALL = r"(?i)\d{1,3}(,\d{1,3}){0,2}|true|false|on|off"
# An option's number is kept only where its name says what it measures: `-Dotp=493817` is a secret.
_MEASURE = (
    r"^-XX:|(?i:thread|size|count|limit|max|min(?![a-z])|pool|timeout|interval|parallel|worker"
    r"|heap|memory|cache|buffer|batch|level)"
)
_OPTIONS = re.compile(r"_?(JDK_)?JAVA_(TOOL_)?(OPTIONS|OPTS)|NODE_OPTIONS|RUBYOPT")
# These differ between any two logins, hosts or ranks.
_NOISE = re.compile(
    r"(SSH|FLEETPROF|XDG|SUDO|SLURM|SLURMD|SRUN|PBS|LSB|OMPI|OPAL|ORTE|PRTE|PMIX?|HYDRA|HYDI|MPIR"
    r"|DBUS|TMUX|KUBERNETES|BASH_FUNC|MOTD|LC_TERMINAL)(_.*)?|(\w+_)?RANK(ID)?|MPI_LOCAL\w+|(OLD)?PWD"
    r"|_|SHLVL|HOST(NAME)?|HOME|USER|LOGNAME|MAIL|TERM|DISPLAY|KRB5CCNAME|INVOCATION_ID"
    r"|JOURNAL_STREAM|SYSTEMD_EXEC_PID|TMPDIR|I_MPI_(HYDRA|INFO|PIN)_\w+"
)
# What the launch script adds for output by lines. Only some of an app's processes may inherit it.
_OURS = {
    "LD_PRELOAD": re.compile(r":?[^:]*/libstdbuf\.so$"),
    "ASAN_OPTIONS": re.compile(r"^verify_asan_link_order=0:?"),
    "_STDBUF_O": re.compile(r"^L$"),
}
_ENTRY = re.compile(r"[^\s=]{1,200}=")
_SECRET = re.compile(r"(?i)pass|pw|secret|cred|token|key|auth|cookie|licen[cs]e|(?<!s)pin\b")
_ASSIGNED = re.compile(r"([\w.-]+)=")
_QUANTITY = re.compile(r"(?i)\d{1,12}(\.\d+)?([kmgt]i?b?|m?s|%)?|true|false|on|off")
_SWITCH = re.compile(r"-XX:[+-]\w+|-X[a-z]+(\d+[kKmMgG]?|:[a-z]+)?|--?[a-z][a-z-]*")
_OPTION = re.compile(r"(-XX:\w+=|-D[\w.-]+=|--[a-z][\w-]*=|-[a-z]+:)(.*)")
_MOST_VARIABLES, _LONGEST_VALUE = 1000, 2000


def read(pid: int) -> dict[str, str]:
    """Empty if it is hidden, or if the process has written its title over it."""
    entries = os.fsdecode(files.peek(f"/proc/{pid}/environ")).split("\0")[:-1]
    if not all(map(_ENTRY.match, entries)):
        return {}
    return dict(entry.split("=", 1) for entry in entries[:_MOST_VARIABLES])


def described(variables: dict[str, str], key: str) -> dict[str, dict[str, str]]:
    """One whose value is masked in part has a mark as well."""
    tuning, marks = {}, {}
    for name, given in variables.items():
        value = _OURS[name].sub("", given) if name in _OURS else given
        if _NOISE.fullmatch(name) or (given and not value):
            continue
        if _OPTIONS.fullmatch(name):
            tuning[name] = _plain_options(value)[:_LONGEST_VALUE]
        elif _is_tuning(name, value):
            tuning[name] = MASK if _may_hold_secret(value) else value[:_LONGEST_VALUE]
        if tuning.get(name) != value:
            marks[name] = _mark(key, name, value) if key else ""
    return {"tuning": tuning, "marks": marks}


def _is_tuning(name: str, value: str) -> bool:
    if re.fullmatch(_TUNING, name):
        return True
    is_small = re.fullmatch(_FAMILIES, name) and re.fullmatch(_SMALL, value)
    return bool(is_small) and not _SECRET.search(name)


def _is_setting(name: str, value: str) -> bool:
    is_measure = _QUANTITY.fullmatch(value) and re.search(_MEASURE, name)
    return bool(is_measure or re.fullmatch(_SMALL, value)) and not _SECRET.search(name)


def _may_hold_secret(value: str) -> bool:
    return "://" in value or any(map(_SECRET.search, _ASSIGNED.findall(value)))


def _plain_options(value: str) -> str:
    """Names, switches and quantities. Where a word is quoted, nothing after it is trusted."""
    kept, previous = [], ""
    for word in value.split():
        option, is_after_secret = _OPTION.fullmatch(word), bool(_SECRET.search(previous))
        if is_after_secret and "=" not in previous:
            kept.append(MASK)
        elif option:
            name, given = option.groups()
            kept.append(word if _is_setting(name, given) else name + MASK)
        else:
            is_value = "=" not in previous and _is_setting(previous, word)
            kept.append(word if is_value or _SWITCH.fullmatch(word) else MASK)
        if set(word) & set("'\"\\"):
            break
        previous = word
    return " ".join(kept)


def _mark(key: str, name: str, value: str) -> str:
    import hashlib

    secret = hashlib.blake2s(os.fsencode(key)).digest()
    return hashlib.blake2s(os.fsencode(f"{name}={value}"), key=secret, digest_size=6).hexdigest()
