"""Workloads in which each host works by itself. When healthy, each takes about 2 s."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from benchmarks.diagnosis.case import THREE, Workload, sized
from tests.bed import Host

TEXT = "/run/bed/data/text"


def texts(count: int) -> str:
    return f"$(yes {TEXT} | head -{sized(count)})"


def on_three(command: str) -> Callable[[Mapping[str, Host]], object]:
    return lambda hosts: [hosts[name].sh(command) for name in THREE]


def _setenv(**variables: str) -> Callable[[Mapping[str, Host]], object]:
    return lambda hosts: [hosts[name].setenv(**variables) for name in THREE]


def one_app(name: str, run: str, limits: str, *needs: str, **keys: object) -> Workload:
    return Workload(name, {name: {"run": run, **keys}}, {name: limits.split()}, needs=needs)


def alone(workload: Workload) -> Workload:
    return replace(workload, name=f"{workload.name}-alone", hosts=["node1"])


def without_root(workload: Workload) -> Workload:
    return replace(workload, name=f"{workload.name}-user", has_root=False)


def with_timeout(workload: Workload, seconds: int) -> Workload:
    timeout = {"timeout": f"{seconds}s"}
    apps = {name: app | timeout for name, app in workload.apps.items()}
    return replace(workload, name=f"{workload.name}-timeout", apps=apps)


XZ = replace(
    one_app("xz", f"xz -c {texts(7)} >/dev/null", "cpu", "text"),
    prepare=_setenv(XZ_DEFAULTS="-0"),
)
XZ_THREADS = alone(
    one_app("xz4", f"xz -1 -T4 --block-size=200k -c {texts(28)} >/dev/null", "cpu", "text")
)
GZIP = one_app("gzip", f"gzip -c {texts(20)} >/dev/null", "cpu", "text")
_SORT = f"sort --parallel=1 {' '.join([TEXT] * 12)}"
SORT = replace(
    one_app("sort", f"for _ in $(seq {sized(9)}); do {_SORT}; done >/dev/null", "cpu", "text"),
    prepare=_setenv(LC_ALL="C"),
)
PIPELINE = one_app(
    "archive", f"tar -cP --hard-dereference {texts(18)} | gzip | sha256sum", "cpu", "text"
)
PHASES = one_app(
    "phases", f"sleep 1; gzip -c {texts(8)} >/dev/null; sleep 0.3", "cpu sleep", "text"
)
BURSTS = one_app(
    "bursts",
    f"for n in $(seq 8 | shuf); do gzip -c {texts(1)} >/dev/null; sleep 0.$((n / 3))5; done",
    "sleep",
    "text",
)

JVM = one_app("orders", f"java -cp /run/bed/bin Orders {sized(36)}", "cpu gc", "Orders")
GO = one_app("graph", f"graph {sized(1000)}", "cpu", "graph")
NODE = one_app("signups", f"node /run/bed/bin/signups.js {sized(120)}", "cpu", "signups.js")

INGEST = one_app("ingest", f"ingest {sized(160)}", "sleep", "ingest")
INGEST_RATE = replace(
    one_app(
        "feed",
        f"ingest {sized(450)}",
        "sleep",
        "ingest",
        metrics={"rate": {"pattern": r"(\d+) rows/s", "better": "higher", "unit": "rows/s"}},
    ),
    metric="rate",
)
RENDER = replace(
    one_app(
        "render",
        f"render {sized(14)} {{{{ host.index }}}}",
        "sleep",
        "render",
        metrics={"frame": {"pattern": r"(\S+) ms a frame", "better": "lower", "unit": "ms"}},
    ),
    metric="frame",
)
MPI = one_app(
    "stencil",
    f"stencil {sized(60)}",
    "cpu",
    "stencil",
    # Each would otherwise take the first core, and spin on it while the others need it.
    mpi={"args": ["--bind-to", "none", "--mca", "mpi_yield_when_idle", "1"]},
)

LEDGER = one_app("ledger", f"python3 /run/bed/bin/ledger.py {sized(70)}", "sleep", "ledger.py")
CATALOG = replace(
    one_app("catalog", f"catalog.py {sized(7000)}", "cpu"),
    needs=["catalog.py", "catalog"],
    prepare=on_three("cp /run/bed/data/catalog.db /var/tmp"),
)
_FIO = "fio --name=job --filename=/var/tmp/volume.img --size=16m --direct=1"
_VOLUME = on_three("dd if=/dev/zero of=/var/tmp/volume.img bs=1M count=16 oflag=direct")
FIO = replace(
    one_app(
        "fio",
        f"{_FIO} --rw=randwrite --thinktime=12ms --thinktime_blocks=5 --number_ios={sized(600)}",
        "sleep disk",
    ),
    prepare=_VOLUME,
)
RESTORE = replace(
    one_app(
        "restore",
        f"for _ in $(seq {sized(12)}); do dd if=/var/tmp/volume.img iflag=direct bs=256k; done"
        " | gzip -1 >/dev/null",
        "cpu",
    ),
    prepare=_VOLUME,
)

ENCRYPT = one_app(
    "encrypt",
    "openssl enc -aes-256-cbc -K $(printf %064d 1) -iv $(printf %032d 1) -bufsize 65536"
    " -in /tmp/image -out /dev/null",
    "cpu",
    setup=f"truncate -s {sized(800)}M /tmp/image",
)
REWRITE = one_app("rewrite", f"sed s/the/THE/ {texts(200)} >/dev/null", "cpu", "text")
BZIP2 = one_app("bzip2", f"bzip2 -c {texts(12)} >/dev/null", "cpu", "text")
BZIP2_JOBS = alone(
    one_app("jobs", f"echo {texts(56)} | xargs -n14 -P4 bzip2 -c >/dev/null", "cpu", "text")
)
BATCHES = one_app("batches", f"node /run/bed/bin/batches.js {sized(2500)}", "cpu gc", "batches.js")
BUILD = replace(
    one_app(
        "build",
        f"seq {sized(30)} | xargs -I@ cc -O2 -c /tmp/main.c -o /tmp/@.o",
        "cpu child",
    ),
    prepare=on_three("printf '#include <stdio.h>\\nint main() { puts(\"\"); }' >/tmp/main.c"),
)
FARM = one_app("farm", f"farm {sized(120)}", "cpu", "farm", mpi=MPI.apps["stencil"]["mpi"])
POOL = one_app(
    "pool",
    f"bzip2 -c $(yes {TEXT} | head -{{{{ item }}}}) >/dev/null",
    "cpu",
    "text",
    pool={"items": [1, 9, 2, 1, 4, 1, 6, 2, 1, 3, 1, 2]},
)
STAGES = Workload(
    "stages",
    {
        "extract": {"hosts": "node1", "run": f"sort {texts(20)} | cksum"},
        "pack": {"hosts": "node[2-3]", "run": f"bzip2 -c {texts(14)} | cksum", "after": "extract"},
        "watch": {"run": "for _ in $(seq 8); do df / >/dev/null; sleep 0.25; done"},
    },
    {"extract": ["cpu"], "pack": ["cpu"], "watch": ["sleep"]},
    needs=["text"],
)


BOOKINGS = replace(
    one_app("bookings", f"java -cp /run/bed/bin Bookings {sized(160)}", "sleep", "Bookings"),
    prepare=lambda hosts: [hosts[name].write("/tmp/etc/pool_size", "6") for name in THREE],
)
_GIT = "git -C /tmp/site -c safe.directory=/tmp/site -c user.name=bot -c user.email=bot@localhost"
COMMITS = one_app(
    "commits",
    f"for n in $(seq {sized(30)}); do {_GIT} commit -q --allow-empty -m $n; sleep 0.05; done",
    "sleep",
    setup="git init -q /tmp/site",
)
IMPORT = replace(
    one_app("import", f"head -c {sized(16)}M /tmp/feed | gzip >/dev/null", "cpu"),
    needs=["text", "exporter"],
    prepare=lambda hosts: [_export(hosts[name]) for name in THREE],
)


def _export(host: Host) -> None:
    host.write("/tmp/etc/export_pause", "0")
    host.sh("mkfifo /tmp/feed")
    # The pause is read once the pipe has its reader, and so after a fault has been planted.
    host.start(f"(exec >/tmp/feed; exec exporter {TEXT} $(cat /tmp/etc/export_pause))")


INVOICES = one_app(
    "invoices", f"python3 /run/bed/bin/invoices.py {sized(160)}", "cpu", "invoices.py"
)
VISITS = one_app("visits", f"node /run/bed/bin/visits.js {sized(150)}", "cpu", "visits.js")
_SERIES = f"with recursive s(n) as (select 1 union all select n + 1 from s limit {sized(900000)})"
ROLLUP = one_app(
    "rollup", f"sqlite3 :memory: '{_SERIES} select count(distinct n % 9973) from s'", "cpu"
)
ZSTD_THREADS = replace(
    alone(one_app("zstd4", "zstd -q -15 -T4 --zstd=wlog=19 -c /tmp/dump | cksum", "cpu", "text")),
    prepare=lambda hosts: hosts["node1"].sh(f"cat $(yes {TEXT} | head -14) >/tmp/dump"),
)


def write_project(host: Host) -> None:
    body = "{ int s = 0; while (n--) s += n * s % 7; return s; }"
    functions = "\n".join(f"int f{number}(int n) {body}" for number in range(150))
    host.write("/tmp/src/unit.c", functions)
    host.write("/tmp/src/Makefile", "%.o: unit.c\n\tcc -O2 -c $< -o $@")


MAKE = replace(
    alone(one_app("make", f"make -s -j4 -C /tmp/src $(seq -f %g.o {sized(20)})", "cpu child")),
    prepare=lambda hosts: write_project(hosts["node1"]),
)


def _write_job(hosts: Mapping[str, Host]) -> None:
    for name in THREE:
        hosts[name].write("/tmp/etc/profile", "")
        script = f"#!/bin/bash\n. /tmp/etc/profile\ngrep -c the {TEXT}\nsleep 0.04"
        hosts[name].write("/tmp/bin/job", script)


JOBS = replace(
    one_app("scripts", f"for _ in $(seq {sized(36)}); do job; done >/dev/null", "sleep", "text"),
    prepare=_write_job,
)


def _await_upload(hosts: Mapping[str, Host]) -> None:
    for name in THREE:
        hosts[name].sh("mkfifo /tmp/upload")
        hosts[name].start("uploader /tmp/upload")


UPLOAD = replace(
    one_app("upload", f"zstd -q -9 -c {texts(18)} >/tmp/upload", "cpu", "text", "uploader"),
    prepare=_await_upload,
)


CARTS = one_app("carts", f"node /run/bed/bin/carts.js {sized(3)}", "cpu gc", "carts.js")
PARTICLES = one_app(
    "particles", f"particles {sized(60)}", "cpu", "particles", mpi=MPI.apps["stencil"]["mpi"]
)
SPOOL = replace(
    one_app("spool", "cat /tmp/spool/* | bzip2 >/dev/null", "cpu", "text"),
    prepare=on_three(f"mkdir /tmp/spool; cat $(yes {TEXT} | head -11) >/tmp/spool/today"),
)
SEARCH = replace(
    alone(
        one_app(
            "search", r"git -C /tmp/code grep --no-index --threads=4 -cE '(..).*\1$'", "cpu", "text"
        )
    ),
    prepare=lambda hosts: hosts["node1"].sh(f"mkdir /tmp/code; cd /tmp/code; split -b 8k {TEXT}"),
)
_COUNT = '{ for (n = 1; n <= NF; n++) seen[$n]++ } NR % 20 == 0 { print >"/tmp/words.log" }'
WORDS = one_app("words", f"gawk '{_COUNT}' {texts(24)}", "cpu", "text")
DEPLOY = one_app(
    "deploy",
    f"for _ in $(seq {sized(12)}); do flock /tmp/deploy.lock gzip -c {TEXT};"
    " sleep 0.05; done >/dev/null",
    "cpu sleep",
    "text",
)
