"""What held-out cases do to a host, where that takes more than a line."""

from collections.abc import Mapping

from benchmarks.diagnosis.cases import held_out_workloads as own
from benchmarks.diagnosis.databases import PSQL
from benchmarks.diagnosis.web import write_nginx_conf
from tests.bed import Host


def compile_queries(host: Host) -> None:
    costs = "jit_above_cost=0 jit_optimize_above_cost=0"
    host.sh(f"printf '%s\\n' {costs} >>/var/tmp/pg/postgresql.conf")


def add_redirects(host: Host) -> None:
    rules = "\n".join(f"location ~* /(old|shop)/item{n}$ {{ return 301 /; }}" for n in range(2000))
    write_nginx_conf(host, f"{rules} location / {{ return 204; }}")


def pause_sidecar(host: Host) -> None:
    host.at("curl", (0.6, lambda: host.stop("nginx", after=0, seconds=3)))


def migrate(host: Host) -> None:
    sql = "begin; alter table pgbench_accounts add note text; select pg_sleep(3); commit"
    host.at("pgbench", (0.6, lambda: host.start(f"{PSQL} -c '{sql}'")))


def forward_log(host: Host) -> None:
    loop = "select undef, undef, undef, 0.02 while sysread $log, $_, 4096;"
    host.write("/tmp/bin/forwarder", f"#!/usr/bin/perl\nopen $log, '<', $ARGV[0]; {loop}")
    host.sh("mkfifo /tmp/words.log")
    host.start("forwarder /tmp/words.log")


def pace_wget(host: Host) -> None:
    host.write("/tmp/etc/wgetrc", "wait = 0.09")
    host.setenv(WGETRC="/tmp/etc/wgetrc")


def check_licence(host: Host) -> None:
    host.write("/tmp/bin/licence-check", "#!/usr/bin/perl\nselect undef, undef, undef, 0.13;")
    host.wrap("cc", first="licence-check")


def differ_harmlessly(hosts: Mapping[str, Host]) -> None:
    """An access log, limits that are never reached, and a light neighbour."""
    own.VIDEOS.prepare(hosts)
    write_nginx_conf(hosts["node1"], "root /var/tmp; access_log /tmp/access.log;")
    hosts["node2"].quota(1.5, only="nginx")
    hosts["node2"].memory_limit(256, only="nginx")
    hosts["node3"].start("while sleep 0.5; do df; done")
