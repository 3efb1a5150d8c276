"""Workloads of nginx and its clients."""

from collections.abc import Mapping
from dataclasses import replace

from benchmarks.diagnosis.case import HOSTS, THREE, Workload, sized
from benchmarks.diagnosis.services import WAITS, await_port, serve
from benchmarks.diagnosis.workloads import TEXT, one_app
from tests.bed import Host


def write_nginx_conf(host: Host, server: str, upstream: str = "") -> None:
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = " ".join(f"{kind}_temp_path /tmp/{kind};" for kind in kinds)
    http = f"access_log off; {temporary} {upstream} server {{ listen 8080; {server} }}"
    host.write("/tmp/etc/nginx.conf", f"daemon off; pid /tmp/pid; events {{}} http {{ {http} }}")
    host.sh(f"head -c 60000 {TEXT} >/tmp/index.html")


def _configure_proxy(hosts: Mapping[str, Host]) -> None:
    for name in THREE:
        write_nginx_conf(hosts[name], "root /tmp; gzip on; gzip_comp_level 6;")
    servers = " ".join(f"server {name}:8080;" for name in THREE)
    keep = 'proxy_http_version 1.1; proxy_set_header Connection "";'
    location = f"location / {{ proxy_pass http://web; {keep} }}"
    write_nginx_conf(hosts["node4"], location, f"upstream web {{ {servers} keepalive 8; }}")


NGINX = "nginx -e stderr -c /tmp/etc/nginx.conf"
_NGINX = {"run": NGINX, "ready": {"port": 8080}}
_WRK = f"wrk -t1 -c2 -d{sized(4)}s --latency -H 'Accept-Encoding: gzip'"
PROXY = Workload(
    "proxy",
    {
        "web": _NGINX | {"hosts": "node[1-3]"},
        "proxy": _NGINX | {"hosts": "node4", "after": "web"},
        "load": {
            "hosts": "node5",
            "run": f"{_WRK} http://node4:8080/",
            "after": "proxy",
            "metrics": "wrk",
        },
    },
    {"web": ["cpu"], "proxy": ["peer"], "load": ["peer"]},
    HOSTS,
    ["text"],
    _configure_proxy,
    metric="rate",
)
DOWNLOADS = Workload(
    "downloads",
    {
        "web": _NGINX | {"hosts": "node4"},
        "fetch": {
            "hosts": "node[1-3]",
            "run": f"curl -sS --rate 100/s 'http://node4:8080/?[1-{sized(160)}]' >/dev/null",
            "after": "web",
        },
    },
    {"fetch": WAITS.split()},
    HOSTS[:4],
    ["text"],
    lambda hosts: write_nginx_conf(hosts["node4"], "root /tmp;"),
)


def _publish(hosts: Mapping[str, Host]) -> None:
    for name in THREE:
        write_nginx_conf(hosts[name], "root /tmp; gzip on; gzip_comp_level 6; gzip_static on;")
        hosts[name].sh(f"cp {TEXT} /tmp/app.html; gzip -k /tmp/app.html")


ASSETS = Workload(
    "assets",
    {
        "web": {"hosts": "node[1-3]", "run": NGINX, "ready": {"port": 8080}},
        "browse": {
            "hosts": "node4",
            "run": "curl -sS --rate 100/s -H 'Accept-Encoding: gzip'"
            f" $(for _ in $(seq {sized(66)}); do echo node{{1,2,3}}:8080/app.html; done)"
            " >/dev/null",
            "after": "web",
        },
    },
    {"browse": WAITS.split()},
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
        hosts[name].start(NGINX)
        await_port(hosts[name], 8080)


MIRROR = replace(
    one_app("mirror", f"curl -fsS --rate 80/s 'node4:8080/?[1-{sized(150)}]' >/dev/null", WAITS),
    needs=["text"],
    prepare=_serve_mirror,
)


def _configure_tls(hosts: Mapping[str, Host]) -> None:
    tls = "listen 8443 ssl; ssl_session_tickets off;"
    keys = "ssl_certificate /tmp/site.pem; ssl_certificate_key /tmp/site.pem;"
    for name in THREE:
        write_nginx_conf(hosts[name], f"{tls} {keys} return 204;")
        hosts[name].sh("cp /run/bed/data/ec.pem /tmp/site.pem")


TLS = Workload(
    "tls",
    {
        "web": _NGINX,
        "visit": {
            "run": f"wrk -t1 -c1 -d{sized(4)}s -H 'Connection: close' https://127.0.0.1:8443/",
            "metrics": "wrk",
            "after": "web",
        },
    },
    {"web": ["cpu"], "visit": ["cpu", "peer"]},
    needs=["text", "certificates"],
    prepare=_configure_tls,
    metric="rate",
)


def _start_backends(hosts: Mapping[str, Host]) -> None:
    location = "location / { access_log /tmp/access.log; proxy_pass http://127.0.0.1:9000; }"
    for name in THREE:
        write_nginx_conf(hosts[name], location)
        hosts[name].write("/tmp/etc/backend_ms", "1")
        hosts[name].start("node /run/bed/bin/backend.js")
    for name in THREE:
        await_port(hosts[name], 9000)


# The run does not observe the backend.
GATEWAY = Workload(
    "gateway",
    {
        "web": _NGINX,
        "call": {
            "run": "curl -fsS --rate 120/s"
            f' "127.0.0.1:8080/?token=$(printf %01500d 1)&n=[1-{sized(220)}]" >/dev/null',
            "after": "web",
        },
    },
    {"web": ["peer"], "call": WAITS.split()},
    needs=["text", "backend.js"],
    prepare=_start_backends,
)


def _serve_release(hosts: Mapping[str, Host]) -> None:
    write_nginx_conf(hosts["node4"], "root /tmp;")
    hosts["node4"].sh(f"cat $(yes {TEXT} | head -20) >/tmp/release")
    hosts["node4"].start(NGINX)
    await_port(hosts["node4"], 8080)


RELEASE = replace(
    one_app("release", "curl -fsS node4:8080/release | gzip >/dev/null", "cpu", "text"),
    prepare=_serve_release,
)


def _weigh_servers(hosts: Mapping[str, Host]) -> None:
    PROXY.prepare(hosts)
    hosts["node4"].sh("sed -i 's/node2:8080/& weight=4/' /tmp/etc/nginx.conf")


WEIGHTED = replace(PROXY, name="weighted", prepare=_weigh_servers)


API = Workload(
    "api",
    {
        "web": _NGINX,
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
        "web": _NGINX,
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
