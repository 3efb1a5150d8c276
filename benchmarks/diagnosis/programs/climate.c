/* `climate STEPS`: MPI ranks that write their state to disk, and meet, after each step. */
#include <fcntl.h>
#include <mpi.h>

#include "settings.h"

APART void advect(void) {
    double state = result;
    COMPUTE(10);
    result = state;
}

APART void write_restart(int file) {
    static char block[16384];
    if (pwrite(file, block, sizeof block, 0) < 0 || fdatasync(file)) exit(1);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int file = open("/var/tmp/restart.nc", O_WRONLY | O_CREAT, 0666);
    for (long step = atol(argv[1]); step > 0; step--) {
        advect();
        write_restart(file);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
