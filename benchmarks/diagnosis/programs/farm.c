/* `farm TASKS`: MPI's rank 0 hands out tasks of unequal size, and the other ranks price them. */
#include <mpi.h>

#include "settings.h"

APART void price_option(int units) {
    double state = result;
    COMPUTE(units);
    result = state;
}

APART void hand_out(int tasks, int workers) {
    for (int task = 0; task < tasks + workers; task++) {
        int units;
        MPI_Status asker;
        MPI_Recv(&units, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &asker);
        units = task < tasks ? 5 + rand() % 30 : 0;
        MPI_Send(&units, 1, MPI_INT, asker.MPI_SOURCE, 0, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv) {
    int rank, ranks, units = 1;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (rank == 0) hand_out(atoi(argv[1]), ranks - 1);
    while (rank && units) {
        MPI_Sendrecv_replace(&units, 1, MPI_INT, 0, 0, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        price_option(units);
    }
    MPI_Finalize();
}
