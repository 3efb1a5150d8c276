/* `scan [ROUNDS]`: a round is 0.1 s each of work, sleep and a held lock. */
#define _GNU_SOURCE
#include <pthread.h>

#include "settings.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void scan(void) {
    double state = result;
    COMPUTE(100);
    result = state;
    usleep(100000);
    double end = now() + 0.1;
    pthread_mutex_timedlock(&lock, &(struct timespec){end, (end - (long)end) * 1e9});
}

int main(int argc, char **argv) {
    pthread_mutex_lock(&lock);
    for (int round = argc > 1 ? atoi(argv[1]) : 1; round > 0; round--) scan();
}
