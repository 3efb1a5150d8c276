/* split SECONDS [FACTOR]: CPU time in heavy() and light(), 3 to 1. FACTOR multiplies heavy().
   The seconds that they really took are added to the file $SPLIT_TRUTH, if that is set. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static volatile double sink;

static double cpu_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

/* By CPU time, so that the split holds on a busy machine. */
#define BURN(seconds)                                      \
  for (double end = cpu_seconds() + seconds; cpu_seconds() < end;) \
    for (int i = 0; i < 50000; i++) sink += i

void heavy(double seconds) { BURN(seconds); }
void light(double seconds) { BURN(seconds); }

int main(int argc, char **argv) {
  double seconds = atof(argv[1]), factor = argc > 2 ? atof(argv[2]) : 1;
  double began = cpu_seconds();
  for (int turn = 0; turn < 5; turn++) {
    heavy(seconds / 5 * 0.75 * factor);
    light(seconds / 5 * 0.25);
  }
  double took = cpu_seconds() - began;
  FILE *truth = getenv("SPLIT_TRUTH") ? fopen(getenv("SPLIT_TRUTH"), "a") : NULL;
  if (truth) fprintf(truth, "%f\n", took);
  printf("%.1f ops/s\n", 1000 / seconds / factor);
}
