// Works for so many seconds in two named threads, while the first thread only waits for them.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static volatile long sink;

__attribute__((noinline)) static void *compress(void *unused) {
  pthread_setname_np(pthread_self(), "zip worker");
  for (;;) sink++;
}

__attribute__((noinline)) static void *flush(void *unused) {
  pthread_setname_np(pthread_self(), "flusher");
  for (;; usleep(10000))
    for (int i = 0; i < 2000000; i++) sink++;
}

int main(int argc, char **argv) {
  pthread_t thread;
  pthread_create(&thread, 0, compress, 0);
  pthread_create(&thread, 0, flush, 0);
  usleep(atof(argv[1]) * 1e6);
}
