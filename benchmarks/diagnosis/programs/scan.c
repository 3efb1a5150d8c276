/* `scan [ROUNDS]`: a round is 0.08 s each of work, sleep, an empty pipe and a held lock. */
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>

#include "settings.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void scan(void) {
    double state = result;
    COMPUTE(80);
    result = state;
    usleep(80000);
    int ends[2];
    if (pipe(ends)) exit(1);
    poll(&(struct pollfd){ends[0], POLLIN}, 1, 80);
    double end = now() + 0.08;
    pthread_mutex_timedlock(&lock, &(struct timespec){end, (end - (long)end) * 1e9});
}

int main(int argc, char **argv) {
    pthread_mutex_lock(&lock);
    for (int round = argc > 1 ? atoi(argv[1]) : 1; round > 0; round--) scan();
}
