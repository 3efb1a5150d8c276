"""What a launcher starts in place of the app: `stub.sh JOB [RANK]`.

It asks this host's supervisor what to run, runs that as its child with the launcher's environment,
and reports the exit code, which launchers tend to lose. With no loader there, spawn.py is run first
in the same namespace.
"""

from __future__ import annotations

import fcntl
import json
import os
import signal
import socket
import sys
from array import array
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.processes.spawn import become, login_environment
    from fleetprof.protocol.onhost import FromStub, Launch, ToStub


def main(address: str, job: str, rank: str = "") -> int:
    link = socket.socket(socket.AF_UNIX)
    link.connect("\0" + address)
    peer = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    if int.from_bytes(peer[4:8], sys.byteorder) not in (0, os.stat(sys.argv[1]).st_uid):
        return 126

    def tell(message: FromStub) -> None:
        link.sendall(json.dumps(message).encode() + b"\n")

    tell({"op": "call", "job": job, "rank": int(rank) if rank else None, "pid": os.getpid()})
    fds = array("i")
    first, rights, _, _ = link.recvmsg(1, 256, socket.MSG_CMSG_CLOEXEC)
    replies = link.makefile("rb")
    if not first:
        return 1
    order: ToStub = json.loads(os.fsdecode(first + replies.readline()))
    if order["e"] == "leave":
        return order["code"]
    fds.frombytes(rights[0][2])
    env, given = _environment(order), dict(zip(order["fds"], fds))
    child = os.fork()
    if not child:
        become(order["argv"], env, given, order["cwd"], order["tag"], order["user"], order["cpus"])
    for fd in fds:
        os.close(fd)
    # Launchers signal the whole group; we stay, to say how the app took it.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    tell({"op": "spawned", "pid": child})
    ended = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    assert ended
    code = ended.si_status + (0 if ended.si_code == os.CLD_EXITED else 128)
    with suppress(OSError):
        tell({"op": "exited", "code": code})
        replies.readline()  # collectors need the pid until they have stopped
    os.waitpid(child, 0)
    return code


def _environment(order: Launch) -> dict[str, str]:
    env = login_environment()
    if env.get("PMI_FD", "") in map(str, order["fds"]):
        env["PMI_FD"] = str(fcntl.fcntl(int(env["PMI_FD"]), fcntl.F_DUPFD, 10))
    locale = order["locale"] if env.get("LC_ALL") == "C" else {}
    return {k: v for k, v in {**env, **locale, **order["env"]}.items() if v is not None}


if __name__ == "__main__":
    sys.exit(main(*sys.argv[2:]))
