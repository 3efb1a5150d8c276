"""A loopback host's init: it runs sshd, adopts its orphans, and ends them when its input ends."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys

from tests.bed.processes import descendants

_PR_SET_CHILD_SUBREAPER = 36

if __name__ == "__main__":
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        sshd = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=sys.stderr)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps them
        print(os.getpid(), flush=True)
        sys.stdin.read()
    finally:
        while left := descendants(os.getpid()):
            for process in left:
                with contextlib.suppress(OSError):
                    os.kill(process.pid, signal.SIGKILL)
