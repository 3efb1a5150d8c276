/* A toy journal, which appends a row every 20 ms. Given a file, it is a backup that locks that. */
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

enum { ROWS = 50, PAUSE_US = 20000, COPY_US = 34000 };

int append_row(int log) {
  flock(log, LOCK_EX);
  int written = write(log, "row\n", 4);
  flock(log, LOCK_UN);
  return written == 4;
}

void back_up(int log) {
  for (;;) {
    flock(log, LOCK_EX);
    usleep(COPY_US);
    flock(log, LOCK_UN);
    usleep(1000);
  }
}

int main(int argc, char **argv) {
  int log = open(argc > 1 ? argv[1] : "rows.log", O_WRONLY | O_CREAT | O_APPEND, 0600);
  if (argc > 1) back_up(log);
  for (int row = 0; row < ROWS; row++) {
    if (!append_row(log)) return 1;
    usleep(PAUSE_US);
  }
}
