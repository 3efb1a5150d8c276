/* `logship FIFO MILLISECONDS` reads 8 KB of a log at a time, with a pause after each. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    char block[8192];
    int log = open(argv[1], O_RDONLY);
    while (read(log, block, sizeof block) > 0) usleep(1000 * atoi(argv[2]));
}
