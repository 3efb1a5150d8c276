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
# Where less got done in the same time, a cause's share of it grew by this much, or it is the next
# share of all that the threads do.
SHARE_GREW = 0.08
WHOLE_WORK = 0.8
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

# Gaps in outcomes

EXPLAINED_GAP = 1.3  # times worse than the peers' median, if an entry of the account holds it
# Where equal hosts compete for cores, as virtual machines do, wall time differed by up to 1.37x.
UNPROFILED_GAP = 1.4
UNEXPLAINED_GAP = 1.5  # a profile does not bear it out, or there is only one peer
UNSEEN_CONTENTION = 2.0  # it queued for a core, and no process was seen to take one
TAIL_ALONE = 4.0  # of a latency, where the rate is as good as the peers'
SPREADS = 3.5  # how far it must lie outside the peers' own spread
TRIFLE = 0.1  # starting a process varies by tens of milliseconds
TRIFLE_OF_TWO = 0.25  # with one peer, or a profile that does not bear it out
GOOD_ROUNDS = 0.25  # in which a slow host's metric may be as good as its peers'
CONFIRMED = 1.1  # times worse, from which an outcome bears out a profile
DID_MORE = 0.9  # a metric that is this much of the peers' slowness excuses more CPU time
ENDED_SOONER = 0.7  # and so does a wall time
MET = 0.12  # within which the times of hosts that met at a barrier lie
ONE_THREAD = 1.05  # busy threads, up to which one's wait at a barrier is the whole member's

# Servers

AWAITED_SERVER = 2.0  # times the clients' wait for its peers, request for request
AWAITED_UNCOUNTED = 3.0  # where requests could not be counted
FEWEST_REQUESTS = 20  # that count as counted
FELT = 0.2  # of the clients' time, that the extra wait must be
SAME_REQUESTS = 1.5  # within which the sizes of requests, and of answers, are the same work
MORE_REQUESTS = 1.25  # times its peers', from which a server was simply given more to do

# CPU profiles

RISK = 0.004  # of blaming an innocent host because of sampling, over all tests of one run
LARGE = 0.04  # of working time: the least function that is looked at
MAJOR = 0.15  # and the least whose share is compared
SHARED = 0.1  # of the peers' time, from which they too are said to run a function
LEAST_EXTRA = 0.05  # of the peers' time: the least that is blamed, in a function that they share
LEAST_EXTRA_UNSHARED = 0.15  # such a one can come and go by a tenth where hosts compete for cores
LEAST_EXTRA_INCIDENTAL = 0.4  # in interrupts and the scheduler
ACROSS_THE_BOARD = 1.3  # times the peers' CPU time
SLOW_FUNCTION = 1.3  # times the peers' seconds in a function, or its odds against the rest
AGAINST_THE_REST = 1.25  # times those odds, below which the whole host is slower
SECONDS_BY_SHARE = 1.27  # times the peers' seconds, where it is the odds that stand out
BORNE_OUT = 0.6  # of a function's extra time, that all CPU time must have too for a laxer test
LESS_OF_A_CORE = 0.93  # of the peers' CPU time, below which only shares are compared
IN_PROPORTION = 0.08  # within which the other functions' shares must then agree
SAME_SHARE = 1.05  # within which a function's share is that of one of two peers
AS_STRONG = 0.6  # of a caller's score, with which its callee is named in its place
NEARLY_ALL = 0.8  # of the extra CPU time, with which one function is named for all
MORE_THAN_ONE_PEER = 1.08  # times the only peer's CPU time
AWAITED = 0.05  # of the peers' working time, that they must wait for longer
NO_SLACK = 0.8  # of its time, for which a member that held others up ran or queued
BUSIER_HOST = 0.1  # of a core, by which a whole host differs
# Equal wrk clients can differ twofold in one of the kernel's functions, but far less in all.
IN_THE_KERNEL = 0.5
KERNEL_FUNCTION = 4.0
KERNEL_OVERALL = 1.5

# A program's own spin loops

FLAT_OUT = 0.97  # of the time, for which nobody slept
SKIPPED_LOOP = 0.6  # of the usual time in a loop, that the last to arrive has at most
SKIPPED_LOOP_OF_TWO = 0.35
REST_IS_WHOLE = 0.95  # of the usual time in the other functions, that it has at least
GAVE_WAY = 0.8  # of their usual seconds, below which all other functions were squeezed
UNEVEN_LOOP = 1.2  # between the members with most and least of a loop
ERRATIC_LOOP = 1.1  # and the same without the highest

# Pools

FEWEST_TASKS = 8
SLOW_TASKS = 1.4  # times the other hosts' median task
TASKS_TRIFLE = 0.02  # the time to start a process varies by this much
POOL_RISK = 0.002
SLOW_TASK = 10.0  # times the median, for one task
TASK_TRIFLE = 0.5  # a busy host can hold up any task for nearly this long

# Profiles without seconds

HEAVIER = 1.5  # times the peers' weight of a function
LEAST_EXTRA_WEIGHT = 0.15  # of the peers' whole weight
SAME_SCALE = 1.25  # within which the rest of a profile shows its weights to be like the peers'

# Stalls, hangs, bottlenecks and imbalance

STALL_PACE = 0.25  # of the CPU time that it used each second before and after
STANDSTILL_PACE = 0.05  # the same, where it waits for a disk or a peer as it always does
STALL_SECONDS = 0.9
STALL_SHARE = 0.01  # of its life, in a long run
STOP_SECONDS = 0.45  # for a signal or a freezer, which no program's own phase looks like
STOPPED = 0.75  # of a slice, for the threads that were stopped
USUAL_WAIT = 0.02  # of the time before and after a stall, for a wait that is part of the work
RHYTHM = 3  # pauses of one cause in one app on one host, from which they are its way of working
PEERS_PAUSE = 0.3  # of a pause's length, that its peers spend on that cause if it is by design
DISK_AT_WORK = 8 << 20  # bytes a second, and more than before: a phase of I/O, and no stall
GRAVE_STALL = 0.1  # of its life, from which a stall is critical

HANG_TAIL = 0.3  # of its life: the last stretch before a timeout, by which an app is judged
STUCK_CORES = 0.004  # up to which it is stuck; or else STANDSTILL_PACE of what it used before
WAITING_CORES = 0.05  # up to which it may be polling for others
ONE_PLACE = 0.9  # of its CPU time, in a barrier or in the one function of a busy loop
LOOP_IN_PEERS = 0.5  # of their CPU time, from which that function is just the work
LOOP_AT_FIRST = 0.1  # the same of its own first stretch, where it has no peers

LIMIT_SECONDS = 0.5  # the shortest life in which a limit is told
LIMIT_SHARE = 0.3  # of its wall time, and of its threads' time at work
SATURATED = 0.9  # of the time, for a server's thread that runs or queues
BUSY_CORES = 0.5  # for a process that keeps a host busy

STRAGGLER_LEAD = 0.3  # of a slice or round, that the median member waits longer than the last
STRAGGLING = 0.5  # of the time, in which there is such a straggler
ONE_STRAGGLER = 0.7  # of that time, above which one member is simply slow
STRAGGLER_MOVES = 2
SHARED_CORES = 0.2  # of the members' time awake, spent queued
STRAGGLER_WORK = 1.8  # times the others' work, where they share cores

SHORTAGE_LOSS = 0.1  # of an app's wall time and of its time at work, lost to a host's shortage
