"""The workloads that only held-out cases use. When healthy, each takes about 2 s."""

from collections.abc import Mapping
from dataclasses import replace

from benchmarks.diagnosis.case import HOSTS, THREE, Workload, sized
from benchmarks.diagnosis.services import ask, await_port, write_nginx_conf
from benchmarks.diagnosis.workloads import MPI, TEXT, alone, on_three, one_app, texts
from tests.bed import Host

_WAITS = "peer network sleep"
_NGINX = "nginx -e stderr -c /tmp/etc/nginx.conf"

# Programs that compute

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

# Programs that wait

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


# Files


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

# nginx


def _publish(hosts: Mapping[str, Host]) -> None:
    for name in THREE:
        write_nginx_conf(hosts[name], "root /tmp; gzip on; gzip_comp_level 6; gzip_static on;")
        hosts[name].sh(f"cp {TEXT} /tmp/app.html; gzip -k /tmp/app.html")


ASSETS = Workload(
    "assets",
    {
        "web": {"hosts": "node[1-3]", "run": _NGINX, "ready": {"port": 8080}},
        "browse": {
            "hosts": "node4",
            "run": "curl -sS --rate 100/s -H 'Accept-Encoding: gzip'"
            f" $(for _ in $(seq {sized(66)}); do echo node{{1,2,3}}:8080/app.html; done)"
            " >/dev/null",
            "after": "web",
        },
    },
    {"browse": _WAITS.split()},
    HOSTS[:4],
    ["text"],
    _publish,
)


def _serve_mirror(hosts: Mapping[str, Host]) -> None:
    """On node4. node5 has a proxy for it, which takes 30 requests a second."""
    write_nginx_conf(hosts["node4"], "root /tmp;")
    write_nginx_conf(
        hosts["node5"],
        "location / { limit_req zone=all burst=99; proxy_pass http://node4:8080; }",
        "limit_req_zone $server_port zone=all:1m rate=30r/s;",
    )
    for name in ("node4", "node5"):
        hosts[name].start(_NGINX)
        await_port(hosts[name], 8080)


MIRROR = replace(
    one_app("mirror", f"curl -fsS --rate 80/s 'node4:8080/?[1-{sized(150)}]' >/dev/null", _WAITS),
    needs=["text"],
    prepare=_serve_mirror,
)

# Redis and memcached

_REDIS = "redis-server --save '' --protected-mode no"


def _start(command: str, port: int, *hosts: Host) -> None:
    for host in hosts:
        host.start(command)
    for host in hosts:
        await_port(host, port)


COUNTERS = Workload(
    "counters",
    {
        "redis": {"run": "redis-server /tmp/etc/redis.conf", "ready": {"port": 6379}},
        "count": {"run": ask(330, "incr visits", *["127.0.0.1:6379"] * 16), "after": "redis"},
    },
    {"count": _WAITS.split()},
    needs=["ask.py"],
    prepare=lambda hosts: [hosts[name].write("/tmp/etc/redis.conf", "save ''") for name in THREE],
)
# The run does not observe the servers of those below.
SESSIONS = replace(
    one_app("sessions", f"redis-cli -r {sized(350)} -i 0.005 get session >/dev/null", _WAITS),
    prepare=lambda hosts: _start(
        f"{_REDIS} --enable-debug-command local", 6379, *(hosts[name] for name in THREE)
    ),
)
CACHE = replace(
    one_app("cache", ask(400, "get page", "127.0.0.1:11211"), _WAITS, "ask.py"),
    prepare=lambda hosts: _start("memcached -u nobody", 11211, *(hosts[name] for name in THREE)),
)


def _serve_queue(hosts: Mapping[str, Host]) -> None:
    _start(_REDIS, 6379, hosts["node4"])
    _start("iperf3 -s", 5201, hosts["node5"])


QUEUE = replace(
    one_app("queue", f"redis-cli -h node4 -r {sized(180)} -i 0.01 lpush jobs 1 >/dev/null", _WAITS),
    prepare=_serve_queue,
)
