"""Watts from pmrep's lines, as they arrive."""

from fleetprof.collectors.pcp import Pcp
from fleetprof.live.samples import Stream

PACKAGE = "perfevent.hwcounters.RAPL_PACKAGE_ENERGY.value"


def watts(header, rows, sockets=()):
    stream = Stream(Pcp(), {"metrics": {}, "divisors": {}, "sockets": sockets}, 0)
    lines = (f"{line}\n" for line in (f"Time,{header}", *rows))
    return [sample.values.get("power") for line in lines for sample in stream.feed(line, 0, 0.5)]


def test_cpus_of_one_socket_count_once():
    header = ",".join(f'"{PACKAGE}-cpu{n}"' for n in range(3))
    assert watts(header, ["1,40000,40000,30000"], [[0, 0], [1, 0], [2, 1]]) == [70]


def test_a_running_total_becomes_a_rate():
    assert watts('"denki.rapl.raw-package-0"', ["1,1200", "3,1290", "4,1340"]) == [None, 45, 50]
