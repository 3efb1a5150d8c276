"""Held-out faults that give a host more to compute, or spoil what it computes."""

import hashlib
import hmac
from base64 import b64encode

from benchmarks.diagnosis.case import THREE, Case, Truth
from benchmarks.diagnosis.cases import held_out_jobs as jobs
from benchmarks.diagnosis.cases import held_out_services as services
from benchmarks.diagnosis.databases import POSTGRESQL
from benchmarks.diagnosis.workloads import with_timeout, without_root
from tests.bed import Host

_PERIODIC = "-XX:G1PeriodicGCInterval=15 -XX:-G1PeriodicGCInvokesConcurrent"
_COLLECTOR = "G1|GC|Serial|Mark|Compact|Evacuat|[Cc]ollect"


def _add_trigger(host: Host) -> None:
    body = "declare s int := 0; begin for n in 1..150000 loop s := n % 7; end loop; return new; end"
    services.alter_database(
        host,
        f"create function audit() returns trigger language plpgsql as '{body}'\n"
        "create trigger audit before update on pgbench_accounts"
        " for each row execute function audit()",
    )


def _require_passwords(host: Host) -> None:
    """With a verifier of five times the usual rounds."""
    rounds, salt = 20480, b"salt"
    key = hashlib.pbkdf2_hmac("sha256", b"secret", salt, rounds)
    client, server = (hmac.digest(key, name, "sha256") for name in (b"Client Key", b"Server Key"))
    parts = (b64encode(each).decode() for each in (salt, hashlib.sha256(client).digest(), server))
    verifier = "SCRAM-SHA-256${}:{}${}:{}".format(rounds, *parts)
    services.alter_database(host, f"alter role bench password '{verifier}'")
    host.sh("sed -i s/trust/scram-sha-256/ /var/tmp/pg/pg_hba.conf")


def _grow_set(host: Host) -> None:
    fill = "for n = 1, 40000 do redis.call('sadd', 'tags', 'tag' .. n) end"
    host.start(f'until redis-cli eval "{fill}" 0; do sleep 0.05; done')


CASES = [
    Case(
        "postgresql-with-audit-trigger",
        POSTGRESQL,
        _add_trigger,
        Truth(
            "slow-host",
            "cpu",
            "plpgsql|exec_(stmt|eval|assign)|assign_simple|Trigger|ExecInterpExpr",
        ),
    ),
    Case(
        "postgresql-hashes-each-login",
        services.CONNECTS,
        _require_passwords,
        Truth("slow-host", "cpu", "(?i)scram|hmac|sha256|cryptohash|libcrypto|EVP_"),
    ),
    Case(
        "redis-shard-with-big-key",
        services.TAGS,
        _grow_set,
        Truth("slow-host", "cpu", "sinter|setType|dict(Next|Find|Sds)|siphash"),
        among=THREE,
        against="healthy",
    ),
    Case(
        "nginx-with-costly-password-hash",
        services.STAFF,
        lambda host: host.sh(
            "echo staff:$(openssl passwd -6 -salt 'rounds=1500$bed' secret) >/tmp/etc/htpasswd"
        ),
        Truth("slow-host", "cpu", r"(?i)crypt(?!o)|sha512|auth_basic|htpasswd"),
    ),
    Case(
        "python-without-bytecode-cache",
        without_root(jobs.STARTS),
        lambda host: host.setenv(PYTHONPYCACHEPREFIX="/var/cache/python"),
        Truth(
            "slow-host",
            "cpu",
            "PYCACHEPREFIX|source_to_code|[Cc]ompile|Pegen|PyParser|_rule$|Tokenizer|tok_get",
        ),
    ),
    Case(
        "git-without-commit-graph",
        jobs.HISTORY,
        lambda host: host.sh("rm /tmp/repo/.git/objects/info/commit-graph"),
        Truth("slow-host", "cpu", r"inflate|libz\b|parse_commit|unpack_|commit-graph"),
    ),
    Case(
        "malloc-maps-every-buffer",
        jobs.FRAMES,
        lambda host: host.setenv(MALLOC_MMAP_THRESHOLD_="16384"),
        Truth("slow-host", "cpu", "MALLOC_MMAP|mmap|unmap|fault|clear_page|anonymous_page"),
    ),
    Case(
        "jvm-with-assertions-on",
        jobs.STOCK,
        lambda host: host.setenv(JAVA_TOOL_OPTIONS=f"{jobs.NO_EXPLICIT_GC} -ea"),
        Truth("slow-host", "cpu", "isBalanced|successor|Iterator|JAVA_TOOL_OPTIONS"),
    ),
    Case(
        "python-follows-a-cycle",
        with_timeout(jobs.TEAMS, 6),
        lambda host: host.write("/tmp/etc/transfers", "[[5, 40]]"),
        Truth("hang", "cpu", "find_director"),
    ),
    Case(
        "jvm-obeys-explicit-collections",
        jobs.STOCK,
        lambda host: host.setenv(JAVA_TOOL_OPTIONS="-XX:-DisableExplicitGC"),
        Truth("slow-host", "gc", rf"JAVA_TOOL_OPTIONS|(System|Runtime)\.gc|{_COLLECTOR}"),
    ),
    Case(
        "jvm-collects-on-a-timer",
        without_root(jobs.STOCK),
        lambda host: host.setenv(JAVA_TOOL_OPTIONS=f"{jobs.NO_EXPLICIT_GC} {_PERIODIC}"),
        Truth("slow-host", "gc", f"JAVA_TOOL_OPTIONS|{_COLLECTOR}"),
    ),
    Case(
        "python-collector-left-on",
        jobs.POSTINGS,
        lambda host: host.write("/tmp/site/sitecustomize.py", ""),
        Truth("slow-host", "gc", "build_index|(?i:gc)|collect|traverse|visit_|unreachable"),
    ),
    Case(
        "node-alone-with-exposed-collector",
        jobs.TILES,
        lambda host: host.wrap("node", first='set -- --expose-gc "$@"'),
        Truth("bottleneck", "gc", "expose-gc|Mark|Sweep|Heap::|GC|Garbage"),
        against="healthy",
    ),
    Case(
        "gawk-rejects-malformed-rows",  # as many rows in the same time, so only the metric shows it
        jobs.ROWS,
        lambda host: host.sh("sed -i '1~3!s/^./0/' /tmp/rows"),
        Truth("slow-host", "unknown"),
    ),
]
