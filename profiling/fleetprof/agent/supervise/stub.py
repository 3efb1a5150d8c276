"""What a launcher starts in place of the app: `stub.sh JOB [RANK]`. It stands alone.

It asks this host's supervisor what to run, runs that as its child with the launcher's environment,
and reports the exit code, which launchers tend to lose.
"""

from __future__ import annotations

import fcntl
import json
import os
import resource
import signal
import socket
import sys
from array import array
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.protocol.onhost import FromStub, Launch, ToStub

_RLIMIT_LOCKS = 10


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
    child = os.fork()
    if not child:
        _become(order, dict(zip(order["fds"], fds)))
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


def _become(order: Launch, fds: dict[int, int]) -> None:
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition("=") for entry in os.fsdecode(file.read()).split("\0")]
        env = {name: value for name, _, value in entries if name}
        if env.get("PMI_FD", "") in map(str, fds):
            env["PMI_FD"] = str(fcntl.fcntl(int(env["PMI_FD"]), fcntl.F_DUPFD, 10))
        moved = {to: fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 10) for to, fd in fds.items()}
        for to, fd in moved.items():
            os.dup2(fd, to)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        with suppress(ValueError, OSError):
            hard = resource.getrlimit(_RLIMIT_LOCKS)[1]
            resource.setrlimit(_RLIMIT_LOCKS, (order["tag"], hard))
        if order["cpus"]:
            os.sched_setaffinity(0, order["cpus"])
        user = order["user"]
        if user and user["uid"] != os.geteuid():
            os.setgroups(user["groups"])
            os.setgid(user["gid"])
            os.setuid(user["uid"])
        locale = order["locale"] if env.get("LC_ALL") == "C" else {}
        whole = {k: v for k, v in {**env, **locale, **order["env"]}.items() if v is not None}
        os.chdir(order["cwd"])
        os.execve(order["argv"][0], order["argv"], whole)
    except Exception as error:
        os.write(2, os.fsencode(f"fleetprof: cannot start the app: {error}\n"))
    finally:
        os._exit(127)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[2:]))
