/* tricky WHAT SECONDS: stacks that are hard to follow. Build it with -O2, which keeps no frame
   pointers. Each case spends its CPU time in burn(), below a function of its own name. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noclone))
static volatile long sink;
static double seconds;

static double cpu_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

KEPT void burn(void) {
  for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
    for (int i = 0; i < 200000; i++) sink += i;
}

KEPT void handler(int number) { burn(); sink += number; }
KEPT void in_signal(void) { signal(SIGUSR1, handler); raise(SIGUSR1); sink++; }

/* Its time goes to the PLT and the vDSO instead. */
KEPT void in_vdso(void) {
  struct timespec now;
  for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
    for (int i = 0; i < 20000; i++) clock_gettime(CLOCK_MONOTONIC, &now), sink += getpagesize();
}

KEPT void descend(int depth) { depth ? descend(depth - 1) : burn(); sink++; }
KEPT void in_deep(void) { descend(1000); sink++; }
KEPT void in_abyss(void) { descend(20000); sink++; }

/* Only its frame pointer leads past a frame that is larger than any copy of the stack. */
KEPT void in_wide(void) {
  volatile char room[sink % 2 + 200000];
  room[0] = 1;
  burn();
  sink += room[0];
}

KEPT void in_realigned(void) {
  volatile char aligned[64] __attribute__((aligned(64))), varying[sink % 2 + 1];
  aligned[0] = varying[0] = 1;
  burn();
  sink += aligned[0] + varying[0];
}

/* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
KEPT void in_jit(void) {
  int rights = PROT_READ | PROT_WRITE | PROT_EXEC;
  void *code = mmap(0, 4096, rights, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, "\x55\x48\x89\xe5\xff\xd7\x5d\xc3", 8);
  ((void (*)(void (*)(void)))code)(burn);
  sink++;
}

KEPT void *late_thread(void *nothing) { burn(); sink++; return nothing; }
KEPT void in_thread(void) {
  pthread_t thread;
  usleep(100000);
  pthread_create(&thread, 0, late_thread, 0);
  pthread_join(thread, 0);
}

int main(int argc, char **argv) {
  seconds = atof(argv[argc - 1]);
#define CASE(name) if (!strcmp(argv[n], #name)) in_##name();
  for (int n = 1; n < argc; n++) {
    CASE(signal) CASE(vdso) CASE(deep) CASE(abyss) CASE(wide) CASE(realigned) CASE(jit) CASE(thread)
  }
}
