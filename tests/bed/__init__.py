"""A cluster of real sshd hosts on one machine, for tests and benchmarks.

As root, each host has its own network, PID, mount, IPC and UTS namespaces, its own boot id, and a
private /tmp, /var/tmp, /dev/shm, /run and /home (root's home is /home/root). The controller has a
network namespace with no route out. Nothing is named system-wide, so any number of beds coexist,
and a bed ends with the process that made it, even after `kill -9`.

Without root, or with FLEETPROF_BED=loopback, the hosts are unprivileged sshds on loopback, and
what is marked * raises Unavailable, which skips a test.

    with Bed(3) as bed:                   # also: sftp=True, sshd=["MaxSessions 0"]
        bed.names                         # ["node1", "node2", "node3"]
        bed.address(host), bed.port(host)
        bed.shared                        # where every host sees `bed.folder`

As the controller, whose ~/.ssh (`bed.ssh_dir`) and /etc/hosts know the hosts:

    bed.fleetprof(*args, cwd=, env=)      # -> CompletedProcess, in text; `env` is added
    bed.start_fleetprof(*args, cwd=)      # -> Popen, whose pid is the controller's own
    bed.run(argv), bed.start(argv)        # the same for any program
    bed.controller(argv)                  # -> the argv that does so
    with bed.inside(): ...                # this thread, and those it starts, are the controller

On a host, without SSH. `CONTROLLER` may stand for a host in all four.

    bed.on(host, argv or shell text, check=True)   # -> CompletedProcess
    bed.processes(host)                   # -> [Process(pid, parent, name, argv)] beyond the bed's
    bed.kill(host, pid, signal)           # pids are the host's own
    bed.path(host, "/var/tmp")            # -> a Path to the host's file; do not resolve() it

    bed.leftovers()                       # -> {host: processes} that stay for 5 s
    bed.connections(host)                 # -> its sshd processes that serve a connection

Faults and oddities. `bed.reset()` undoes them, ends all processes and empties /tmp, /var/tmp and
/dev/shm.

    bed.drop(host)                        # kill its live SSH connections
    bed.delay(host, 0.05)                 # seconds added to each round trip of new connections
  * bed.cut(host), bed.mend(host)         # unplug it, and plug it back in
  * bed.reboot(host)                      # pids start again; /var/tmp and /home are kept
  * bed.disk(host, "/var/tmp/d", size="1m", noexec=False, full=False)   # or CONTROLLER
  * bed.user(shell="tcsh", rc={".cshrc": "echo hi"}, sudo="password")   # -> a new login's name
                                          # sudo is None, "nopasswd" or "password" (PASSWORD)
  * with tests.bed.slurm.allocation(bed) as env: ...   # a real Slurm; `env` is as inside salloc

* `Bed(3, cgroups=True)` makes each host a machine of its own, with its own cgroups, /proc/stat and
/proc/pressure. The hosts get equal shares of the cores. `bed.hosts[name]` is then a `Host`, which
plants limits, pauses, neighbours and bad links (see faults.py), until `bed.reset()`.
"""

from tests.bed.bed import CONTROLLER, Bed
from tests.bed.faults import Host
from tests.bed.logins import PASSWORD
from tests.bed.machine import TOOLS, Unavailable, has_namespaces
from tests.bed.processes import Process, wait_for

__all__ = [
    "CONTROLLER",
    "PASSWORD",
    "TOOLS",
    "Bed",
    "Host",
    "Process",
    "Unavailable",
    "has_namespaces",
    "wait_for",
]
