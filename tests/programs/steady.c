/* A fixed amount of arithmetic, so that anything which disturbs it shows in its run time. */
int main(void) {
  unsigned long state = 1;
  for (long i = 0; i < 700000000; i++) {
    state = state * 6364136223846793005UL + 1;
    __asm__ volatile("" : "+r"(state));
  }
  return 0;
}
