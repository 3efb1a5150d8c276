"""nginx, Redis and PostgreSQL on loopback under their own load tools, as cluster files.

The variable `side` chooses the server: `base`, `same`, `slower`, `crash`, or one of its `broken`.
"""

import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

# Debian keeps nginx and PostgreSQL's server off a user's PATH.
_FOLDERS = [*sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True), "/usr/sbin"]
PATH = os.pathsep.join(map(str, [*_FOLDERS, os.environ["PATH"]]))
# PostgreSQL refuses to run as root.
UNPRIVILEGED = "" if os.geteuid() else "setpriv --reuid 65534 --regid 65534 --clear-groups "
CPU = max(os.sched_getaffinity(0))  # of the server and its load. fleetprof has the others.
_NGINX = """
daemon off; pid nginx.pid; error_log stderr; events {}
http {
  access_log off; log_not_found off; client_body_temp_path tmp; proxy_temp_path tmp;
  fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {
    listen 127.0.0.1:{{ port }};
    root {{ data }}/{{ 'nothing' if side == 'missing' else 'www' }};
    {{ 'return 444;' if side == 'dropping' else '' }}
  }
}
"""


@dataclass(frozen=True)
class Server:
    run: str
    ready: str | None  # in its log. Without it, its port tells.
    load: str
    preset: str
    rate: str  # the name of the preset's metric
    broken: tuple[str, ...]


SERVERS = {
    "nginx": Server(
        'nginx -e stderr -p "$PWD" -c nginx.conf',
        None,
        # wrk takes only whole seconds, but reports when it is interrupted.
        "timeout --foreground --preserve-status -s INT {{ seconds }}"
        " wrk -t1 -c8 -d1h --latency http://127.0.0.1:{{ port }}/index.html",
        "wrk",
        "rate",
        ("missing", "dropping", "crawling"),
    ),
    "redis": Server(
        "redis-server --bind 127.0.0.1 --port {{ port }} --save '' --hz 100"
        " --maxmemory {{ 1 if side == 'full' else 0 }}",
        "Ready to accept",
        "redis-benchmark -p {{ port }} -c 8 -n {{ requests }} -t set --csv",
        "redis-benchmark",
        "set_rate",
        ("full",),
    ),
    "postgresql": Server(
        UNPRIVILEGED + "postgres -D {{ data }}/pg -h 127.0.0.1 -p {{ port }} -k '' -F"
        " -c autovacuum=off -c search_path={{ 'nothing' if side == 'missing' else 'public' }}",
        "ready to accept",
        "pgbench -h 127.0.0.1 -p {{ port }} -U bench -n -S -c 4 -t {{ requests // 4 }} postgres",
        "pgbench",
        "tps",
        ("missing",),
    ),
}


@dataclass(frozen=True)
class Sizes:
    seconds: float = 1.0  # of a round's load, for wrk
    requests: int = 5_000  # the same for the others, whose clocks count whole seconds or nothing
    steps: int = 10_000  # the work that `slower` adds to each reply


def free_ports(count: int) -> list[int]:
    """All are held at once, since the kernel may give out again one that was closed."""
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [int(listener.getsockname()[1]) for listener in held]


def free_port() -> int:
    return free_ports(1)[0]


@contextmanager
def data_folder(with_database: bool = True) -> Iterator[Path]:
    """What the servers read, made once: a page, a database and the fault library."""
    with TemporaryDirectory(prefix="gate-") as name:
        data = Path(name)
        data.chmod(0o755)
        (data / "www").mkdir()
        (data / "www/index.html").write_text("x" * 1024)
        source = Path(__file__).with_name("gate_fault.c")
        subprocess.run(
            ["gcc", "-O2", "-shared", "-fPIC", "-o", data / "fault.so", source], check=True
        )
        if with_database:
            _make_database(data / "pg")
        yield data


def _make_database(folder: Path) -> None:
    folder.mkdir()
    if UNPRIVILEGED:
        shutil.chown(folder, 65534)
    script = f"""
        initdb -N -A trust -U bench --no-locale .
        trap 'pg_ctl -D . stop' EXIT; trap exit INT TERM
        pg_ctl -D . -o "-h 127.0.0.1 -p {(port := free_port())} -k '' -F" start
        pgbench -h 127.0.0.1 -p {port} -U bench -i -q postgres
    """
    argv = [*UNPRIVILEGED.split(), "sh", "-ec", script]
    # Not `run`, which on Ctrl-C would kill the script before it has stopped the server.
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(argv, cwd=folder, env={"PATH": PATH}, text=True, **streams) as shell:
        try:
            output = shell.stdout.read()
        finally:
            shell.wait()
    if shell.returncode:
        raise SystemExit(f"The database could not be made:\n{output}")


def cluster_file(name: str, data: Path, sizes: Sizes) -> Path:
    server, port = SERVERS[name], free_port()
    common = {"cpus": str(CPU), "collect": "none", "fetch": "none", "timeout": "1m"}
    fault = {
        "LD_PRELOAD": str(data / "fault.so"),
        # `crawling` takes wrk's latencies from microseconds to milliseconds.
        "GATE_STEPS": "{{ {'slower': steps, 'crawling': 300000}.get(side, 0) }}",
        "GATE_CRASH_AT": "{{ 500 if side == 'crash' else 0 }}",
    }
    ready = {"log": server.ready} if server.ready else {"port": port}
    serving = {"run": server.run, "ready": ready, "env": {"PATH": PATH, **fault}}
    if name == "nginx":
        serving["render"] = {"nginx.conf": str(data / "nginx.conf.j2")}
        (data / "nginx.conf.j2").write_text(_NGINX)
    loading = {"run": server.load, "after": "server", "metrics": server.preset}
    cluster = {
        "hosts": "local",
        "vars": {"data": str(data), "port": port, "side": "base", **asdict(sizes)},
        "collect": [{"system": {"interval": "100ms"}}],  # rounds are shorter than its default
        "apps": {
            "server": common | serving,
            "load": common | loading | {"env": {"PATH": PATH}},
        },
    }
    path = data / f"{name}.yml"
    path.write_text(yaml.safe_dump(cluster, sort_keys=False))
    return path
