/* Prints what a sample would hold, from a handler above a realigned frame and a deep recursion:
   a line with ip, sp and bp, a line with the stack, and then the memory map. */
#include <alloca.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noipa))

static unsigned char copy[1 << 16], *top;
void *(*volatile taken)(size_t);

APART static void snapshot(void) {
    unsigned char *ip, *sp, *bp;
    __asm__ volatile("mov %%rbp, %2; mov %%rsp, %1; lea 0(%%rip), %0"
                     : "=a"(ip), "=d"(sp), "=c"(bp));
    memcpy(copy, sp, top - sp);
    printf("%lx %lx %lx\n", (long)ip, (long)sp, (long)bp);
    for (long at = 0; at < top - sp; at++) printf("%02x", copy[at]);
    puts("");
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int letter; (letter = fgetc(maps)) != EOF;) putchar(letter);
}

APART static void handler(int number) { snapshot(); }

APART static void use(void *one, void *other) { raise(SIGUSR1); }

APART static void realigned(int size) {
    char wide[64] __attribute__((aligned(64)));
    use(wide, alloca(size));
}

APART static int descend(int depth) {
    if (depth) return descend(depth - 1) + 1;
    realigned(40);
    return 0;
}

int main(int count, char **arguments) {
    top = (unsigned char *)arguments;
    /* A function that is both called and pointed to has its stub in .plt.got. */
    taken = malloc;
    taken = malloc(count);
    signal(SIGUSR1, handler);
    return descend(500) != 500;
}
