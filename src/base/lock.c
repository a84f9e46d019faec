/* The mutexes behind lock.h, and the handlers that hold them across fork(). */
#include "base/lock.h"

/* A cache line each, or cores that take different locks would still slow one another. */
static struct {
    _Alignas(64) pthread_mutex_t mutex;
} locks[LOCK_COUNT] = {[0 ... LOCK_COUNT - 1] = {PTHREAD_MUTEX_INITIALIZER}};

static void take_all(void)
{
    for (enum lock lock = 0; lock < LOCK_COUNT; lock++)
        pthread_mutex_lock(&locks[lock].mutex);
}

static void release_all(void)
{
    for (enum lock lock = 0; lock < LOCK_COUNT; lock++)
        lock_release(lock);
}

/* At load time, since a fork() that interrupted a later set-up could leave the child with these twice. */
__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(take_all, release_all, release_all);
}

void lock_take(enum lock lock)
{
    pthread_mutex_lock(&locks[lock].mutex);
}

void lock_release(enum lock lock)
{
    pthread_mutex_unlock(&locks[lock].mutex);
}

void lock_wait(enum lock lock, pthread_cond_t *condition)
{
    pthread_cond_wait(condition, &locks[lock].mutex);
}
