/* `stencil STEPS`: MPI ranks that meet after each step. */
#include <fcntl.h>
#include <mpi.h>
#include <sys/file.h>

#include "settings.h"

APART void relax_cells(long sweeps) {
    double state = result;
    COMPUTE(8 * sweeps);
    result = state;
}

APART void apply_boundary(void) {
    double state = result;
    COMPUTE(4);
    result = state;
}

APART void refine_mesh(void) {
    double state = result;
    COMPUTE(45);
    result = state;
}

APART void save_checkpoint(void) {
    int file = open("/tmp/checkpoint.dat", O_WRONLY | O_CREAT, 0666);
    if (flock(file, LOCK_EX) || write(file, "saved\n", 6) < 0 || close(file)) exit(1);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    long steps = atol(argv[1]), sweeps = setting("sweeps", 1), third = setting("refined_third", -1);
    for (long step = 0; step < steps; step++) {
        relax_cells(sweeps);
        apply_boundary();
        if (3 * step / steps == third) refine_mesh();
        if (step == steps / 4) save_checkpoint();
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
