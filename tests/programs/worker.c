/* worker FIFO: a daemon. For each line "WHAT N" it works, then makes FIFO.done. Signals are logged.
   "touch N" causes exactly N page faults; "scan N" and "join N" burn N ms in a function so named. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static volatile double sink;

static double cpu_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

#define BURN(ms)                                     \
  for (double end = cpu_ms() + ms; cpu_ms() < end;) \
    for (int i = 0; i < 50000; i++) sink += i

void scan(int ms) { BURN(ms); }
void join(int ms) { BURN(ms); }

static void touch(long pages) {
  long size = pages * getpagesize();
  char *memory = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, size, MADV_NOHUGEPAGE);
  for (long at = 0; at < size; at += getpagesize()) memory[at] = 1;
  munmap(memory, size);
}

static void on_signal(int number) { dprintf(2, "signal %d\n", number); }

int main(int argc, char **argv) {
  char what[9], done[4096];
  int amount;
  for (int number = 1; number < 32; number++) signal(number, on_signal);
  /* Or a page that the kernel reclaims while this waits would be one fault more. */
  mlockall(MCL_CURRENT);
  snprintf(done, sizeof done, "%s.done", argv[1]);
  FILE *requests = fopen(argv[1], "r+");
  while (fscanf(requests, "%8s %d", what, &amount) == 2) {
    if (!strcmp(what, "touch")) touch(amount);
    if (!strcmp(what, "scan")) scan(amount);
    if (!strcmp(what, "join")) join(amount);
    close(creat(done, 0644));
  }
}
