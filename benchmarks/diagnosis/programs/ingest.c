/* `ingest BATCHES` fetches, parses, stores and logs batches of rows, and runs a hook after some. */
#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>

#include "settings.h"

static char line[8192];

APART void fetch_batch(void) { usleep(6000); }

APART void await_token(long milliseconds) {
    if (milliseconds) usleep(1000 * milliseconds);
}

APART void parse_rows(void) {
    double state = result;
    COMPUTE(3);
    result = state;
}

APART void append_row(int table) {
    if (flock(table, LOCK_EX) || pwrite(table, line, 64, 0) < 0 || flock(table, LOCK_UN)) exit(1);
}

APART void write_log(int log) {
    if (write(log, line, sizeof line) < 0) exit(1);
}

APART void run_hook(void) {
    if (access("/tmp/etc/hook", X_OK)) return;
    pid_t child = fork();
    if (!child) _exit(execl("/tmp/etc/hook", "hook", NULL));
    waitpid(child, NULL, 0);
}

int main(int argc, char **argv) {
    long batches = atol(argv[1]), pause = setting("pause_ms", 0), rows = setting("batch_rows", 100);
    int table = open("/tmp/table.dat", O_WRONLY | O_CREAT, 0666);
    int log = open("/tmp/ingest.log", O_WRONLY | O_CREAT, 0666);
    double start = now();
    for (long batch = 0; batch < batches; batch++) {
        await_token(pause);
        fetch_batch();
        parse_rows();
        append_row(table);
        write_log(log);
        if (batch % 15 == 0) run_hook();
    }
    printf("%.0f rows/s\n", batches * rows / (now() - start));
}
