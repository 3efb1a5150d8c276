/* An MPI job whose ranks meet after each step. The rank named first does thrice the work. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static volatile double sink;

static void compute_flux(long count) {
  for (long i = 0; i < count; i++) sink += i * 0.5;
}

int main(int argc, char **argv) {
  int rank, size, sum = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  long count = argc < 2 ? 1 : rank == atoi(argv[1]) ? 120000000 : 40000000;
  for (int step = 0; step < 4; step++) {
    compute_flux(count);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  }
  printf("rank %d of %d, sum %d\n", rank, size, sum);
  MPI_Finalize();
  return 0;
}
