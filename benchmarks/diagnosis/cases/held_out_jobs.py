"""Jobs that only held-out cases use. When healthy, each takes about 2 s."""

from collections.abc import Mapping
from dataclasses import replace

from benchmarks.diagnosis.case import THREE, sized
from benchmarks.diagnosis.workloads import TEXT, alone, on_three, one_app, texts
from tests.bed import Host


def evict(host: Host, folder: str) -> None:
    """From the page cache, where a file counts against whoever read it first."""
    forget = "import os, sys\nfor path in sys.argv[1:]: os.posix_fadvise(os.open(path, 0), 0, 0, 4)"
    host.sh(f"sync -f {folder}; find {folder} -type f | xargs python3 -c '{forget}'")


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


def _write_project(hosts: Mapping[str, Host]) -> None:
    body = "{ int s = 0; while (n--) s += n * s % 7; return s; }"
    functions = "\n".join(f"int f{number}(int n) {body}" for number in range(150))
    hosts["node1"].write("/tmp/src/unit.c", functions)
    hosts["node1"].write("/tmp/src/Makefile", "%.o: unit.c\n\tcc -O2 -c $< -o $@")


MAKE = replace(
    alone(one_app("make", f"make -s -j4 -C /tmp/src $(seq -f %g.o {sized(20)})", "cpu child")),
    prepare=_write_project,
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

# Files


def _write_mail(hosts: Mapping[str, Host]) -> None:
    for name in THREE:
        letters = f"cat $(yes {TEXT} | head -16) | split -b 28k"
        hosts[name].sh(f"mkdir /var/tmp/mail; cd /var/tmp/mail; {letters}")
        evict(hosts[name], "/var/tmp/mail")


MAIL = replace(
    one_app("mail", "tar -C /var/tmp -cz mail | cksum", "cpu disk", "text"), prepare=_write_mail
)


def _write_repository(hosts: Mapping[str, Host]) -> None:
    for name in THREE:
        hosts[name].sh(
            "git init -q /var/tmp/assets; cd /var/tmp/assets;"
            " head -c 40M /dev/urandom | split -b 128k;"
            " git -c core.compression=0 -c core.bigFileThreshold=1 add .; rm x*"
        )
        hosts[name].disk_limit("read_bps", 170 << 20, only="git")  # as a hard disk has


_READ_OBJECTS = "git -C /var/tmp/assets cat-file --batch-all-objects --unordered --batch"
OBJECTS = replace(
    one_app("objects", f"for _ in $(seq {sized(22)}); do {_READ_OBJECTS}; done >/dev/null", "cpu"),
    prepare=_write_repository,
)
MAPPED = replace(
    alone(
        one_app(
            "mapped",
            "fio --name=job --filename=/var/tmp/table.bin --ioengine=mmap --rw=randread"
            " --invalidate=0 --norandommap --thinktime=1ms --thinktime_blocks=100"
            f" --io_size={sized(480)}m",
            "sleep cpu",
        )
    ),
    prepare=lambda hosts: hosts["node1"].sh("head -c 160M /dev/zero >/var/tmp/table.bin"),
)
STREAM = replace(
    one_app(
        "stream",
        f"fio --runtime={sized(4)} /tmp/stream.fio | sed -n 's/.*READ: bw=//p'",
        "sleep",
        metrics={"rate": {"pattern": r"^(\d+)KiB/s", "better": "higher", "unit": "KiB/s"}},
    ),
    prepare=on_three(
        "head -c 16M /dev/zero >/tmp/video;"
        " printf '%s\\n' [job] filename=/tmp/video time_based rate_iops=100 bs=16k >/tmp/stream.fio"
    ),
    metric="rate",
)
