"""Every threshold of the findings. Shares are from 0 to 1, and times are in seconds."""

# The account

# A thread that lives through this share of an execution, and spends the next of its life on timers
# and mutexes, is a background thread, so long as another is at work for the last.
BACKGROUND_LIFE = 0.9
BACKGROUND_BLOCKED = 0.95
FOREGROUND_WORK = 0.1
BACKGROUND_CPU = 0.5  # of the execution's, above which it does the work, however long it waits
BACKGROUND_READER = 0.999  # the same for a pipe or a socket, where a slow answer looks much alike

# Who is compared with whom

SAME_TIME = 0.04  # of the median, within which members took equally long
SAME_TIME_SECONDS = 0.01  # and this much more
SAME_TIME_MEMBERS = 0.9  # the share of them that must lie so close
STOPPED_TOGETHER = 0.1  # of their time, within which executions count as stopped together

# Explaining a gap

FAIR_PART = 0.3  # of a gap, below which nothing is called its cause
MOST_OF_A_GAP = 0.6  # a resource that holds this is the cause, whoever waits on a mutex behind it
LEAST_LOSS = 0.3  # of the usual time: the gap that is assumed where an outcome does not give one
# Where less got done in the same time, a cause's share of it grew by this much, or it is the next
# share of all that the threads do.
SHARE_GREW = 0.08
WHOLE_WORK = 0.8
LESS_TO_RUN = 0.5  # the power of the work by which CPU time falls, if a timer is the cause
NAMED_PART = 0.4  # of a cause's seconds, that a function must hold to be named
RUNTIME_PART = 0.5  # of extra CPU time, from which it is put down to garbage collection or reclaim
SAME_WORK_BESIDES = 0.5  # of the usual CPU time, that the others use if a child is called extra
WHOLE_CHILD = 0.8  # of the wait for an extra child, from which the child's own wait is the cause

# Following a wait to its other end

SERVER_AT_WORK = 0.3  # of a client's wait, for which its server is not idle, if it is to blame
PARKED_ELSEWHERE = 0.05  # of a server's wait in a function, that its peers may have there too
LINK_DELAY = 3.0  # times the round trip of the other links
LINK_DELAY_SECONDS = 0.0005  # and this much more
LOSSY = 0.005  # of segments, sent again
LOSSY_SEGMENTS = 4
OUT_OF_ORDER = 0.05  # of segments received, where the sender is not recorded
BULK_BYTES = 1 << 16  # from which it is a transfer, and no conversation
BULK_RATIO = 10.0  # times what comes back, that a transfer sends as well
LINK_BUSY = 0.5  # of a transfer's time, with data that the link has yet to deliver

# Gaps in outcomes

EXPLAINED_GAP = 1.3  # times worse than the peers' median, if an entry of the account holds it
# Where equal hosts compete for cores, as virtual machines do, wall time differed by up to 1.37x.
UNPROFILED_GAP = 1.4
UNEXPLAINED_GAP = 1.5  # a profile does not bear it out, or there is only one peer
UNSEEN_CONTENTION = 2.0  # it queued for a core, and no process was seen to take one
TAIL_ALONE = 4.0  # of a latency, where the rate has no gap
SPREADS = 3.5  # how far it must lie outside the peers' own spread
BEYOND_TWO = 2.0  # or else times the worse of its peers, where it has just two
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
UNCOUNTED_SECONDS = 0.5  # before a connection is closed, whose requests may be missed
FELT = 0.2  # of the clients' time, that the extra wait must be
SAME_REQUESTS = 1.5  # within which the sizes of requests, and of answers, are the same work
MORE_REQUESTS = 1.25  # times its peers', from which a server was simply given more to do

# CPU profiles

