/* A thread in each kind of futex. Each prints its name and id. */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t fixed = PTHREAD_MUTEX_INITIALIZER, other = PTHREAD_MUTEX_INITIALIZER, *heap;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;

static void *block(void *name) {
    pthread_setname_np(pthread_self(), name);
    dprintf(1, "%s %d\n", (char *)name, gettid());
    if (!strcmp(name, "fixed")) pthread_mutex_lock(&fixed);
    if (!strcmp(name, "heap")) pthread_mutex_lock(heap);
    if (!strcmp(name, "rwlock")) pthread_rwlock_rdlock(&rwlock);
    if (!strcmp(name, "semaphore")) sem_wait(&semaphore);
    if (!strcmp(name, "vfork") && !vfork()) _exit(pause());
    pthread_mutex_lock(&other);
    return (void *)(long)pthread_cond_wait(&condition, &other);
}

int main(void) {
    char *names[] = {"fixed", "heap", "rwlock", "semaphore", "vfork", "condition"};
    pthread_t thread;
    heap = calloc(1, sizeof *heap);
    sem_init(&semaphore, 0, 0);
    pthread_mutex_lock(&fixed), pthread_mutex_lock(heap), pthread_rwlock_wrlock(&rwlock);
    for (int n = 0; n < 6; n++) pthread_create(&thread, NULL, block, names[n]);
    return pthread_join(thread, NULL);
}
