"""How soon a record reaches RabbitMQ after its interval ends, and the controller's memory.

python -m benchmarks.live [--hosts 64] [--seconds 600] [--collect perf-stat,tsc]
"""

import argparse
import json
import math
import re
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.bed import Bed
from tests.bed.broker import URL, Broker

RATE = 10
SETTLING_SECONDS = 3
MOST_MILLISECONDS = 250
MOST_GROWTH = 1.05


def cluster(hosts, seconds, collectors):
    return {
        "hosts": f"node[1-{hosts}]",
        "collect": [],
        "sinks": [{"rabbitmq": {"url": URL, "exchange": "records"}}],
        "apps": {
            "idle": {
                "run": ["sleep", str(seconds + SETTLING_SECONDS + 2)],
                "collect": [{name: {"interval": 1 / RATE}} for name in collectors],
            }
        },
    }


def usage(pid):
    """Resident megabytes, and CPU seconds so far."""
    resident = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    return int(resident[1]) / 1024, sum(map(int, ticks)) / 100


def listen(channel, controller, seconds):
    """The delay of each record, as a consumer sees it, and the controller's usage each second."""
    delays, usages, began = [], [], math.inf
    ends = []
    channel.basic_consume(
        "all", lambda *got: ends.append(json.loads(got[-1])["time"]), auto_ack=True
    )
    while time.time() < began + seconds:
        time.sleep(0.01)  # counted as delay; a wake-up for each record would slow the hosts
        channel.connection.process_data_events()
        now = time.time()
        if controller.poll() is not None:
            sys.exit(f"the run ended early:\n{controller.communicate()[1]}")
        if ends:
            began = min(began, now + SETTLING_SECONDS)
            delays += [1000 * (now - end) for end in ends if end >= began]
            ends.clear()
        if now >= began + len(usages):
            usages.append(usage(controller.pid))
    channel.close()
    return sorted(delays), usages


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hosts", type=int, default=64)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--collect", default="perf-stat,tsc", help="the sources of each record")
    args = parser.parse_args()
    if args.seconds < 5:
        parser.error("--seconds must be 5 or more")
    with (
        tempfile.TemporaryDirectory() as folder,
        Bed(args.hosts) as bed,
        Broker(bed, Path(folder, "broker")) as broker,
        broker.channel() as channel,
    ):
        channel.exchange_declare("records", "topic")
        channel.queue_declare("all", exclusive=True)
        channel.queue_bind("all", "records", "#")
        asked = cluster(args.hosts, args.seconds, args.collect.split(","))
        Path(folder, "cluster.yml").write_text(json.dumps(asked))
        controller = bed.start_fleetprof("run", "--hosts", "cluster.yml", "--json", cwd=folder)
        delays, usages = listen(channel, controller, args.seconds)
        output, errors = controller.communicate()
    if controller.returncode:
        sys.exit(errors)

    p99, fifth = delays[math.ceil(0.99 * len(delays)) - 1], len(usages) // 5
    memory = [median(one[0] for one in usages[n * fifth : (n + 1) * fifth]) for n in range(5)]
    print(f"{args.hosts} hosts, {len(delays) / args.seconds:.0f} records/s for {args.seconds} s")
    print(f"delay: median {median(delays):.0f} ms, p99 {p99:.0f} ms, most {delays[-1]:.0f} ms")
    print(f"  p99 is {p99 / MOST_MILLISECONDS:.2f} of the {MOST_MILLISECONDS} ms allowed")
    print("controller's MB in each fifth:", " ".join(f"{one:.1f}" for one in memory))
    print(f"  last / first: {memory[-1] / memory[0]:.3f}")
    print(f"controller's CPU: {(usages[-1][1] - usages[0][1]) / (len(usages) - 1):.2f} cores")
    for warning in json.loads(output)["warnings"]:
        print("warning:", warning)
    if p99 > MOST_MILLISECONDS or memory[-1] > MOST_GROWTH * memory[0]:
        sys.exit("a target was missed")


if __name__ == "__main__":
    main()