RISK = 0.004  # of blaming an innocent host because of sampling, over all tests of one run
LARGE = 0.04  # of working time: the least function that is looked at
MAJOR = 0.15  # and the least whose share is compared
LARGE_CALLER = LARGE / 2  # of a whole group's working time, for a function with its callees
SHARED = 0.1  # of the peers' time, from which they too are said to run a function
LEAST_EXTRA = 0.05  # of the peers' time: the least that is blamed, in a function that they share
LEAST_EXTRA_UNSHARED = 0.15  # such a one can come and go by a tenth where hosts compete for cores
LEAST_EXTRA_INCIDENTAL = 0.4  # in interrupts and the scheduler
ACROSS_THE_BOARD = 1.3  # times the peers' CPU time
SLOW_FUNCTION = 1.3  # times the peers' seconds in a function, or its odds against the rest
AGAINST_THE_REST = 1.25  # times those odds, below which the whole host is slower
SECONDS_BY_SHARE = 1.27  # times the peers' seconds, where it is the odds that stand out
BORNE_OUT = 0.6  # of a function's extra time, that all CPU time must have too for a laxer test
ADDED_TIME = 0.15  # and for any test, where hosts end when their work is done
CPU_IN_GAP = 0.05  # of the wall time lost, that the extra CPU time must be if it is to blame
WARM_UP = 0.5  # seconds, by which equal hosts differ in how soon a JIT compiles their code
LAXER = 10.0  # times the risk, in that test: equal hosts seldom differ in all CPU time as well
LIKELY = 2.0  # standard deviations, for what only has to back up another test
LEAST_SCATTER = 0.03  # of Poisson's variance: counts are whole, and can agree exactly by luck
LESS_OF_A_CORE = 0.93  # of the peers' CPU time, below which only shares are compared
IN_PROPORTION = 0.08  # within which the other functions' shares must then agree
SAME_SHARE = 1.05  # within which a function's share is that of one of two peers
AS_STRONG = 0.6  # of a caller's score, with which its callee is named in its place
CALLER_GROWTH = 0.5  # of a caller's growth, that it must show outside that callee to be named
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

ASLEEP = 0.5  # of the time awake, below which a member is taken not to spin
FLAT_OUT = 0.97  # of the time, for which nobody slept
SKIPPED_LOOP = 0.6  # of the usual time in a loop, that the last to arrive has at most
SKIPPED_LOOP_OF_TWO = 0.35
REST_IS_WHOLE = 0.95  # of the usual time in the other functions, that it has at least
GAVE_WAY = 0.8  # of their usual seconds, below which all other functions were squeezed
SQUEEZED_ALIKE = 1.5  # how far functions that were squeezed alike differ by sampling
DRIFT = 0.01  # of a run's length, by which the ends of hosts that met at a barrier lie apart
UNEVEN_LOOP = 1.2  # between the members with most and least of a loop
ERRATIC_LOOP = 1.1  # and the same without the highest
HIGHEST_MEMBERS = 0.25  # the share of the members that count as the highest
UNEVEN_FUNCTIONS = 3  # from which the members got on at different speeds, and none waited

# Pools

FEWEST_TASKS = 8
SLOW_TASKS = 1.4  # times the other hosts' median task
TASKS_TRIFLE = 0.02  # the time to start a process varies by this much
POOL_RISK = 0.002
SLOW_TASK = 10.0  # times the median, for one task
TASK_SPREADS = 4.0  # how far it must lie outside the tasks' own spread
TASK_TRIFLE = 0.5  # a busy host can hold up any task for nearly this long

# Profiles without seconds

HEAVIER = 1.5  # times the peers' weight of a function
LEAST_EXTRA_WEIGHT = 0.15  # of the peers' whole weight
WEIGHT_SPREADS = 4.0  # standard deviations of sampling, that the extra weight must be
LEAST_PERIOD = 10_000  # from which a weight is a sum of periods, and no count of samples
SAME_SCALE = 1.25  # within which the rest of a profile shows its weights to be like the peers'

# Stalls, hangs, bottlenecks and imbalance

STALL_PACE = 0.25  # of the CPU time that it used each second before and after
STANDSTILL_PACE = 0.05  # the same, where it waits for a disk or a peer as it always does
STALL_SECONDS = 0.9
OUTAGE_SPINNING = 0.8  # of the ranks' CPU time, while a link between them delivers nothing
STALL_SHARE = 0.01  # of its life, in a long run
STOP_SECONDS = 0.45  # for a signal or a freezer, which no program's own phase looks like
STOPPED = 0.75  # of a slice, for the threads that were stopped
USUAL_WAIT = 0.02  # of the time before and after a stall, for a wait that is part of the work
RHYTHM = 3  # pauses of one cause in one app on one host, from which they are its way of working
PEERS_PAUSE = 0.3  # of a pause's length, that its peers spend on that cause if it is by design
DISK_AT_WORK = 8 << 20  # bytes a second, and more than before: a phase of I/O, and no stall
GRAVE_STALL = 0.1  # of its life, from which a stall is critical
ONE_STALL = 0.8  # of the time that a host lost, from which it stalled and is not slow
MINOR_THREAD = 0.05  # of the busiest thread's CPU time; one with less would only split its slices
AROUND = 3.0  # on either side of a lull, with which it is compared
LEAST_AROUND = 0.45  # that must be left of a side, if the slice next to the lull is to be left out
LULL_QUANTILE = 0.25  # of a lull's time: the slowest part, which gives its pace

