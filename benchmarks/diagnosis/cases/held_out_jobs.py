"""Jobs that only held-out cases use. When healthy, each takes about 2 s."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from benchmarks.diagnosis.case import THREE, Workload, sized
from benchmarks.diagnosis.storage import VECTORS, evict
from benchmarks.diagnosis.workloads import MPI, TEXT, alone, on_three, one_app, texts
from tests.bed import Host, wait_for


def prepared(workload: Workload, step: Callable[[Host], object]) -> Workload:
    """With a further step on each of the first three hosts."""

    def prepare(hosts: Mapping[str, Host]) -> None:
        if workload.prepare:
            workload.prepare(hosts)
        for name in THREE:
            step(hosts[name])

    return replace(workload, prepare=prepare)


def repeat(count: int, command: str) -> str:
    return f"set -e; for n in $(seq {sized(count)}); do {command}; done >/dev/null"


def customize_python(host: Host, script: str, line: str) -> None:
    """Python runs the line before that script, and before no other."""
    guard = f"import sys\nif '/run/bed/bin/{script}' in sys.orig_argv:"
    host.write("/tmp/site/sitecustomize.py", f"{guard} {line}")
    host.setenv(PYTHONPATH="/tmp/site")


def _python(name: str, count: int, limits: str) -> Workload:
    return one_app(name, f"python3 /run/bed/bin/{name}.py {sized(count)}", limits, f"{name}.py")


# Python, Perl, Node, the JVM and MPI

TEAMS = _python("teams", 50, "cpu")
ACCOUNTS = _python("accounts", 180, "sleep")
POSTINGS = prepared(
    _python("postings", 10, "cpu"),
    lambda host: customize_python(host, "postings.py", "import gc; gc.disable()"),
)


def _start_syslog(host: Host) -> None:
    host.start("syslogd")
    wait_for(lambda: host.sh("find /tmp -name syslog.sock"))


DELIVER = prepared(
    replace(_python("deliver", 280, "sleep"), needs=["deliver.py", "syslogd"]), _start_syslog
)
STARTS = one_app("starts", repeat(14, "python3 -c 'import argparse, json, logging'"), "cpu child")
_DRAW = f"for n in range({sized(4500)}): (bytes([n % 256]) * 1000000).count(10, 0, 200000)"
FRAMES = one_app("frames", f"python3 -c '{_DRAW}'", "cpu")
TALLY = one_app("tally", f"perl -ne '$seen{{$_}}++ for split' {texts(36)}", "cpu", "text")
TILES = alone(one_app("tiles", f"node /run/bed/bin/tiles.js {sized(80)}", "cpu", "tiles.js"))
NO_EXPLICIT_GC = "-XX:+DisableExplicitGC"
STOCK = prepared(
    one_app("stock", f"java -cp /run/bed/bin Stock {sized(55)}", "cpu", "Stock"),
    lambda host: host.setenv(JAVA_TOOL_OPTIONS=NO_EXPLICIT_GC),
)
CHECKOUT = one_app("checkout", f"java -cp /run/bed/bin Checkout {sized(170)}", "sleep", "Checkout")
_METHODS = " ".join(f'String f{n}(int n) {{ return "part" + n * {n}; }}' for n in range(500))
JAVAC = prepared(
    alone(one_app("javac", "javac -d /tmp /tmp/src/Parts.java", "cpu")),
    lambda host: host.write("/tmp/src/Parts.java", f"class Parts {{ {_METHODS} }}"),
)
CLIMATE = one_app(
    "climate", f"climate {sized(60)}", "cpu disk", "climate", mpi=MPI.apps["stencil"]["mpi"]
)

# git and make

_GIT = "git -C /tmp/repo -c user.name=bot -c user.email=bot@localhost"
_COMMIT = r"commit refs/heads/main\ncommitter bot <bot@localhost> & +0000\ndata 0"
HISTORY = replace(
    one_app("history", repeat(90, f"{_GIT} rev-list --count main"), "cpu child"),
    prepare=on_three(
        f"git init -q /tmp/repo; seq 15000 | sed 's,.*,{_COMMIT},' | {_GIT} fast-import --quiet;"
        f" {_GIT} commit-graph write --reachable"
    ),
)
STAGING = replace(
    one_app(
        "staging", repeat(26, f"echo $n >>/tmp/repo/model.bin; {_GIT} add ."), "cpu child", "text"
    ),
    prepare=on_three(f"git init -q /tmp/repo; cat {TEXT} >/tmp/repo/model.bin"),
)
PAGES = prepared(
    one_app("pages", f"make -s -C /tmp/src $(seq -f %g.gz {sized(20)})", "cpu child", "text"),
    lambda host: host.write(
        "/tmp/src/Makefile", f"VERSION ?= 1\n%.gz:\n\tgzip -c {TEXT} >$@ # $(VERSION)"
    ),
)

# Files


def _write_logs(host: Host) -> None:
    host.sh(f"mkdir /var/tmp/logs; cd /var/tmp/logs; cat $(yes {TEXT} | head -40) | split -b 4M")
    host.disk_limit("read_bps", 350 << 20, only="grep")  # as a SATA disk has
    host.memory_limit(96, only="grep")


LOGS = prepared(
    one_app("logs", repeat(45, "grep -rc ERROR /var/tmp/logs | cksum"), "cpu", "text"), _write_logs
)


def _attach_archive(host: Host) -> None:
    host.sh(f"cat $(yes {TEXT} | head -80) >/var/tmp/archive.tar")
    host.disk_limit("read_bps", 16 << 20)  # as a network volume has


ARCHIVE = prepared(
    one_app("digest", repeat(3, "sha256sum /var/tmp/archive.tar"), "cpu", "text"), _attach_archive
)


def _confine_catalog(host: Host) -> None:
    host.sh("cp /run/bed/data/catalog.db /var/tmp")
    evict(host, "/var/tmp")
    host.memory_limit(256, only="sqlite3")
    host.sh(SCAN)  # so that its own cgroup has the pages
    host.disk_limit("read_bps", 400 << 20, only="sqlite3")  # as a SATA disk has


def _confine_table(host: Host) -> None:
    evict(host, "/var/tmp")
    host.memory_limit(128, only="vectors.py")


CONFINED = prepared(replace(VECTORS, name="confined"), _confine_table)
SCAN = "sqlite3 -mmap 99000000 /var/tmp/catalog.db 'select sum(length(body)) from items'"
SCANS = prepared(one_app("scans", repeat(45, SCAN), "cpu", "catalog"), _confine_catalog)
BACKUP = one_app(
    "backup",
    f"cat {texts(20)} | gzip | dd of=/var/tmp/backup.gz bs=256k iflag=fullblock oflag=dsync",
    "cpu disk",
    "text",
)
TAPE = alone(one_app("tape", f"xz -0 -c {texts(16)} >/tmp/tape", "cpu", "text"))
PARTS = one_app("parts", f"echo {texts(12)} | xargs -n6 bzip2 -c >/dev/null", "cpu", "text")
_VALID = "{ kept += $1 ~ /^[a-z]/; for (n = 2; n <= NF; n++) seen[$n]++ } END { print kept }"
ROWS = replace(
    one_app(
        "rows",
        f"gawk '{_VALID}' $(yes /tmp/rows | head -{sized(20)})",
        "cpu",
        "text",
        metrics={"kept": {"pattern": r"^(\d+)", "better": "higher"}},
    ),
    prepare=on_three(f"cat {TEXT} >/tmp/rows"),
    metric="kept",
)
