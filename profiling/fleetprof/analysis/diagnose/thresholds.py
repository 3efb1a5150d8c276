"""Every threshold of the diagnosis. Shares are from 0 to 1, and times are in seconds."""

# The account

# A thread that lives through this share of an execution, and spends the next of its life on timers
# and mutexes, is a background thread, so long as another is at work for the last.
BACKGROUND_LIFE = 0.9
BACKGROUND_BLOCKED = 0.95
FOREGROUND_WORK = 0.1
BACKGROUND_READER = 0.999  # the same for a pipe or a socket, where a slow answer looks much alike

# Explaining a gap

FAIR_PART = 0.3  # of a gap, below which nothing is called its cause
MOST_OF_A_GAP = 0.6  # a resource that holds this is the cause, whoever waits on a mutex behind it
LEAST_LOSS = 0.3  # of the usual time: the gap that is assumed where an outcome does not give one
NAMED_PART = 0.4  # of a cause's seconds, that a function must hold to be named
RUNTIME_PART = 0.5  # of extra CPU time, from which it is put down to garbage collection or reclaim
SAME_WORK_BESIDES = 0.5  # of the usual CPU time, that the others use if a child is called extra

# Following a wait to its other end

SERVER_AT_WORK = 0.3  # of a client's wait, for which its server is not idle, if it is to blame
LINK_DELAY = 3.0  # times the round trip of the other links
LINK_DELAY_SECONDS = 0.0005  # and this much more
LOSSY = 0.005  # of segments, sent again
LOSSY_SEGMENTS = 4
BULK_BYTES = 1 << 16  # and ten times what comes back: a transfer, and no conversation
LINK_BUSY = 0.5  # of a transfer's time, with data that the link has yet to deliver

# Slow hosts

# Stalls, hangs, bottlenecks and imbalance