HANG_TAIL = 0.3  # of its life: the last stretch before a timeout, by which an app is judged
SHORTEST_TAIL = 0.5
LONGEST_TAIL = 30.0
DYING = 0.25  # left out at its end, since the last slice may hold what it did about the signal
STUCK_CORES = 0.004  # up to which it is stuck; or else STANDSTILL_PACE of what it used before
WAITING_CORES = 0.05  # up to which it may be polling for others
ONE_PLACE = 0.9  # of its CPU time, in a barrier or in the one function of a busy loop
LOOP_IN_PEERS = 0.5  # of their CPU time, from which that function is just the work
LOOP_AT_FIRST = 0.1  # the same of its own first stretch, where it has no peers

LIMIT_SECONDS = 0.5  # the shortest life in which a limit is told
LIMIT_SHARE = 0.3  # of its wall time, and of its threads' time at work
SATURATED = 0.9  # of the time, for a server's thread that runs or queues
BUSY_CORES = 0.5  # for a process that keeps a host busy

ENDED_TOGETHER = 0.05  # of their time, within which members that wait for one another end
SHORTEST_STEP = 0.25  # a slice or a round, in which a straggler is looked for
FEWEST_STEPS = 4
STRAGGLER_LEAD = 0.3  # of a slice or round, that the median member waits longer than the last
STRAGGLING = 0.5  # of the time, in which there is such a straggler
ONE_STRAGGLER = 0.7  # of that time, above which one member is simply slow
STRAGGLER_MOVES = 2
SHARED_CORES = 0.2  # of the members' time awake, spent queued
STRAGGLER_WORK = 1.8  # times the others' work, where they share cores

# What is different about a slow host

SAME_MEMORY = 0.05  # equal machines reserve slightly different amounts
MORE_LOAD = 1.5  # times the other hosts' level, and one of these margins on top
MORE_STEAL = 3.0  # in percent, as are the next three
MORE_IO_WAIT = 5.0
MORE_THROTTLING = 5.0
MORE_MEMORY_PRESSURE = 5.0
MORE_OTHERS = 0.4  # cores, used by other processes

# A host's shortages

# Levels in percent, which must be held for a spell.
CPU_BUSY = 90
STEAL = 10
IO_WAIT = 10
IO_PRESSURE = 20
DISK_BUSY = 90
MEMORY_PRESSURE = 10
MEMORY_USE = 95
THROTTLING = 5

SPELL = 0.25  # of the run
BUSY_SPELL = 0.5  # the same for CPU use
BRIEF_SPELL = 0.1  # and for memory pressure and throttling
SHORTEST_SPELL = 0.5  # over less, a few scheduler ticks make any percentage
LONG_SPELL = 30.0  # one this long matters however long the run is

OTHERS_CORES = 0.5  # used by other processes
OTHERS_SHARE = 0.1  # of the host's cores, that they must use as well
SWAPPED_BYTES = 16 << 20  # kernels page a little out even when memory is plentiful
RETRANSMITS = 50
RETRANSMITTED = 0.01  # of the segments sent
SHORTAGE_LOSS = 0.1  # of an app's wall time and of its time at work, lost to a host's shortage

# Hardware counters

LOW_IPC = 0.7
MISS_RATE = 20.0  # in percent of cache references
MISSES_PER_THOUSAND = 1.0  # instructions: a high rate of very few references costs nothing
# Below these, the counts are those of a process starting up.
FEWEST_CYCLES = 200_000_000
FEWEST_MISSES = 1_000_000

# Doubts about the data

FEW_SAMPLES = 100  # on a host, below which functions cannot be compared
ON_CPU = 0.5  # of an app's wall time, from which its functions are what there is to compare
MISSED = 0.05  # of an app's wall time: the running time that its profile may lack
START_SKEW = 0.05  # of the longest execution, by which hosts may start apart
START_SKEW_SECONDS = 0.1  # and by this much in any run
VAGUE_CLOCK = 0.05  # the error of a host's clock, above which the order of events is in doubt

# The pictures of whole hosts

AT_WORK = 0.01  # of its time, for which a thread must run if its timers, mutexes and pipes count
# A program is told if it uses so many cores, or if so many of its threads are held up at a time.
NOTABLE_CORES = 0.05
NOTABLE_THREADS = 0.1
IDLE_CORES = 0.1  # below which a host with no such program is idle
BLOCKED_WEIGHT = 0.25  # of a thread that is held up, beside one that runs or queues
# A program is the same on two hosts if it differs by no more than a share of the greater load, or
# so many cores or waiting threads; and by a share of its time in the hottest function.
SAME_LOAD = 0.35
SAME_CORES = 0.15
SAME_THREADS = 0.3
SAME_HOT_SPOT = 0.3
