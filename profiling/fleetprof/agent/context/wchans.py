"""What the kernel function in which a thread sleeps tells, where its system call tells nothing."""

import re
from functools import lru_cache

from fleetprof.agent.context.wait import IDLE, UNKNOWN, Wait, waiting

# The first that matches counts. Names differ between kernels, so these are parts of names.
_PLACES = (
    (rb"refrigerator|do_freezer_trap", waiting("stopped")),
    (
        rb"mem_cgroup|try_charge|reclaim|shrink_|try_to_free|swap|compact|migration_entry"
        rb"|alloc_pages|congestion_wait|wait_iff_congested|userfault|lock_(page_)?or_retry",
        waiting("memory"),
    ),
    (rb"nanosleep", waiting("sleep")),
    # Most threads in a futex wait for work, and nothing here tells those from the rest.
    (rb"futex", waiting("lock", is_idle=True)),
    (rb"locks_|flock|setlk|lock_file_wait|semtimedop", waiting("lock")),
    (rb"^do_wait$|wait4|waitid|vfork|kernel_clone|do_fork", waiting("child")),
    (rb"pipe_|fifo_open|wait_for_partner", waiting("pipe")),
    (rb"accept|wait_for_more_packets", waiting("peer", is_idle=True)),
    (rb"wait_for_connect|wait_connect|inet_stream_connect", waiting("network")),
    (rb"sk_wait|sk_stream|unix_|tcp_|sock_alloc_send", waiting("peer")),
    (
        rb"io_schedule|folio_wait|folio_lock|on_page|lock_page|on_buffer|jbd2|ext4|xfs|xlog|btrfs"
        rb"|blk_|bio_|_dio_|rq_qos|wbt_|dirty_pages|writeback|wb_wait|nfs|rpc_wait|fuse"
        rb"|request_wait_answer|read_events",
        waiting("disk"),
    ),
    (rb"poll|select|sigsuspend|sigtimedwait|pause|tty_read", IDLE),
)


@lru_cache(512)
def wait_at(wchan: bytes) -> Wait:
    return next((wait for pattern, wait in _PLACES if re.search(pattern, wchan)), UNKNOWN)
