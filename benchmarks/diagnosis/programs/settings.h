/* What the benchmark's C programs share. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))
/* About a millisecond of a core for each unit, in the function that uses it. */
#define COMPUTE(units) \
    for (long i = 0; i < (units) * 360000L; i++) state = state * 0.5 + 1.0

static __thread volatile double result;

/* A number from a file of the host's, /tmp/etc/NAME. */
static long setting(const char *name, long usual) {
    char path[99];
    snprintf(path, sizeof path, "/tmp/etc/%s", name);
    FILE *file = fopen(path, "r");
    if (file && (fscanf(file, "%ld", &usual) != 1 || fclose(file))) exit(2);
    return usual;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}
