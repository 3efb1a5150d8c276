/* A workload with a slowdown planted in one function.
 *
 *   solver MODE STEPS FUNCTION PERCENT [BARRIER_FILE PARTIES]
 *
 * FUNCTION (0 to 2) does PERCENT of its usual work. The modes:
 *   free    every step is the same, and nobody waits
 *   uneven  each call's size varies by up to 30%, and update_cells is bound by memory
 *   brief   calls are far shorter than the gap between samples, which makes counts noisiest
 *   timed   takes as many steps as fit in STEPS milliseconds
 *   spin    those that share BARRIER_FILE busy-wait for each other after every step
 *   sleep   the same, but asleep
 *   mpi     the same, in MPI; build with -DWITH_MPI
 */
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

#define CELLS (1 << 21)
#define SLICES 500
#define APART __attribute__((noinline))
#define WORK(name, factor)                                        \
    APART double name(long count, double x) {                     \
        for (long i = 0; i < count; i++) x = x * factor + 1.0;    \
        return x;                                                 \
    }

static double *cells;
static int varied;

WORK(compute_flux, 0.5)
WORK(apply_boundary, 0.125)
WORK(write_output, 0.75)

APART double update_cells(long count, double x) {
    if (cells)
        for (long i = 0; i < count * 5 / 4; i++) x += cells[i * 8 % CELLS];
    else
        for (long i = 0; i < count; i++) x = x * 0.25 + 1.0;
    return x;
}

/* No list of known waiting functions has this name. */
APART void rendezvous(int *arrived, int goal, int asleep) {
    int seen = __atomic_add_fetch(arrived, 1, __ATOMIC_SEQ_CST);
    if (asleep && seen == goal) syscall(SYS_futex, arrived, FUTEX_WAKE, INT_MAX, 0, 0, 0);
    while ((seen = __atomic_load_n(arrived, __ATOMIC_SEQ_CST)) < goal)
        if (asleep) syscall(SYS_futex, arrived, FUTEX_WAIT, seen, 0, 0, 0);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static long sized(long count) { return varied ? count * (0.7 + 0.6 * drand48()) : count; }

int main(int argc, char **argv) {
    if (argc < 5) return 2;
    long counts[] = {8000000, 5000000, 4200000, 2800000}, steps = atol(argv[2]);
    int *arrived = NULL, slowed = atoi(argv[3]) % 3, timed = !strcmp(argv[1], "timed");
    counts[slowed] = counts[slowed] * atol(argv[4]) / 100;
#ifdef WITH_MPI
    MPI_Init(&argc, &argv);
#endif
    if (argc > 6) {
        int file = open(argv[5], O_RDWR);
        arrived = mmap(NULL, sizeof *arrived, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        if (arrived == MAP_FAILED) return 2;
    }
    if (!strcmp(argv[1], "uneven")) {
        if (!(cells = malloc(CELLS * sizeof *cells))) return 2;
        for (long i = 0; i < CELLS; i++) cells[i] = 1e-9;
    }
    if (!strcmp(argv[1], "brief")) {
        steps *= SLICES;
        for (int i = 0; i < 4; i++) counts[i] /= SLICES;
    }
    varied = cells || !strcmp(argv[1], "brief");
    srand48(now() * 1e9);
    double x = argc, end = now() + steps / 1e3;
    for (long step = 1; timed ? now() < end : step <= steps; step++) {
        x = compute_flux(sized(counts[0]), x);
        x = update_cells(sized(counts[1]), x);
        x = apply_boundary(sized(counts[2]), x);
        x = write_output(sized(counts[3]), x);
        if (arrived) rendezvous(arrived, step * atoi(argv[6]), !strcmp(argv[1], "sleep"));
#ifdef WITH_MPI
        MPI_Barrier(MPI_COMM_WORLD);
#endif
    }
#ifdef WITH_MPI
    MPI_Finalize();
#endif
    return x < 0;
}
