/* Waits whose true lengths are known. It prints the main thread's seconds of each kind.
 *
 *     waiter SECONDS MICROS [IDLE [BUSY]]
 *
 * The main thread in turn computes, sleeps for MICROS, and waits about as long on a pipe.
 * IDLE more threads never wake, and BUSY ones wake every millisecond. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static int asks[2], answers[2], schedstat;
static long micros;
static volatile long sink;

static double seconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* A clock that goes only while this thread is blocked. */
static double blocked(void) {
    char text[128] = "";
    double before, queued = -1, own;
    do { /* again, if it lost its core between the readings */
        before = queued;
        own = seconds_on(CLOCK_MONOTONIC) - seconds_on(CLOCK_THREAD_CPUTIME_ID);
        if (pread(schedstat, text, sizeof text - 1, 0) < 0) exit(1);
        sscanf(text, "%*f %lf", &queued);
    } while (queued != before);
    return own - queued / 1e9;
}

KEEP void compute(void) {
    double end = seconds_on(CLOCK_THREAD_CPUTIME_ID) + micros / 1e7;
    while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < end) sink++;
}

KEEP void take_nap(void) { sink += usleep(micros); }

KEEP void await_answer(void) {
    char byte[600] = "";
    if (write(asks[1], byte, 1) < 0 || read(answers[0], byte, 1) < 0) exit(1);
    sink += byte[0];
}

KEEP void *answer(void *unused) {
    char byte;
    pthread_setname_np(pthread_self(), "answerer");
    while (read(asks[0], &byte, 1) > 0 && !usleep(micros) && write(answers[1], &byte, 1) > 0) {}
    return unused;
}

KEEP void *stay_idle(void *unused) {
    pthread_setname_np(pthread_self(), "idler");
    sink += pause();
    return unused;
}

KEEP void *tick(void *unused) {
    pthread_setname_np(pthread_self(), "ticker");
    while (!usleep(1000)) {}
    return unused;
}

static void start(void *(*work)(void *), int count) {
    pthread_attr_t small;
    pthread_t thread;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    while (count--)
        if (pthread_create(&thread, &small, work, NULL)) exit(1);
}

int main(int count, char **arguments) {
    double slept = 0, piped = 0;
    micros = atol(arguments[2]);
    schedstat = open("/proc/thread-self/schedstat", O_RDONLY);
    if (pipe(asks) || pipe(answers)) return 1;
    start(answer, 1);
    start(stay_idle, count > 3 ? atoi(arguments[3]) : 0);
    start(tick, count > 4 ? atoi(arguments[4]) : 0);
    for (double end = seconds_on(CLOCK_MONOTONIC) + atof(arguments[1]);
         seconds_on(CLOCK_MONOTONIC) < end;) {
        compute();
        double first = blocked();
        take_nap();
        double second = blocked();
        await_answer();
        slept += second - first, piped += blocked() - second;
    }
    printf("{\"sleep\": %f, \"pipe\": %f, \"running\": %f}\n", slept, piped,
           seconds_on(CLOCK_THREAD_CPUTIME_ID));
    return 0;
}
