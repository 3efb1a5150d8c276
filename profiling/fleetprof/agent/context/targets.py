"""Telling what a blocked thread waits on, from its state, its system call and its wchan."""

import os
from collections.abc import Callable

from fleetprof.agent.context import descriptors, kin, mappings, sockets
from fleetprof.agent.context.calls import Call
from fleetprof.agent.context.cgroups import Cgroups
from fleetprof.agent.context.channels import READ, WRITE, Channels
from fleetprof.agent.context.file_locks import FileLocks
from fleetprof.agent.context.futexes import CONDITION, Futexes
from fleetprof.agent.context.pacing import Cache
from fleetprof.agent.context.polls import Polls
from fleetprof.agent.context.usage import Usage
from fleetprof.agent.context.wait import IDLE, UNKNOWN, Wait, waiting
from fleetprof.agent.context.wchans import wait_at

_WAITING_FCNTLS = (7, 38)  # F_SETLKW and F_OFD_SETLKW
_P_PID = 1
_AT_CALLS = "openat openat2 newfstatat statx mkdirat unlinkat renameat renameat2"
_WRITING = (b"dirty", b"writeback", b"jbd2")  # in a wchan


class Targets:
    """One serves all recordings, which also share what it knows of the host."""

    def __init__(self) -> None:
        self.cgroups, self.sockets, self.usage = Cgroups(), sockets.Sockets(), Usage()
        self.build_ids, self.surveys = Cache(600.0), 0
        openers = descriptors.Openers()
        self._channels = Channels(self.sockets, openers)
        self._futexes, self._polls = Futexes(), Polls(self._channels)
        self._locks = FileLocks(openers)
        self._children, self._faults, self._direct = Cache(0.1), Cache(1.0), Cache(1.0)
        handlers: dict[str, Callable[[Call], Wait]] = {
            "futex": self._futexes.wait,
            "futex_wait futex_waitv": lambda _: CONDITION,
            "flock": self._locks.wait,
            "fcntl": self._on_fcntl,
            "semop semtimedop": lambda _: waiting("lock", "semaphore"),
            "nanosleep clock_nanosleep": lambda _: waiting("sleep"),
            "restart_syscall": self._on_restart,
            "poll ppoll select pselect6 epoll_wait epoll_pwait epoll_pwait2": self._polls.wait,
            "wait4 waitid": self._on_child,
            "vfork fork clone clone3": self._on_fork,
            "pause rt_sigsuspend rt_sigtimedwait": self._on_signal,
            "read readv pread64 preadv preadv2 recvfrom recvmsg recvmmsg": self._on_read,
            "accept accept4": self._on_accept,
            "write writev pwrite64 pwritev pwritev2 sendto sendmsg sendmmsg": self._on_write,
            "vmsplice sendfile splice tee copy_file_range": self._on_copy,
            "connect": self._on_connect,
            "fsync fdatasync sync_file_range syncfs fallocate ftruncate fstat": _on_file,
            "getdents64 readahead fadvise64": _on_file,
            "open creat stat lstat truncate rename mkdir rmdir unlink": _on_path,
            _AT_CALLS: _on_path,
            # Halfway through execve, the address of its path is one in the new program.
            "sync msync execve": lambda _: waiting("disk"),
            "io_submit io_getevents io_pgetevents io_uring_enter": self._on_asynchronous,
            "mmap munmap mremap mprotect madvise brk mlock mlockall": self._on_memory,
            "msgrcv mq_timedreceive": lambda _: waiting("pipe", "message queue", is_idle=True),
            "msgsnd mq_timedsend": lambda _: waiting("pipe", "message queue"),
        }
        self._handlers = {name: one for names, one in handlers.items() for name in names.split()}

    def of(self, pid: int, tid: int, state: bytes, syscall: bytes, wchan: bytes) -> Wait:
        """`syscall` and `wchan` are as /proc has them, and empty where they are denied."""
        if state == b"T":
            return waiting("stopped", "SIGSTOP")
        if state == b"t":
            return waiting("stopped", "tracer", kin.tracer_of(tid))
        placed = wait_at(wchan)
        # Since Linux 6.1, a sleeper that version 1 freezes only changes its state to D.
        if state == b"D" or placed.cause == "stopped":
            group = self.cgroups.frozen(pid, is_v2=state != b"D")
            if group or placed.cause == "stopped":
                return waiting("stopped", f"frozen cgroup {group}" if group else "freezer")
        call = Call(pid, tid, state, syscall, wchan)
        handler = self._handlers.get(call.name or "")
        if placed.cause == "memory":
            wait = placed
        elif handler:
            wait = handler(call)
        elif call.is_outside and state == b"D":
            wait = self._on_memory(call)
        elif placed.cause == "child":
            wait = self._child(call) or placed
        else:
            is_untold = placed is UNKNOWN and call.name is None
            wait = waiting("disk") if state == b"D" and is_untold else placed
        return Wait(wait[0], call.name, *wait[2:])

    def close(self) -> None:
        self.sockets.close()

    def _on_read(self, call: Call) -> Wait:
        return self._channels.transfer(call, 0, READ)

    def _on_write(self, call: Call) -> Wait:
        return self._channels.transfer(call, 0, WRITE)

    def _on_accept(self, call: Call) -> Wait:
        return self._on_read(call)._replace(cause="peer", is_idle=True)

    def _on_connect(self, call: Call) -> Wait:
        family = int.from_bytes(call.memory(call.argument(1), 2), "little")
        if family == sockets.UNIX[0]:  # the server's queue is full
            address = call.given(call.argument(1), max(0, min(call.integer(2), 128)))
            return waiting("peer", sockets.unix_path(address[2:]) or None)
        return self._on_write(call)._replace(cause="network", is_idle=False)

    def _on_copy(self, call: Call) -> Wait:
        """Only the wchan can tell which of the two ends holds it up."""
        places = {"sendfile": (1, 0), "tee": (0, 1), "vmsplice": (0, 0)}.get(
            call.name or "", (0, 2)
        )
        source, sink = (
            self._channels.transfer(call, place, events)
            for place, events in zip(places, (READ, WRITE))
        )
        cause = wait_at(call.wchan).cause
        if source.cause == sink.cause == "pipe":
            return source if b"read" in call.wchan else sink
        if any(part in call.wchan for part in _WRITING):
            return sink
        if source.cause == cause:
            return source
        return source if sink.cause == "disk" and cause != "disk" else sink

    def _on_fcntl(self, call: Call) -> Wait:
        return self._locks.wait(call) if call.integer(1) in _WAITING_FCNTLS else UNKNOWN

    def _on_restart(self, call: Call) -> Wait:
        """A call with a timeout goes on like this after a stop, with the arguments that it had."""
        if b"futex" in call.wchan:
            return self._futexes.wait(call)
        if b"poll" in call.wchan:
            call.name = "poll"
            return self._polls.wait(call)
        return waiting("sleep") if len(call.wchan) > 1 else UNKNOWN

    def _child(self, call: Call, wanted: int = 0) -> Wait | None:
        """Unless one is named, the youngest: that is a shell's command in the foreground."""
        children = kin.forked_by(call.pid, call.tid)
        children = children or self._children.get(call.pid, kin.children_of, call.pid)
        child = kin.party(wanted if wanted in children else children[-1]) if children else None
        return waiting("child", child[0], child) if child else None

    def _on_child(self, call: Call) -> Wait:
        is_named = call.name == "waitid" and call.integer(0) == _P_PID
        return self._child(call, call.integer(1 if is_named else 0)) or waiting("child")

    def _on_fork(self, call: Call) -> Wait:
        placed = wait_at(call.wchan)
        is_vfork = call.name == "vfork" or placed.cause == "child"
        return (self._child(call) or waiting("child")) if is_vfork else placed

    def _on_signal(self, call: Call) -> Wait:
        # A server's thread for signals waits for none of the children that other threads have.
        is_parent = call.tid == call.pid or kin.forked_by(call.pid, call.tid)
        return (self._child(call) if is_parent else None) or IDLE

    def _on_asynchronous(self, call: Call) -> Wait:
        path, has_sockets = self._direct.get(call.pid, descriptors.asynchronous_files, call.pid)
        if call.name == "io_uring_enter":  # which serves sockets as well
            return IDLE if has_sockets and not path else waiting("disk", path)
        # A database's threads for completions wait with a timeout, whether or not any is due.
        return waiting("disk", path, is_idle=call.name != "io_submit" and bool(call.argument(4)))

    def _on_memory(self, call: Call) -> Wait:
        if b"rwsem" in call.wchan or b"mmap" in call.wchan or b"vma" in call.wchan:
            return waiting("lock", "address space")
        if wait_at(call.wchan).cause != "disk":
            return waiting("memory")
        path = self._faults.get(call.pid, mappings.faulting_file, call.pid)
        # A write to a mapped file waits for the disk, however much memory is free.
        is_writing = any(part in call.wchan for part in _WRITING)
        return waiting("disk" if is_writing else "memory", path)


def _on_file(call: Call) -> Wait:
    return waiting(
        "disk", mappings.undeleted(descriptors.link_of(call.pid, call.integer(0))) or None
    )


def _on_path(call: Call) -> Wait:
    name = call.name or ""
    has_folder = name in _AT_CALLS.split()
    path = call.text(call.argument(1 if has_folder else 0))
    if path and not path.startswith("/"):
        fd = call.integer(0) if has_folder else descriptors.AT_FDCWD
        folder = descriptors.link_of(call.pid, fd)
        path = os.path.normpath(os.path.join(folder, path))
    cause = wait_at(call.wchan).cause
    # Only a FIFO is opened in a sleep that signals can end. Some kernels give no wchan.
    if "open" in name and call.state == b"S" and len(call.wchan) <= 1:
        cause = "pipe"
    return waiting("pipe" if cause == "pipe" else "disk", path or None)
