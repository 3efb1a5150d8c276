/* Spends its time in a function that exists only inlined. Its argument is a count of rounds. */
#include <stdio.h>
#include <stdlib.h>

static inline unsigned long mix(unsigned long x) {
  for (int i = 0; i < 200; i++) x = x * 6364136223846793005ul + (x >> 7); /* hot line */
  return x;
}

__attribute__((noinline)) static unsigned long crunch(long rounds, int step) {
  unsigned long x = 1;
  for (long i = 0; i < rounds; i += step) x = mix(x) ^ i; /* call of mix */
  return x;
}

int main(int count, char **words) {
  unsigned long x =
      crunch(atol(words[count - 1]), 1); /* call of crunch */
  return printf("%lu\n", x) < 0;
}
