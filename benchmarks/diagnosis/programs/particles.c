/* `particles STEPS`: MPI ranks push their particles, and sum the energy after each step.
 * With /tmp/etc/swarm, so many more are in a swarm that drifts from rank to rank.
 */
#include <mpi.h>

#include "settings.h"

APART void push_particles(long thousands) {
    double state = result;
    COMPUTE(thousands);
    result = state;
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    long steps = atol(argv[1]), swarm = setting("swarm", 0);
    for (long step = 0; step < steps; step++) {
        push_particles(12 + (step / 10 % ranks == rank ? swarm : 0));
        double energy = result;
        MPI_Allreduce(MPI_IN_PLACE, &energy, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
