"""Workloads that read files. When healthy, each takes about 2 s."""

from collections.abc import Mapping
from dataclasses import replace

from benchmarks.diagnosis.case import THREE, sized
from benchmarks.diagnosis.services import WAITS, serve
from benchmarks.diagnosis.workloads import TEXT, alone, on_three, one_app
from tests.bed import Host


def pause_volume(host: Host, server: str, client: str) -> None:
    def allow(iops: int) -> None:
        host.disk_limit("write_iops", iops, only=server)

    allow(0)  # no limit, but the server must start in its cgroup
    host.at(client, (0.7, lambda: allow(1)), (3, lambda: allow(0)))


def evict(host: Host, folder: str) -> None:
    """From the page cache, where a file counts against whoever read it first."""
    forget = "import os, sys\nfor path in sys.argv[1:]: os.posix_fadvise(os.open(path, 0), 0, 0, 4)"
    host.sh(f"sync -f {folder}; find {folder} -type f | xargs python3 -c '{forget}'")


def _write_segments(hosts: Mapping[str, Host]) -> None:
    for name in THREE:
        hosts[name].sh("head -c 40M /dev/urandom >/var/tmp/segment")
        hosts[name].disk_limit("read_bps", 550 << 20, only="cksum")  # as a SATA disk has


VERIFY = replace(
    one_app("verify", f"cksum $(yes /var/tmp/segment | head -{sized(80)}) >/dev/null", "cpu"),
    prepare=_write_segments,
)


def _attach_volumes(hosts: Mapping[str, Host]) -> None:
    for name in THREE:
        hosts[name].sh("cd /var/tmp; head -c 8M /dev/zero | tee index.db >old.tar; sync *")
        hosts[name].disk_limit("read_iops", 500)  # as a cloud's volume has


LOOKUPS = replace(
    one_app(
        "lookups",
        "fio --name=job --filename=/var/tmp/index.db --direct=1 --rw=randread --thinktime=4ms"
        f" --number_ios={sized(380)}",
        "sleep disk",
    ),
    prepare=_attach_volumes,
)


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


def _write_images(hosts: Mapping[str, Host]) -> None:
    for name in THREE:
        hosts[name].sh("head -c 28M /dev/urandom >/var/tmp/image.raw")
        evict(hosts[name], "/var/tmp")


IMAGES = replace(
    one_app("images", "zip -q - /var/tmp/image.raw | cksum", "cpu disk"), prepare=_write_images
)


def _write_vectors(hosts: Mapping[str, Host]) -> None:
    for name in THREE:
        hosts[name].sh("head -c 48M /dev/zero >/var/tmp/vectors.bin")
        hosts[name].disk_limit("read_iops", 3000, only="vectors.py")  # as a cloud's volume has


VECTORS = replace(
    one_app("vectors", f"vectors.py {sized(14000)}", "cpu", "vectors.py"), prepare=_write_vectors
)
_GIT = "git -C /var/tmp/notes -c core.fsync=all -c user.name=bot -c user.email=bot@localhost"
NOTES = one_app(
    "notes",
    f"for n in $(seq {sized(25)}); do {_GIT} commit -q --allow-empty -m $n; sleep 0.05; done",
    "sleep disk",
    setup="git init -q /var/tmp/notes",
)


def _serve_repository(hosts: Mapping[str, Host]) -> None:
    git = "git -c core.compression=0 -c user.name=bot -c user.email=bot@localhost"
    hosts["node4"].sh(
        "git init -q /tmp/project; cd /tmp/project; head -c 2M /dev/urandom | split -b 16k;"
        f" {git} add .; {git} commit -qm first; {git} repack -qad"
    )
    serve("git daemon --reuseaddr --export-all --base-path=/tmp /tmp/project", 9418, hosts["node4"])


CLONES = replace(
    one_app(
        "clones",
        f"set -e; for n in $(seq {sized(6)}); do git clone -q git://node4/project /tmp/job$n;"
        " sleep 0.15; done",
        f"cpu {WAITS}",
    ),
    prepare=_serve_repository,
)
