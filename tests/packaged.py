"""Debian's own programs at work on a test host, for judging profiles on code that is not ours."""

import re
from collections import Counter
from pathlib import Path

import yaml

_POSTGRES = sorted(Path("/usr/lib/postgresql").glob("*/bin"))[-1:]
_PATH = ":".join(map(str, [*_POSTGRES, "/usr/sbin", "/usr/bin"]))
# PostgreSQL refuses to run as root.
_NOT_ROOT = '$([ "$(id -u)" != 0 ] || echo setpriv --reuid 65534 --regid 65534 --clear-groups)'
_NGINX = """daemon off; pid nginx.pid; events {}
http { access_log off; gzip on; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
  uwsgi_temp_path t; scgi_temp_path t; server { listen 127.0.0.1:8080; root /tmp/www; } }"""
_PYTHON = """import ast, difflib, json, re, textwrap
source = open(textwrap.__file__).read()
while True:
    json.loads(json.dumps(sorted(re.findall(r"\\w+", ast.dump(ast.parse(source))))))
    difflib.SequenceMatcher(None, source[:900], source[900:1800]).ratio()
"""
_PGBENCH = "pgbench -h 127.0.0.1 -U bench"
# For each: its set-up, its command, the port at which it is ready, and its load.
PROGRAMS = {
    "redis": (
        "true",
        "redis-server --bind 127.0.0.1 --port 8080 --save ''",
        8080,
        "redis-benchmark -p 8080 -l -q -n 20000 -P 8 -r 9999 -t set,get,lpush,hset,zadd >/dev/null",
    ),
    "nginx": (
        "mkdir -p /tmp/www; cp /usr/share/common-licenses/BSD /tmp/www/index.html\n"
        f"cat >nginx.conf <<'END'\n{_NGINX}\nEND",
        'nginx -e stderr -p "$PWD" -c nginx.conf',
        8080,
        "wrk -t1 -c8 -d1h -H 'Accept-Encoding: gzip' http://127.0.0.1:8080/",
    ),
    "postgresql": (
        f"rm -rf /tmp/pg; cd /; {_NOT_ROOT} initdb -N -A trust -U bench --no-locale /tmp/pg",
        f"{_NOT_ROOT} postgres -D /tmp/pg -h 127.0.0.1 -k '' -F",
        5432,
        f"until {_PGBENCH} -i -q postgres; do sleep 0.1; done; {_PGBENCH} -c 4 -T 3600 postgres",
    ),
    "python3": (f"cat >work.py <<'END'\n{_PYTHON}END", "python3 work.py", None, None),
    "xz": (
        "cat /usr/lib/x86_64-linux-gnu/lib[a-c]*.so.* | head -c 30M >data || true",
        "xz -T2 -3 -c $(yes data | head -500 || true) >/dev/null",
        None,
        None,
    ),
}
# The C library's outermost frames, which have names only where its debug symbols are installed.
_OUTERMOST = re.compile(
    r"[^;]*;([^;]*;__libc_start_main|_start|_dl_start_user|_*(GI___)?clone3?|libc\.so\.6\+0x)"
)


def cluster(name, collect=None, user=None, beside=None):
    """The app `it` works until the run's `--duration`. `beside` has apps that attach to it."""
    setup, command, port, load = PROGRAMS[name]
    common = {"env": {"PATH": _PATH}, "fetch": "none"}
    ready = {"port": port} if port else {"command": "sleep 0.3"}
    run = f"echo $$ >/tmp/it.pid; exec {command}"
    apps = {"it": common | {"setup": setup, "run": run, "ready": ready}}
    apps["it"] |= {"collect": collect} if collect else {}
    for other, its in (beside or {}).items():
        apps[other] = {"attach": {"pidfile": "/tmp/it.pid"}, "after": "it", "collect": its}
    apps["load"] = common | {"run": load or "sleep 3600", "after": "it", "collect": "none"}
    document = {"hosts": "node1", "apps": apps} | ({"ssh": {"user": user}} if user else {})
    return yaml.safe_dump(document, sort_keys=False)


def stacks_in(folded):
    found = Counter()
    for line in folded.read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        found[stack] += int(count)
    return found


def whole_share(stacks):
    """Of the samples, those whose stack begins where its thread did."""
    whole = (n for stack, n in stacks.items() if _OUTERMOST.match(stack) or ";main;" in stack)
    return sum(whole) / stacks.total()


def leaf_overlap(*profiles):
    """The share that two profiles agree on. perf has one name for all stripped functions."""
    shares = []
    for stacks in profiles:
        shares.append(Counter())
        for stack, count in stacks.items():
            leaf = stack.rpartition(";")[2].partition("@@")[0]
            is_unnamed = "+0x" in leaf or leaf.startswith("[") or leaf.endswith("@plt")
            shares[-1]["" if is_unnamed else leaf] += count / stacks.total()
    return (shares[0] & shares[1]).total()
