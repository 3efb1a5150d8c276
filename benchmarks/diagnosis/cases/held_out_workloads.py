"""Workloads that only held-out cases use. When healthy, each takes about 2 s."""

from collections.abc import Mapping
from dataclasses import replace

from benchmarks.diagnosis.caches import COUNTERS, REDIS, serve
from benchmarks.diagnosis.case import THREE, Workload, sized
from benchmarks.diagnosis.databases import EXPORT
from benchmarks.diagnosis.services import WAITS
from benchmarks.diagnosis.storage import evict
from benchmarks.diagnosis.supplies import POSTGRES
from benchmarks.diagnosis.web import NGINX, write_nginx_conf
from benchmarks.diagnosis.workloads import MPI, TEXT, alone, on_three, one_app, texts
from tests.bed import Host

# Jobs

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

# Files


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

# nginx

_WEB = {"run": NGINX, "ready": {"port": 8080}}
API = Workload(
    "api",
    {
        "web": _WEB,
        "load": {
            "run": f"wrk -t1 -c4 -d{sized(4)}s http://127.0.0.1:8080/v1/orders/42",
            "metrics": "wrk",
            "after": "web",
        },
    },
    {"web": ["cpu"], "load": ["cpu", "peer"]},
    needs=["text"],
    prepare=lambda hosts: [
        write_nginx_conf(hosts[name], "location / { return 204; }") for name in THREE
    ],
    metric="rate",
)


def _publish_videos(hosts: Mapping[str, Host]) -> None:
    for name in THREE:
        write_nginx_conf(hosts[name], "root /var/tmp;")
        hosts[name].sh("cd /var/tmp; head -c 40M /dev/zero | split -d -a1 -b 4M - video")
        hosts[name].disk_limit("read_bps", 80 << 20, only="nginx")  # as a hard disk has


VIDEOS = Workload(
    "videos",
    {
        "web": _WEB,
        "play": {
            "run": "set -f; curl -fsS --rate 60/s"
            f" $(yes '127.0.0.1:8080/video[0-9]' | head -{sized(10)}) >/dev/null",
            "after": "web",
        },
    },
    {"web": ["cpu"], "play": WAITS.split()},
    needs=["text"],
    prepare=_publish_videos,
)


def _serve_pages(*hosts: Host) -> None:
    for host in hosts:
        write_nginx_conf(host, "root /tmp;")
    serve(NGINX, 8080, *hosts)


# The run does not observe the servers of these two.
CRAWL = replace(
    one_app(
        "crawl",
        f"seq -f 'http://node4:8080/?%g' {sized(55)} | wget -q -i- -O- | bzip2 >/dev/null",
        f"cpu {WAITS}",
        "text",
    ),
    prepare=lambda hosts: _serve_pages(hosts["node4"]),
)
SIDECAR = replace(
    one_app(
        "sidecar",
        f"curl -fsS --rate 80/s '127.0.0.1:8080/?[1-{sized(150)}]' >/dev/null",
        WAITS,
        "text",
    ),
    prepare=lambda hosts: _serve_pages(*(hosts[name] for name in THREE)),
)

# Redis and PostgreSQL

_DURABLE = "save ''\ndir /var/tmp\nappendonly yes\nappendfsync always"
JOURNAL = Workload(
    "journal",
    {
        "redis": COUNTERS.apps["redis"],
        "write": {
            "run": f"redis-cli -r {sized(280)} -i 0.005 rpush events paid >/dev/null",
            "after": "redis",
        },
    },
    {"redis": ["disk"], "write": WAITS.split()},
    prepare=lambda hosts: [hosts[name].write("/tmp/etc/redis.conf", _DURABLE) for name in THREE],
)


def _warm_caches(hosts: Mapping[str, Host]) -> None:
    serve(REDIS, 6379, *(hosts[name] for name in THREE))
    on_three("redis-cli mset a hit b hit c hit d hit")(hosts)


HITS = replace(
    one_app(
        "hits",
        f"redis-cli -r {sized(400)} -i 0.01 mget a b c d | grep -c hit",
        WAITS,
        metrics={"hits": {"pattern": r"^(\d+)", "better": "higher"}},
    ),
    prepare=_warm_caches,
    metric="hits",
)


def _serve_replicas(hosts: Mapping[str, Host]) -> None:
    serve(f"{REDIS} --enable-debug-command local", 6379, hosts["node4"], hosts["node5"])
    for name in THREE:
        hosts[name].write("/tmp/etc/replica", "node4")
    hosts["node5"].start("redis-cli -r -1 debug sleep 0.016")


READS = replace(
    one_app(
        "reads",
        f"redis-cli -h $(cat /tmp/etc/replica) -r {sized(300)} -i 0.005 get user >/dev/null",
        WAITS,
    ),
    prepare=_serve_replicas,
)
REMOTE = replace(
    EXPORT,
    name="remote",
    apps={
        "db": EXPORT.apps["db"],
        "read": {
            "hosts": "node[1-3]",
            "run": "printf '%s\\n' 'select count(*) from pgbench_tellers;' '\\sleep 5 ms'"
            f" | {POSTGRES}/pgbench -h node4 -U bench -n -f- -t {sized(300)} postgres",
            "after": "db",
            "metrics": "pgbench",
        },
    },
    limits={"read": WAITS.split()},
)
