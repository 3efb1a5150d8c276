"""The mounts whose files are never touched: even a `stat` there may wait for a server."""

import os
import re
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.context.pacing import Cache

# Any other kind is taken to have a server, as NFS, Lustre and FUSE do.
_LOCAL_KINDS = """
    bcachefs binfmt_misc bpf btrfs cgroup cgroup2 configfs debugfs devpts devtmpfs efivarfs erofs
    exfat ext2 ext3 ext4 f2fs fusectl hugetlbfs iso9660 jfs mqueue nsfs ntfs3 overlay proc pstore
    ramfs rootfs securityfs selinuxfs squashfs sysfs tmpfs tracefs ubifs vfat xfs zfs
"""
_LOCAL = frozenset(_LOCAL_KINDS.split())
_known = Cache(0.0, share=0.002, free=0.0005)  # a short table is read afresh


def unescaped(place: str) -> str:
    """A path in mountinfo."""
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found.group(1), 8)), place)


def remote_folders(pid: int) -> tuple[str, ...]:
    """As the process's links in /proc spell them, each with a slash at its end."""
    table = "/proc/self/mountinfo"  # that of a process in a chroot leaves mounts out
    with suppress(OSError):
        if os.readlink(f"/proc/{pid}/ns/mnt") != os.readlink("/proc/self/ns/mnt"):
            table = f"/proc/{pid}/mountinfo"
    folders: tuple[str, ...] = _known.get(table, _remote_in, table)
    return folders


def _remote_in(table: str) -> tuple[str, ...]:
    kinds = {}  # of mounts on one place, the last hides the others
    for line in files.peek_text(table).split("\n"):
        head, _, tail = line.partition(" - ")
        if tail:
            kinds[head.split(" ", 5)[4]] = tail.partition(" ")[0]
    return tuple(unescaped(one).rstrip("/") + "/" for one in kinds if kinds[one] not in _LOCAL)
