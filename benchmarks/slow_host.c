/* A workload with a slowdown planted in one function.
 *
 *   slow_host STEPS FUNCTION PERCENT [BARRIER_FILE PARTIES]
 *
 * FUNCTION (0 to 2) does PERCENT of its usual work. With a barrier file, the processes that share
 * it busy-wait for each other after every step. Built with -DWITH_MPI they wait in MPI instead, and
 * the fourth argument is the one rank that is slowed.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

#define WORK(name, factor)                                                  \
    __attribute__((noinline)) double name(long count, double x) {           \
        for (long i = 0; i < count; i++) x = x * factor + 1.0;              \
        return x;                                                           \
    }

WORK(compute_flux, 0.5)
WORK(update_cells, 0.25)
WORK(apply_boundary, 0.125)
WORK(write_output, 0.75)

/* No list of known waiting functions has this name. */
__attribute__((noinline)) void rendezvous(long *arrived, long goal) {
    __atomic_add_fetch(arrived, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(arrived, __ATOMIC_SEQ_CST) < goal) {}
}

int main(int argc, char **argv) {
    if (argc < 4) return 2;
    long counts[] = {8000000, 5000000, 4200000, 2800000}, percent = atol(argv[3]), *arrived = NULL;
#ifdef WITH_MPI
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc < 5 || rank != atoi(argv[4])) percent = 100;
#else
    if (argc > 5) {
        int file = open(argv[4], O_RDWR);
        arrived = mmap(NULL, sizeof *arrived, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        if (arrived == MAP_FAILED) return 2;
    }
#endif
    counts[atoi(argv[2]) % 3] = counts[atoi(argv[2]) % 3] * percent / 100;
    double x = argc;
    for (long step = 1; step <= atol(argv[1]); step++) {
        x = compute_flux(counts[0], x);
        x = update_cells(counts[1], x);
        x = apply_boundary(counts[2], x);
        x = write_output(counts[3], x);
        if (arrived) rendezvous(arrived, step * atol(argv[5]));
#ifdef WITH_MPI
        MPI_Barrier(MPI_COMM_WORLD);
#endif
    }
#ifdef WITH_MPI
    MPI_Finalize();
#endif
    return x < 0;
}
