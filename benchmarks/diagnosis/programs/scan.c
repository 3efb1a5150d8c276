/* A hook that takes a third of a second, in equal parts of work, sleep, a pipe and a lock. */
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>

#include "settings.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

int main(void) {
    double state = result;
    COMPUTE(80);
    result = state;
    usleep(80000);
    int ends[2];
    if (pipe(ends)) return 1;
    poll(&(struct pollfd){ends[0], POLLIN}, 1, 80);
    double end = now() + 0.08;
    pthread_mutex_lock(&lock);
    pthread_mutex_timedlock(&lock, &(struct timespec){end, (end - (long)end) * 1e9});
}
