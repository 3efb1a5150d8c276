"""Real PCP, with and without its daemon."""

import pytest

from tests.bed import wait_for
from tests.workers import collector, install, notes

PMCD = """
. /etc/pcp.conf
mkdir -p /tmp/pmcd /run/pcp
cd /tmp/pmcd
for part in root pmcd linux; do
  cp -L "$(ls $PCP_VAR_DIR/pmns/root_$part $PCP_PMDAS_DIR/$part/root_$part | head -n 1)" .
done
$PCP_BINADM_DIR/pmnsmerge -f root_root root_pmcd root_linux root
for agent in "pmcd 2" "linux 60"; do
  set -- $agent
  echo "$1 $2 dso $1_init $PCP_PMDAS_DIR/$1/pmda_$1.so"
done >pmcd.conf
setsid $PCP_BINADM_DIR/pmcd -f -A -U root -i 127.0.0.1 -c pmcd.conf -n $PWD/root -l log >out 2>&1 &
echo $!
"""
CONFIG = """
# as for pmdumptext -c
node1:kernel.all.load["1 minute"]
node2:kernel.all.load["1 minute"]
node1:mem.physmem 1024
"""
RAPL = "perfevent.hwcounters.rapl__RAPL_ENERGY_PKG.value"
# 50 W, in the counter's own unit of 2^-32 J.
PMREP = f"""#!/bin/bash
echo 'Time,"{RAPL}-cpu0"'
while echo "$(date +%s.%6N),{50 * 2**32}"; do sleep 0.1; done
"""


def test_metrics_by_list_and_from_a_config_with_and_without_pmcd(project, need):
    need("root", "pmrep")
    project.write(CONFIG, "metrics.conf")
    pmcd = int(project.bed.on("node1", PMCD).stdout)
    wait_for(lambda: not project.bed.on("node1", "pminfo -f pmcd.version", check=False).returncode)
    summary = project.run(
        """
        hosts: node[1-2]
        collect:
          - pcp:
              metrics: [kernel.all.cpu.idle, pmcd.numagents, no.such.metric]
              config: metrics.conf
              interval: 200ms
        """,
        "--duration=1",
    )
    project.bed.kill("node1", pmcd, 9)
    rows = project.query("select host, metric, value, unit from scalars where collector = 'pcp'")
    found = {(row["host"], row["metric"]): (row["value"], row["unit"]) for row in rows}
    for host in ("node1", "node2"):
        assert collector(summary, host, None, "pcp")["status"] == "ok"
        assert "no metric no.such.metric" in notes(summary, host, None, "pcp")
        assert [m for h, m in found if h == host and "load" in m] == ["kernel.all.load[1 minute]"]
        assert found[host, "kernel.all.cpu.idle"][1]
        with open("/proc/meminfo") as file:
            kilobytes = int(file.readline().split()[1])
        assert found[host, "mem.physmem"] == (pytest.approx(kilobytes / 1024), "1024 KiB")
    assert found["node1", "pmcd.numagents"][0] == pytest.approx(2)


def test_later_instances_appear_and_the_users_pmrep_conf_scales_nothing(project, need):
    need("root", "pmrep")
    project.bed.on("node1", r"printf '[options]\nspace_scale = MB\n' >~/.pmrep.conf")
    project.run(
        """
        hosts: node1
        collect: [pcp: {metrics: [mem.physmem, network.interface.mtu], interval: 100ms}]
        apps:
          late:
            run: |
              ip link add late mtu 1234 type veth peer name later
              trap 'ip link del late; rm ~/.pmrep.conf' EXIT
              until grep -rqs --include=pcp.csv ,1234 ../..; do sleep 0.1; done
            timeout: 60s
            collect: none
        """
    )
    rows = project.query("select metric, value, unit from scalars where collector = 'pcp'")
    found = {row["metric"]: (row["value"], row["unit"]) for row in rows}
    with open("/proc/meminfo") as file:
        assert found["mem.physmem"] == (pytest.approx(int(file.readline().split()[1])), "KiB")
    assert found["network.interface.mtu[late]"][0] == pytest.approx(1234)


def test_pcps_rapl_metrics_become_watts(project, need):
    need("root")
    install(project, "node1", "/tmp/pcp/pmrep", PMREP)
    install(
        project, "node1", "/tmp/pcp/pminfo", f"echo '{RAPL}\n Semantics: counter  Units: count'"
    )
    cluster = f"hosts: node1\ntools: {{pmrep: /tmp/pcp/pmrep}}\ncollect: [pcp: {{metrics: {RAPL}}}]"
    project.run(cluster, "--duration=0.5")
    rows = project.query("select value, unit from scalars where metric = 'power'")
    assert rows == [{"value": pytest.approx(50), "unit": "W"}]
