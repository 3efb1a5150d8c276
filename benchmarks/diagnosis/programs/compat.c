/* A library to preload, whose memcmp is right but slow. */
#include <stddef.h>

int memcmp(const void *left, const void *right, size_t size) {
    const volatile unsigned char *a = left, *b = right;
    int order = 0;
    for (size_t i = size; i--;)
        if (a[i] != b[i]) order = a[i] - b[i];
    return order;
}
