/* A toy solver. Its argument multiplies the work of compute_flux. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CELLS = 4096, STEPS = 400, SWEEPS = 40 };
static double density[CELLS], flux[CELLS];

void compute_flux(int sweeps) {
  for (int sweep = 0; sweep < sweeps; sweep++)
    for (int i = 1; i < CELLS; i++) flux[i] = 0.5 * flux[i - 1] + 0.1 * (density[i] - density[i - 1]);
}

void update_cells(void) {
  for (int sweep = 0; sweep < SWEEPS / 2; sweep++)
    for (int i = 1; i < CELLS; i++) density[i] = 0.5 * density[i - 1] + 1 + i % 7 - 0.01 * flux[i];
}

double residual(void) {
  double sum = 0;
  for (int sweep = 0; sweep < SWEEPS / 2; sweep++)
    for (int i = 0; i < CELLS; i++) sum += flux[i] * flux[i];
  return sum;
}

double time_step(int factor) {
  update_cells();
  compute_flux(SWEEPS * factor);
  return residual();
}

int main(int argc, char **argv) {
  struct timespec start, end;
  double last = 0;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int step = 0; step < STEPS; step++) last = time_step(argc > 1 ? atoi(argv[1]) : 1);
  clock_gettime(CLOCK_MONOTONIC, &end);
  double seconds = end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9;
  printf("residual %.3f, %.1f steps/s\n", last, STEPS / seconds);
}
