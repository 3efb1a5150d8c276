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
