"""Parts that the tests of stalls, hangs and bottlenecks build their runs from."""

from fleetprof.model.wall_time import Endpoint, Party
from tests.synthetic_waits import add, address_of, blocked, runs

PORT = 6379
WORK = runs("main;solve")
STOPPED = blocked("stopped", target="SIGSTOP")
ASLEEP = blocked("sleep", "main;back_off")
FILE_LOCK = blocked("lock", "main;append_row", target="/data/log", holder=Party("rsync", 4410))
MUTEX = blocked("lock", "main;take_ticket", target="mutex")
FSYNC = blocked("disk", "main;commit", call="fsync", target="/data/wal")
FOR_WORK = blocked("peer", "main;poll_clients", is_idle=True)
BARRIER = runs("main;MPI_Barrier")


def reply_from(host):
    peer = Endpoint(address_of(host), PORT)
    return blocked("peer", "main;read_reply", target=str(peer), peer=peer)


def mix(seconds, busy, wait):
    """A plan that runs for the share `busy` of its time."""
    return {
        key: part for key, part in ((WORK, seconds * busy), (wait, seconds * (1 - busy))) if part
    }


def add_server(run, host, plans, app="db", **fields):
    context = {"listening": [PORT]} | fields.pop("context", {})
    return add(run, host, app, {app: plans}, kind="service", context=context, **fields)
