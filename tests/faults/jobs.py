"""What runs while faults strike. /tmp/<word> is what really happened, whatever fleetprof says."""

import random
import shutil

BLOCKS = [random.Random(seed).randbytes(30_000) for seed in range(4)]
BIG = random.Random(9).randbytes(6_000_000)
# work.sh ID [PROGRAM]
WORK = """
    echo x >>/tmp/launched-$1
    echo $1 >&2
    cat /tmp/block-0 && touch /tmp/printed-$1-0
    touch /tmp/measure
    n=0; while [ $n -lt 30000 ]; do n=$((n + 1)); done
    cut -d' ' -f1 /proc/$$/schedstat >/tmp/cpu-$1 && touch /tmp/burned-$1
    [ -z "$2" ] || $2 >/dev/null || exit
    for block in 1 2 3; do
      sleep $PAUSE
      cat /tmp/block-$block >/dev/stdout && touch /tmp/printed-$1-$block
    done
    head -c $SIZE /tmp/big >big && touch /tmp/completed-$1
"""
_HEAD = """
    hosts: node[1-2]
    workdir: /var/tmp/disk
    reconnect: 2s
    tune: {sysctl: {net.core.somaxconn: 555}}
    apps:
      load:
        files: [work.sh]
        setup: touch /tmp/setup; sleep 0.1
        teardown: touch /tmp/teardown; sleep 0.1
"""
_SERVED = """\
        run: sh work.sh load
        env: {PAUSE: 0.15, SIZE: 6000000}
      server:
        hosts: node1
        run: |
          echo x >>/tmp/launched-server
          (setsid env -i sleep 600 &)
          touch /tmp/ready; sleep 0.2; echo up; sleep 600
        ready: {log: up, timeout: 20s}
"""
CLUSTERS = {
    "apps": _HEAD + _SERVED,
    "windows": _HEAD + _SERVED,
    "mpi": _HEAD.replace("[work.sh]", "[work.sh, ranks]")
    + """\
        run: sh work.sh rank-$FLEETPROF_RANK ./ranks
        env: {PAUSE: 0.1, SIZE: 6000000}
        mpi: {}
""",
    "pool": _HEAD
    + """\
        run: sh work.sh ${PWD##*/}
        env: {PAUSE: 0.03, SIZE: 1000000}
        pool: {count: 6}
""",
}
SIZES = {"apps": 6_000_000, "windows": 6_000_000, "mpi": 6_000_000, "pool": 1_000_000}
# The controller of the job `windows`. It ends as `run --json` does.
HARNESS = """
    import json, sys, time

    try:
        import fleetprof

        with fleetprof.start("cluster.yml", wait="20s") as run:
            with run.window("suite"):
                for number in range(4):
                    with run.window("query", n=number):
                        open(f"opened-{number}", "w").close()
                        time.sleep(0.1)
    except KeyboardInterrupt:
        sys.exit(130)
    except fleetprof.FleetprofError as error:
        print(error, file=sys.stderr)
        sys.exit(4 if "the run is over" in str(error) else error.exit_code)
    print(json.dumps(run.summary))
    sys.exit(run.summary["exit"])
"""


def prepare(project, job, hosts, ranks):
    """`ranks` is tests/programs/ranks.c, built."""
    project.write(CLUSTERS[job])
    project.write(WORK, "work.sh")
    project.write(HARNESS, "harness.py")
    shutil.copy(ranks, project.folder)
    for host in hosts:
        project.bed.path(host, "/tmp/big").write_bytes(BIG)
        for number, block in enumerate(BLOCKS):
            project.bed.path(host, f"/tmp/block-{number}").write_bytes(block)
