/* `render FRAMES TURN` draws a frame every 0.3 s on four threads, and prints the mean time of one.
 * Each of three hosts takes its own turn, so that it has all of the machine's cores for it.
 */
#include <pthread.h>

#include "settings.h"

#define THREADS 4
#define PERIOD 0.3

static pthread_barrier_t edge;

APART void shade_tile(void) {
    double state = result;
    COMPUTE(22);
    result = state;
}

static void *draw(void *unused) {
    for (;;) {
        pthread_barrier_wait(&edge);
        shade_tile();
        pthread_barrier_wait(&edge);
    }
}

int main(int argc, char **argv) {
    long frames = atol(argv[1]);
    double offset = atoi(argv[2]) * PERIOD / 3, spent = 0, end = now() + (frames + 1) * PERIOD;
    pthread_t thread;
    pthread_barrier_init(&edge, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) pthread_create(&thread, NULL, draw, NULL);
    for (long frame = 0; frame < frames; frame++) {
        double since = now() - offset;
        usleep(1e6 * (((long)(since / PERIOD) + 1) * PERIOD - since));
        double start = now();
        pthread_barrier_wait(&edge);
        pthread_barrier_wait(&edge);
        spent += now() - start;
    }
    double left = end - now();
    if (left > 0) usleep(1e6 * left);
    printf("%.1f ms a frame\n", 1000 * spent / frames);
}
