/* Preloaded into a server, as a change to its code: each reply costs more, or one is its last. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static long steps, crash_at, replies;

__attribute__((constructor)) static void configure(void) {
    steps = atol(getenv("GATE_STEPS") ?: "0");
    crash_at = atol(getenv("GATE_CRASH_AT") ?: "0");
}

static void reply(void) {
    /* Work and not a delay, so that its share stays the same when the machine slows down. */
    unsigned long state = 1;
    for (long step = 0; step < steps; step++) {
        state *= state + 2;
        __asm__ volatile("" : "+r"(state));
    }
    if (++replies == crash_at) raise(SIGKILL);
}

/* nginx replies with writev, Redis with write, and PostgreSQL with send. */
ssize_t writev(int fd, const struct iovec *parts, int count) {
    reply();
    return syscall(SYS_writev, fd, parts, count);
}

ssize_t write(int fd, const void *data, size_t size) {
    reply();
    return syscall(SYS_write, fd, data, size);
}

ssize_t send(int fd, const void *data, size_t size, int flags) {
    reply();
    return sendto(fd, data, size, flags, NULL, 0);
}
