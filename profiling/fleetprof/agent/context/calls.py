"""System calls that block: their numbers, and the line of /proc/PID/task/TID/syscall."""

import os

from fleetprof.agent import files

# Each name, its number on x86-64, and that in the generic table, which aarch64 and RISC-V use.
_TABLE = """
    read 0 63  write 1 64  open 2 -  close 3 57  stat 4 -  fstat 5 80  lstat 6 -  poll 7 -
    mmap 9 222  mprotect 10 226  munmap 11 215  brk 12 214  ioctl 16 29  pread64 17 67
    pwrite64 18 68  readv 19 65  writev 20 66  select 23 -  mremap 25 216  msync 26 227
    madvise 28 233  pause 34 -  nanosleep 35 101  sendfile 40 71  connect 42 203  accept 43 202
    sendto 44 206  recvfrom 45 207  sendmsg 46 211  recvmsg 47 212  clone 56 220  fork 57 -
    vfork 58 -  execve 59 221  exit 60 93  wait4 61 260  semop 65 193  msgsnd 69 189  msgrcv 70 188
    fcntl 72 25  flock 73 32  fsync 74 82  fdatasync 75 83  truncate 76 45  ftruncate 77 46
    rename 82 -  mkdir 83 -  rmdir 84 -  creat 85 -  unlink 87 -  rt_sigtimedwait 128 137
    rt_sigsuspend 130 133  mlock 149 228  mlockall 151 230  sync 162 81  readahead 187 213
    futex 202 98  io_getevents 208 4  io_submit 209 2  getdents64 217 61  restart_syscall 219 128
    semtimedop 220 192  fadvise64 221 223  clock_nanosleep 230 115  exit_group 231 94
    epoll_wait 232 -  mq_timedsend 242 182  mq_timedreceive 243 183  waitid 247 95  openat 257 56
    mkdirat 258 34  newfstatat 262 79  unlinkat 263 35  renameat 264 38  pselect6 270 72
    ppoll 271 73  splice 275 76  tee 276 77  sync_file_range 277 84  vmsplice 278 75
    epoll_pwait 281 22  fallocate 285 47  accept4 288 242  preadv 295 69  pwritev 296 70
    recvmmsg 299 243  syncfs 306 267  sendmmsg 307 269  renameat2 316 276  copy_file_range 326 285
    preadv2 327 286  pwritev2 328 287  statx 332 291  io_pgetevents 333 292  io_uring_enter 426 426
    clone3 435 435  openat2 437 437  epoll_pwait2 441 441  futex_waitv 449 449  futex_wait 455 455
"""
_COLUMNS = {"x86_64": 1, "aarch64": 2, "riscv64": 2}


def names_on(machine: str) -> dict[bytes, str]:
    """By number, as /proc spells it. Empty for a machine that is not known."""
    words, column = _TABLE.split(), _COLUMNS.get(machine)
    pairs = zip(words[column::3], words[::3]) if column else ()
    return {number.encode(): name for number, name in pairs if number != "-"}


_NAMES = names_on(os.uname().machine)


class Call:
    """A thread's system call. Its name is None if it is in none, or in one that is not known."""

    __slots__ = ("_words", "is_outside", "name", "pid", "state", "tid", "wchan")

    def __init__(self, pid: int, tid: int, state: bytes, line: bytes, wchan: bytes) -> None:
        self.pid, self.tid, self.state, self.wchan = pid, tid, state, wchan
        self._words = words = line.split()
        self.is_outside = words[:1] == [b"-1"]  # as in a page fault
        # A 32-bit program has other numbers, and a stack below 4 GB.
        is_whole = len(words) == 9 and len(words[7]) > len("0xffffffff")
        self.name = _NAMES.get(words[0]) if is_whole else None

    def argument(self, place: int) -> int:
        return int(self._words[place + 1], 16)

    def integer(self, place: int) -> int:
        """An argument that is a C `int`."""
        return (self.argument(place) + (1 << 31) & 0xFFFFFFFF) - (1 << 31)

    def is_on_stack(self, address: int) -> bool:
        """Whether it lies in the innermost few frames."""
        return 0 <= address - int(self._words[7], 16) < 512

    def memory(self, address: int, size: int) -> bytes:
        """Less, or nothing, where it is denied or not mapped."""
        if not 0 < address < 1 << 62:
            return b""
        return files.read_from(f"/proc/{self.tid}/mem", address, size)

    def given(self, address: int, size: int) -> bytes:
        """Memory that may be stored. Nothing if the thread has run: a buffer is soon reused."""
        folder = f"/proc/{self.pid}/task/{self.tid}/"
        counts, data = files.peek(folder + "schedstat"), self.memory(address, size)
        is_in_call = data and files.peek(folder + "syscall").split() == self._words
        return data if is_in_call and files.peek(folder + "schedstat") == counts else b""

    def text(self, address: int) -> str:
        return os.fsdecode(self.given(address, 1024).partition(b"\0")[0])
