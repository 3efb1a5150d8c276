"""`warm_server.py SOCKET`: see tests/warm.py."""

import ctypes
import gc
import importlib
import marshal
import os
import pkgutil
import select
import signal
import socket
import sys

import fleetprof
from fleetprof.cli import main

# Any other variable might have changed how Python starts, or what an import does.
READ_LATE = {"HOME", "PATH", "PWD", "OLDPWD", "SHLVL", "_", "SSH_AUTH_SOCK", "PYTEST_CURRENT_TEST"}
# These reckon with the time that their own imports take.
TIMED = {"begin", "end"}


def import_all():
    for found in pkgutil.walk_packages(fleetprof.__path__, "fleetprof."):
        if not found.name.startswith(("fleetprof.agent", "fleetprof.pytest_plugin")):
            importlib.import_module(found.name)
    for name in ("duckdb", "fabric", "numpy"):
        importlib.import_module(name)
    gc.freeze()


def next_link(listener):
    """Returns in a new process for each stub."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while 0 not in select.select([0, listener], [], [])[0]:
        link = listener.accept()[0]
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            listener.close()
            return link
        link.close()
    os._exit(0)


def stand_by(link, pid):
    """Tell the stub how the command ended, or end the command if the stub goes first."""
    if link in select.select([link, os.pidfd_open(pid)], [], [])[0]:
        os.kill(pid, signal.SIGKILL)
    else:
        link.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def join(pid):
    libc = ctypes.CDLL(None, use_errno=True)
    for kind in ("net", "mnt"):
        path = f"/proc/{pid}/ns/{kind}"
        if os.readlink(path) != os.readlink(f"/proc/self/ns/{kind}"):
            with open(path) as namespace:
                assert not libc.setns(namespace.fileno(), 0), os.strerror(ctypes.get_errno())


def become_command(link):
    request, descriptors, _, _ = socket.recv_fds(link, 1 << 20, 3)
    stub, sys.argv, env, folder, umask = marshal.loads(request)
    changed = {name for name, _ in env.items() ^ os.environ.items()}
    if changed - READ_LATE or TIMED & {*sys.argv[1:2]} or any(map(os.isatty, descriptors)):
        link.send(b"cold")
        os._exit(0)
    if pid := os.fork():
        for fd in descriptors:
            os.close(fd)
        stand_by(link, pid)
    link.close()
    for number, fd in enumerate(descriptors):
        os.dup2(fd, number)
        os.close(fd)
    os.setsid()
    join(stub)
    os.chdir(folder)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(env)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


import_all()
listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
listener.bind(sys.argv[1])
listener.listen()
print("ready", flush=True)
become_command(next_link(listener))
main()
