"""A launched app's environment, without its secrets.

A value is kept only where the variable is known to tune programs, and then only the words that
cannot be secret. Of any other there is a mark, under a key that is not stored with the run.
"""

import os
import re

from fleetprof.agent import files

MASK = "***"
_TUNING = re.compile(
    r"(OMP|GOMP|KMP|MKL|OPENBLAS|BLIS|NUMEXPR|MALLOC|TCMALLOC|MIMALLOC|LC)_\w+|\w+_NUM_THREADS"
    r"|GO(GC|MAXPROCS|MEMLIMIT|DEBUG)|LD_(PRELOAD|LIBRARY_PATH|BIND_NOW)|LANG|TZ|GLIBC_TUNABLES"
    r"|PYTHON(MALLOC|OPTIMIZE|DEVMODE|TRACEMALLOC|ASYNCIODEBUG|UNBUFFERED|HASHSEED|_GIL|_JIT)"
    r"|NODE_ENV|UV_THREADPOOL_SIZE|RUBY_(GC|YJIT)_\w+|RUST_(BACKTRACE|MIN_STACK)|OPENSSL_ia32cap"
    r"|TOKIO_WORKER_THREADS|DOTNET_(gc|GC|Tiered)\w+|UCX_(TLS|NET_DEVICES)|FI_PROVIDER"
    r"|NCCL_(ALGO|PROTO|\w+_DISABLE)"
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
        elif _TUNING.fullmatch(name) and not _SECRET.search(name):
            tuning[name] = MASK if _may_hold_secret(value) else value[:_LONGEST_VALUE]
        if tuning.get(name) != value:
            marks[name] = _mark(key, name, value) if key else ""
    return {"tuning": tuning, "marks": marks}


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
            is_plain = _QUANTITY.fullmatch(given) and not _SECRET.search(name)
            kept.append(word if is_plain else name + MASK)
        else:
            kept.append(word if _SWITCH.fullmatch(word) or _QUANTITY.fullmatch(word) else MASK)
        if set(word) & set("'\"\\"):
            break
        previous = word
    return " ".join(kept)


def _mark(key: str, name: str, value: str) -> str:
    import hashlib

    secret = hashlib.blake2s(os.fsencode(key)).digest()
    return hashlib.blake2s(os.fsencode(f"{name}={value}"), key=secret, digest_size=6).hexdigest()
